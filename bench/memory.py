"""What profiles of memory cost: probes to their target, and what is always on to a node."""

import argparse
import mmap
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

from children import agent_and_collector
from figures import heading, mean_and_error, row, spread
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


def speeds(program: Any, profiler: AbstractContextManager[Any], seconds: int) -> tuple[list[float], float]:
    """In each tenth of a second; and the longest request, from before the profiler's start."""
    first = len(program.lines())
    with profiler:
        start = len(program.lines())
        time.sleep(seconds)
        end = len(program.lines())
    lines = program.lines()
    return ([(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(lines[start:end])],
            max(line[2] for line in lines[first:]))


def run_probes(node: Node) -> None:
    heading("Allocating without a pause", "Slower than before and after", "Below its own median",
            "The same without probes", "Longest request, ms", "Without")
    for name in ("c", "c-jemalloc", "python"):
        with leaking(node, name, 1) as program:
            before, calm = speeds(program, nullcontext(), 5)
            probed, longest = speeds(program, Recorder("-p", program.pid, "-e", "retained"), 20)
            plain = before + speeds(program, nullcontext(), 5)[0]
        # Most tenths have no window, so this is steadier on a shared host.
        dips = (1 - statistics.mean(each) / statistics.median(each) for each in (probed, plain))
        row(name, f"{1 - statistics.mean(probed) / statistics.mean(plain):.1%}",
            *(f"{dip:.1%}" for dip in dips), f"{1e3 * longest:.0f}", f"{1e3 * calm:.0f}")
        if name == "c":
            print(f"({301 * statistics.mean(plain) / 72 / 1e6:.0f} million allocations a second)")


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
        profilers: dict[str, Callable[[], AbstractContextManager[Any]]] = {
            "none": nullcontext,
            "brazier": lambda: Recorder("-p", program.pid, "-e", "alloc_space"),
            "async-profiler": lambda: peer_inside(program.pid, node.folder)}
        rounds = [{name: statistics.mean(speeds(program, start(), 2)[0])
                   for name, start in profilers.items()} for _ in range(8)]
    heading("Java's allocations by", "Slowdown")
    for name in list(profilers)[1:]:
        row(name, mean_and_error([1 - each[name] / each["none"] for each in rounds]))


def fault_seconds() -> float:
    pages = 8192
    with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as area:
        times = []
        for _ in range(60):
            start = time.thread_time()
            area[::mmap.PAGESIZE] = bytes(pages)
            times.append((time.thread_time() - start) / pages)
            area.madvise(mmap.MADV_DONTNEED)
    return min(times)


def faults(node: Node) -> int:
    folder = next(path for name, path in node.containers.subtree.folders.items()
                  if "memory" in name or len(node.containers.subtree.folders) == 1)
    return int(re.findall(r"pgfault (\d+)", (folder / "memory.stat").read_text())[-1])


def run_always(seconds: int) -> None:
    added = []
    with new_node() as node:
        for _ in range(5):
            plain = fault_seconds()
            with agent_and_collector(node.new_folder(), "--cgroup", node.path):
                added.append(fault_seconds() - plain)
    print(f"\nA fault takes {1e9 * plain:.0f} ns, and {spread((1e9 * a for a in added), '.0f')} more.")
    heading("Containers", "Faults a CPU second", "Added by those", "Added to the agent's process",
            "Memory added")
    for names in (SERVICES, ["build"]):
        with new_node() as node, ExitStack() as stack:
            for name in names:
                Workload(node, command(name))
            pids = [stack.enter_context(agent_and_collector(
                node.new_folder(), "--cgroup", node.path, *flags))[0].process.pid
                for flags in ([], ["--no-memory"])]
            time.sleep(60 if len(names) > 1 else 10)
            before = faults(node), node.cpu_seconds(), cpu_seconds(pids[0]) - cpu_seconds(pids[1])
            time.sleep(seconds)
            sampled = node.cpu_seconds() - before[1]
            rate = (faults(node) - before[0]) / sampled
            process = (cpu_seconds(pids[0]) - cpu_seconds(pids[1]) - before[2]) / sampled
            row(", ".join(names), f"{rate:,.0f}", f"{rate * statistics.median(added):.3%}",
                f"{process:.3%}", f"{(memory(pids[0]).own - memory(pids[1]).own) / MEBIBYTE:.1f} MB")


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
