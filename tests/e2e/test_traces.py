"""Endpoints, traces and spans in routes and commands. store_contract.cc has the engines' part."""

import time
from collections import Counter

from rigs.clients import CPU, call
from rigs.pprof import pprof_of
from rigs.program import brazier
from rigs.wire import PERIOD, Sample, store

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PAY = {"endpoint": "/pay", "trace_id": TRACE, "span_id": SPAN}
LIST = {"endpoint": "/list", "trace_id": "a" * 32, "span_id": "b" * 16}
CART = {"namespace": "shop", "workload": "cart"}


def served(at, counts, event="cpu", labels=CART):
    return [Sample(at + i / 50, "main;serve", labels, "main", event, PERIOD, attributes)
            for attributes, count in counts for i in range(count)]


def test_every_route_selects_and_groups_by_them(fleet, tmp_path):
    collector, at = fleet.collector(), int(time.time()) // 60 * 60 - 110
    for event in ("cpu", "off-cpu", "alloc_objects"):
        store(collector, served(at, [(PAY, 30), (LIST, 10), ({}, 5)], event))
    for event in ("cpu", "off-cpu", "alloc_objects"):
        for name, value in PAY.items():
            only = {"event": event, "query": f'{{{name}="{value}"}}'}
            for route in ("tree", "functions", "sandwich", "diff"):
                answer = collector.get(route, function="serve", **only)
                assert answer["summary"]["total"] == 30 * PERIOD, (route, only)
            lines = collector.get("timeline", event=event, group_by=name)["series"]
            assert [(line["labels"].get(name), line["total"] // PERIOD) for line in lines] == [
                (value, 30), (LIST[name], 10), (None, 5)]
            values = collector.get(f"labels/{name}/values", event=event)
            assert values == sorted([value, LIST[name]])
    trace = {"query": f'{{trace_id="{TRACE.upper()}"}}'}
    assert sum(collector.get("heatmap", **trace)["counts"]) == 30
    assert sum(collector.get("threads", **trace)["threads"][0]["seconds"]) == 0.3
    assert collector.folded(group_by="span_id", thread="main", **trace) == {
        f"{SPAN};main;serve": 30}
    assert collector.request("DELETE", "profile", **trace).status == 400

    by_trace = {f"{TRACE};main;serve": "30", f"{'a' * 32};main;serve": "10"}
    for name, grouping in (("all.data", []), ("all.pb.gz", ["--group-by", "trace_id"])):
        brazier("query", '{span_id!=""}', "--url", collector.url, *grouping, "-o", tmp_path / name)
        folded = brazier("fold", "--group-by", "trace_id", tmp_path / name).stdout
        assert dict(line.split() for line in folded.splitlines()) == by_trace


def test_commands_select_and_group_by_them(fleet, tmp_path):
    collector, path = fleet.collector(), tmp_path / "all.data"
    store(collector, served(time.time() - 100, [(PAY, 30), (LIST, 10)]))
    stored = "query", '{workload="cart"}', "--url", collector.url
    brazier(*stored, "--group-by", "trace_id", "-o", path)
    for command in (stored, ("fold", path)):
        for where in (f'trace_id="{TRACE}"', '{endpoint=~"/p.*",namespace="shop"}'):
            assert brazier(*command, "--where", where).stdout == "main;main;serve 30\n"
        assert "bad selector" in brazier(*command, "--where", "/pay", status=2).stderr
    assert "no sample matches" in brazier(
        "fold", path, "--where", 'endpoint="/pay"', "--where", 'span_id=""').stderr
    assert brazier("diff", path, "{}", "--url", collector.url, "--where",
                   'endpoint="/list"').stdout == "main;main;serve 10 10\n"
    assert brazier("script", "-i", path, "--where", f'span_id="{SPAN}"').stdout.count("serve") == 30
    report = brazier("report", "-q", "--sort", "endpoint,trace_id", path).stdout
    assert report.split() == ["75.00%", "/pay", TRACE, "25.00%", "/list", "a" * 32]


def test_a_diff_of_groups_tells_change_from_noise(fleet):
    collector, at = fleet.collector(), int(time.time()) - 100
    store(collector, served(at - 900, [(PAY, 300), (LIST, 300)]))
    store(collector, served(at, [(PAY, 900), (LIST, 310)]))
    diff = collector.get("diff", of="groups", group_by="endpoint", sort="rate", frames="own")
    assert [(each["frame"]["name"], each["before"]["total"], each["after"]["total"])
            for each in diff["changes"]] == [("/pay", 300 * PERIOD, 900 * PERIOD)]
    assert diff["within_noise"] == 1
    assert "group_by" in collector.get("diff", 400, of="groups")["error"]


def test_grafana_finds_a_span_that_an_sdk_tagged(fleet):
    collector, now = fleet.collector(), int(time.time())
    tagged = pprof_of("cpu", "nanoseconds", {"pay": 3 * PERIOD}, span_id=SPAN, span_name="GET /pay")
    collector.post("/ingest", tagged, name="cart", format="pprof")
    collector.post("/ingest", b"list 2", name=f"cart{{profile_id={'b' * 16},span_name=GET /list}}")
    collector.post("/ingest", b"idle 9", name="cart")
    assert collector.folded(group_by="endpoint", query='{span_name!=""}').keys() == {
        "GET /pay;pay", "GET /list;list"}

    def ask(spans):
        return call(collector, "SelectMergeSpanProfile", profileTypeID=CPU, spanSelector=spans,
                    labelSelector='{service_name="cart"}', start=1000 * (now - 60),
                    end=1000 * (now + 60))

    assert ask([SPAN])["flamegraph"]["names"] == ["total", "pay"]
    assert int(ask([SPAN, "B" * 16])["flamegraph"]["total"]) == 5 * PERIOD
    assert ask([f"{i:016x}" for i in range(1, 1001)])["flamegraph"]["names"] == ["total"]
    for bad in ([], ["a|.*"], ["0" * 16], [SPAN] * 1001):
        assert "spanSelector" in ask(bad)["message"]


def test_endless_endpoints_lose_no_sample_and_touch_no_other_workload(fleet):
    collector, at = fleet.collector(), int(time.time()) - 100
    store(collector, served(at, [(PAY, 7), *(({"endpoint": f"/u/{i}"}, 1) for i in range(3000))]))
    store(collector, served(at, [(PAY, 3)]) + served(at, [(LIST, 4)], labels={"workload": "find"}))
    by_endpoint = Counter({stack.split(";")[0]: count for stack, count in
                           collector.folded(group_by="endpoint").items()})
    assert by_endpoint.most_common(3) == [("[other]", 1001), ("/pay", 10), ("/list", 4)]
    assert by_endpoint.total() == 3014
    assert collector.metric("brazier_collector_coarsened_attributes_total") == 1001
