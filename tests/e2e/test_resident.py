"""-e resident, and the capture that an agent makes of an OOM kill. Counts are bytes."""

import re
import subprocess
import time
from pathlib import Path

import pytest
from rigs import leaks
from rigs.leaks import LIMIT, start_spike
from rigs.needs import matrix_only, need_kernel
from rigs.program import brazier, wait_for
from rigs.stacks import Recorder, Stacks

MIB = 1 << 20


def touched(spawn, *steps):
    """MiB by function, after these steps of spike.c."""
    program = spawn(leaks.spike_program(), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    text=True)
    with Recorder("-p", program.pid, "-e", "resident") as recorder:
        for step in steps:
            print(step, file=program.stdin, flush=True)
            program.stdout.readline()
    stacks = recorder.stacks
    print(stacks)
    assert stacks.count(lambda stack: stack[1] != "_start") == 0
    assert "This tells what a spike was" in stacks.log
    return {step: round(stacks.count(lambda stack, step=step: step in stack) / MIB)
            for step in steps}


@pytest.mark.parametrize("expected", [
    {"unmap": 0, "keep": 32},
    {"give_back": 0},
    {"give_back": 0, "touch_again": 32},
    {"keep": 32, "child_writes": 32},
    {"keep": 32, "only_read": 0},
    {"grow": 32}], ids=" ".join)
def test_pages_count_while_they_are_in_memory(spawn, expected):
    assert touched(spawn, *expected) == pytest.approx(expected, abs=2)


def need_huge_pages():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    need_kernel(setting.exists() and "[never]" not in setting.read_text(), "huge pages")


def test_huge_pages(spawn):
    need_huge_pages()
    assert touched(spawn, "huge") == pytest.approx({"huge": 32}, abs=2)


def test_the_agent_follows_huge_pages_and_frees(fleet, start_agent, spawn):
    need_huge_pages()
    program = spawn(leaks.spike_program(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    collector = fleet.collector()
    start_agent(collector.grpc, "-p", program.pid).ready()
    for step in ("unmap", "huge", "give_back", "keep"):
        print(step, file=program.stdin, flush=True)
        program.stdout.readline()
    done = time.time()

    def snapshot():
        text = collector.get("profile", format="folded", event="resident", from_=f"{done:.3f}",
                             until=f"{time.time() + 1:.3f}")
        return text and Stacks(text.decode())

    stacks = wait_for(snapshot, "a snapshot")
    found = {step: stacks.count(lambda stack, step=step: step in stack) / MIB
             for step in ("unmap", "huge", "give_back", "keep")}
    assert found == pytest.approx({"unmap": 0, "huge": 32, "give_back": 0, "keep": 32}, abs=6)


def widest(stacks):
    return stacks.counts.most_common(1)[0][0]


@pytest.mark.parametrize("language", ["c", "python", "java"])
def test_a_kill_leaves_a_capture(fleet, start_agent, containers, language):
    collector = fleet.collector()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", 199).ready()
    container = start_spike(containers, language)
    container.wait()
    container.remove()

    def kills():
        return [each for each in collector.get("captures", only="oom") if each["state"] == "done"]

    (capture,) = wait_for(kills, "the capture")
    assert capture["oom"] and capture["labels"]["container_id"] == container.id
    found = re.fullmatch(r"OOM kill: \w+ \(PID \d+\) was killed with .*, at its cgroup's limit of "
                         r"200.0 MiB. In use: (.*) MiB anonymous, .* in the kernel",
                         capture["reason"])
    assert found and 150 < float(found[1]) <= 200, capture

    def stored(event, **more):
        return Stacks(collector.get("profile", format="folded", event=event, **more).decode())

    def in_request(stack):
        return any("export_all" in frame for frame in stack)

    resident = stored("resident", capture=capture["id"])
    assert in_request(widest(resident)) and widest(resident)[1][0] != "[", resident
    assert resident.total == pytest.approx(LIMIT, rel=0.2), resident
    assert resident.share(in_request) > 0.5, resident
    assert language != "c" or resident.having("unmap") == 0, resident  # Python keeps its pages
    assert in_request(widest(stored("resident_growth", capture=capture["id"])))
    assert stored("cpu", capture=capture["id"]).count(in_request) > 0
    assert stored("memory_limit").total == LIMIT
    assert 0 < stored("memory_used").total <= LIMIT
    assert agent.metric("brazier_agent_oom_kills_total") == 1


def test_a_record_that_spans_a_kill_says_so(containers):
    container = start_spike(containers, "c")
    run = brazier("record", "--no-agent", "--container", container.id, "-e", "cpu,resident", "-o",
                  containers.folder / "out.data")
    assert re.search(r"^OOM kill: spike \(PID \d+\) was killed with .* limit of 200.0 MiB$",
                     run.stderr, re.M), run.stderr
    folded = brazier("fold", "-e", "resident", containers.folder / "out.data").stdout
    assert Stacks(folded).having("main", "export_all") > 0.7


@matrix_only
def test_steady_growth_sets_off_a_capture(fleet, start_agent, containers):
    need_kernel("Go only" not in brazier("list", "retained").stdout, "uprobes in bulk")
    collector = fleet.collector()
    start_agent(collector.grpc, "--cgroup", containers.cgroup, "--trigger-oom-within", "30m",
                "--trigger-window", "1s", "--trigger-duration", "4s").ready()
    resources = {"memory": {"limit": 2 * LIMIT}}
    leaking, _ = (containers.run(["/leak", keep, 1000], {"/leak": leaks.command("c")[0]},
                                 edit=lambda spec: spec["linux"].update(resources=resources))
                  for keep in (1, 0))
    (capture,) = wait_for(lambda: [each for each in collector.get("captures")
                                   if each["state"] == "done"], "the capture")
    assert capture["event"] == "retained" and capture["labels"]["container_id"] == leaking.id
    assert "grows steadily, and would reach its memory limit of 400.0 MiB in" in capture["reason"]
    assert "retained: about " in capture["error"]
    folded = collector.get("profile", format="folded", capture=capture["id"]).decode()
    assert Stacks(folded).having("main", "remember") > 0.8
