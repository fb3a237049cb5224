"""Memory and descriptors stay within bounds, whatever is profiled and however much churns."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from footprint import MEBIBYTE, memory
from rigs.agent import nowhere
from rigs.needs import matrix_only, need_tool
from rigs.program import ROOM, check_memory, wait_for
from rigs.stacks import Recorder, record
from rigs.workloads import compile_c


def test_the_kernel_takes_over_the_walk():
    # No stack copy is as long as this frame, so only the kernel's tables get past it.
    library = compile_c("plugin.c", "-shared", "-fPIC", "-Wl,-z,nodelete", "-DWORK=work",
                        "-DFRAME=2000000", name="huge.so")
    stacks = record("-F", 499, "--", compile_c("lifetimes.c"), "libraries", library, library)
    assert stacks.having("main", "use_library", "entry", "work") > 0.5, stacks


@pytest.mark.parametrize("sampler, limit", [("bpf", 128), ("perf", 48)])
def test_clang(spawn, tmp_path, sampler, limit):
    source = tmp_path / "a.cc"
    source.write_text(
        '#include <regex>\nbool f(char* s) { return regex_match(s, std::regex("a")); }')
    clang = spawn("sh", "-c", 'read go; exec "$@"', "sh", need_tool("clang-19"), "-c", source,
                  cwd=tmp_path, stdin=subprocess.PIPE)
    peak = 0
    with Recorder("-p", clang.pid, "-F", 499, "--memory-limit", f"{limit}M", *ROOM,
                  sampler=sampler) as run:
        clang.stdin.close()
        while clang.poll() is None:
            peak = max(peak, memory(run.process.pid).own if run.process.poll() is None else 0)
            time.sleep(0.05)
    print(f"peak {peak / MEBIBYTE:.0f} MB; {run.stacks.whole():.2%} whole")
    assert peak > 4 * MEBIBYTE
    check_memory(peak, limit * MEBIBYTE)
    assert run.stacks.share(lambda s: any(f.startswith(("llvm::", "clang::")) for f in s)) > 0.9
    # perf's copies are too short for some of clang's stacks.
    if sampler == "bpf":
        assert run.stacks.whole() >= 0.99, run.stacks


def files_and_maps(pid):
    """Open descriptors, but for the sockets with which the agent keeps trying its collector."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return [target for target in targets if not target.startswith("socket:")]


@matrix_only
def test_500_containers_leave_nothing_behind(containers, start_agent):
    # Look-back would keep the samples on purpose.
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", 499,
                        "--look-back", "1s").ready()
    pid = agent.process.pid
    files = {"/app/x": compile_c("lifetimes.c")}

    def come_and_go(_):
        container = containers.run(["/app/x", "brief", "6"], files)
        assert container.wait() == 0
        container.remove()
        containers.started.remove(container)

    def churn(count):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(come_and_go, range(count)))
        wait_for(lambda: agent.metric("brazier_agent_processes") == 0,
                 "the processes to be forgotten")
        wait_for(lambda: not any("/app/x" in f or ".so" in f for f in files_and_maps(pid)),
                 "the containers' files to close")

    churn(200)  # until the tables and names of runc and the kernel, which stay, are loaded
    descriptors, before = len(files_and_maps(pid)), memory(pid)
    tables = agent.metric("brazier_agent_kernel_table_bytes")
    churn(500)
    after = memory(pid)
    print(f"{before} then {after}")
    assert agent.metric("brazier_agent_stack_copies_total") > 500
    wait_for(lambda: len(files_and_maps(pid)) <= descriptors, "the descriptors' baseline")
    assert after.maps == before.maps
    # Rare samples go on reaching new regions of runc, but nothing is kept for each container.
    assert agent.metric("brazier_agent_kernel_table_bytes") < tables + MEBIBYTE
    check_memory(after.anonymous - before.anonymous, 3 * MEBIBYTE)
