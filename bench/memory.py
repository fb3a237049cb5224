"""What profiles of memory cost: probes to their target, and what is always on to a node."""

import argparse
import mmap
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from children import agent_and_collector
from figures import heading, mean_and_error, row
from footprint import MEBIBYTE, cpu_seconds, memory
from loads import SERVICES, Node, Workload, command, new_node
from rigs import leaks
from rigs.java import async_profiler, jdk
from rigs.stacks import Recorder


@contextmanager
def leaking(node: Node, name: str, keep: int) -> Iterator[Any]:
    def spawn(*words: object, **options: Any) -> Any:
        return subprocess.Popen([str(word) for word in words], **options)

    program = leaks.Leaker(spawn, [*leaks.command(name), keep, 0], node.folder / "leak.log")
    try:
        yield program
    finally:
        program.process.kill()


class Run(NamedTuple):
    speed: float
    slow: float  # the share of the time in slow requests
    longest: float  # with the profiler's start and end


def measure(program: Any, profiler: AbstractContextManager[Any], seconds: int) -> Run:
    first = len(program.lines())
    with profiler:
        start = program.lines()[-1]
        time.sleep(seconds)
        end = program.lines()[-1]
    rates = [(after - before) / (end[0] - start[0]) for before, after in zip(start, end)]
    return Run(rates[1], rates[-1], max(line[2] for line in program.lines()[first:]))


def run_probes(node: Node) -> None:
    heading("Allocating without a pause", "Time in slow requests", "Without probes",
            "Longest request, ms", "Without probes")
    for name in ("c", "c-jemalloc", "python"):
        with leaking(node, name, 1) as program:
            plain = measure(program, nullcontext(), 5)
            probed = measure(program, Recorder("-p", program.pid, "-e", "retained"), 20)
        calls = f", {301 * plain.speed / 72e6:.0f} million a second" if name != "python" else ""
        row(name + calls, f"{probed.slow:.1%}", f"{plain.slow:.1%}", f"{1e3 * probed.longest:.0f}",
            f"{1e3 * plain.longest:.0f}")


@contextmanager
def peer_inside(pid: int, folder: Path) -> Iterator[None]:
    def tell(words: str) -> None:
        subprocess.run([jdk(21) / "bin/jcmd", str(pid), "JVMTI.agent_load", async_profiler(),
                        f'"{words}"'], check=True, capture_output=True)

    tell("start,event=alloc")
    yield
    tell(f"stop,collapsed,file={folder}/peer.folded")


def run_java(node: Node) -> None:
    with leaking(node, "java", 0) as program:
        profilers: dict[str, Callable[[], Any]] = {
            "none": nullcontext,
            "brazier": lambda: Recorder("-p", program.pid, "-e", "alloc_space"),
            "async-profiler": lambda: peer_inside(program.pid, node.folder)}
        rounds = [{name: measure(program, start(), 2).speed
                   for name, start in profilers.items()} for _ in range(8)]
    heading("Java's allocations by", "Slowdown")
    for name in list(profilers)[1:]:
        row(name, mean_and_error([1 - each[name] / each["none"] for each in rounds]))


def fault_seconds() -> float:
    pages = 8192
    with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as area:
        times = []
        for _ in range(30):
            start = time.thread_time()
            area[::mmap.PAGESIZE] = bytes(pages)
            times.append((time.thread_time() - start) / pages)
            area.madvise(mmap.MADV_DONTNEED)
    return min(times)


def faults(node: Node) -> int:
    folder = next(path for name, path in node.containers.subtree.folders.items()
                  if "memory" in name or len(node.containers.subtree.folders) == 1)
    return int(re.findall(r"pgfault (\d+)", (folder / "memory.stat").read_text())[-1])


def added_to_fault() -> float:
    """From the quickest of many rounds, since a shared host only ever adds time."""
    plain, hooked = [], []
    with new_node() as node:
        for _ in range(12):
            plain.append(fault_seconds())
            with agent_and_collector(node.new_folder(), "--cgroup", node.path):
                hooked.append(fault_seconds())
    print(f"\nA fault takes {1e9 * min(plain):.0f} ns, and with an agent {1e9 * min(hooked):.0f}.")
    return min(hooked) - min(plain)


def run_always(seconds: int) -> None:
    added = added_to_fault()
    heading("Containers", "Faults a CPU second", "Added by those", "Added to the agent's process",
            "Memory added")
    for names in (SERVICES, ["build"]):
        with new_node() as node, ExitStack() as stack:
            for name in names:
                Workload(node, command(name))
            scope = ["--cgroup", node.path]
            pairs = [stack.enter_context(agent_and_collector(node.new_folder(), *flags))
                     for flags in (scope, [*scope, "--no-memory"])]
            pids = [agent.process.pid for agent, _ in pairs]
            time.sleep(60 if len(names) > 1 else 10)
            before = faults(node), node.cpu_seconds(), cpu_seconds(pids[0]) - cpu_seconds(pids[1])
            time.sleep(seconds)
            sampled = node.cpu_seconds() - before[1]
            rate = (faults(node) - before[0]) / sampled
            process = (cpu_seconds(pids[0]) - cpu_seconds(pids[1]) - before[2]) / sampled
            held = (memory(pids[0]).own - memory(pids[1]).own) / MEBIBYTE
            row(", ".join(names), f"{rate:,.0f}", f"{rate * added:.3%}",
                f"{process:.3%}", f"{held:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = ["probes", "java", "always"]
    parser.add_argument("--runs", nargs="+", choices=choices, default=choices)
    parser.add_argument("--seconds", type=int, default=60, help="best a multiple of a minute")
    options = parser.parse_args()
    with new_node() as node:
        if "probes" in options.runs:
            run_probes(node)
        if "java" in options.runs:
            run_java(node)
    if "always" in options.runs:
        run_always(options.seconds)


if __name__ == "__main__":
    main()
