"""The agent beside the OpenTelemetry eBPF profiler, both at once on the same processes.

A workload is a name that bench/loads.py knows. It may be a server with its load: all that it has
started when a minute begins is traced.

The profilers and the workloads run in a new PID namespace, beyond which neither samples. That
profiler must be built with `pid_namespace_translation` on. The two and an empty program have
different rates, which tells their timers apart in one trace. Shares of the CPU sampled are all
given for 19 Hz.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from children import WITH_TRACEFS, agent_and_collector, running
from figures import heading, row
from footprint import MEBIBYTE, cpu_seconds, family, memory
from loads import command
from rigs.collector import Collector
from rigs.program import BRAZIER, wait_for
from timers import empty_timers, fair_period, handlings, owners

OURS, THEIRS, FLOOR = "Brazier", "OpenTelemetry", "empty program"
RATE, THEIR_RATE = 19, 20
PERIODS = {OURS: fair_period(RATE), THEIRS: 10**9 // THEIR_RATE, FLOOR: 10**9 // 23}
WORKLOADS = ("sqlite3", "javac", "python", "node")


class Profiler(NamedTuple):
    pid: int
    collector: Any


class Minute(NamedTuple):
    start: int  # in Unix seconds
    kernel: dict[str, float]  # microseconds a sample beyond the floor, by workload
    both: tuple[float, float]  # microseconds a sample in the kernel, and in the process
    memory: int


def child_of(pid: int) -> int:
    return int(wait_for(lambda: family(pid)[1:], "a process to fork")[0].name)


def lasting(pid: int) -> list[str]:
    """The process and its descendants, once a server has forked its workers.

    perf gives up if one is gone, so brief ones are left out.
    """
    for _ in range(10):
        before = family(pid)
        time.sleep(1)
        if family(pid) == before:
            break
    return [member.name for member in family(pid) if member in before]


@contextmanager
def namespace() -> Iterator[list[str]]:
    """Gives the words that run a command in it, as their child. All in it end with it."""
    alone = ["unshare", "--pid", "--kill-child", "--mount-proc", *WITH_TRACEFS]
    with running(*alone, "sleep", "infinity") as holder:
        first = child_of(holder.pid)
        wait_for(lambda: Path(f"/proc/{first}/comm").read_text() == "sleep\n", "the namespace")
        try:
            yield ["nsenter", "--pid", "--mount", "--target", str(first)]
        finally:
            holder.kill()


def start_ours(inside: list[str], folder: Path, stack: ExitStack) -> Profiler:
    shipped = folder / "brazier"  # it samples itself too, and is released without DWARF
    subprocess.check_call(["strip", "--strip-debug", "-o", shipped, BRAZIER])
    agent, collector = stack.enter_context(
        agent_and_collector(folder, "-a", prefix=inside, program=shipped))
    return Profiler(child_of(agent.process.pid), collector)


def start_theirs(inside: list[str], program: str, folder: Path, stack: ExitStack) -> Profiler:
    collector = Collector(folder / "their-collector")
    stack.callback(collector.kill)
    log = folder / "otel.log"
    with log.open("w") as file:
        child = stack.enter_context(running(
            *inside, program, "-samples-per-second", THEIR_RATE, "-reporter-interval", "10s",
            "-disable-tls", "-send-error-frames", "-collection-agent", collector.start().grpc,
            stderr=file.fileno()))

    def has_said(text: str) -> bool:
        said = log.read_text()
        if child.poll() is not None or ("Attached" in said and "translation enabled" not in said):
            raise SystemExit(f"it has ended, or does not keep to its PID namespace:\n{said}")
        return text in said

    wait_for(lambda: has_said("Attached sched monitor"), "the OpenTelemetry profiler")
    return Profiler(child_of(child.pid), collector)


def measure(profilers: dict[str, Profiler], pids: dict[str, int], folder: Path,
            end: float) -> dict[str, Minute]:
    start, began = int(time.time()), time.monotonic()
    before = {name: cpu_seconds(each.pid) for name, each in profilers.items()}
    with ExitStack() as stack:
        traces = {name: stack.enter_context(handlings(lasting(pid), folder / f"{name}.data"))
                  for name, pid in pids.items()}
        time.sleep(end - time.monotonic())
        spent = {name: cpu_seconds(each.pid) - before[name] for name, each in profilers.items()}
        seconds = (time.monotonic() - began) * (os.cpu_count() or 1)
        held = {name: memory(each.pid).own for name, each in profilers.items()}
    owner = owners([each for trace in traces.values() for each in trace], PERIODS)

    def mean(name: str, *workloads: str) -> float:
        return statistics.mean(each.length for workload in workloads for each in traces[workload]
                               if owner.get(each.timer) == name)

    return {name: Minute(start, {key: mean(name, key) - mean(FLOOR, key) for key in pids},
                         (mean(name, *pids) - mean(FLOOR, *pids),
                          1e6 * spent[name] / (seconds * 1e9 / PERIODS[name])), held[name])
            for name in profilers}


def report(profilers: dict[str, Profiler], workloads: list[str],
           minutes: dict[int, dict[str, Minute]]) -> None:
    heading("Minute", "Profiler", "Kernel, us a sample", *workloads, "Process, us a sample",
            "Of the CPU sampled", "Memory", "Whole stacks")
    for number, results in minutes.items():
        for name, (start, kernel, both, held) in results.items():
            stacks = profilers[name].collector.folded(from_=start, until=start + 60)
            whole = sum(n for stack, n in stacks.items() if not stack.startswith("[incomplete"))
            row(number, name, f"{both[0]:.0f}", *(f"{kernel[key]:.0f}" for key in workloads),
                f"{both[1]:.0f}", f"{sum(both) * RATE / 1e6:.3%}", f"{held / MEBIBYTE:.0f} MB",
                f"{whole:,} of {stacks.total():,}")
    heading("Minute", "Brazier's CPU, against the other's", "Its memory")
    for number, results in minutes.items():
        ours, theirs = results[OURS], results[THEIRS]
        row(number, f"{sum(ours.both) / sum(theirs.both):.2f}",
            f"{ours.memory / theirs.memory:.2f}")


def compare(program: str, workloads: list[str], numbers: list[int], folder: Path) -> None:
    commands = {name: command(name) for name in workloads}
    with ExitStack() as stack:
        inside = stack.enter_context(namespace())
        theirs = start_theirs(inside, program, folder, stack)
        profilers = {OURS: start_ours(inside, folder, stack), THEIRS: theirs}
        stack.enter_context(empty_timers(PERIODS[FLOOR]))
        pids = {name: child_of(stack.enter_context(running(*inside, *words)).pid)
                for name, words in commands.items()}
        born = time.monotonic()
        minutes = {}
        for number in numbers:
            time.sleep(max(0, born + 60 * (number - 1) - time.monotonic()))
            minutes[number] = measure(profilers, pids, folder, born + 60 * number)
        time.sleep(12)  # for the last windows
        report(profilers, workloads, minutes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otel", metavar="PROGRAM", default=os.environ.get("OTEL_PROFILER"))
    parser.add_argument("--workloads", nargs="+", metavar="NAME", default=WORKLOADS,
                        help="they should keep every core busy")
    parser.add_argument("--minutes", nargs="+", type=int, default=[1, 2, 5],
                        help="those to measure")
    options = parser.parse_args()
    if not options.otel:
        print("Left out, for want of the OpenTelemetry profiler.")
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(options.otel, list(options.workloads), sorted(options.minutes), Path(folder))


if __name__ == "__main__":
    main()
