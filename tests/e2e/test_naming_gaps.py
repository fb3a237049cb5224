"""The summary says why a capture does not show the user's functions."""

import re
import subprocess

import pytest
from rigs.needs import need_root, need_tool
from rigs.program import brazier
from rigs.servers import nginx
from rigs.stacks import Recorder, record
from rigs.workloads import compile_c, let_run

LOOPS = {
    "Lua": ("lua5.4", "-e", "print(); io.flush(); while true do x = {} end", "debug.sethook"),
}


def gaps(log):
    return re.findall(r"^(?:.* is not followed|Much is unnamed).*", log, re.M)


def start(spawn, runtime):
    tool, *arguments, _ = LOOPS[runtime]
    process = spawn(need_tool(tool), *arguments, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("runtime", LOOPS)
def test_a_runtime_that_is_not_followed(spawn, runtime):
    process = start(spawn, runtime)
    with Recorder("-p", process.pid) as recorder:
        let_run(process.pid, 0.2)
    (line,) = [line for line in gaps(recorder.stacks.log) if "not followed" in line]
    assert line.startswith(f"{runtime} is not followed") and LOOPS[runtime][-1] in line
    assert f"{runtime} is not followed" in brazier("doctor", "-p", process.pid).stdout


def test_by_every_route_and_in_top(route, spawn):
    process = start(spawn, "Lua")
    for command in (["record", "--format", "folded"], ["top"]):
        run = brazier(*command, *route, "-p", process.pid, "-F", 999, "-d", "500ms")
        assert "Lua is not followed (100% of samples)" in run.stderr


@pytest.mark.parametrize("flags, lines", [
    ([], []),
    (["-s"], ["Much is unnamed, in split. Install debug symbols, pass --debug-dir, or set "
              "DEBUGINFOD_URLS"])])
def test_a_stripped_program(flags, lines):
    assert gaps(record("-F", 999, "--", compile_c("split.c", *flags), "0.2").log) == lines


def test_doctor_is_short_for_a_server(own_network, tmp_path):
    need_root()
    with nginx(tmp_path) as master:
        short, long = (brazier("doctor", "-p", master, *more).stdout for more in ([], ["-v"]))
    target = short[short.index("\nProcess"):]
    assert re.match(r"\nProcesses \d+, \d+, \d+ \(nginx\)\n", target), short
    assert "it is stripped" in target and "--debug-dir" in target
    assert len(target.splitlines()) <= 12, short
    assert long.count("(nginx)\n") == long.count("/libc.so.6\n") == 3
