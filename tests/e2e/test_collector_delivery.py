"""Every acknowledged sample is stored exactly once, whatever is killed, cut or full."""

import random
import socket
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from rigs.collector import own_loopback
from rigs.needs import need_root, need_tool
from rigs.program import brazier, wait_for
from rigs.wire import Sample, Wire, store


class Link:
    """A TCP relay that cuts each connection after a random number of bytes in one direction."""

    def __init__(self, address, seed):
        host, port = address.split(":")
        self.target, self.random, self.cutting = (host, int(port)), random.Random(seed), True
        self.listener = socket.create_server((own_loopback(), 0))
        self.address = "%s:%d" % self.listener.getsockname()
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            try:
                agent, _ = self.listener.accept()
            except OSError:
                return
            collector = socket.create_connection(self.target)
            limits = self.random.choice([(self.random.randint(500, 4000), 10**9),
                                         (10**9, self.random.randint(200, 600))])
            for ends, limit in zip([(agent, collector), (collector, agent)], limits):
                threading.Thread(target=self.relay, args=(*ends, limit), daemon=True).start()

    def relay(self, source, sink, limit):
        try:
            while (data := source.recv(4096)) and (len(data) <= limit or not self.cutting):
                sink.sendall(data)
                limit -= len(data)
        except OSError:
            pass
        for end in (source, sink):
            try:
                end.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def test_samples_arrive_with_labels_threads_and_times(fleet, tmp_path):
    collector = fleet.collector()
    agent = fleet.agent(collector.grpc, node="north", spool=tmp_path / "spool")
    agent.tell("window work 50")
    agent.tell("window work 7")
    agent.drain()
    assert collector.folded(group_by="node,pod,thread") == {"north;cart-0;cart;main;work": 57}
    assert collector.get("labels") == ["namespace", "node", "pod"]
    counts = collector.get("heatmap", from_="now-5m", until="now+1s")["counts"]
    assert sum(counts) == 57 and sum(count > 0 for count in counts) >= 3
    assert list((tmp_path / "spool").iterdir()) == []
    agent, = collector.get("agents")
    assert (agent["node"], agent["sampler"], agent["whole"]) == ("north", "script", 57)


def test_a_window_too_large_for_one_batch_is_split(fleet):
    collector = fleet.collector()
    agent = fleet.agent(collector.grpc)
    agent.tell("window many 250000")
    agent.wait_until_sent()
    assert collector.folded() == {"main;many": 250_000}


def test_killing_the_collector_loses_and_doubles_nothing(fleet, tmp_path):
    dice = random.Random(1)
    collector = fleet.collector()
    agents = [fleet.agent(collector.grpc, node=f"n{i}", spool=tmp_path / f"s{i}") for i in range(3)]
    sent = Counter()
    for _ in range(8):
        wait_for(lambda: any(agent.tell().connected for agent in agents), "a stream")
        for _ in range(30):
            name, count = f"w{len(sent)}", dice.randint(1, 300)
            dice.choice(agents).tell(f"window {name} {count}")
            sent[f"main;{name}"] = count
        time.sleep(dice.random() * 0.03)
        collector.kill()
        acknowledged = sum(agent.tell().acknowledged for agent in agents)
        collector.start()
        stored = collector.folded()
        assert sum(stored.values()) >= acknowledged
        assert all(count == sent[stack] for stack, count in stored.items())
    for agent in agents:
        agent.drain()
    assert collector.folded() == sent


def test_killing_the_agent_loses_nothing_spooled_and_doubles_nothing(fleet, tmp_path):
    dice = random.Random(2)
    collector = fleet.collector()
    expected = Counter()
    for run in range(12):
        agent = fleet.agent(collector.grpc, spool=tmp_path / "spool")
        agent.wait_until_sent()
        before = agent.tell().acknowledged
        for window in range(40):
            agent.tell(f"window r{run}w{window} 10")
        wait_for(lambda: agent.tell().acknowledged > before, "a first batch")
        for window in range(40, 80):
            agent.tell(f"window r{run}w{window} 10")
        time.sleep(dice.random() * 0.03)
        acknowledged = (agent.tell().acknowledged - before) // 10
        agent.kill()
        # The file of the last acknowledged window may not have been removed yet.
        spooled = max(0, len(list((tmp_path / "spool").glob("*.batch"))) - 1)
        expected.update({f"main;r{run}w{window}": 10 for window in range(acknowledged + spooled)})
    fleet.agent(collector.grpc, spool=tmp_path / "spool").drain()
    stored = collector.folded()
    assert set(stored.values()) == {10}
    assert expected and expected <= stored


def test_a_link_that_keeps_being_cut_loses_and_doubles_nothing(fleet, tmp_path):
    collector = fleet.collector()
    link = Link(collector.grpc, seed=3)
    agent = fleet.agent(link.address, spool=tmp_path / "spool")
    sent = Counter()

    def an_acknowledgement_was_lost():
        sent[f"main;w{len(sent)}"] = 20
        agent.tell(f"window w{len(sent) - 1} 20")
        return len(sent) > 60 and collector.metric("brazier_collector_repeated_batches_total") > 1

    wait_for(an_acknowledgement_was_lost, "batches to be sent again", 240)
    link.cutting = False
    agent.drain()
    link.close()
    assert collector.folded() == sent


def test_a_batch_counts_once_across_a_restart(fleet):
    collector = fleet.collector()
    samples = [Sample(time.time(), "main;a")]
    for _ in range(2):
        store(collector, samples, source=5)
        collector.kill()
        collector.start()
    assert collector.folded() == {"main;a": 1}
    store(collector, samples, source=5, node="another")
    assert collector.folded() == {"main;a": 2}


def test_sigterm_acknowledges_what_was_stored(fleet):
    collector = fleet.collector()
    agent = fleet.agent(collector.grpc)
    for window in range(300):
        agent.tell(f"window w{window} 100")
    wait_for(lambda: agent.tell().acknowledged, "a first batch")
    collector.stop()
    assert [path.name for path in collector.data.iterdir()] == ["brazier.db"]
    collector.start()
    agent.drain()
    assert collector.folded() == {f"main;w{window}": 100 for window in range(300)}


def test_a_full_spool_drops_the_oldest_and_says_so(fleet, tmp_path):
    collector = fleet.collector()
    collector.stop()
    agent = fleet.agent(collector.grpc, spool=tmp_path / "spool", spool_limit=5 * 4096)
    for window in range(20):
        agent.tell(f"window w{window} 10")
    wait_for(lambda: list((tmp_path / "spool").glob("*020-10.batch")), "the last window")
    wait_for(lambda: agent.tell().pending == 5, "the spool to be trimmed")
    assert len(list((tmp_path / "spool").iterdir())) == 5
    collector.start()
    agent.wait_until_sent()
    agent.tell("window last 10")
    agent.drain()
    assert set(collector.folded()) == {f"main;{name}" for name in "w0 w16 w17 w18 w19 last".split()}
    assert collector.get("agents")[0]["drops"].keys() == {"spool full"}


def test_a_damaged_spool_file_costs_only_itself(fleet, tmp_path):
    collector = fleet.collector()
    collector.stop()
    agent = fleet.agent(collector.grpc, spool=tmp_path / "spool")
    for window in range(3):
        agent.tell(f"window w{window} 10")
    wait_for(lambda: len(list((tmp_path / "spool").glob("*.batch"))) == 3, "three files")
    agent.kill()
    middle = sorted((tmp_path / "spool").glob("*.batch"))[1]
    middle.write_bytes(middle.read_bytes()[:-20])
    collector.start()
    fleet.agent(collector.grpc, spool=tmp_path / "spool").drain()
    assert collector.folded() == {"main;w0": 10, "main;w2": 10}


def test_a_full_disk_refuses_writes_answers_queries_and_recovers(fleet, tmp_path):
    need_root()
    (tmp_path / "small").mkdir()
    mount = f'mount -t tmpfs -o size=16m tmpfs {tmp_path / "small"} && exec "$@"'
    collector = fleet.collector(data=tmp_path / "small/data",
                                wrapper=[need_tool("unshare"), "-m", "sh", "-c", mount, "sh"])
    agent = fleet.agent(collector.grpc, spool=tmp_path / "spool")
    agent.tell("window before 10")
    agent.wait_until_sent()

    filler = Path(f"/proc/{collector.process.pid}/root{tmp_path}/small/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(17 << 20))
    agent.tell("window during 20")
    agent.wait_for_error("disk .* is full")
    assert "is full" in collector.post("/ingest", b"a 1\n", 507, name="x")["error"]
    assert collector.folded() == {"main;before": 10}
    collector.get("/readyz")

    # With room for the store to begin a write and not to end it, SQLite meets the end itself.
    with filler.open("r+b") as file:
        file.truncate(filler.stat().st_size - (1200 << 10))
    agent.wait_until_sent()
    failures = collector.metric('brazier_collector_writes_total{result="disk full"}')
    agent.tell("varied large 30000")
    wait_for(lambda: collector.metric('brazier_collector_writes_total{result="disk full"}')
             > failures, "the large write to fail")
    assert collector.folded(ignore="large") == {"main;before": 10, "main;during": 20}

    filler.unlink()
    agent.drain()
    assert collector.folded(hide=r"\d") == {"main;before": 10, "main;during": 20,
                                            "main;large": 30000}


def test_the_disk_limit_drops_the_oldest(fleet):
    collector = fleet.collector("--disk-limit", "2M")
    now = time.time()
    for minute in range(40, 0, -1):
        text = "".join(f"main;m{minute};f{minute}x{i} 1\n" for i in range(1200))
        wait_for(lambda: collector.request("POST", "/ingest", text, name="app",
                                           from_=now - 60 * minute).status == 200, "room")
    wait_for(lambda: (collector.data / "brazier.db").stat().st_size <= 2.2 * 2**20, "shrinking")
    kept = collector.folded(from_="now-1h", hide="^f")
    assert 5 < len(kept) < 30
    assert kept == {f"main;m{minute}": 1200 for minute in range(1, len(kept) + 1)}
    assert collector.metric('brazier_store_collected_total{kind="frame"}') > 10_000


def test_the_documented_backup_restores(fleet, tmp_path):
    collector = fleet.collector()
    store(collector, [Sample(time.time(), "main;kept")])
    (tmp_path / "copy").mkdir()
    subprocess.run([need_tool("sqlite3"), "-readonly", collector.data / "brazier.db",
                    f"VACUUM INTO '{tmp_path / 'copy/brazier.db'}'"], check=True)
    restored = fleet.collector(data=tmp_path / "copy")
    store(restored, [Sample(time.time(), "main;new")])
    assert restored.folded() == {"main;kept": 1, "main;new": 1}


def refusal(data):
    return brazier("collector", "--data", data, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0",
                   status=1).stderr


def test_a_newer_store_is_refused_untouched(fleet):
    collector = fleet.collector()
    assert "another collector" in refusal(collector.data)
    collector.stop()
    database = sqlite3.connect(collector.data / "brazier.db")
    database.execute("PRAGMA user_version=4")
    database.close()
    before = {path: path.read_bytes() for path in collector.data.iterdir()}
    assert "has format 4" in refusal(collector.data)
    assert {path: path.read_bytes() for path in collector.data.iterdir()} == before


def test_a_file_that_is_no_store_is_refused(tmp_path):
    for text in ("short", "a longer text " * 100):
        (tmp_path / "brazier.db").write_text(text)
        assert "brazier.db" in refusal(tmp_path)
        assert (tmp_path / "brazier.db").read_text() == text


def test_agents_report_lag_quality_and_drops(fleet):
    collector = fleet.collector()
    with Wire(collector.grpc) as wire:
        wire.send([Sample(time.time() - 100, "a")] * 10, incomplete={"no unwind table": 3},
                  drops={"ring full": 4}, end_time=time.time_ns() - 100 * 10**9)
        agent, = collector.get("agents")
    assert agent["connected"] and agent["lag"] >= 99
    assert (agent["samples"], agent["whole"], agent["drops"]) == (10, 7, {"ring full": 4})
    dropped = 'brazier_collector_agent_dropped_samples_total{reason="ring full"}'
    assert collector.metric(dropped) == 4
    wait_for(lambda: not collector.get("agents")[0]["connected"], "the agent to be gone")
