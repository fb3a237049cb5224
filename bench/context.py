"""What reading a thread's request adds to a sample.

One agent samples all of the programs, which run one at a time. Nearly every sample has a new trace
and span, which costs the most. Each figure is a difference from the first program of its language
within one round.
"""

import argparse
import os
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from children import running
from figures import heading, row, spread
from footprint import cpu_seconds
from rigs.agent import Agent
from rigs.collector import Collector
from rigs.requests import c_shop, go_shop
from rigs.workloads import compile_c, let_run
from timers import fair_period, handlings, owners


class Cost(NamedTuple):
    """Microseconds for one sample."""

    kernel: float
    process: float


def programs() -> dict[str, list[object]]:
    return {"C, which cannot publish": [compile_c("requests/publisher.c"), "plain"],
            "C, between requests": [c_shop(), "plain"],
            "C, a record with three attributes": [c_shop(), "cpu"],
            "Go, without labels": [go_shop(), "plain"],
            "Go, five labels": [go_shop()]}


def settled_samples(agent: Any) -> float:
    """Once the last of them have been named and sent."""
    counts = [-2.0, -1.0]
    while counts[-1] != counts[-2]:
        time.sleep(2)
        counts.append(agent.metric("brazier_agent_samples_total"))
    return counts[-1]


def take_turn(agent: Any, pid: int, options: argparse.Namespace, folder: Path) -> Cost:
    samples, own = agent.metric("brazier_agent_samples_total"), cpu_seconds(agent.process.pid)
    with handlings([str(pid)], folder / "timers.data") as found:
        os.kill(pid, signal.SIGCONT)
        let_run(pid, options.seconds)
        os.kill(pid, signal.SIGSTOP)
    samples = settled_samples(agent) - samples
    ours = owners(found, {"agent": fair_period(options.rate)})
    return Cost(statistics.median(each.length for each in found if each.timer in ours),
                1e6 * (cpu_seconds(agent.process.pid) - own) / samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=997)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="of CPU time in a turn")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        children: dict[str, subprocess.Popen[bytes]] = {}
        for name, words in programs().items():
            child = children[name] = stack.enter_context(running(*words))
            stack.callback(child.kill)
            let_run(child.pid, 0.1)
            child.send_signal(signal.SIGSTOP)
        collector = Collector(folder / "collector")
        stack.callback(collector.kill)
        pids = ",".join(str(child.pid) for child in children.values())
        agent = Agent(folder / "agent", collector.start().grpc, "-p", pids, "-F", options.rate,
                      "--no-memory", interval="1s").ready()
        stack.callback(agent.kill)
        # The first round is for first sights.
        rounds = [{name: take_turn(agent, child.pid, options, folder)
                   for name, child in children.items()} for _ in range(options.rounds + 1)][1:]
    heading("Program", "Kernel, us a sample", "Added", "Process, us a sample", "Added")
    for name in children:
        first = next(other for other in children if other.split(",")[0] == name.split(",")[0])
        cells = []
        for part in range(2):
            added = (costs[name][part] - costs[first][part] for costs in rounds)
            cells += [f"{statistics.median(costs[name][part] for costs in rounds):.1f}",
                      spread(added, "+.1f") if name != first else ""]
        row(name, *cells)


if __name__ == "__main__":
    main()
