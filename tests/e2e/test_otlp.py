"""OpenTelemetry's own package writes what we accept, and reads what we export."""

import copy
import gzip
import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from rigs.agent import run_split
from rigs.clickhouse import ClickHouse
from rigs.clients import client, clients
from rigs.collector import own_loopback
from rigs.needs import matrix_only, need_module
from rigs.pprof import pprof_of
from rigs.program import wait_for
from rigs.senders import exchange, export, lately, push
from rigs.wire import channel_to, gzip_bomb

EXPORT = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"


def send(collector, request, **options):
    return client("otlp-send", collector.grpc, request=request, **options)


COUNTED = {"stackIndex": 1, "values": [3]}


def timed():
    times = [lately(), lately() + 10**9]
    return {"stackIndex": 2, "attributeIndices": [2], "timestampsUnixNano": times}


def test_the_collector_takes_both_shapes_of_sample(fleet):
    collector = fleet.collector()
    assert send(collector, export(COUNTED, timed()))["code"] == "OK"
    query = '{service_name="cart",namespace="shop",pod="cart-0",workload="cart"}'
    assert collector.folded(query=query, annotate="all") == {
        "main;serve;parse_[i]": 3, "main;serve;parse_[i];do_syscall_[k]": 2}
    assert collector.folded(thread="worker").total() == 2
    assert collector.get("tree")["summary"]["total"] == 5 * 50_000_000
    assert "process.command_line" not in collector.get("labels")


def test_a_walk_that_its_profiler_gave_up_is_marked(fleet):
    collector = fleet.collector()
    request = export({"stackIndex": 3, "values": [1]})
    tables = request["dictionary"]
    tables["attributeTable"].append({"keyStrindex": 9, "value": {"stringValue": "abort-marker"}})
    tables["locationTable"].append({"attributeIndices": [3]})
    tables["stackTable"].append({"locationIndices": [2, 4]})
    assert send(collector, request)["code"] == "OK"
    assert collector.folded() == {"[incomplete: its profiler gave up];serve;parse_[i]": 1}


def test_an_export_is_stored_whole_or_not_at_all(fleet, tmp_path):
    token = "the-token-of-an-agent"
    (tmp_path / "token").write_text(token)
    collector = fleet.collector("--agent-token-file", tmp_path / "token")
    assert send(collector, export(COUNTED))["code"] == "Unauthenticated"
    for bad in [{"stackIndex": 3, "values": [1]}, {"stackIndex": 1, "values": [-1]},
                timed() | {"values": [1]}, {"stackIndex": 1},
                {"stackIndex": 1, "timestampsUnixNano": [lately() + 86400 * 10**9]}]:
        assert send(collector, export(COUNTED, bad), token=token)["code"] == "InvalidArgument", bad
    assert collector.folded() == {}
    assert send(collector, export(COUNTED), token=token)["code"] == "OK"


def field(number, value):
    """Numbers and lengths are under 128."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    return bytes([number << 3 | 2, len(value)]) + value


def by_hand(sample, stacks=True):
    dictionary = b"".join(field(5, text) for text in (b"", b"samples", b"count"))
    dictionary += field(2, b"") * 2 + field(6, b"") * 3
    dictionary += (field(7, b"") + field(7, field(1, b"\1"))) * stacks
    profile = field(1, field(1, 1) + field(2, 2)) + field(2, sample)
    return field(1, field(2, field(2, profile))), field(2, dictionary)


@pytest.mark.parametrize("body, compress, code, words", [
    (b"".join(by_hand(field(1, 1) + field(4, b"\2"))), False, "OK", ""),
    (b"".join(by_hand(field(1, 1) + field(2, b"\2"))), False, "INVALID_ARGUMENT", "1.8 or 1.9"),
    (b"".join(by_hand(field(1, 1) + field(2, b"\2") + field(3, b"\1"))), False,
     "INVALID_ARGUMENT", "1.8 or 1.9"),
    (b"".join(by_hand(field(2, 1) + field(3, b"\2"), False)), False, "INVALID_ARGUMENT", "1.7"),
    (by_hand(field(2, 1) + field(3, b"\2"))[0], False, "INVALID_ARGUMENT", "1.6 or earlier"),
    (b"\x0a\x7f\x01", False, "INVALID_ARGUMENT", "cut short"),
    (gzip.compress(b"\0" * 99)[:-9], False, "INVALID_ARGUMENT", ""),
    (b"\0" * (9 << 20), False, "RESOURCE_EXHAUSTED", ""),
    (b"\0" * (64 << 20), True, "RESOURCE_EXHAUSTED", ""),
], ids=range(9))
def test_earlier_layouts_and_bad_bytes(fleet, body, compress, code, words):
    grpc, collector = need_module("grpc"), fleet.collector()
    with channel_to(collector.grpc) as channel:
        answer = channel.unary_unary(EXPORT).future(
            body, timeout=120, compression=grpc.Compression.Gzip if compress else None)
        assert answer.code().name == code and words in answer.details()
    assert collector.folded(event="cpu").total() == 2 * (code == "OK")


def post(collector, body, kind="application/json", **headers):
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    return exchange(collector, "POST", "/v1development/profiles", body,
                    {"Content-Type": kind} | {k.replace("_", "-"): v for k, v in headers.items()})


def test_over_http(fleet):
    over_grpc, collector = fleet.collector(), fleet.collector()
    request = export(COUNTED, timed() | {"linkIndex": 1})
    request["dictionary"]["linkTable"].append({"traceId": "4B" * 16, "spanId": "0a" * 8})
    assert send(over_grpc, request)["code"] == "OK"
    assert post(collector, request) == (200, {})
    asked = {"annotate": "all", "group_by": "pod,workload,trace_id,span_id,thread"}
    assert collector.folded(**asked) == over_grpc.folded(**asked)
    assert collector.folded(query='{trace_id="%s"}' % ("4b" * 16)).total() == 2
    binary = gzip.compress(b"".join(by_hand(field(1, 1) + field(4, b"\2"))))
    assert post(collector, binary, "application/x-protobuf", Content_Encoding="gzip") == (200, b"")
    assert collector.get("tree")["summary"]["total"] == 5 * 50_000_000 + 2 * 10_000_000


def test_refusals_over_http_are_statuses(fleet, tmp_path):
    (tmp_path / "token").write_text("the-token-of-an-agent")
    collector = fleet.collector("--agent-token-file", tmp_path / "token")
    assert post(collector, export(COUNTED))[0] == 401
    for body, more, expected, words in [
            (b"{", {}, 400, b"malformed"), (export(COUNTED, {"stackIndex": 9}), {}, 400, b"index"),
            (b"\x0a\x7f", {"kind": "application/x-protobuf"}, 400, b"cut short"),
            (b"", {"kind": "text/plain"}, 415, b"x-protobuf"),
            (b"", {"Content_Encoding": "snappy"}, 501, b"gzip"),
            (gzip_bomb(64), {"Content_Encoding": "gzip"}, 413, b"")]:
        status, answer = post(collector, body, Authorization="Bearer the-token-of-an-agent", **more)
        assert status == expected and answer.startswith(b"\x12") and words in answer, answer
    assert collector.folded() == {}


def with_profiles(request, *changes):
    """A copy with one profile for each set of changes to its first."""
    request = copy.deepcopy(request)
    scope = request["resourceProfiles"][0]["scopeProfiles"][0]
    scope["profiles"] = [scope["profiles"][0] | change for change in changes]
    return request


def check_repeats(*collectors):
    """They share a store."""
    first, total = export(COUNTED), 0
    a, b, c = ({"profileId": digit * 32} for digit in "abc")
    time_ns = first["resourceProfiles"][0]["scopeProfiles"][0]["profiles"][0]["timeUnixNano"]
    for turn, (changes, added) in enumerate([
            ([{}], 3), ([{}], 0),  # by content
            ([{"timeUnixNano": time_ns + 1}], 3),
            ([{"samples": [COUNTED | {"stackIndex": 2}]}], 3),
            ([{}, {}], 6),
            ([a], 3), ([a], 0), ([b], 3),  # by id
            ([b, c, c, a], 3),  # batched anew on the way
            ([a | {"samples": [COUNTED | {"values": [5]}]}], 5),  # split on the way
            ([{"timeUnixNano": 0}], 3), ([{"timeUnixNano": 0}], 3)]):
        collector, request = collectors[turn % len(collectors)], with_profiles(first, *changes)
        assert post(collector, request)[0] == 200
        if changes != [{"timeUnixNano": 0}]:
            assert send(collector, request)["code"] == "OK"
        total += added
        assert collector.folded().total() == total, changes
    assert not any("id" in name for name in collector.get("labels"))
    return with_profiles(first, a), total


def test_a_repeat_counts_once(fleet):
    collector = fleet.collector()
    request, total = check_repeats(collector)
    assert collector.metric("brazier_collector_samples_total") == total
    collector.kill()
    assert post(collector.start(), request)[0] == 200
    assert collector.folded().total() == total


@matrix_only
def test_collectors_that_share_clickhouse(fleet, tmp_path):
    server = ClickHouse(tmp_path)
    try:
        flags = "--clickhouse", f"{server.start().url}/repeats"
        collectors = fleet.collector(*flags), fleet.collector(*flags)
        check_repeats(*collectors)
        assert push(collectors[0], "memory", pprof_of("alloc_space", "bytes", {"a": 8})) == 501
    finally:
        server.kill()


@matrix_only
def test_only_the_newest_profiles_are_known_again(fleet):
    """The list is cut to 250,000 at random moments, about once in 4,096."""
    collector, first, start = fleet.collector(), export(COUNTED), lately()

    def send_part(part):
        changes = ({"profileId": f"{n + 1:032x}", "timeUnixNano": start + 10_000 * n}
                   for n in range(10_000 * part, 10_000 * (part + 1)))
        assert post(collector, with_profiles(first, *changes))[0] == 200

    for part in (*range(31), 30, 10):
        send_part(part)
    assert collector.folded().total() == 3 * 310_000
    send_part(0)
    assert collector.folded().total() == 3 * 320_000


def test_a_repeat_may_overtake_its_original(fleet):
    collector, request = fleet.collector(), export(COUNTED)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: post(collector, request)[0], range(4))) == [200] * 4
    assert collector.folded().total() == 3


def read_exports(path):
    """Gives counts by stack, the resources' attributes, and the requests."""
    counts, resources, requests = Counter(), [], []
    for line in path.read_text().split("\n")[:-1]:
        received = json.loads(line)
        assert received["authorization"] == ["Bearer theirs"]
        requests.append(received["request"])
        tables = received["request"]["dictionary"]
        strings = tables["stringTable"]
        assert all(not any(any(value.values()) if isinstance(value, dict) else value
                           for value in table[0].values())
                   for name, table in tables.items() if name != "stringTable"), "entry 0 is null"

        def names(location):
            for each in tables["locationTable"][location].get("lines", []):
                yield strings[tables["functionTable"][each["functionIndex"]]["nameStrindex"]]

        for resource in received["request"]["resourceProfiles"]:
            # The package moves attributes' text into the table when it writes JSON.
            resources.append({strings[pair["keyStrindex"]]:
                              strings[pair["value"].get("stringValueStrindex", 0)]
                              for pair in resource["resource"]["attributes"]})
            profile, = resource["scopeProfiles"][0]["profiles"]
            if strings[profile["periodType"]["typeStrindex"]] == "cpu":  # as Pyroscope needs it
                assert strings[profile["sampleType"]["typeStrindex"]] == "samples"
            for sample in profile["samples"]:
                assert len(sample.get("values", [])) <= 1
                locations = tables["stackTable"][sample["stackIndex"]]["locationIndices"]
                stack = [name for location in locations for name in names(location)]
                counts[";".join(reversed(stack))] += len(sample["timestampsUnixNano"])
    return counts, resources, requests


@pytest.mark.parametrize("with_collector", [True, False])
def test_the_agent_exports_every_sample(containers, fleet, start_agent, tmp_path, with_collector):
    collector, address, program = fleet.collector(), f"{own_loopback()}:4317", clients()
    (tmp_path / "token").write_text("theirs\n")
    cart = run_split(containers, "serve_cart")
    agent = start_agent(collector.grpc if with_collector else "", "--cgroup", containers.cgroup,
                        "-F", "499", "--otlp", address, "--otlp-token-file", tmp_path / "token")
    # What is sampled before the receiver is up must wait for it.
    agent.wait_for_log("will keep trying")
    with (tmp_path / "exports").open("w") as exports:
        receiver = subprocess.Popen([program, "otlp-receive", address], stdout=exports)
    try:
        wait_for(lambda: agent.metric("brazier_agent_samples_total") > 500, "samples", 240)
        cart.remove()
        sent = 'brazier_agent_otlp_samples_total{result="sent"}'
        wait_for(lambda: agent.metric(sent) > 500, "exports", 240)
        assert agent.get("/readyz")[0] == 200
        agent.stop()
    finally:
        receiver.kill()
        receiver.wait()

    counts, resources, requests = read_exports(tmp_path / "exports")
    heavy = sum(n for stack, n in counts.items() if "main;serve_cart;heavy;spin" in stack)
    assert heavy / counts.total() == pytest.approx(0.75, abs=0.08), counts
    assert {"container.id": cart.id, "k8s.pod.uid": cart.pod_uid, "k8s.node.name": "node-a",
            "process.executable.name": "serve_cart"}.items() <= resources[-1].items()
    if with_collector:
        again = fleet.collector()
        for request in requests:
            assert send(again, request)["code"] == "OK"
        assert again.folded() == collector.folded() and again.folded().total() == counts.total()
        assert again.get("tree")["summary"]["total"] == collector.get("tree")["summary"]["total"]
