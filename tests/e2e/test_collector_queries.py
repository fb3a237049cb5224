"""The query routes, uploads and captures, on samples whose answer is known."""

import gzip
import json
import random
import time
from collections import Counter

import pytest
from rigs.collector import Fleet, openapi
from rigs.pages import profiles_in
from rigs.program import brazier, wait_for
from rigs.wire import PERIOD, Sample, store

# Ten whole minutes, two hours ago.
START = (int(time.time()) // 600 - 12) * 600
RANGE = {"from_": START, "until": START + 600}
CART = {"namespace": "shop", "service_name": "cart", "pod": "cart-0"}
LOGS = {"namespace": "infra", "service_name": "logs", "pod": "logs-0"}


def spread(count, stack, labels, thread="main"):
    return [Sample(START + 600 * i / count, stack, labels, thread) for i in range(count)]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("shop"))
    collector = fleet.collector()
    store(collector, [
        *spread(3000, "main;serve;total:12", CART),
        *spread(1200, "main;serve;total:14;deflate", CART),
        *spread(600, "main;walk;walk;walk", CART),
        *spread(1200, "[incomplete: no unwind table];sweep", CART, "gc-1"),
        *spread(6000, "main;ship;deflate", LOGS),
        *[Sample(START + minute * 60 + 7.2 + i / 1000, "main;stall", {"pod": "slow"})
          for minute in range(10) for i in range(200)],
        Sample(START, "main;lock", CART, event="off-cpu", weight=5_000_000),
    ])
    yield collector
    fleet.close()


def paths(tree, column="total"):
    """Each node's value by its path."""
    names, found = [], {}
    for frame, depth, value in zip(tree["frame"], tree["depth"], tree[column]):
        names[depth:] = [tree["frames"][frame]["name"]]
        found[";".join(names)] = value / PERIOD
    return found


def test_labels_events_and_status(shop):
    assert shop.get("labels") == ["namespace", "node", "pod", "service_name"]
    assert shop.get("labels/pod/values", query='{namespace!=""}') == ["cart-0", "logs-0"]
    assert shop.get("labels/pod/values", from_="now-15m") == []
    assert [each["event"] for each in shop.get("events", event="cpu")] == ["cpu", "off-cpu"]
    status = shop.get("status")
    assert (status["oldest"], status["newest"]) == (START, START + 600)


@pytest.mark.parametrize("parameters, total", [
    ({"query": '{pod="cart-0"}'}, 6000),
    ({"query": '{pod=~"cart|logs-."}'}, 6000),
    ({"query": "namespace!~`shop|infra`"}, 2000),
    ({"focus": "^deflate$"}, 7200),
    ({"focus": "deflate", "ignore": "ship"}, 1200),
    ({"thread": "^gc"}, 1200),
    ({"event": "off-cpu"}, 5000),
    ({"event": "page-faults"}, 0),
])
def test_filters(shop, parameters, total):
    assert sum(shop.folded(**RANGE, **parameters).values()) == total


def test_times_are_read_in_every_spelling(shop):
    half = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(START + 300))
    for until in (half, START + 300, (START + 300) * 1000, (START + 300) * 10**9):
        assert shop.folded(query='{pod="logs-0"}', from_="now-1d", until=until).total() == 3000


def test_tree_is_exact_when_pruned_and_zoom_fetches_the_rest(shop):
    whole = shop.get("tree", query='{pod="cart-0"}', **RANGE)
    assert whole["summary"]["incomplete"] == {"no unwind table": 1200}
    assert (whole["summary"]["samples"], whole["summary"]["whole"]) == (6000, 4800)
    assert paths(whole["tree"], "self")["all;main;serve;total"] == 3000
    assert not whole["tree"]["pruned"]

    pruned = shop.get("tree", query='{pod="cart-0"}', max_nodes=3, **RANGE)["tree"]
    assert paths(pruned) == {"all": 6000, "all;main": 4800, "all;main;serve": 4200}
    assert pruned["pruned"] and set(pruned["self"]) == {0}

    ids = {frame["name"]: frame["id"] for frame in whole["tree"]["frames"]}
    zoomed = shop.get("tree", query='{pod="cart-0"}', max_nodes=2, **RANGE,
                      path=f"{ids['main']}.{ids['walk']}")["tree"]
    assert paths(zoomed) == {"all": 6000, "all;main": 4800, "all;main;walk": 600,
                             "all;main;walk;walk": 600}


def test_tree_groups_inverts_and_hides(shop):
    tree = shop.get("tree", focus="deflate", hide="main|serve", invert="true", group_by="pod",
                    **RANGE)["tree"]
    assert paths(tree, "self").items() >= {"all;cart-0;deflate;total": 1200,
                                           "all;logs-0;deflate;ship": 6000}.items()
    hidden = shop.get("tree", hide=".", **RANGE)["summary"]
    assert hidden["samples"] - hidden["whole"] == 1200


def test_timeline_gives_cores(shop):
    timeline = shop.get("timeline", group_by="pod", step="1m", limit=2, **RANGE)
    *named, other = timeline["series"]
    assert {line["labels"]["pod"]: line["values"] for line in named} == {
        "cart-0": [0.1] * 10, "logs-0": [0.1] * 10}
    assert other["other"] and other["total"] == 2000 * PERIOD
    trend, = shop.get("timeline", focus="deflate", **RANGE)["series"]
    assert trend["total"] == 7200 * PERIOD and len(trend["values"]) <= 300


def test_heat_map_shows_a_stall_and_its_region_names_it(shop):
    heat = shop.get("heatmap", **RANGE)
    hot = [divmod(cell, 50) for cell, count in enumerate(heat["counts"]) if count >= 20]
    assert hot == [(minute * 60 + 7, row) for minute in range(10) for row in range(10, 20)]
    region = shop.folded(from_=START + 7, until=START + 8, subsecond="200-400")
    assert region.most_common(1) == [("main;stall", 200)] and region.total() < 210


def test_functions_say_which_services_spend(shop):
    table = shop.get("functions", match="deflate|walk", group_by="service_name", **RANGE)
    deflate, walk = table["functions"]
    assert (walk["self"], walk["total"]) == (600 * PERIOD, 600 * PERIOD)
    assert [(group["labels"]["service_name"], group["self"] / PERIOD)
            for group in deflate["groups"]] == [("logs", 6000), ("cart", 1200)]
    assert shop.get("functions", sort="total", **RANGE)["functions"][0]["frame"]["name"] == "main"


def test_sandwich(shop):
    total = shop.get("sandwich", function="total", **RANGE)
    assert paths(total["callers"]) == {"total": 4200, "total;serve": 4200, "total;serve;main": 4200}
    assert paths(total["callees"]) == {"total": 4200, "total;deflate": 1200}
    assert [(line["line"], line["self"] / PERIOD, line["total"] / PERIOD)
            for line in total["lines"]] == [(12, 3000, 3000), (14, 0, 1200)]
    assert shop.get("sandwich", function="absent", **RANGE)["total"] == 0


def test_diff_ranks_real_changes_and_leaves_out_noise(fleet):
    dice = random.Random(4)
    collector = fleet.collector()
    names = [f"main;f{i}" for i in range(300)]
    weights = [1 / (i + 1) for i in range(300)]

    def draw(revision, count, extra=()):
        stacks = dice.choices(names, weights, k=count) + list(extra)
        return [Sample(START + dice.random() * 599, s, {"revision": revision}) for s in stacks]

    store(collector, draw("a", 20_000) + draw("b", 20_000) + draw("double", 40_000)
          + draw("slow", 20_000, ["main;f40"] * 600 + ["main;f7;regex"] * 1500))

    def changed(revision, **parameters):
        diff = collector.get("diff", query=f'{{revision="{revision}"}}',
                             base_query='{revision="a"}', **RANGE, **parameters)
        assert paths(diff["tree"], "base_total")["all"] == 20_000
        return {change["frame"]["name"]: change for change in diff["changes"]}

    assert changed("b") == changed("b", sort="rate") == changed("double") == {}
    assert list(changed("double", sort="rate"))[:2] == ["f0", "f1"]
    slow = changed("slow", sort="rate")
    assert list(slow)[:2] == ["regex", "f40"] and set(slow) == {"regex", "f40", "f7", "main"}
    assert slow["regex"]["after"]["self_rate"] == pytest.approx(15 / 600)
    assert list(changed("slow"))[:2] == ["regex", "f40"]


def test_diff_sees_a_short_stall_in_its_list_and_in_its_tree(fleet):
    collector = fleet.collector()
    others = [";".join(f"f{i}_{depth}" for depth in range(10)) for i in range(40)]
    stacks = ["main;stall"] * 20 + others
    store(collector, [Sample(START + i, stack) for i, stack in enumerate(stacks)])
    diff = collector.get("diff", from_=START, until=START + 18, base_from=START,
                         base_until=START + 60)
    assert [(one["frame"]["name"], one["part"]) for one in diff["changes"]] == [
        ("stall", "self"), ("main", "total")]
    assert {path for path, changed in paths(diff["tree"], "changed").items() if changed} == {
        "all;main", "all;main;stall"}


def test_diff_of_steady_work_is_nearly_always_empty(fleet):
    """Sides of very different sizes and with few samples, where a normal approximation fails."""
    dice = random.Random(7)
    collector = fleet.collector()
    names = [f"main;g{i % 7};f{i}" for i in range(200)]
    sizes = [5, 20, 100, 1000] * 25
    store(collector, [Sample(START + second, stack)
                      for second, size in enumerate([20_000, *sizes])
                      for stack in dice.choices(names, [1 / (i + 1) for i in range(200)], k=size)])
    diffs = [collector.get("diff", from_=START + second, until=START + second + 1, base_from=START,
                           base_until=START + 1) for second in range(1, len(sizes) + 1)]
    assert sum(bool(diff["changes"] or any(diff["tree"]["changed"])) for diff in diffs) <= 1


def test_diff_defaults_to_the_period_before(shop):
    diff = shop.get("diff", from_=START + 300, until=START + 600)
    assert (diff["base"]["from"], diff["base"]["until"]) == (START, START + 300)
    assert diff["changes"] == []


@pytest.mark.parametrize("extension", ["folded", "pb.gz", "data", "speedscope.json"])
def test_query_command_writes_what_reads_back(shop, tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    brazier("query", '{pod="logs-0"}', "--from", "now-1d", "--url", shop.url, "-o", path,
            "-o", tmp_path / "out.svg", "-o", tmp_path / "out.html")
    folded = brazier("convert", path, "-o", "-", "--format", "folded").stdout
    assert folded.endswith("main;ship;deflate 6000\n")
    assert "deflate" in (tmp_path / "out.svg").read_text()


def test_firefoxs_format_has_each_samples_time(shop):
    saved = json.loads(brazier("query", '{pod="logs-0"}', "--from", "now-1d", "--url", shop.url,
                               "--format", "firefox").stdout)
    [samples] = [thread["samples"] for thread in saved["threads"]]
    assert sum(samples["weight"]) == 6000 and len(set(samples["time"])) > 1


def test_query_command_adds_up_repeated_filters(shop):
    def query(*flags):
        return brazier("query", '{pod="cart-0"}', "--from", "now-1d", "--url", shop.url, *flags)

    both = query("--ignore", "walk", "--ignore", "deflate").stdout
    assert both == query("--ignore", "walk|deflate").stdout != query("--ignore", "deflate").stdout


def test_query_command_explains_failures(shop):
    assert "character 6" in brazier("query", "{pod=cart}", status=2).stderr
    assert "not a time" in brazier("query", "{}", "--from", "noon", status=2).stderr
    assert "focus: bad regular" in brazier("query", "{}", "--focus", "(", "--url", shop.url,
                                           status=2).stderr
    assert "no samples match" in brazier("query", "{}", "--url", shop.url).stderr
    assert "--url" in brazier("query", "{}", "--url", f"http://{shop.host}:1", status=1).stderr


def test_large_answers_are_compressed_on_request(shop):
    answer = shop.request("GET", "heatmap", headers={"Accept-Encoding": "gzip"}, **RANGE)
    assert b'"rows":50' in gzip.decompress(answer.body)


def test_every_described_route_exists(shop):
    assert shop.get("openapi.yaml").startswith(b"openapi: 3")
    for path, route in openapi()["paths"].items():
        allowed = shop.request("PUT", path.replace("{", "").replace("}", "")).headers["Allow"]
        assert set(allowed.lower().split(", ")) == set(route) - {"parameters"}


def test_ingest_takes_folded_and_pprof(fleet, tmp_path):
    collector = fleet.collector()
    assert collector.post("/ingest", b"a;b 30\na 10\n", name="web{region=eu}", from_=START,
                          until=START + 10, format="folded", sampleRate=50) == {"samples": 40}
    summary = collector.get("tree", query='{service_name="web",region="eu"}', **RANGE)["summary"]
    assert (summary["total"], summary["samples"]) == (800_000_000, 40)
    collector.post("/ingest", collector.get("profile", format="pprof", **RANGE), name="copy")
    assert collector.folded(query='{service_name="copy"}', **RANGE) == {"a;b": 30, "a": 10}


def test_upload_command_keeps_times_and_any_label(shop, fleet, tmp_path):
    collector = fleet.collector()
    brazier("query", '{pod="slow"}', "--from", "now-1d", "--url", shop.url, "-o",
            tmp_path / "stall.data")
    odd = "a,b=c}'; DROP TABLE series; --"
    run = brazier("upload", tmp_path / "stall.data", "--label", f"note={odd}",
                  "--url", collector.url)
    assert '2,000 samples as {service_name="stall"}' in run.stderr
    assert collector.get("labels/note/values") == [odd]
    assert collector.folded(query=f'{{note="{odd}"}}', **RANGE) == {"main;stall": 2000}
    assert collector.get("heatmap", **RANGE) == shop.get("heatmap", query='{pod="slow"}', **RANGE)


def test_a_dropped_file_is_a_capture_apart(fleet):
    collector = fleet.collector()
    capture = collector.post("uploads", b"a;b 3\n", 201, name="mine.folded")
    assert (capture["state"], capture["reason"], capture["timed"]) == ("done", "mine.folded", False)
    assert collector.folded(capture=capture["id"]) == {"a;b": 3}
    assert collector.folded() == {}
    text = b"a 0.4\nb 2\nc 1.25\n"
    decimals = collector.post("uploads", text, 201, name="small.folded")
    assert collector.get("profile", capture=decimals["id"], format="folded") == text


def test_an_exported_page_keeps_times_and_labels(shop, tmp_path):
    flags = "{}", "--from", START, "--until", START + 600, "--url", shop.url
    brazier("query", *flags, "-o", "a.html", "-o", "a.data", cwd=tmp_path)
    brazier("view", "a.data", "-o", "b.html", cwd=tmp_path)
    (exported,), (viewed,) = (profiles_in((tmp_path / name).read_text())
                              for name in ("a.html", "b.html"))
    assert "logs-0" in str(exported)
    assert exported["samples"] == viewed["samples"]


def finished(collector, capture):
    wait_for(lambda: collector.get(f"captures/{capture['id']}")["state"] != "running", "a capture")
    return collector.get(f"captures/{capture['id']}")


def test_captures_go_down_the_stream_and_are_stored_apart(fleet):
    collector = fleet.collector()
    order = {"query": '{pod="cart-0"}', "seconds": 1, "frequency": 250}
    assert "no connected agent" in collector.post("captures", order, 404)["error"]
    busy, idle = (fleet.agent(collector.grpc, node=name) for name in ("busy", "idle"))
    busy.tell("window steady 10")
    busy.wait_until_sent()
    wait_for(lambda: idle.tell().connected, "the other agent")

    capture = finished(collector, collector.post("captures", order, 202))
    assert (capture["state"], capture["nodes"], capture["samples"]) == ("done", ["busy"], 250)
    assert capture["labels"]["namespace"] == "shop"
    failed = finished(collector, collector.post("captures", order | {"event": "wall"}, 202))
    assert (failed["state"], failed["error"]) == ("failed", "busy: not allowed")
    busy.tell("trigger throttled")
    busy.wait_until_sent()

    collector.stop()
    collector.start()
    assert Counter((each["origin"], each.get("reason")) for each in collector.get("captures")) == {
        ("request", None): 2, ("trigger", "throttled"): 1}
    assert collector.get("captures", query='{pod="other"}') == []
    run = brazier("query", "--capture", capture["id"], "--url", collector.url)
    assert run.stdout == "cart;main;captured 250\n"
    assert collector.folded() == {"main;steady": 10}


def test_captures_report_progress_and_are_capped(fleet):
    collector = fleet.collector()
    agent = fleet.agent(collector.grpc)
    wait_for(lambda: agent.tell().connected, "the agent")
    order = {"query": '{pod="cart-0"}', "seconds": 300}
    for wrong in ({"seconds": 301}, {"frequency": 1000}, {"query": "{}"}, {"command": "ls"},
                  {"event": "uprobe:/bin/sh:main"}, {"seconds": "1"}):
        collector.post("captures", order | wrong, 400)
    started = [collector.post("captures", order, 202) for _ in range(3)]
    wait_for(lambda: collector.get(f"captures/{started[0]['id']}")["samples"] == 42, "progress")
    assert "3 captures are running on node-1" in collector.post("captures", order, 429)["error"]


def test_a_capture_of_waits_asks_the_node_of_a_stuck_replica(fleet):
    collector = fleet.collector()
    agents = [fleet.agent(collector.grpc, node=name) for name in ("busy", "stuck")]
    wait_for(lambda: all(agent.tell().connected for agent in agents), "the agents")
    for node, age in ("busy", 1), ("stuck", 600):
        store(collector, [Sample(time.time() - age, "main", {"workload": "cart", "node": node})],
              node=node)
    order = {"query": '{workload="cart"}', "seconds": 1}
    assert collector.post("captures", order, 202)["nodes"] == ["busy"]
    waits = collector.post("captures", order | {"event": "off-cpu"}, 202)
    assert waits["nodes"] == ["busy", "stuck"]
