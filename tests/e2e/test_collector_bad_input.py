"""Bad input gets a specific refusal, stores nothing, and costs other clients nothing."""

import random
import socket
import time

import pytest
from rigs.collector import Fleet
from rigs.needs import need_module
from rigs.program import brazier, wait_for
from rigs.wire import Sample, Wire, channel_to, content_of, gzip_bomb, store, zstd


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    """Its one good sample must be all that is left in the default range."""
    fleet = Fleet(tmp_path_factory.mktemp("bad"))
    collector = fleet.collector("--max-series", "100")
    store(collector, [Sample(time.time(), "good")])
    yield collector
    try:
        assert collector.folded(from_="now-60d", until="now+60d", ignore="^fine") == {"good": 1}
    finally:
        fleet.close()


def setting(column, value):
    return lambda content: getattr(content, column).__setitem__(0, value)


@pytest.mark.parametrize("edit, why", [
    (setting("sample_stack", 1), "1 stacks is out of range"),
    (setting("stack_frames", 2**32 - 1), "frames is out of range"),
    (setting("frame_name", 99), "strings is out of range"),
    (setting("run_series", 7), "series is out of range"),
    (setting("sample_thread", 1), "threads is out of range"),
    (setting("run_sizes", 2**32 - 1), "over 200000 samples"),
    (setting("stack_sizes", 3), "stacks disagree"),
    (setting("string_sizes", 2**31), "strings disagree"),
    (setting("sample_weight", -1), "weight -1"),
    (setting("sample_count", 0), "count 0"),
])
def test_malformed_batches(collector, edit, why):
    with Wire(collector.grpc) as wire:
        ack = wire.send([Sample(time.time(), "bad;worse")], edit)
        assert why in ack.error and ack.refused == {"malformed batch": 1}
        with pytest.raises(need_module("grpc").RpcError, match="INVALID_ARGUMENT"):
            next(wire.inbox)


def test_bodies_that_inflate_or_are_huge(collector):
    grpc = need_module("grpc")
    with Wire(collector.grpc) as wire:
        assert "16" in wire.send_bytes(gzip_bomb(64)).error
    with Wire(collector.grpc) as wire, pytest.raises((grpc.RpcError, StopIteration)):
        wire.send_bytes(bytes(9 << 20))
    assert "error" in collector.post("/ingest", gzip_bomb(130), 413, name="bomb")
    assert "32" in collector.post("/ingest", bytes(33 << 20), 413, name="huge")["error"]


def test_damaged_batches_never_harm_the_collector(fleet):
    dice = random.Random(5)
    collector = fleet.collector()
    good = content_of([Sample(time.time(), f"a;b:{i}", {"pod": f"p{i % 2}"}) for i in range(9)])
    refused = 0
    for _ in range(100):
        damaged = bytearray(good.SerializeToString())
        damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 127, 255, dice.randrange(256)])
        with Wire(collector.grpc) as wire:
            refused += wire.send_bytes(zstd(bytes(damaged))).error != ""
    assert 15 < refused < 100
    assert collector.get("tree")["summary"]["samples"] > 0
    collector.stop()


def test_wrong_clocks_lose_only_their_own_samples(collector):
    now = time.time()
    with Wire(collector.grpc) as wire:
        ack = wire.send([Sample(now + 3600, "ahead"), Sample(now, "fine"), Sample(1, "behind")])
        assert ack.refused == {"in the future": 1, "too old": 1} and "clock" in ack.error
        assert wire.send([Sample(now, "fine")]).error == ""
    assert collector.metric('brazier_collector_refused_samples_total{reason="too old"}') == 1
    assert "clock" in collector.post("/ingest", b"a 1\n", 400, name="x", from_="now+1d")["error"]


def test_a_label_explosion_costs_only_its_node(collector):
    now = time.time()
    with Wire(collector.grpc, node="greedy") as wire:
        ack = wire.send([Sample(now, "fine", {"request": str(i)}) for i in range(500)])
        assert not ack.refused and len(collector.get("labels/request/values")) <= 20
        for labels, why in [({f"l{i}": "x" for i in range(70)}, "71 labels"),
                            ({"a": "x" * 2000}, "longer than"), ({"a b": "x"}, "not a label name")]:
            ack = wire.send([Sample(now, "bad", labels)])
            assert ack.refused == {"bad labels": 1} and why in ack.error
    store(collector, [Sample(now, "fine", {"pod": "new"})], node="modest")


def test_a_later_protocol_is_told_so(collector):
    with pytest.raises(need_module("grpc").RpcError, match="upgrade the collector"):
        store(collector, [], protocol=2)


def test_grpc_health_service(collector):
    with channel_to(collector.grpc) as channel:
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"  # SERVING


@pytest.mark.parametrize("route, parameters, why", [
    ("tree", {"query": '{pod="a"'}, "character 9: expected ',' or '}'"),
    ("tree", {"query": '{pod=~"("}'}, "bad regular expression"),
    ("tree", {"query": '{pod=~"(a{1000}){1000}"}'}, "bad regular expression"),
    ("tree", {"query": "{" + 'a="b",' * 40 + "}"}, "at most 32 matchers"),
    ("labels", {"query": "\xff\0"}, "expected a label name"),
    ("tree", {"from_": "yesterday"}, "from: 'yesterday' is not a time"),
    ("tree", {"from_": "nan"}, "not a time"),
    ("tree", {"from_": "now", "until": "now-1h"}, "must be before"),
    ("tree", {"max_nodes": "0"}, "max_nodes"),
    ("tree", {"path": "zz"}, "path"),
    ("tree", {"subsecond": "900-100"}, "subsecond"),
    ("tree", {"group_by": "a'b"}, "group_by"),
    ("profile", {"format": "png"}, "format"),
    ("timeline", {"step": "1ms"}, "the limit is 11000"),
    ("timeline", {"step": "-1"}, "step"),
    ("heatmap", {"from_": "now-2h"}, "at most an hour"),
    ("sandwich", {}, "function"),
    ("diff", {"base_query": "{"}, "base_query"),
])
def test_bad_parameters(collector, route, parameters, why):
    assert why in collector.get(route, 400, **parameters)["error"]


@pytest.mark.parametrize("route", ["tree", "timeline", "diff", "functions", "profile"])
def test_the_widest_range_is_answered(collector, route):
    collector.get(route, from_=1, until="9999-01-01T00:00:00Z")


@pytest.mark.parametrize("name, body", [("", b"a 1\n"), ("a{b", b"a 1\n"), ("a{b c}", b"a 1\n"),
                                        ("a", b"\x00\x01\x02"), ("a", b"\x1f\x8b\x08 cut short")])
def test_bad_uploads(collector, name, body):
    collector.post("/ingest", body, 400, name=name)


def connect(collector):
    host, port = collector.http.split(":")
    return socket.create_connection((host, int(port)), timeout=120)


@pytest.mark.parametrize("text, status", [
    (b"\x16\x03\x01 not http\r\n\r\n", 400),
    (b"GET /" + b"a" * 100_000 + b" HTTP/1.1\r\n\r\n", 431),
    (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n", 400),
    (b"POST /ingest?name=a HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
     b"fffffff\r\n", 413),
])
def test_bad_http(collector, text, status):
    with connect(collector) as client:
        client.sendall(text)
        assert client.recv(12) == b"HTTP/1.1 %d" % status


def test_slow_clients_hold_nothing_up_and_are_dropped(collector):
    slow = []
    for _ in range(600):
        slow.append(connect(collector))
        slow[-1].sendall(b"GET /healthz HTT")
    collector.get("tree")
    for client in slow:
        with client:
            try:
                assert client.recv(1) == b""
            except ConnectionResetError:
                pass


def test_queries_stop_at_their_limits_and_when_the_client_goes(fleet):
    samples = [Sample(time.time(), f"main;f{i}") for i in range(20_000)]
    small = fleet.collector("--query-memory", "500K")
    store(small, samples)
    assert "--query-memory" in small.get("tree", 422)["error"]
    assert small.get("timeline")["series"]
    small.stop()

    hasty = fleet.collector("--query-timeout", "0.001ms", data=small.data)
    assert "--query-timeout" in hasty.get("tree", 504)["error"]
    hasty.stop()

    usual = fleet.collector(data=small.data)

    def a_query_was_abandoned():
        with connect(usual) as client:
            client.sendall(b"GET /api/v1/tree HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return usual.metric('brazier_collector_http_responses_total{code="499"}')

    wait_for(a_query_was_abandoned, "a query to stop")


@pytest.mark.parametrize("flags, why", [
    (["--retention", "5s"], "1m or more"), (["--http", "nowhere"], "HOST:PORT"),
    (["--tls-cert-file", "x"], "needs both"), (["--disk-limit", "1"], "1M or more")])
def test_bad_flags(tmp_path, flags, why):
    assert why in brazier("collector", "--data", tmp_path / "data", *flags, status=2).stderr
    assert not (tmp_path / "data").exists()


def test_a_port_in_use_is_named(collector, tmp_path):
    for taken, free, address in [("--grpc", "--http", collector.grpc),
                                 ("--http", "--grpc", collector.http)]:
        run = brazier("collector", "--data", tmp_path, taken, address, free, "127.0.0.1:0",
                      status=1)
        assert f"cannot listen on {address}" in run.stderr
