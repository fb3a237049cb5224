"""This build beside another, such as an earlier one or one that leaves something out."""

import argparse
import statistics
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from children import agent_and_collector
from figures import heading, row, spread
from footprint import MEBIBYTE, cpu_seconds, memory
from loads import SERVICES, Node, Workload, command, new_node
from rigs.program import BRAZIER


def compare(name: str, pairs: list[list[float]], form: str) -> None:
    row(name, *(format(statistics.median(side), form) for side in zip(*pairs)),
        spread((ours / theirs for ours, theirs in pairs), ".3f"))


def brief_capture(program: Path, node: Node) -> float:
    start = time.monotonic()
    subprocess.run([program, "record", "--no-agent", "--cgroup", node.path, "-d", "10ms", "-o",
                    node.folder / "brief.data"], check=True, stderr=subprocess.DEVNULL)
    return 1000 * (time.monotonic() - start)


def run_agents(programs: list[Path], node: Node, seconds: int) -> tuple[list[float], list[float]]:
    """Both at once, from their start. Gives their CPU milliseconds, and their megabytes."""
    with ExitStack() as stack:
        pids = [stack.enter_context(agent_and_collector(node.new_folder(), "--cgroup", node.path,
                                                        program=program))[0].process.pid
                for program in programs]
        time.sleep(seconds)
        milliseconds = [1000 * cpu_seconds(pid) for pid in pids]
        megabytes = [memory(pid).own / MEBIBYTE for pid in pids]
    return milliseconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's program")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--seconds", type=int, default=30)
    options = parser.parse_args()
    heading("", "This build", "The other", "Ratio")
    with new_node() as node:
        programs = [node.folder / "this", node.folder / "other"]
        for shipped, built in zip(programs, (BRAZIER, options.other)):
            subprocess.check_call(["strip", "--strip-debug", "-o", shipped, built])
        Workload(node, ["sleep", "1d"])
        compare("A capture of 10 ms, ms",
                [[brief_capture(program, node) for program in programs] for _ in range(21)], ".0f")
        for name in (*SERVICES, "build"):
            Workload(node, command(name))
        time.sleep(10)
        cpu, held = [], []
        for order in [1, -1] * (options.rounds // 2):  # each starts first in turn
            milliseconds, megabytes = run_agents(programs[::order], node, options.seconds)
            cpu.append(milliseconds[::order])
            held.append(megabytes[::order])
        compare("An agent's process, CPU ms", cpu, ".0f")
        compare("Its memory, MB", held, ".1f")


if __name__ == "__main__":
    main()
