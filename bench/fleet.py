"""Measures the collector under a simulated fleet. docs/performance.md describes the runs.

    bench/fleet.py [--runs ingest,hour,week,javac] [--scale 0.1 1] [--clickhouse URL]

Costs are CPU time, so they hold on a busy machine. ClickHouse's counts too: set CLICKHOUSE_PID.
With two scales, it ends with how each cost has grown.
"""

import argparse
import contextlib
import functools
import json
import os
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BRAZIER_BUILD", ROOT / "build"))
CACHE = Path(os.environ.get("BRAZIER_CACHE", Path.home() / ".cache/brazier")) / "fleet"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SERVICES = 50

PROGRAMS: dict[str, list[object]] = {
    "g++": ["g++", "-std=c++20", "-O2", f"-I{ROOT}", f"-I{BUILD}/generated", "-S", "-o-",
            ROOT / "profile/profile.cc"],
    "sqlite3": ["sqlite3", ":memory:", "CREATE TABLE t AS SELECT value v, hex(randomblob(9)) h "
                "FROM generate_series(1, 7e5); CREATE INDEX i ON t(h); SELECT substr(h, 1, 4), "
                "sum(v) FROM t GROUP BY 1; DELETE FROM t WHERE v % 3 = 0"],
    "xz": ["sh", "-c", f"head -c 8000000 {BUILD / 'brazier'} | xz"],
    "python3": ["/usr/bin/python3", "-c", "import ast, glob, os\n"
                "for f in glob.glob(os.path.dirname(os.__file__) + '/*.py'):\n"
                "    ast.dump(ast.parse(open(f).read()))"],
}


def recording(name: str, command: list[object]) -> str:
    """Records the command once, and keeps the file."""
    path = CACHE / f"{name}.data"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        words = [BUILD / "brazier", "record", "-F", 999, "-o", CACHE / "new.data", "--", *command]
        subprocess.run([str(word) for word in words], check=True, stdout=subprocess.DEVNULL)
        (CACHE / "new.data").rename(path)
    return str(path)


def javac_recording() -> str:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(300):
            methods = "".join(
                f"Map<String, Long> m{i}(List<String> a) {{ return a.stream().filter(s -> "
                f"s.length() > {i}).collect(Collectors.groupingBy(s -> s + {i}, "
                "Collectors.counting())); }" for i in range(6))
            Path(folder, f"C{number}.java").write_text(
                f"import java.util.*; import java.util.stream.*; class C{number} {{ {methods} }}")
        return recording("javac", ["javac", *Path(folder).iterdir()])


class Embedded:
    def __init__(self, folder: Path) -> None:
        self.path, self.flags = folder / "brazier.db", ["--data", str(folder)]

    def cpu(self) -> float:
        return 0

    def sizes(self) -> tuple[int, int, int]:
        """The bytes of samples, the bytes of the dictionary, and its entries."""
        with contextlib.closing(sqlite3.connect(self.path)) as database:
            sizes = dict(database.execute("SELECT name, pgsize FROM dbstat WHERE aggregate=1"))
            stacks, = database.execute("SELECT count(*) FROM stacks").fetchone()
        dictionary = sum(size for name, size in sizes.items() if re.match("stacks|frames", name))
        return sum(sizes.values()) - dictionary, dictionary, stacks

    def drop(self) -> None:
        self.path.unlink()


class ClickHouse:
    """A server on this machine, so that its CPU time can be read."""

    def __init__(self, url: str) -> None:
        self.url, self.database = url, f"brazier_bench_{os.getpid()}"
        self.flags = ["--clickhouse", f"{url}/{self.database}"]

    def ask(self, sql: str) -> list[int]:
        with DIRECT.open(self.url, sql.encode()) as response:
            return [int(word) for word in response.read().split()]

    def cpu(self) -> float:
        fields = Path(f"/proc/{os.environ['CLICKHOUSE_PID']}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def sizes(self) -> tuple[int, int, int]:
        samples, dictionary, entries = self.ask(
            "SELECT sumIf(bytes_on_disk, table != 'dictionary'), sumIf(bytes_on_disk, table = "
            "'dictionary'), sumIf(rows, table = 'dictionary') FROM system.parts "
            f"WHERE active AND database = '{self.database}'")
        return samples, dictionary, entries

    def drop(self) -> None:
        self.ask(f"DROP DATABASE {self.database}")


class Collector:
    def __init__(self, store: Embedded | ClickHouse, costs: dict[str, float]) -> None:
        self.store, self.costs = store, costs
        self.process = subprocess.Popen(
            [str(BUILD / "brazier"), "collector", *store.flags, "--grpc", "127.0.0.1:0",
             "--http", "127.0.0.1:0", "--query-timeout", "10m"], stderr=subprocess.PIPE, text=True)
        assert self.process.stderr
        found = re.search(r"connect to (\S+); .* at (\S+)", line := self.process.stderr.readline())
        assert found, line
        self.grpc, self.url = found.groups()

    def get(self, path: str) -> str:
        with DIRECT.open(self.url + path) as response:
            return str(response.read().decode())

    def metric(self, name: str) -> float:
        found = re.search(rf"^{name} (\S+)", self.get("/metrics"), re.M)
        return float(found[1]) if found else 0

    def cpu(self) -> float:
        return self.metric("process_cpu_seconds_total") + self.store.cpu()

    def peak_mb(self) -> float:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())
        assert found
        return int(found[1]) / 1000

    def replay(self, nodes: int, containers: int, services: int, start: int, seconds: int,
               window: int, new_rate: float, recordings: list[str]) -> None:
        words = [self.grpc, nodes, containers, services, start, seconds, window, new_rate]
        before = self.cpu()
        with subprocess.Popen([str(w) for w in (BUILD / "fleet_replay", *words, *recordings)],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as fleet:
            assert fleet.stdout
            sent = json.loads(fleet.stdout.readline())
            time.sleep(2)
            while self.metric("brazier_(?:store_upkeep_due|clickhouse_unrolled_spans)"):
                time.sleep(1)
            cpu = self.costs["ingest"] = self.cpu() - before
        samples = sent["samples"]
        stored, = json.loads(self.get(f"/api/v1/timeline?from={start}&step=1h"))["series"]
        assert stored["total"] == samples * (10**9 // 19), "samples were lost or doubled"

        rest, dictionary, stacks = self.store.sizes()
        print(f"  {samples:,} samples, {stacks:,} stacks ({stacks / samples:.2%} of samples)\n"
              f"  ingest and roll-up: {cpu:.1f} CPU s, {samples / cpu:,.0f} samples a CPU second, "
              f"{self.peak_mb():.0f} MB at most\n"
              f"  wire: {sent['wire_bytes_a_sample']} bytes a sample, "
              f"{sent['wire_bytes_a_stack']} for a stack's first time on a connection\n"
              f"  disk: {rest / samples:.2f} bytes a sample, "
              f"{dictionary / stacks:.0f} a new stack", flush=True)

    def measure(self, title: str, route: str, parameters: dict[str, object]) -> None:
        costs = []
        for _ in range(5):
            before = self.cpu()
            self.get(f"/api/v1/{route}?{urllib.parse.urlencode(parameters)}")
            costs.append(self.cpu() - before)
        self.costs[title] = statistics.median(costs)
        print(f"  {title}: {self.costs[title] * 1000:.0f} CPU ms, "
              f"{self.peak_mb():.0f} MB at most", flush=True)


@contextlib.contextmanager
def running(clickhouse: str | None, costs: dict[str, float], title: str) -> Iterator[Collector]:
    print(title, flush=True)
    with tempfile.TemporaryDirectory(prefix="brazier-fleet-") as folder:
        store: Embedded | ClickHouse
        store = ClickHouse(clickhouse) if clickhouse else Embedded(Path(folder))
        collector = Collector(store, costs)
        try:
            yield collector
        finally:
            collector.process.terminate()
            collector.process.wait()
            store.drop()


def play(run: str, scale: float, clickhouse: str | None, new_rate: float) -> dict[str, float]:
    """Gives the CPU seconds of each part."""
    costs: dict[str, float] = {}
    start = functools.partial(running, clickhouse, costs)
    drawn = new_rate, [recording(name, command) for name, command in PROGRAMS.items()]
    # Ranges start and end off every roll-up's edge, as "the last hour" does.
    end = int(time.time()) // 86400 * 86400 - 86400 + 17 * 3600 + 35 * 60 + 25

    def scaled(count: int) -> int:
        return max(1, round(count * scale))

    if run == "ingest":
        nodes = scaled(1000)
        with start(f"{nodes} nodes of 16 containers, 2 minutes in 10 s windows") as collector:
            collector.replay(nodes, 16 * nodes, scaled(SERVICES), end - 145, 120, 10, *drawn)
    elif run == "hour":
        containers = scaled(1000)
        with start(f"{containers} containers, 1 hour in 1 minute windows") as collector:
            collector.replay((containers + 15) // 16, containers, scaled(SERVICES), end - 3625,
                             3660, 60, *drawn)
            hour: dict[str, object] = {"from": end - 3600, "until": end}
            collector.measure("merged tree", "tree", hour)
            collector.measure("merged tree, from roll-ups alone", "tree",
                              {"from": end // 86400 * 86400, "until": (end // 86400 + 1) * 86400})
            collector.measure("function table", "functions", hour)
            collector.measure("service timeline", "timeline", hour | {"group_by": "service_name"})
            collector.measure("pod heat map", "heatmap", hour | {"query": 'pod="service-0-0"'})
            collector.measure("findings of a namespace", "findings",
                              hour | {"query": 'namespace="team-0"'})
    elif run == "week":
        containers, week = scaled(10), 7 * 86400
        with start(f"{containers} containers of a service, a week in 10 min windows") as collector:
            collector.replay(1, containers, 1, end - week - 25, week + 600, 600, *drawn)
            collector.measure("merged tree", "tree", {"from": end - week, "until": end})
    else:
        with start("javac, played once") as collector:
            collector.replay(1, 1, 1, end - 86400, 86400, 160, -1, [javac_recording()])
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the collector under a simulated fleet.")
    parser.add_argument("--runs", default="ingest,hour,week,javac")
    parser.add_argument("--clickhouse", help="a server; each run makes and drops a database")
    parser.add_argument("--scale", type=float, nargs="+", default=[0.1, 1],
                        help="of the number of containers")
    parser.add_argument("--new", type=float, default=0.001, help="share of never-seen stacks")
    arguments = parser.parse_args()
    for run in arguments.runs.split(","):
        scales = [1] if run == "javac" else arguments.scale
        costs = [play(run, scale, arguments.clickhouse, arguments.new) for scale in scales]
        for part in costs[0] if len(costs) > 1 else ():
            print(f"{scales[-1] / scales[0]:g} times the data, {part}: "
                  f"{costs[-1][part] / max(costs[0][part], 1e-3):.1f} times the CPU", flush=True)


if __name__ == "__main__":
    main()
