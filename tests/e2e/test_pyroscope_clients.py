"""Pyroscope's SDKs, and what they send."""

import base64
import json
import os
import subprocess
import sys
import time

import pytest
from rigs.clients import CPU, HEAP, boxes, call, client, python_package
from rigs.pprof import pprof_of
from rigs.program import brazier
from rigs.senders import FORM, form
from rigs.snapshots import check_snapshots_are_averaged
from rigs.wire import gzip_bomb

PYTHON_APP = """
import sys, time, pyroscope
def burn():
    until = time.process_time() + 1.5
    while time.process_time() < until:
        sum(range(10_000))
pyroscope.configure(application_name="search", server_address=sys.argv[1], tags={"region": "us"})
burn()
pyroscope.shutdown()
"""


def selves(collector, kind, selector="{}", token=""):
    now = int(time.time() * 1000)
    answer = call(collector, "SelectMergeStacktraces", token=token, profileTypeID=kind,
                  labelSelector=selector, start=now - 3_600_000, end=now + 60_000)
    return boxes(answer["flamegraph"])


def within(function, stacks):
    return sum(weight for stack, weight in stacks.items() if function in stack.split(";"))


def test_the_sdk_for_go(fleet, tmp_path):
    token = "one-token-for-this-test"
    (tmp_path / "token").write_text(token)
    collector = fleet.collector("--user-token-file", tmp_path / "token")
    sent = client("sdk", collector.url, token=token)
    assert set(sent["statuses"]) == {200}

    def stored(kind):
        return selves(collector, kind, '{service_name="cart",region="eu"}', token)

    for kind, sample_type in [(CPU, "cpu"), ("memory:alloc_space:bytes:space:bytes", "alloc_space"),
                              ("memory:alloc_objects:count:space:bytes", "alloc_objects"),
                              ("mutex:delay:nanoseconds:contentions:count", "delay")]:
        assert sum(stored(kind).values()) == sum(sent["totals"][sample_type]) > 0, kind
    assert within("main.burn", stored(CPU)) > sum(stored(CPU).values()) / 2
    # Three snapshots or more, and each has the same 64 MiB.
    assert within("main.hoard", stored(HEAP)) == pytest.approx(64 << 20, rel=0.001)
    goroutines = collector.get("tree", event="goroutine", token=token, until="now+1m")["summary"]
    assert goroutines["level"] and goroutines["total"] <= 2 * max(sent["totals"]["goroutine"])


def test_the_sdk_for_python(fleet):
    collector = fleet.collector()
    path = f"{python_package('pyroscope-io', '1.4.0')}:{python_package('cffi', '1.17.1')}"
    subprocess.run([sys.executable, "-c", PYTHON_APP, collector.url], check=True, timeout=120,
                   env=os.environ | {"PYTHONPATH": path})
    stacks = selves(collector, CPU, '{service_name="search",region="us"}')
    assert within("burn", stacks) > 0.8 * sum(stacks.values()) > 0, stacks


def pushed(name, *files, **labels):
    return {"labels": [{"name": key, "value": value}
                       for key, value in ({"__name__": name} | labels).items()],
            "samples": [{"rawProfile": base64.b64encode(file).decode()} for file in files]}


@pytest.fixture(scope="module")
def pprof(tmp_path_factory):
    path = tmp_path_factory.mktemp("pprof") / "a.pb.gz"
    brazier("convert", "-", "-o", path, input="main;a 3\nmain;b 1\n")
    return path.read_bytes()


@pytest.mark.parametrize("wire", ["proto", "json"])
def test_push_stores_all_or_nothing(fleet, pprof, wire):
    collector = fleet.collector()
    good = pushed("process_cpu", pprof, pprof, service_name="cart")
    for bad, code in [(pushed("process_cpu", pprof[:-9]), "invalid_argument"),
                      (pushed("process_cpu", pprof, **{"a": "b" * 2000}), "invalid_argument"),
                      (pushed("process_cpu", *[pprof] * 1023), "resource_exhausted"),
                      (pushed("process_cpu", gzip_bomb(129)), "resource_exhausted")]:
        assert call(collector, "Push", wire, series=[good, bad])["code"] == code
    assert collector.folded() == {}
    assert call(collector, "Push", wire, series=[good]) == {}
    assert collector.folded(query='{service_name="cart"}') == {"main;a": 6, "main;b": 2}


def post_form(collector, status, **parts):
    return collector.post("/ingest", form(**parts), status, name="cart", headers=FORM)


def test_ingest_says_what_it_cannot_take(fleet, pprof):
    collector = fleet.collector()
    assert "'profile'" in post_form(collector, 400, other=pprof)["error"]
    post_form(collector, 400, profile=pprof, prev_profile=pprof[:-9])
    post_form(collector, 400, profile=pprof, sample_type_config=b"[")
    post_form(collector, 400, profile=pprof[:-9])
    post_form(collector, 400, profile=pprof, **{f"p{i}": b"" for i in range(16)})
    collector.post("/ingest", b"--cut\r\n", 400, name="cart", headers=FORM)
    assert "trie" in collector.post("/ingest", b"\0", 501, name="cart", format="trie")["error"]
    assert collector.get("events", until="now+1m") == []
    config = json.dumps({"cpu": {"units": "samples"}}).encode()
    assert post_form(collector, 200, profile=pprof, sample_type_config=config) == {"samples": 4}


def test_snapshots_are_averaged(fleet):
    check_snapshots_are_averaged(fleet.collector())


def test_a_samples_label_does_not_multiply_a_snapshot(fleet):
    collector = fleet.collector()
    start = (int(time.time()) // 60 - 5) * 60
    for second, endpoint in enumerate("wxyz"):
        collector.post("/ingest", pprof_of("goroutine", "count", {"serve": 1}, endpoint=endpoint),
                       name="cart", from_=start + second)
    assert collector.folded(event="goroutine", from_=start, until=start + 60) == {"serve": 1}


def test_a_push_beyond_its_share_of_series_is_coarsened(fleet, pprof):
    collector = fleet.collector("--max-series", 50)

    def push(kind, count):
        return call(collector, "Push", "proto", series=[
            pushed("process_cpu", pprof, service_name="cart", pod=f"{kind}{number}")
            for number in range(count)])

    assert push("first", 1) == {}
    each = collector.folded().total()
    assert push("more", 29) == {}
    assert collector.folded().total() == 30 * each > 0
    assert len(collector.get("labels/pod/values")) <= 10
