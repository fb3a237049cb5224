"""Perl stacks, from real interpreters in containers. See rigs/perl.py for which."""

import json
import re
import shutil
import subprocess

import pytest
from rigs.agent import nowhere
from rigs.binaries import tool
from rigs.needs import MATRIX, matrix_only, need_tool
from rigs.perl import PERLS, USUAL, start_perl, subs
from rigs.program import brazier, check_memory, wait_for
from rigs.runtimes import (FAST, check_lines, check_share, doctor, forked_child, only, plain,
                           resident_bytes, sample)
from rigs.scripts import wrong_name
from rigs.stacks import Recorder, both_samplers, is_whole, record, record_for
from rigs.workloads import SOURCES, let_run

LATE = "[incomplete: frames read late]"
UNKNOWN = "[unknown Perl code]"
CHAIN = ["<main>", "main::main", "Café::orders", "Café::__ANON__", "sort {...}", "Café::by_price",
         "Café::audit", "eval '...'", "Café::fetch", "eval {...}", "Price::text",
         *["Pricing::descend"] * 20, "Pricing::work"]

THREADED = [version for version in PERLS if version != "plain"]
each = pytest.mark.parametrize("version", PERLS if MATRIX else [USUAL])
each_threaded = pytest.mark.parametrize("version", THREADED if MATRIX else [USUAL])


def matches(pattern):
    return lambda stack: re.search(pattern, re.sub(r" \(\w+\.pl(:\d+)?\)", "",
                                                   ";".join(plain(stack))))


def is_jumping(stack):
    """`die` leaves the interpreter's loop, and perl_run starts it again."""
    return not subs(stack) and not matches("Perl_(pp|runops)_")(stack)


def is_exact(stack):
    """XS and the interpreter's own functions lie between the subs that they join."""
    placed = matches(r";perl_run;.*Café::orders;[^;]+;[^;]+;Café::__ANON__;.*;sort {...};"
                     r".*;eval {...};.*Perl_amagic_call;Price::text;")
    return (stack[1] == "_start" and subs(stack) == CHAIN and placed(stack)
            and "Perl_runops_standard" not in stack)


@each
def test_known_chain(containers, version, tmp_path):
    container = start_perl(containers, version, "chain.pl")
    stacks = sample(container, 1.2, "-o", tmp_path / "out.data")
    check_share(stacks, is_exact)
    assert "not followed" not in stacks.log and re.search(r"Perl: 5\.\d\d", stacks.log), stacks.log
    assert ("with threads" in stacks.log) == (version != "plain")
    check_lines(tmp_path / "out.data", SOURCES / "perl/chain.pl")
    assert re.search("named by .*Perl", doctor(container))


@each_threaded
def test_calls_that_are_beginning_and_ending(containers, version, tmp_path):
    container = start_perl(containers, version, "mixed.pl", "brief_calls")
    stacks = sample(container, 1.2, "-o", tmp_path / "out.data")
    inner = ["", "small", "small;tiny", "jumping", "tiny", "eval {...}", "__ANON__",
             "__ANON__;tiny", "by_number"]
    chains = {";".join(subs(stack)).replace("main::", "") for stack in stacks.counts
              if is_whole(stack) and not is_jumping(stack)}
    assert chains <= {f"<main>;brief_calls;{each}".rstrip(";") for each in inner}, stacks
    check_share(stacks, is_whole)
    report = brazier("report", "--sort", "symbol,srcline", tmp_path / "out.data").stdout
    source = (SOURCES / "perl/mixed.pl").read_text().splitlines()
    shares = [(float(share), source[int(line) - 1].startswith(f"sub {name} ")) for share, name, line
              in re.findall(r"([\d.]+)%.*main::(tiny|small|by_number) .* mixed.pl:(\d+)", report)]
    assert shares and sum(share for share, right in shares if not right) < 0.5, report


@each_threaded
def test_subs_that_perl_itself_calls(containers, version):
    stacks = sample(start_perl(containers, version, "mixed.pl", "hooks"), 0.7)
    check_share(stacks, is_whole)
    for chain in ("Perl_mg_get;.*Perl_call_sv;Tied::FETCH", "Perl_call_sv;Tied::DESTROY",
                  "Perl_call_sv;main::__ANON__", "lexical", "Made::one", "Made::two",
                  r"Perl_regexec_flags;.*;\(\?{...}\)"):
        assert stacks.share(matches(f";main::hooks;(.*;)?{chain};main::spin")) > 0.03, stacks


@matrix_only
@each_threaded
def test_each_thread_has_its_own_frames(containers, version):
    container = start_perl(containers, version, "mixed.pl", "first_lane", "second_lane")
    stacks = sample(container, 1.2)
    chains = (["<main>", "main::first_lane", "main::spin"], ["main::second_lane", "main::spin"])
    check_share(stacks, lambda stack: is_whole(stack) and subs(stack) in chains, 0.98)
    assert min(stacks.share(lambda s: subs(s) == chain) for chain in chains) > 0.1, stacks


@matrix_only
@each_threaded
def test_a_forked_worker(containers, version):
    container = start_perl(containers, version, "mixed.pl", "forked")
    wait_for(lambda: "forked" in container.log.read_text(), "the fork")
    stacks = record_for(forked_child(container), 0.6, "--cgroup", container.cgroup, *FAST)
    check_share(stacks, matches(";_start;.*<main>;main::forked;main::(first|second)_lane;"))
    assert min(stacks.share(matches(name)) for name in ("first_lane", "second_lane")) > 0.1


@matrix_only
@each_threaded
def test_a_file_that_is_still_being_compiled(containers, version):
    stacks = sample(start_perl(containers, version, "mixed.pl", "loading"), 0.4)
    check_share(stacks, matches(r"main::loading;<top level> \(Outer.pm\);.*Perl_newATTRSUB_x;.*;"
                                r"Outer::BEGIN \(Outer.pm\);<top level> \(Inner.pm\);main::first_"))


@matrix_only
@each_threaded
def test_hundreds_of_frames(containers, version):
    container = start_perl(containers, version, "mixed.pl", "nested")
    chain = ["<main>", "main::nested", *["main::nest", "main::__ANON__"] * 100, "main::nest",
             "main::first_lane", "main::spin"]
    check_share(sample(container, 0.5), lambda stack: is_whole(stack) and subs(stack) == chain)
    check_share(sample(container, 0.3, "--max-stack", 128),
                matches(r"^[^;]+;\[incomplete: stack too deep\];.*main::nest;main::first_lane"))


@each
@both_samplers
def test_churn_gives_no_wrong_name(containers, version, sampler):
    container = start_perl(containers, version, "churn.pl")
    with Recorder("--cgroup", container.cgroup, *FAST, sampler=sampler) as recorder:
        let_run(container.pid, 0.3)
        before = resident_bytes(recorder.process.pid)
        let_run(container.pid, 3 if MATRIX else 0.3)
        check_memory(resident_bytes(recorder.process.pid) - before, 32 << 20)
    stacks = recorder.stacks
    check_share(stacks, lambda stack: not wrong_name(stack), 1)
    names = {name for stack in stacks.counts for name in subs(stack) if "::f" in name}
    print(f"{len(names)} names, {stacks.having(UNKNOWN):.1%} unknown")
    assert sampler == "perf" or len(names) > 20, stacks


@each
def test_the_perf_sampler_names_frames_and_marks_them(containers, version):
    stacks = sample(start_perl(containers, version, "chain.pl"), 0.5, sampler="perf")
    assert stacks.whole() == 0, stacks
    check_share(stacks, lambda stack: stack[1] == LATE and is_exact(stack[1:]), 0.25)
    check_share(stacks, lambda stack: subs(stack) == CHAIN[:len(subs(stack))], 1)


@each_threaded
def test_blocked_threads(containers, version):
    container = start_perl(containers, version, "mixed.pl", "nap", "serve")
    wait_for(lambda: "IO::Socket::accept" in brazier("dump", "-p", container.pid).stdout, "accept")
    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "0.5s")
    dump = json.dumps(json.loads(brazier("dump", "-p", container.pid, "--json").stdout))
    for name, rest in (("nap", r".*\[on timer\]"), ("serve", r"IO::Socket::accept.*\[for work\]")):
        assert stacks.count(lambda s: is_whole(s) and matches(f"::{name};{rest}")(s)) > 3e5, stacks
        assert f"main::{name} (mixed.pl)" in dump, dump


@matrix_only
def test_brief_processes_have_their_frames():
    """Each runs for about 50 ms. The shell hides their executable until the first has started."""
    script = "sub work { my @s = sort map { rand } 1 .. 1000 until (times)[0] > 0.04 } work()"
    stacks = record(*FAST, "--", "sh", "-c", 'for i in $(seq 20); do "$0" -e "$1"; done',
                    need_tool("perl"), script)
    check_share(only(stacks, lambda stack: "Perl_pp_sort" in stack),
                matches(r"^[^;]+;_start;.*;<main> \(-e\);main::work \(-e\);Perl_pp_sort"), 0.9)


@matrix_only
def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_perl(containers, USUAL, "chain.pl").pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, "Perl's frames")


@pytest.mark.parametrize("minor, reason", [(46, "is not supported, only the stable releases"),
                                           (32, "is not supported: its structures have an")])
def test_an_unknown_perl_falls_back_to_native_frames(spawn, tmp_path, minor, reason):
    """Debian's 5.36 is made to say that it is a later version, or one with another layout."""
    program = tmp_path / "perl"
    shutil.copy(need_tool("perl"), program)
    listing = tool("objdump", "-DF", "-j", ".rodata", "--disassemble=PL_version", program)
    with program.open("r+b") as file:
        file.seek(int(re.search(r"<PL_version\S*> \(File Offset: (\w+)", listing)[1], 16))
        file.write(bytes([minor]))
    process = spawn(program, SOURCES / "perl/churn.pl", stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    stacks = record_for(process.pid, 0.7, "-p", process.pid, *FAST)
    check_share(stacks, lambda stack: not is_whole(stack) and not subs(stack), 1)
    assert stacks.having("[incomplete: unsupported runtime]") > 0.2, stacks
    assert reason in stacks.log, stacks.log
    assert reason in doctor(process)
