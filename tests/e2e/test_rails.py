"""Rails under Puma, as Debian ships them: its stacks, its waits, and beside Ruby's own profiler."""

import json
import os
import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress

import pytest
from rigs.needs import matrix_only, need_root
from rigs.ruby import methods, orders, puma
from rigs.runtimes import check_share, only
from rigs.stacks import Recorder, Stacks, record
from rigs.workloads import cpu_seconds
from test_script_peers import compare
from test_wait_reasons import asleep

pytestmark = matrix_only

# Ruby 3.1 with Rails 6.1, and 3.3 with Rails 7.2. The first two are stripped.
SERVERS = {"3.1": {"suite": "bookworm"}, "3.3": {}, "3.3-yjit": {"yjit": True}}
each = pytest.mark.parametrize("server", SERVERS)
ACTION = "ActionController::Metal#dispatch"


def ask(folder, count, clients=1):
    assert subprocess.check_output(orders(folder, count, clients), text=True) == "200\n" * count


@contextmanager
def serving(folder, server, *flags):
    need_root()
    process = subprocess.Popen(puma(folder, *flags, **SERVERS[server]), start_new_session=True)
    try:
        ask(folder, 1)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@each
def test_workers_and_their_threads(tmp_path, server):
    with serving(tmp_path, server, "--workers", 2, "--preload") as master:
        idle = asleep(record("-e", "off-cpu", "-p", master.pid, "-d", "1s"))
        with Recorder("-p", master.pid, "-F", 499) as recorder:
            ask(tmp_path, 150, 4)
    rest = Stacks(re.sub(r".*\[for work].*\n?", "", idle.folded))
    assert rest.total < 0.05 * idle.total, rest

    stacks = recorder.stacks
    check_share(stacks, lambda stack: not stack[1].startswith("[incomplete"))
    named, unknown = (sum(n * count(stack) for stack, n in stacks.counts.items()) for count in (
        lambda stack: len(methods(stack)), lambda stack: stack.count("[unknown Ruby code]")))
    print(f"{unknown} of {named} frames unknown, {named / stacks.total:.0f} a stack")
    assert unknown <= 0.01 * named
    check_share(only(stacks, lambda stack: "_order.html.erb" in ";".join(stack)),
                lambda stack: re.search(r"#spawn_thread .*Rails::Engine#call .*#dispatch .*"
                                        r"orders__order_html_erb \(", ";".join(stack)), 1)


def comparable(names):
    """stackprof names a block as its method, and keeps the numbers in the name of a template."""
    plain = (re.sub(r"^(?:block|rescue|ensure)(?: \(\d+ levels\))? in ", "", n) for n in names)
    return tuple(re.sub(r".*(_html_erb)[_\d]*", r"\1", name) for name in plain)


@each
def test_beside_stackprof(tmp_path, server):
    (tmp_path / "puma.rb").write_text("""
        require "json"
        require "stackprof"
        Thread.new do
          File.read("start")
          StackProf.start(mode: :cpu, interval: 4000, raw: true)
          File.read("stop")
          StackProf.stop
          File.write("done", JSON.generate(StackProf.results))
        end""")
    for name in "start", "stop", "done":
        os.mkfifo(tmp_path / name)
    with serving(tmp_path, server, "--config", tmp_path / "puma.rb", "--threads", 1) as process:
        ask(tmp_path, 40)
        with Recorder("-p", process.pid, "-F", 499) as recorder:
            (tmp_path / "start").write_text("")
            until = cpu_seconds(process.pid) + 14
            while cpu_seconds(process.pid) < until:
                ask(tmp_path, 200)
            (tmp_path / "stop").write_text("")
        peer = json.loads((tmp_path / "done").read_text())
    ours, theirs, raw = Counter(), Counter(), iter(peer["raw"])
    for depth in raw:
        names = [peer["frames"][str(next(raw))]["name"] for _ in range(depth)]
        theirs[comparable(names)] += next(raw)
    for stack, count in recorder.stacks.counts.items():
        if "[garbage collection]" not in stack:  # stackprof gives those no callers
            ours[comparable(methods(stack))] += count
    compare(ours, theirs, ACTION)
