"""LuaJIT's stacks, from real interpreters in containers. See rigs/luajit.py for which."""

import platform
import re
import subprocess

import pytest
from rigs.agent import nowhere
from rigs.kernels import ARCH, debian_root
from rigs.luajit import APP, USUAL, compiled_or_not, each, functions, start_luajit
from rigs.needs import matrix_only, need_tool
from rigs.php import system_folders
from rigs.program import brazier, wait_for
from rigs.runtimes import (FAST, check_lines, check_share, doctor, plain, sample, sample_settled,
                           start_workload)
from rigs.scripts import wrong_name
from rigs.stacks import Stacks, record, record_for

LATE = "[incomplete: frames read late]"
UNKNOWN = "[unknown Lua code]"
CHAIN = ["<main>", "<function:48>", "open", "orders", "__index", "items", "sort", "compare",
         *["descend"] * 20, "work"]
NATIVE = r"(?:[^;(]+;)*"

# Who calls whom in `juggling`, or comes to be called by it through a tail call.
CALLS = {"<main>": {"juggling"}, "fib": {"fib"}, "add": {"__add"}, "words": {"less"},
         "juggling": {"fib", "forward", "total", "add", "words", "consume", "check"},
         "consume": {"produce"}}

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it has x86-64's instructions")


def matches(pattern):
    return lambda stack: re.search(pattern, re.sub(r" \(\w+\.lua\)", "", ";".join(plain(stack))))


def is_exact(stack):
    """With the built-ins, and the native frames below and between."""
    return (stack[1] == "_start" and functions(stack) == CHAIN and matches(
        rf";lua_pcall;<main>;pcall;<function:48>;open;coroutine.resume;orders;__index;items;"
        rf"string.gsub;{NATIVE}sort;{NATIVE}_*qsort\w*;{NATIVE}compare;")(stack))


def start_mixed(containers, version, mode, **options):
    return start_luajit(containers, version, "mixed.lua", mode, **options)


def wait_until_blocked(container):
    wait_for(lambda: re.search("sleep|poll|select", open(f"/proc/{container.pid}/wchan").read()),
             "it to block")


@each
@compiled_or_not
def test_known_chain(containers, version, jit, tmp_path):
    container = start_luajit(containers, version, "chain.lua", jit=jit)
    profile = tmp_path / "out.data"
    stacks = sample_settled(container, 1, profile)
    check_share(stacks, is_exact)
    assert "LuaJIT: 2.1" in stacks.log and "not followed" not in stacks.log, stacks.log
    check_lines(profile, APP / "chain.lua")
    assert re.search("named by .*LuaJIT", doctor(container))
    own = Stacks(brazier("fold", "--frames", "own", profile).stdout)
    [(most, _)] = own.counts.most_common(1)
    assert len(most) == 1 + len(CHAIN) and functions(most) == CHAIN, own
    assert most[-1] == "work (chain.lua)" + ("_[j]" if jit == "-jon" else "")


@matrix_only
@each
@compiled_or_not
def test_known_chain_from_the_first_sample(containers, version, jit):
    check_share(sample(start_luajit(containers, version, "chain.lua", jit=jit), 3), is_exact)


@each
@compiled_or_not
def test_halfway_through_calls_and_returns(containers, version, jit, tmp_path):
    container = start_mixed(containers, version, "juggling", jit=jit)
    stacks = sample_settled(container, 2, tmp_path / "out.data")

    def is_possible(stack):
        chain = functions(stack)
        return all(callee in CALLS.get(caller, ()) for caller, callee in zip(chain, chain[1:]))

    check_share(stacks, lambda stack: "incomplete" in stack[1] or is_possible(stack), 1)
    check_share(stacks, lambda stack: stack[1] == "_start" and functions(stack)[:1] == ["<main>"])
    for chain in ("fib;fib", "words;table.sort;.*less", "consume;produce", "pcall;check;error"):
        assert stacks.count(matches(chain)) > 0, stacks


@each
def test_functions_that_a_trace_has_inlined(containers, version, tmp_path):
    container = start_mixed(containers, version, "inlining")
    stacks = sample_settled(container, 0.8, tmp_path / "out.data")
    check_share(stacks, lambda stack: functions(stack) in (
        ["<main>", "inlining", *rest] for rest in (["branching"], ["branching", "heavy"],
                                                   ["unbranching"])))
    for chain in ("branching;heavy", r"unbranching;\[or inlined: straight\]"):
        assert stacks.share(matches(f";{chain}")) > 0.25, stacks


@each
@compiled_or_not
def test_a_call_through_the_ffi(containers, version, jit, tmp_path):
    container = start_mixed(containers, version, "searching", jit=jit)
    stacks = sample_settled(container, 0.8, tmp_path / "out.data")
    check_share(stacks, matches(r"^[^;]+;_start;.*;<main>;searching(;|$)"))
    assert stacks.share(matches(r";searching;.*(memchr|\[libc\.)")) > 0.8, stacks


@matrix_only
@x86_only
@each
@compiled_or_not
def test_a_call_of_generated_code(containers, version, jit, tmp_path):
    container = start_mixed(containers, version, "generating", jit=jit)
    check_share(sample_settled(container, 0.8, tmp_path / "out.data"),
                matches(r"^[^;]+;_start;.*;<main>;generating(;|$)"))


@each
def test_closures_of_one_function_do_not_take_one_another_s_names(containers, version, tmp_path):
    container = start_mixed(containers, version, "sharing", jit="-joff")
    stacks = sample_settled(container, 0.5, tmp_path / "out.data")
    assert stacks.count(matches(";(append|del);")) == 0, stacks
    assert stacks.count(matches(";sharing;<function:4>;run;spin")) > 0, stacks


@each
def test_the_collector(containers, version):
    stacks = sample(start_mixed(containers, version, "allocating"), 0.6)
    assert 0.1 < stacks.share(matches(r";allocating;\[garbage collection\];")) < 0.9, stacks


@each
@pytest.mark.parametrize("sampler", ["bpf", "perf"])
def test_code_that_comes_and_goes(containers, version, sampler):
    stacks = sample(start_mixed(containers, version, "churning"), 1, sampler=sampler)
    check_share(stacks, lambda stack: not wrong_name(stack), 1)
    print(f"{stacks.having(UNKNOWN):.1%} unknown")
    assert sampler == "perf" or stacks.count(matches(r";lane\d;f\d{6};g\d{6}")) > 0, stacks


def test_a_stack_that_is_too_deep_keeps_its_innermost_frames(containers, tmp_path):
    container = start_mixed(containers, USUAL, "deep")
    stacks = sample_settled(container, 0.8, tmp_path / "out.data", "--max-stack", 128)
    check_share(stacks, matches(r"^[^;]+;\[incomplete: stack too deep\];deep;deep;.*deep;spin"))


@each
def test_a_blocked_thread(containers, version):
    container = start_mixed(containers, version, "waiting")
    wait_until_blocked(container)
    stacks = record("--cgroup", container.cgroup, "-e", "off-cpu", "-d", "300ms")
    check_share(stacks, matches(r"^[^;]+;_start;.*;<main>;waiting;.*usleep;.*on timer"), 1)
    source = (APP / "mixed.lua").read_text()
    line = source[:source.index("LINE waiting")].count("\n") + 1
    assert re.search(rf"waiting .*mixed.lua:{line}\b", brazier("dump", "-p", container.pid).stdout)


@matrix_only
@pytest.mark.parametrize("mode", ["accepting", "looping"])
def test_waits_for_work(containers, mode):
    container = start_mixed(containers, USUAL, mode, packages=("lua-socket", "lua-luv"))
    wait_until_blocked(container)
    stacks = record("--cgroup", container.cgroup, "-e", "off-cpu", "-d", "300ms")
    check_share(stacks, matches(rf"^[^;]+;_start;.*;<main>;{mode};.*\[for work\]"), 1)


@each
@compiled_or_not
def test_the_perf_sampler_names_frames_and_marks_them(containers, version, jit):
    stacks = sample(start_luajit(containers, version, "chain.lua", jit=jit), 0.6, sampler="perf")
    check_share(stacks, lambda stack: stack[1] == LATE, 1)
    check_share(stacks, lambda stack: is_exact(stack[1:]), 0.8)


@matrix_only
def test_another_event(containers):
    pid = start_mixed(containers, USUAL, "touching", jit="-joff").pid
    stacks = record_for(pid, 1, "-p", pid, "-e", "page-faults", "-c", 50)
    check_share(stacks, matches(r"^[^;]+;_start;.*;<main>;touching;"), 0.9)


@matrix_only
def test_only_the_interpreter_of_a_refused_build_is_marked(containers):
    """Tarantool's own LuaJIT has 32-bit references. Its event loop runs no Lua."""
    binds = system_folders(debian_root("bookworm", ARCH, "tarantool"))
    loop = ("jit.off() io.stderr:write('ready') "
            "while true do for i = 1, 1e6 do end require('fiber').sleep(0.01) end")
    container = start_workload(containers, ["/usr/bin/tarantool", "-e", loop], {}, binds)
    stacks = record("--cgroup", container.cgroup, "-e", "wall", "-d", "1s")
    assert "it is built with 32-bit references" in stacks.log, stacks.log
    check_share(stacks, lambda stack: ("unsupported runtime" in stack[1]) == ("lua_pcall" in stack))
    assert 0 < stacks.whole() < 1, stacks


@matrix_only
def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_luajit(containers, USUAL, "chain.lua").pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, "Lua's frames")


@x86_only
def test_an_unknown_build_falls_back_to_native_frames(spawn, tmp_path):
    """Its prologue adds -40 to the stack pointer, where others subtract 40."""
    program = tmp_path / "luajit"
    program.write_bytes(open(need_tool("luajit"), "rb").read()
                        .replace(b"\x41\x56\x48\x83\xec\x28", b"\x41\x56\x48\x83\xc4\xd8"))
    program.chmod(0o755)
    process = spawn(program, "-joff", APP / "chain.lua", stderr=subprocess.PIPE)
    assert process.stderr.readline() == b"ready\n"
    stacks = record_for(process.pid, 0.2, "-p", process.pid, *FAST)
    check_share(stacks, lambda stack: "unsupported runtime" in stack[1] and not functions(stack), 1)
    for said in (stacks.log, doctor(process)):
        assert "this LuaJIT is not supported: its interpreter has an unknown shape" in said, said
