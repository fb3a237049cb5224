"""What each release stored opens whole, through upgrades that may be killed."""

import json
import random
import sqlite3
import subprocess
import time

import pytest
from rigs.clickhouse import ClickHouse
from rigs.program import BRAZIER, brazier, wait_for
from rigs.stored import ARCHIVES, FOREVER, answers, samples, unpack
from rigs.wire import store


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def released(request, tmp_path):
    return unpack(request.param, tmp_path / "released")


def ready(collector):
    wait_for(lambda: collector.request("GET", "/readyz").status == 200, "the upgrade", 240)
    return collector


def check_takes_trace_ids(collector):
    """In a minute that the earlier release began."""
    old = samples()[-1]
    store(collector, [old._replace(attributes={"trace_id": 32 * "a"})])
    by_trace = collector.folded(from_="0", group_by="trace_id")
    assert [count for stack, count in by_trace.items() if stack.startswith(32 * "a")] == [1]


def test_the_embedded_store_is_upgraded(released, fleet):
    expected = json.loads((released / "embedded.json").read_text())
    assert sum(expected["merged"].values()) == len(samples())
    collector = ready(fleet.collector(*FOREVER, data=released / "embedded"))
    assert "upgrading the store to format 3: 100%" in collector.log.read_text()
    store(collector, samples()[-200:], source=2)  # it is still known for a repeat
    assert answers(collector) == expected
    collector.stop()
    assert [path.name for path in collector.data.iterdir()] == ["brazier.db"]
    with sqlite3.connect(f"file:{collector.data}/brazier.db?immutable=1", uri=True) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert answers(collector.start()) == expected
    check_takes_trace_ids(collector)
    assert "upgrading" not in collector.log.read_text()
    assert "damage" not in collector.get("/metrics").decode()


def test_a_killed_upgrade_goes_on(released, fleet):
    data, dice = released / "embedded", random.Random(4)
    # Enough rows for several slices, in a table whose rows need no others.
    database = sqlite3.connect(data / "brazier.db")
    with database:
        database.executemany("INSERT INTO sources VALUES(?, 1, 4000000000000)",
                             ((f"{i:0400}",) for i in range(80_000)))
    database.close()
    new, kills, progress = data / "brazier.db.new", 0, []
    while kills < 8 and (kills == 0 or new.exists()):
        size = new.stat().st_size if kills else 0
        process = subprocess.Popen([BRAZIER, "collector", *FOREVER, "--data", data, "--grpc",
                                    "127.0.0.1:0", "--http", "127.0.0.1:0"],
                                   stderr=subprocess.PIPE, text=True)
        progress.append(int(process.stderr.readline().split("format 3: ")[1].rstrip("%\n")))
        time.sleep(dice.random() * 0.02)
        process.kill()
        process.wait()
        kills += 1
        assert not new.exists() or new.stat().st_size >= size
    assert kills > 2 and progress == sorted(progress) and progress[0] < progress[-1]
    collector = ready(fleet.collector(*FOREVER, data=data))
    assert answers(collector) == json.loads((released / "embedded.json").read_text())
    collector.stop()
    with sqlite3.connect(f"file:{data}/brazier.db?immutable=1", uri=True) as database:
        assert database.execute("SELECT count(*) FROM sources").fetchone()[0] > 80_000


def test_a_block_that_rotted_before_the_upgrade_costs_only_itself(released, fleet):
    database = sqlite3.connect(released / "embedded/brazier.db")
    with database:
        block, count, start = database.execute(
            "SELECT block, count, start FROM catalog WHERE level=1 LIMIT 1").fetchone()
        database.execute("UPDATE blocks SET detail=x'ff' WHERE id=?", (block,))
    database.close()
    collector = ready(fleet.collector(*FOREVER, data=released / "embedded"))
    tree = collector.get("tree", from_=start // 1000)
    assert tree["summary"]["samples"] == len(samples()) - count and "damaged" in tree["damage"]
    assert "damage" not in collector.get("tree", from_=start // 1000 + 60)


@pytest.mark.parametrize("interrupted", [False, True])
def test_clickhouse_is_upgraded(released, fleet, tmp_path, interrupted):
    saved = json.loads((released / "clickhouse.json").read_text())
    server = ClickHouse(tmp_path / "server")
    fleet.started.append(server.start())
    for statement in saved["sql"]:
        server.ask(statement)
    collector = fleet.collector(*FOREVER, "--clickhouse", server.url)
    if interrupted:
        # As a kill after its first statement leaves it.
        collector.kill()
        for statement in ["DROP TABLE brazier.identity", "DROP TABLE brazier.schema_version",
                          *(each for each in saved["sql"] if "schema_version" in each)]:
            server.ask(statement)
        collector.start()
    assert "to schema 2: step 2 of 2" in collector.log.read_text()
    assert server.ask("SELECT max(version) FROM brazier.schema_version") == "4"
    assert answers(collector) == saved["answers"]
    check_takes_trace_ids(collector)


def test_the_spool_is_sent(released, fleet):
    spooled = sum(int(path.stem.split("-")[1]) for path in (released / "spool").glob("*.batch"))
    collector = fleet.collector(*FOREVER)
    fleet.agent(collector.grpc, spool=released / "spool").drain()
    stored = collector.folded(from_="0")
    assert sum(stored.values()) == spooled > 0 and any("Perl_runops" in stack for stack in stored)


def test_a_data_file_is_read(released):
    assert brazier("fold", released / "perl.data").stdout == (released / "perl.folded").read_text()
