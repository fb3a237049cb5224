"""Perl programs as Debian ships them: their stacks and their waits."""

import os
import re
import signal
import subprocess
from contextlib import suppress

import pytest
from rigs.needs import matrix_only, need_root
from rigs.perl import in_debian, subs
from rigs.program import BRAZIER
from rigs.ruby import orders
from rigs.runtimes import check_share, only
from rigs.stacks import Recorder, Stacks, record
from rigs.workloads import SOURCES
from test_perl import UNKNOWN, is_whole
from test_wait_reasons import asleep

pytestmark = matrix_only

SHOP = SOURCES / "perl/shop.pl"
CRITIC = ["/usr/bin/perlcritic", "--brutal", "--count"]


def record_perl(folder, *words):
    need_root()
    subprocess.run([*in_debian(), BRAZIER, "record", "-F", "997", "-o", folder / "out.folded", "--",
                    "perl", *words], stdout=subprocess.DEVNULL)
    return Stacks((folder / "out.folded").read_text())


def check_named(stacks):
    check_share(stacks, is_whole)
    named, unknown = (sum(n * count(stack) for stack, n in stacks.counts.items()) for count in (
        lambda stack: len(subs(stack)), lambda stack: stack.count(UNKNOWN)))
    print(f"{unknown} of {named} frames unknown, {named / stacks.total:.0f} a stack")
    assert unknown <= 0.001 * named


@pytest.mark.parametrize("server", ["Mojolicious", "Starman"])
def test_a_server_and_its_workers(tmp_path, server):
    need_root()
    words = {"Mojolicious": [SHOP, "prefork", "-w", 2, "-P", tmp_path / "pid", "-l",
                             "http+unix://" + f"{tmp_path}/socket".replace("/", "%2F")],
             "Starman": ["/usr/bin/starman", "--workers", 2, "--listen", tmp_path / "socket", SHOP]}

    def ask(count):
        assert subprocess.check_output(orders(tmp_path, count, 2), text=True) == "200\n" * count

    master = subprocess.Popen([*in_debian(), "perl", *map(str, words[server])],
                              start_new_session=True)
    try:
        ask(4)
        idle = asleep(record("-e", "off-cpu", "-p", master.pid, "-d", "1s"))
        with Recorder("-p", master.pid, "-F", 499) as recorder:
            ask(150)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(master.pid, signal.SIGKILL)
        master.wait()
    rest = Stacks(re.sub(r".*\[for work].*\n?", "", idle.folded))
    assert rest.total < 0.05 * idle.total, rest
    check_named(recorder.stacks)
    check_share(only(recorder.stacks, lambda stack: "_link_to" in ";".join(stack)),
                lambda stack: re.search(r"<main> .*Mojolicious::handler .*__ANON__ \(shop.pl:6\)"
                                        r".*Mojo::Template::process ", ";".join(stack)), 1)


@pytest.mark.parametrize("words", [
    [*CRITIC, "/usr/share/perl/5.36/Getopt/Std.pm"],
    ["/usr/bin/exiftool", "-listx", "-EXIF:All"]], ids=["perlcritic", "exiftool"])
def test_a_command_from_its_start_to_its_end(tmp_path, words):
    """Much of its time goes on compiling, within `use`."""
    check_named(record_perl(tmp_path, *words))
