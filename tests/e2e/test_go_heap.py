"""Go's heap profile, read from outside, beside the one that the program writes."""

import re
import subprocess
from collections import Counter

import pytest
from rigs import leaks
from rigs.clients import go
from rigs.needs import matrix_only
from rigs.program import brazier, wait_for
from rigs.stacks import Recorder, Stacks, need_sampler, record


def pause(program, path):
    """Stops it, and gives its own profile."""
    print(path, file=program.process.stdin, flush=True)
    wait_for(path.exists, "its profile")
    return path


def resume(program):
    print(file=program.process.stdin, flush=True)


def by_function(path, event):
    table = go("tool", "pprof", "-top", "-unit=B", "-nodefraction=0", f"-sample_index={event}",
               path).stdout
    return Counter({name: float(flat) for flat, name in
                    re.findall(r"^ *([\d.]+)B? +\S+% +\S+% +\S+ +\S+% +(main\.\w+)", table, re.M)})


def leaves(stacks):
    found = Counter()
    for stack, count in stacks.counts.items():
        found[stack[-1].removesuffix("_[i]")] += count
    return found


@pytest.mark.parametrize("flags, compiler", [
    (["-ldflags=-s -w"], "go"),
    pytest.param(["-buildmode=pie"], "go", marks=matrix_only),
    pytest.param(["-ldflags=-s -w"], "/usr/lib/go-1.19/bin/go", marks=matrix_only)])
def test_it_agrees_with_gos_own(spawn, tmp_path, flags, compiler):
    program = leaks.Leaker(spawn, [leaks.go_program(*flags, go=compiler), 1, 100], tmp_path / "log")
    before = pause(program, tmp_path / "before")
    with Recorder("-p", program.pid, "-e", "alloc_space") as allocations:
        resume(program)
        lines = len(program.lines())
        wait_for(lambda: len(program.lines()) > lines + 20, "more requests")
        after = pause(program, tmp_path / "after")
    live = record("-p", program.pid, "-e", "inuse_space", "-d", "100ms")

    theirs = by_function(after, "inuse_space")["main.remember"]
    assert leaves(live)["main.remember"] == pytest.approx(theirs, rel=0.02) and theirs > 0, live
    allocated = by_function(after, "alloc_space") - by_function(before, "alloc_space")
    for name in ("main.row", "main.remember"):
        assert leaves(allocations.stacks)[name] == pytest.approx(allocated[name], rel=0.02)
    assert live.whole() == 1
    assert allocations.stacks.having("main.main", "main.scratch", "main.row_[i]") > 0.9


def test_a_program_that_the_linker_left_without_sampling(spawn, tmp_path):
    need_sampler("bpf")
    source = tmp_path / "quiet"
    source.mkdir()
    (source / "go.mod").write_text("module quiet\n")
    (source / "main.go").write_text(
        'package main\nimport "time"\nfunc main() { println(); time.Sleep(time.Minute) }\n')
    program = spawn(leaks.go_program(source=source), stderr=subprocess.PIPE)
    program.stderr.readline()
    run = brazier("record", "--no-agent", "-p", program.pid, "-e", "inuse_space", cwd=tmp_path,
                  status=1)
    assert "the linker turns that off" in run.stderr and "-e resident" in run.stderr


def test_the_agent_collects_it(fleet, start_agent, spawn, tmp_path):
    program = leaks.Leaker(spawn, [*leaks.command("go"), 1, 100], tmp_path / "log")
    collector = fleet.collector()
    start_agent(collector.grpc, "-p", program.pid).ready()

    def stored(event):
        stacks = Stacks(collector.get("profile", format="folded", event=event).decode())
        return stacks.total > 0 and stacks

    assert wait_for(lambda: stored("inuse_space"), "a snapshot").having("main.remember") > 0.9
    assert wait_for(lambda: stored("alloc_space"), "allocations").having("main.scratch") > 0.9
