"""The collector on ClickHouse: the store's contract, and collectors that hold no state."""

import os
import random
import subprocess
import time
from collections import Counter

import pytest
from rigs.clickhouse import PASSWORD, Chdb, ClickHouse
from rigs.needs import matrix_only
from rigs.program import BUILD, brazier, wait_for
from rigs.snapshots import check_snapshots_are_averaged
from rigs.wire import Sample, store


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    servers = [ClickHouse(tmp_path_factory.mktemp("clickhouse")) for _ in range(2)]
    try:
        yield [server.start() for server in servers]
    finally:
        for server in servers:
            server.kill()


def flags(shards, database):
    return "--clickhouse", ",".join(f"{shard.url}/{database}" for shard in shards)


def check_contract(servers):
    environment = {"BRAZIER_HISTORIES": "1"} | os.environ
    environment["BRAZIER_TEST_CLICKHOUSE"] = ",".join(server.url for server in servers)
    run = subprocess.run([BUILD / "tests/collector_test", "--gtest_filter=ClickHouse/*"],
                         env=environment, capture_output=True, timeout=1500)
    assert run.returncode == 0 and b"[  PASSED  ] 14 tests" in run.stdout, (
        run.stdout + run.stderr).decode(errors="replace")


def test_contract_on_two_shards(shards):
    check_contract(shards)


@matrix_only
def test_contract_on_the_current_engine(tmp_path):
    server = Chdb(tmp_path)
    try:
        assert int(server.start().ask("SELECT version()").split(".")[0]) >= 25
        check_contract([server])
    finally:
        server.kill()


def test_snapshots_are_averaged(shards, fleet):
    check_snapshots_are_averaged(fleet.collector(*flags(shards, "snapshots")))


@matrix_only
def test_killing_either_collector_loses_and_doubles_nothing(shards, fleet, tmp_path):
    dice = random.Random(6)
    collectors = [fleet.collector(*flags(shards, "killed")) for _ in range(2)]
    sent = Counter()
    for turn in range(6):
        victim, survivor = collectors[turn % 2], collectors[1 - turn % 2]
        agents = [fleet.agent(victim.grpc, node=f"n{i}", spool=tmp_path / f"s{i}")
                  for i in range(4)]
        for agent in agents * 3:
            name, count = f"w{len(sent)}", dice.randint(1, 300)
            agent.tell(f"window {name} {count}")
            sent[f"main;{name}"] = count
        wait_for(lambda: all(agent.tell().acknowledged for agent in agents), "load")
        time.sleep(dice.random() * 0.3)
        victim.kill()
        # The spools move to the other collector, with whatever was stored and not acknowledged.
        for i, agent in enumerate(agents):
            spool = tmp_path / f"s{i}"
            wait_for(lambda: agent.tell().pending == len(list(spool.glob("*.batch"))),
                     "the windows to be spooled")
            agent.kill()
        for agent in [fleet.agent(survivor.grpc, node=f"n{i}", spool=tmp_path / f"s{i}")
                      for i in range(4)]:
            agent.drain()
        victim.start()
    assert collectors[0].folded() == collectors[1].folded() == sent
    assert all(int(shard.ask("SELECT count() FROM killed.samples")) for shard in shards)


def test_a_batch_counts_once_on_two_collectors_and_in_roll_ups(shards, fleet):
    first, second = (fleet.collector(*flags(shards, "twice")) for _ in range(2))
    samples = [Sample(time.time() - 7200, "main;a")] * 3
    for collector in (first, second):
        store(collector, samples, source=5)
    sizes = "SELECT size FROM twice.rollups FINAL"
    wait_for(lambda: any(shard.ask(sizes) == "3" for shard in shards), "a roll-up")
    store(second, samples, source=5)
    assert first.folded(from_="now-1d") == {"main;a": 3}


def test_a_capture_reaches_an_agent_on_another_collector(shards, fleet):
    asked, holding = (fleet.collector(*flags(shards, "captured")) for _ in range(2))
    agent = fleet.agent(holding.grpc)
    agent.tell("window steady 1")
    agent.wait_until_sent()
    capture = asked.post("captures", {"query": '{pod="cart-0"}', "seconds": 1}, 202)["id"]
    wait_for(lambda: asked.get(f"captures/{capture}")["state"] == "done", "the capture")
    assert asked.folded(capture=capture) == {"main;captured": 99}


def test_while_clickhouse_is_down_agents_spool_and_queries_say_why(fleet, tmp_path):
    server = ClickHouse(tmp_path / "server")
    fleet.started.append(server)
    (tmp_path / "credentials").write_text("brazier:wrong\n")
    server.start().kill()
    collector = fleet.collector("--clickhouse", f"https://{server.host}:8443",
                                "--clickhouse-ca-file", server.folder / "ca.crt",
                                "--clickhouse-credentials-file", tmp_path / "credentials")
    agent = fleet.agent(collector.grpc, spool=tmp_path / "spool")
    agent.tell("window patient 5")
    agent.wait_for_error("ClickHouse at")
    for route in ("/readyz", "tree"):
        assert "refused" in collector.get(route, 503)["error"]
    server.start()
    assert "password" in collector.get("/readyz", 503)["error"]
    (tmp_path / "credentials").write_text(f"brazier:{PASSWORD}\n")
    agent.drain()
    assert collector.folded() == {"main;patient": 5}
    server.kill()
    collector.get("/readyz", 503)
    assert PASSWORD not in collector.log.read_text()


def test_a_refused_insert_fails_readiness(shards, fleet):
    collector = fleet.collector(*flags(shards[:1], "refusing"))
    shards[0].ask("RENAME TABLE refusing.samples TO refusing.away")
    collector.post("/ingest", b"main 1", 503, name="cart")
    shards[0].ask("RENAME TABLE refusing.away TO refusing.samples")
    assert "samples" in collector.get("/readyz", 503)["error"]
    collector.post("/ingest", b"main 1", name="cart")
    collector.get("/readyz")


def test_a_newer_schema_is_refused_untouched(shards):
    shards[0].ask("CREATE DATABASE newer")
    shards[0].ask("CREATE TABLE newer.schema_version ENGINE = Log AS SELECT toUInt32(5) AS version")
    assert "has schema 5" in brazier("collector", *flags(shards[:1], "newer"), status=1).stderr
    assert shards[0].ask("SHOW TABLES FROM newer") == "schema_version"


def test_a_deletion_reaches_every_collector(shards, fleet):
    first, second = (fleet.collector(*flags(shards, "deleted")) for _ in range(2))
    store(second, [Sample(time.time() - 120, f"main;{pod}", {"pod": pod},
                          attributes={"span_id": 16 * pod}) for pod in "ab"])
    capture = second.post("uploads", b"x 7\n", 201, name="file")["id"]
    assert "deleted 1 sample" in brazier("delete", '{pod="a"}', "--url", first.url).stderr
    brazier("delete", "--capture", capture, "--url", first.url)
    assert second.folded() == {"main;b": 1}
    assert sum(int(shard.ask("SELECT count() FROM deleted.traces")) for shard in shards) == 1
    assert (second.get("labels/pod/values"), second.get("captures")) == (["b"], [])
    store(second, [Sample(time.time() - 120, "main;again", {"pod": "a"})])
    assert first.folded() == {"main;again": 1, "main;b": 1}


def test_migrate_copies_everything_once(shards, fleet):
    embedded = fleet.collector()
    now = time.time()
    store(embedded, [Sample(now - 13 * i, f"main;f{i % 7}:{i % 3}", {"pod": f"p{i % 2}"},
                            f"t{i % 5}", attributes={"span_id": f"{i % 9:016x}"})
                     for i in range(1000)])
    capture = embedded.post("uploads", b"a;b 3\n", 201, name="kept")

    def contents(collector):
        return (collector.folded(from_="now-1d", group_by="pod,thread,span_id"),
                collector.get("captures"),
                collector.folded(capture=capture["id"]),
                collector.get("heatmap", from_=now - 3000, until=now))

    expected = contents(embedded)
    command = "migrate", "--data", embedded.data, *flags(shards, "migrated")
    assert "another collector" in brazier(*command, status=1).stderr
    embedded.stop()
    assert "100%: 1,003 samples" in brazier(*command).stderr
    assert "resuming" in brazier(*command).stderr
    # As after an interruption between an insert and the note of it.
    (embedded.data / "migrated").unlink()
    brazier(*command)
    assert contents(fleet.collector(*flags(shards, "migrated"))) == expected


def test_two_stores_with_the_same_series_add_up(shards, fleet):
    for _ in range(2):
        embedded = fleet.collector()
        store(embedded, [Sample(time.time() // 3600 * 3600 - 30, "main", {"pod": "p"})])
        embedded.stop()
        brazier("migrate", "--data", embedded.data, *flags(shards, "joined"))
    assert fleet.collector(*flags(shards, "joined")).folded(from_="now-1d") == {"main": 2}
