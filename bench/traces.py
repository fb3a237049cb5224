"""What endpoints and trace ids cost the store, and the queries that do not ask for them.

One workload of 15 busy pods has an hour of samples, in windows of a minute, and another a fifth as
many. Only the first one's attributes differ between rows. Costs are the servers' CPU time.
"""

import argparse
import random
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from figures import heading, row
from footprint import MEBIBYTE, cpu_seconds, read
from rigs.clickhouse import ClickHouse
from rigs.collector import Fleet
from rigs.wire import Sample, Wire, content_of, zstd

RATE, STACKS, REPEATS = 19, 3000, 5
PODS = {"cart": 15, "shop": 3}
TRACE = f"{1:032x}"

Attributes = Callable[[random.Random], dict[str, str]]
KINDS: dict[str, Attributes] = {
    "None": lambda chance: {},
    "A trace and a span for each sample": lambda chance: {
        "trace_id": chance.randbytes(16).hex(), "span_id": chance.randbytes(8).hex()},
    "An endpoint for each sample": lambda chance: {"endpoint": f"/{chance.getrandbits(48)}"},
    "20 endpoints that share all code": lambda chance: {"endpoint": f"/{chance.randrange(20)}"},
}


def windows(attributes: Attributes, start: int, minutes: int) -> Iterator[bytes]:
    chance, other = random.Random(1), random.Random(2)
    stacks = [";".join(f"f{depth}_{number % (2 << depth)}" for depth in range(12))
              for number in range(STACKS)]
    weights = [1 / rank for rank in range(1, STACKS + 1)]
    for minute in range(minutes):
        samples = [
            Sample(start + 60 * minute + tick / RATE, stack, labels,
                   attributes=attributes(other) if workload == "cart" else {})
            for workload, pods in PODS.items() for pod in range(pods)
            for labels in [{"workload": workload, "pod": f"{workload}-{pod}"}]
            for tick, stack in enumerate(chance.choices(stacks, weights, k=60 * RATE))]
        if minute == minutes // 2 and "trace_id" in samples[0].attributes:
            samples[0].attributes["trace_id"] = TRACE
        yield zstd(content_of(samples).SerializeToString())


def settle(spent: Callable[[], float]) -> None:
    """Roll-ups start once writing has paused for some seconds."""
    time.sleep(8)
    before = 0.0
    while spent() - before > 0.05:
        before = spent()
        time.sleep(2)


def disk_bytes(collector: Any, server: Any) -> int:
    collector.stop()
    if server:
        for table in ("samples", "traces", "rollups", "dictionary"):
            server.ask(f"OPTIMIZE TABLE brazier.{table} FINAL")
        return int(server.ask("SELECT sum(bytes_on_disk) FROM system.parts WHERE active"))
    with closing(sqlite3.connect(f"file:{collector.data}/brazier.db?immutable=1", uri=True)) as db:
        pages, free, size = (db.execute(f"PRAGMA {name}").fetchone()[0]
                             for name in ("page_count", "freelist_count", "page_size"))
    return int((pages - free) * size)


def measure(fleet: Any, clickhouse: bool, contents: list[bytes], start: int) -> list[str]:
    server = ClickHouse(fleet.folder / "clickhouse") if clickhouse else None
    if server:
        fleet.started.append(server.start())
    collector = fleet.collector(*(["--clickhouse", server.url] if server else []))

    def spent() -> float:
        # ClickHouse's threads end with each query, so only its process's ticks have their time.
        stat = read(Path(f"/proc/{server.process.pid}/stat")) if server else ""
        ticks = sum(map(int, stat.rpartition(")")[2].split()[11:13]))
        return cpu_seconds(collector.process.pid) + ticks / 100

    def cost(route: str, **parameters: object) -> str:
        before = spent()
        for _ in range(REPEATS):
            collector.get(route, **{"from_": start + 17, "until": end - 17} | parameters)
        return f"{1000 * (spent() - before) / REPEATS:.0f} ms"

    end, before = start + 60 * len(contents), spent()
    with Wire(collector.grpc) as wire:
        for content in contents:
            wire.send_bytes(content)
    settle(spent)
    writing, samples = spent() - before, len(contents) * 60 * RATE * sum(PODS.values())
    if collector.get("tree", from_=start, until=end)["summary"]["samples"] != samples:
        raise SystemExit("samples were lost or doubled")
    cart = '{workload="cart"}'
    costs = [cost("tree", query=cart), cost("timeline", query=cart, from_=end - 900),
             cost("tree", query='{workload="shop"}'), cost("labels"),
             cost("timeline", query=cart, group_by="endpoint", step=600),
             cost("tree", query=f'{{trace_id="{TRACE}"}}')]
    peak = collector.peak_bytes()
    return [f"{samples / writing:,.0f}", f"{disk_bytes(collector, server) / MEBIBYTE:.1f} MB",
            f"{peak / MEBIBYTE:.0f} MB", *costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--stores", nargs="+", choices=["embedded", "clickhouse"],
                        default=["embedded", "clickhouse"])
    options = parser.parse_args()
    start = (int(time.time()) // 3600 - 1) * 3600 - 60 * options.minutes
    print(f"The first workload has {options.minutes * 60 * RATE * PODS['cart']:,} samples.")
    heading("Store", "Its attributes", "Samples a CPU second", "Disk", "Peak memory", "Its tree",
            "Its timeline, 15 minutes", "The other's tree", "Label names", "By endpoint",
            "One trace")
    for kind, attributes in KINDS.items():
        contents = list(windows(attributes, start, options.minutes))
        for store in options.stores:
            with tempfile.TemporaryDirectory() as folder, closing(Fleet(Path(folder))) as fleet:
                row(store, kind, *measure(fleet, store == "clickhouse", contents, start))


if __name__ == "__main__":
    main()
