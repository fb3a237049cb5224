"""Samples' attributes and snapshots, from an agent's spool through each store to the routes."""

import time

import pytest
from rigs.clickhouse import ClickHouse
from rigs.pprof import pprof_of, pprof_of_samples
from rigs.program import brazier

SOON = {"until": "now+1m"}


@pytest.fixture(params=["embedded", "clickhouse"])
def collector(request, fleet, tmp_path):
    if request.param == "embedded":
        yield fleet.collector()
        return
    server = ClickHouse(tmp_path / "clickhouse")
    try:
        yield fleet.collector("--clickhouse", f"{server.start().url}/attributes")
    finally:
        server.kill()


def send(fleet, collector, *commands):
    agent = fleet.agent(collector.grpc, spool=fleet.folder / "spool")
    for command in commands:
        agent.tell(command)
    agent.drain()


def test_attributes_are_selected_and_grouped_like_labels(fleet, collector, tmp_path):
    send(fleet, collector, "served pay 40", "served list 10", "window idle 7")
    assert collector.folded(group_by="endpoint") == {
        "/pay;main;pay": 20, "(none);main;pay": 20, "/list;main;list": 5, "(none);main;list": 5,
        "(none);main;idle": 7}
    assert collector.folded(query='{pod="cart-0",endpoint="/pay"}') == {"main;pay": 20}
    assert collector.folded(query='{endpoint!~"/p.*"}', thread="cart").total() == 37
    assert collector.folded(query='{endpoint="/list"}', group_by="thread") == {"cart;main;list": 5}
    assert not collector.folded(query='{endpoint="/absent"}')

    lines = collector.get("timeline", query='{endpoint!=""}', group_by="endpoint", **SOON)["series"]
    assert [(line["labels"], line["total"]) for line in lines] == [
        ({"endpoint": "/pay"}, 200_000_000), ({"endpoint": "/list"}, 50_000_000)]
    assert sum(collector.get("heatmap", query='{endpoint="/pay"}', **SOON)["counts"]) == 20
    assert "endpoint" in collector.get("labels")
    assert collector.get("labels/endpoint/values") == ["/list", "/pay"]

    for name in ("data", "pprof"):
        (tmp_path / name).write_bytes(
            collector.get("profile", format=name, query='{endpoint="/list"}', **SOON))
        folded = brazier("fold", "--group-by", "endpoint", tmp_path / name).stdout
        assert folded == "/list;main;list 5\n"

    delete = {"dry_run": "true", "query": '{pod="cart-0"}'}
    assert collector.request("DELETE", "profile", **delete).body == {"series": 1, "samples": 57}
    assert collector.request("DELETE", "profile", query='{endpoint!="/pay"}').status == 400


def test_a_label_of_the_same_name_counts_too(fleet):
    """As it does in what was stored before there were attributes."""
    collector = fleet.collector()
    collector.post("/ingest", b"main;old 3", name="cart{endpoint=/pay}", format="folded")
    tagged = pprof_of("cpu", "nanoseconds", {"new": 20_000_000}, endpoint="/pay", namespace="shop")
    collector.post("/ingest", tagged, name="cart", format="pprof")
    tree = collector.get("tree", query='{endpoint="/pay"}', group_by="endpoint", **SOON)["tree"]
    assert {frame["name"] for frame in tree["frames"]} == {"all", "/pay", "main", "old", "new"}
    assert not collector.folded(query='{endpoint!="/pay"}')


def test_listings_deletion_and_means_go_by_such_a_label(fleet):
    collector = fleet.collector()
    minute = int(time.time()) // 60 * 60
    for service, labels, minutes in (("cart", "{class=canary}", 1), ("shop", "", 5)):
        for before in range(1, minutes + 1):
            collector.post("/ingest", pprof_of("inuse_space", "bytes", {"cache": 1000}),
                           name=service + labels, format="pprof", from_=minute - 60 * before)
    canary = {"query": '{class="canary"}'}
    assert collector.get("tree", event="inuse_space", **canary)["summary"]["total"] == 1000
    assert collector.get("labels/service_name/values", **canary) == ["cart"]
    assert collector.request("DELETE", "profile", dry_run="true", **canary).body["series"] == 1
    assert collector.request("DELETE", "profile", query='{class!="canary"}').status == 400


def test_a_mean_is_over_the_snapshots_that_lack_the_attribute_too(fleet):
    collector = fleet.collector()
    minute = int(time.time()) // 60 * 60
    for before, name in enumerate(["Rare", "Usual", "Usual", "Usual"], 1):
        heap = pprof_of("inuse_space", "bytes", {"new": 1000}, **{"class": name})
        collector.post("/ingest", heap, name="cart", format="pprof", from_=minute - 60 * before)
    rare = {"event": "inuse_space", "query": '{class="Rare"}'}
    assert collector.get("tree", **rare)["summary"]["total"] == 250
    assert [line["total"] for line in collector.get("timeline", **rare)["series"]] == [250]


def test_an_agents_snapshots_are_averaged(fleet, collector):
    send(fleet, collector, "heap cache 1000", "heap cache 3000", "heap cache 5000")
    tree = collector.get("tree", event="inuse_space", from_="now-1m", **SOON)
    assert (tree["summary"]["level"], tree["summary"]["total"]) == (True, 3000)


def test_a_refused_upload_takes_no_places_and_no_upload_takes_an_agents(fleet):
    collector, tomorrow = fleet.collector(), int(time.time()) + 86400

    def upload(endpoints, status=200, **more):
        collector.post("/ingest", pprof_of_samples({"endpoint": each} for each in endpoints),
                       status, name="cart-0{node=node-1,namespace=shop}", **more)

    upload((f"/refused/{n}" for n in range(2000)), 400, **{"from": tomorrow})
    upload(f"/user/{n}" for n in range(2001))
    assert collector.metric("brazier_collector_coarsened_attributes_total") == 1
    send(fleet, collector, "served pay 40")
    assert collector.folded(query='{endpoint="/pay"}') == {"main;pay": 20}


def test_no_name_of_a_trace_makes_series(fleet):
    collector, traces = fleet.collector(), [f"{n:032x}" for n in (1, 2, 3)]
    file = pprof_of_samples({"traceID": each, "http_route": "/pay"} for each in traces[:2])
    collector.post("/ingest", file, name="cart")
    collector.post("/ingest", pprof_of_samples([{}]),
                   name=f"cart{{traceID={traces[2]},http_route=/pay}}")
    assert "traceID" not in collector.get("labels", **SOON)
    assert collector.folded(group_by="endpoint,trace_id").keys() == {
        f"/pay;{each};work" for each in traces}
