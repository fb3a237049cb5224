"""What a sample of each runtime costs, beside a native one.

The programs time the interrupts that they suffer, and the floor is the same timer with an empty
program. Each program runs alone on one CPU, and the profiler on another.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from children import running
from figures import heading, row
from footprint import cpu_seconds
from rigs.erlang import calling, compiled, on_host
from rigs.java import jdk
from rigs.needs import ROOT
from rigs.program import BRAZIER
from rigs.scripts import node_prefix, python_prefix
from timers import Gap, by_phase, empty_timers, fair_period

CPU = max(os.sched_getaffinity(0))
WARM_UP = 4

Span = tuple[int, int]


class Cost(NamedTuple):
    """Times are microseconds for one sample."""

    frames: float
    floor: float
    kernel: float
    process: float


def interrupt_us(gaps: list[Gap], period: int, span: Span) -> float:
    within = [gap for gap in gaps if span[0] < gap[0] < span[1]]
    return statistics.median(by_phase(within, period)) / 1000


def depth(folded: Path) -> float:
    rows = [line.rpartition(" ") for line in folded.read_text().splitlines()]
    return statistics.median(stack.count(";") for stack, _, n in rows for _ in range(int(n)))


def wait(seconds: int) -> Span:
    start = time.monotonic_ns()
    time.sleep(seconds)
    return start, time.monotonic_ns()


def programs(folder: Path) -> dict[str, list[object]]:
    subprocess.run(["gcc", "-O2", ROOT / "bench/gaps.c", "-o", folder / "gaps"], check=True)
    subprocess.run([jdk(25) / "bin/javac", "-d", folder, ROOT / "bench/Gaps.java"], check=True)
    java = [jdk(25) / "bin/java", "-cp", folder]
    apart = ["-Xbatch", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Gaps::*"]
    return {
        "Native": [folder / "gaps"],
        "JDK 25, compiled": [*java, *apart, "Gaps"],
        "JDK 25, interpreted": [*java, "-Xint", "Gaps"],
        "CPython 3.14": [python_prefix("3.14") / "bin/python3", ROOT / "bench/gaps.py"],
        "Erlang/OTP 28": [*on_host("28"), "-pa", compiled("28", ROOT / "bench/gaps.erl"),
                          *calling("gaps")],
        "Perl 5.36": ["perl", ROOT / "bench/gaps.pl"],
        "Node 24": [node_prefix("24") / "bin/node", "--no-turbo-inlining", ROOT / "bench/gaps.js"],
        "LuaJIT, compiled": ["luajit", ROOT / "bench/gaps.lua"],
        "LuaJIT, interpreted": ["luajit", "-joff", ROOT / "bench/gaps.lua"],
    }


def measure(words: list[object], rate: int, seconds: int, folder: Path) -> Cost:
    period, folded = fair_period(rate), folder / "out.folded"
    length = 2 * (WARM_UP + seconds) + 2
    with running("taskset", "-c", CPU, *words, length, stdout=subprocess.PIPE) as probe:
        wait(WARM_UP)
        with empty_timers(period):
            bare = wait(seconds)
        with running(BRAZIER, "record", "-p", probe.pid, "-F", rate, "-o", folded) as profiler:
            wait(WARM_UP)
            before = cpu_seconds(profiler.pid)
            sampled = wait(seconds)
            process = 1e6 * (cpu_seconds(profiler.pid) - before) / (rate * seconds)
        lines = map(bytes.split, probe.communicate()[0].splitlines())
    gaps = [(int(start), int(length)) for start, length in lines]
    floor = interrupt_us(gaps, period, bare)
    return Cost(depth(folded), floor, interrupt_us(gaps, period, sampled) - floor, process)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=99)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--only", default="", help="how the name starts, besides Native")
    options = parser.parse_args()
    os.sched_setaffinity(0, os.sched_getaffinity(0) - {CPU} or {CPU})
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        costs = {name: measure(words, options.rate, options.seconds, folder)
                 for name, words in programs(folder).items()
                 if name.startswith(("Native", options.only))}
    heading("Stack", "Frames", "Floor", "Kernel time beyond it", "Against native", "Process time")
    for name, cost in costs.items():
        row(name, f"{cost.frames:.0f}", f"{cost.floor:.0f} us", f"{cost.kernel:.0f} us",
            f"{cost.kernel / costs['Native'].kernel:.1f}", f"{cost.process:.0f} us")


if __name__ == "__main__":
    main()
