"""A stack that a program made itself ends, whole, at its entry, and has nothing from beyond it."""

import re
import subprocess

import pytest
from rigs.binaries import compile_c
from rigs.chains import ANY, END, START, Chains
from rigs.conda import conda_prefix
from rigs.needs import ROOT, need_tool
from rigs.stacks import both_samplers, record_busy
from rigs.stacks import record as record_command
from rigs.workloads import SOURCES

LOADS = ROOT / "tests/sweep/loads"
# The perf sampler reads Python's frames after the sample. Native frames are whole all the same.
LATE = r"(?:\[incomplete: frames (?:read late|on the heap)\];)?"


@both_samplers
@pytest.mark.parametrize("library, entry", [
    ("ucontext", ""),
    ("dummy", ""),
    ("boost", f"boost::context::detail::fiber_entry<{ANY};"),
    ("pcl", rf"\[libpcl{ANY};"),
    ("state-threads", f"st_thread_create;(?:{ANY};){{1,2}}"),
], ids=["ucontext", "dummy return address", "boost", "pcl", "state-threads"])
def test_libraries(sampler, library, entry):
    program = compile_c("coroutines.cc", "-lboost_context -lpcl -lst", "g++")
    stacks = Chains.of(record_command("-F", 999, "--", program, library, sampler=sampler))
    stacks.assert_whole()
    stacks.having("Work;Leaf").assert_all(f"{entry}Entry<{ANY};Work;Leaf{END}")
    stacks.having(f"Resume<{ANY};Leaf").assert_all(f"{START};Resume<{ANY};Leaf{END}")


@both_samplers
def test_a_stack_that_was_entered_by_a_signal(sampler):
    program = compile_c("coroutines.cc", "-lboost_context -lpcl -lst", "g++")
    stacks = Chains.of(record_command("-F", 999, "--", program, "sigaltstack", sampler=sampler))
    inside = stacks.having("Work;Leaf")
    whole = f"{ANY};Handler;Entry<{ANY};Work;Leaf{END}"
    inside.assert_all(rf"{whole}|\[incomplete: stack copy too short\];")
    if sampler == "bpf":
        # The host, which walks the first samples, cannot tell either.
        assert inside.having(f"^{whole}").total() >= 30, inside.describe()


@both_samplers
@pytest.mark.parametrize("case", ["moved", "served"])
@pytest.mark.parametrize("greenlet", [2, 3])
def test_greenlets(spawn, sampler, greenlet, case):
    python = ("/usr/bin/python3" if greenlet == 2 else
              conda_prefix("gevent", "python=3.13", "gevent=25", "greenlet=3") / "bin/python3")
    process = spawn(python, SOURCES / "python/greenlets.py", case, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    stacks = Chains.of(record_busy(process.pid, sampler))
    late = LATE if sampler == "perf" else ""
    entry = f"{late}greenlet::UserGreenlet::inner_bootstrap;"
    stacks.assert_all(f"{entry}|{late}_start;")
    assert not stacks.having(r"inner_bootstrap;.*<module> \(greenlets|sort.*price")
    handle = rf"{entry}(?:{ANY};)*{case}.<locals>.handle \(greenlets.py\);price \(greenlets.py\)"
    stacks.having(r"price \(").assert_all(handle)


@both_samplers
@pytest.mark.parametrize("command, thread_root", [
    (["ruby", LOADS / "fibers.rb"], "ruby_run_node"),
    (["php", "-n", LOADS / "fibers.php"], "php_execute_script"),
], ids=["ruby", "php"])
def test_fibers_of_interpreters(spawn, sampler, command, thread_root):
    process = spawn(need_tool(command[0]), *command[1:])
    stacks = Chains()
    for stack, count in Chains.of(record_busy(process.pid, sampler)).items():
        # Under perf, the interpreter's own frames are late or missing. The native ones are not.
        mark = r"^\[incomplete: frames (read late|on the heap)\];"
        stacks[re.sub(mark, "", stack) if sampler == "perf" else stack] += count
    stacks.assert_whole()
    # Both are stripped, so a fiber's entry is known as the one root that is not the thread's.
    in_fibers = Chains(stacks - stacks.having("__libc_start_main|start_thread"))
    assert in_fibers.total() > stacks.total() / 4, stacks.describe()
    in_fibers.assert_all(re.escape(in_fibers.most_common(1)[0][0].partition(";")[0]), share=0.98)
    assert not in_fibers.having(thread_root), in_fibers.describe()
