"""The collector beside Pyroscope's server. Both take the same pushes, and answer the same query.

A push is one node's: ten seconds of each of its 16 containers, as pprof. Costs are CPU time.
"""

import argparse
import gzip
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import Request

from children import running
from figures import heading, row
from fleet import DIRECT, PROGRAMS, recording
from footprint import MEBIBYTE, cpu_seconds, field, read
from rigs.pprof import message
from rigs.program import BRAZIER, brazier, wait_for

URL = "http://127.0.0.1:4040"
WINDOW, SAMPLES, PERIOD = 10, 190, 10**9 // 19
CONTAINERS, SERVICES, VARIANTS = 16, 8, 50
PYROSCOPE_FLAGS = """-architecture.storage=v2 -usage-stats.enabled=false
    -self-profiling.disable-push -distributor.ingestion-rate-limit-mb=1000
    -distributor.ingestion-burst-size-mb=1000""".split()
PYROSCOPE_CLEANS_UP_AFTER = 15 * 60  # it keeps the segments that it has compacted for this long


def draw_window(stacks: list[str], counts: list[int], chance: random.Random) -> bytes:
    """A pprof profile without its time."""
    drawn = chance.choices(stacks, counts, k=SAMPLES)
    names: dict[str, int] = {}
    samples = []
    for stack in sorted(set(drawn)):
        places = [(1, names.setdefault(name, len(names) + 1)) for name in stack.split(";")[::-1]]
        samples.append((2, message(*places, (2, drawn.count(stack) * PERIOD))))
    unit = message((1, 1), (2, 2))
    return bytes(message(
        (1, unit), (11, unit), (12, PERIOD), (10, WINDOW * 10**9), *samples, (3, message((1, 1))),
        *((4, message((1, n), (2, 1), (4, message((1, n))))) for n in names.values()),
        *((5, message((1, n), (2, n + 2))) for n in names.values()),
        *((6, text.encode()) for text in ("", "cpu", "nanoseconds", *names))))


def make_pushes(nodes: int, start: int, end: int) -> list[bytes]:
    chance = random.Random(1)
    windows = []
    for name, command in PROGRAMS.items():
        lines = brazier("fold", recording(name, command)).stdout.splitlines()
        stacks, counts = zip(*(line.rsplit(" ", 1) for line in lines))
        windows.append([draw_window(list(stacks), list(map(int, counts)), chance)
                        for _ in range(VARIANTS)])

    def series(node: int, container: int, at: int) -> bytes:
        service = container % SERVICES
        labels = {"__name__": "process_cpu", "service_name": f"service-{service}",
                  "node": f"node-{node}", "pod": f"pod-{node}-{container}"}
        profile = chance.choice(windows[service % len(windows)]) + message((9, at * 10**9))
        return bytes(message(*((1, message((1, name.encode()), (2, value.encode())))
                               for name, value in labels.items()),
                             (2, message((1, gzip.compress(profile, 1))))))

    return [message(*((1, series(node, container, at)) for container in range(CONTAINERS)))
            for at in range(start, end, WINDOW) for node in range(nodes)]


def call(method: str, body: bytes, form: str) -> bytes:
    with DIRECT.open(Request(f"{URL}/{method}", body, {"Content-Type": form})) as answer:
        return bytes(answer.read())


def is_ready(path: str) -> bool:
    with suppress(OSError), DIRECT.open(URL + path):
        return True
    return False


def measure(name: str, words: list[object], ready: str, pushes: list[bytes], start: int,
            end: int, linger: int = 0) -> None:
    samples = len(pushes) * CONTAINERS * SAMPLES
    query = json.dumps({"profileTypeID": "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
                        "labelSelector": "{}", "maxNodes": 8192, "start": 1000 * (start - 60),
                        "end": 1000 * (end + 60)}).encode()
    with tempfile.TemporaryDirectory() as folder, running("env", "-C", folder, *words) as server:
        wait_for(lambda: is_ready(ready), name, 300)
        before = cpu_seconds(server.pid)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda push: call("push.v1.PusherService/Push", push,
                                            "application/proto"), pushes))
        time.sleep(90)  # for roll-ups and compaction
        ingest, merges = cpu_seconds(server.pid) - before, []
        for _ in range(5):
            before = cpu_seconds(server.pid)
            answer = call("querier.v1.QuerierService/SelectMergeStacktraces", query,
                          "application/json")
            merges.append(cpu_seconds(server.pid) - before)
            if int(json.loads(answer)["flamegraph"]["total"]) != samples * PERIOD:
                raise SystemExit(f"{name} lost or doubled samples")
        peak = 1024 * field(read(Path(f"/proc/{server.pid}/status")), "VmHWM")
        time.sleep(linger)
        server.terminate()
        server.wait()
        disk = sum(file.stat().st_blocks * 512 for file in Path(folder).rglob("*"))
    row(name, f"{samples / ingest:,.0f}", f"{disk / samples:.1f}", f"{peak / MEBIBYTE:.0f} MB",
        f"{1000 * statistics.median(merges):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pyroscope", metavar="PROGRAM", default=os.environ.get("PYROSCOPE"))
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--minutes", type=int, default=30, help="Pyroscope refuses what is older")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:  # Pyroscope listens on fixed ports of every interface
        os.execvp("unshare", ["unshare", "--net", sys.executable, "-B", *sys.argv, "--inside"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    end = int(time.time()) // 60 * 60
    start = end - 60 * options.minutes
    pushes = make_pushes(options.nodes, start, end)
    heading("Server", "Samples a CPU second", "Disk bytes a sample", "Peak memory", "Merge")
    measure("Brazier", [BRAZIER, "collector", "--data", "data", "--http", "127.0.0.1:4040"],
            "/readyz", pushes, start, end)
    if options.pyroscope:
        measure("Pyroscope", [Path(options.pyroscope).resolve(), *PYROSCOPE_FLAGS], "/ready",
                pushes, start, end, PYROSCOPE_CLEANS_UP_AFTER)
    else:
        print("Pyroscope is left out, for want of its program.")


if __name__ == "__main__":
    main()
