"""The calls of Grafana's data source, made by Pyroscope's generated client."""

import gzip
import json
import re
import time
from collections import Counter

import pytest
from rigs.clients import CPU, boxes, call
from rigs.collector import Fleet
from rigs.needs import ROOT
from rigs.pprof import message
from rigs.senders import exchange
from rigs.wire import PERIOD, Sample, gzip_bomb, store

START = (int(time.time()) // 60 - 30) * 60
RANGE = {"start": START * 1000, "end": (START + 600) * 1000}
CART = {"service_name": "cart", "pod": "cart-0", "namespace": "my-shop"}
SEARCH = {"service_name": "search", "zone": "b", "namespace": "a.b/c", "k8s.cluster": "eu"}
SWITCHES = "sched%3Aswitch:sched%3Aswitch:count:sched%3Aswitch:count"
QUERIER = "/querier.v1.QuerierService/"

both_forms = pytest.mark.parametrize("form", ["proto", "json"])


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("grafana"))
    try:
        started = fleet.collector()
        store(started, [Sample(START + 1, "main;serve;parse", CART)] * 5
              + [Sample(START + 61, "main;serve", CART)] * 2
              + [Sample(START + 62, "main;gc;mark", CART)]
              + [Sample(START + 2, "main;serve;rank", SEARCH)] * 4
              + [Sample(START + 3, "main;sleep", CART, event="sched:switch", weight=1)])
        yield started
    finally:
        fleet.close()


def select(selector="{}", **more):
    return {"profileTypeID": CPU, "labelSelector": selector} | RANGE | more


def ticks(selves):
    return {stack: weight / PERIOD for stack, weight in selves.items()}


@both_forms
def test_listings(collector, form):
    types = call(collector, "ProfileTypes", form, **RANGE)["profileTypes"]
    assert [each["ID"] for each in types] == [CPU, SWITCHES]
    assert (types[0]["sampleType"], types[0]["sampleUnit"]) == ("cpu", "nanoseconds")
    assert call(collector, "ProfileTypes", form, start=1, end=2)["profileTypes"] == []

    names = call(collector, "LabelNames", form, matchers=['{service_name="cart"}'], **RANGE)
    assert {"pod", "__profile_type__"} <= set(names["names"]) and "zone" not in names["names"]
    for matcher, expected in [("{}", ["cart", "search"]), ('{zone="b"}', ["search"]),
                              (f'{{__profile_type__="{SWITCHES}"}}', ["cart"])]:
        assert call(collector, "LabelValues", form, name="service_name", matchers=[matcher],
                    **RANGE)["names"] == expected

    series = call(collector, "Series", form, labelNames=["service_name", "__profile_type__"],
                  **RANGE)["labelsSet"]
    assert {tuple(label["value"] for label in each["labels"]) for each in series} == {
        (CPU, "cart"), (CPU, "search"), (SWITCHES, "cart")}
    assert call(collector, "GetProfileStats", form)["dataIngested"]


@both_forms
def test_flame_graphs(collector, form):
    def graph(**request):
        return call(collector, "SelectMergeStacktraces", form, **request)["flamegraph"]

    whole = graph(**select('{service_name="cart"}'))
    assert ticks(boxes(whole)) == {"main;serve;parse": 5, "main;serve": 2, "main;gc;mark": 1}
    assert (int(whole["total"]), int(whole["maxSelf"])) == (8 * PERIOD, 5 * PERIOD)
    pruned = ticks(boxes(graph(**select(maxNodes=4))))
    assert sum(pruned.values()) == 12 and any(stack.endswith(";other") for stack in pruned)
    assert boxes(graph(**select(profileTypeID=SWITCHES))) == {"main;sleep": 1}
    assert boxes(graph(**select('{pod="none"}'))) == {}


@both_forms
def test_series_over_time(collector, form):
    def lines(**more):
        answer = call(collector, "SelectSeries", form,
                      **select(step=60, groupBy=["service_name"], **more))
        return {each["labels"][0]["value"]:
                {int(point["timestamp"]) // 1000 - START: point["value"] / PERIOD
                 for point in each["points"]} for each in answer["series"]}

    assert lines() == {"cart": {60: 5, 120: 3}, "search": {60: 4}}
    assert list(lines(limit=1)) == ["cart"]


@both_forms
def test_merged_pprof(collector, form):
    profile = call(collector, "SelectMergeProfile", form, **select())
    strings = profile["stringTable"]
    functions = {each["id"]: strings[int(each["name"])] for each in profile["function"]}
    names = {each["id"]: functions[each["line"][0]["functionId"]] for each in profile["location"]}
    leaves = Counter()
    for sample in profile["sample"]:
        value, = sample["value"]
        leaves[names[sample["locationId"][0]]] += int(value)
    assert ticks(leaves) == {"parse": 5, "serve": 2, "mark": 1, "rank": 4}
    kind, = profile["sampleType"]
    assert [strings[int(kind[part])] for part in ("type", "unit")] == ["cpu", "nanoseconds"]


@pytest.mark.parametrize("path, expected", [
    ("main;serve", {"main;serve;parse": 5, "main;serve": 2, "main;serve;rank": 4}),
    ("main;serve;parse", {"main;serve;parse": 5}), ("serve", {}), ("main;parse", {}),
    ("main;serve;parse;more", {})])
def test_a_call_site_is_the_start_of_a_stack(collector, path, expected):
    asked = select(stackTraceSelector={"callSite": [{"name": name} for name in path.split(";")]})
    graph = call(collector, "SelectMergeStacktraces", **asked)["flamegraph"]
    assert ticks(boxes(graph)) == expected
    samples = call(collector, "SelectMergeProfile", "json", **asked, maxNodes=16384)["sample"]
    lines = call(collector, "SelectSeries", step=60, **asked)["series"]
    assert (sum(int(sample["value"][0]) for sample in samples)
            == sum(point["value"] for line in lines for point in line["points"])
            == sum(expected.values()) * PERIOD)


@both_forms
def test_diff(collector, form):
    graph = call(collector, "Diff", form, left=select('{service_name="cart"}'),
                 right=select('{service_name="search"}'))["flamegraph"]
    assert list(map(ticks, boxes(graph, 2))) == [
        {"main;serve;parse": 5, "main;serve": 2, "main;gc;mark": 1}, {"main;serve;rank": 4}]
    assert [int(graph[part]) / PERIOD for part in ("leftTicks", "rightTicks")] == [8, 4]


@both_forms
@pytest.mark.parametrize("method, asked, code, words", [
    ("AnalyzeQuery", {}, "unimplemented", "does not serve"),
    ("SelectMergeStacktraces", select("{a=}"), "invalid_argument", "labelSelector"),
    ("SelectMergeStacktraces", select(profileTypeID="cpu"), "invalid_argument", "ProfileTypes"),
    ("SelectMergeStacktraces", select(profileTypeID=CPU.replace("nanoseconds", "count")),
     "invalid_argument", f"stored as {CPU}"),
    ("SelectMergeStacktraces", select(end=1), "invalid_argument", "in that order"),
    ("SelectMergeStacktraces", select(format="PROFILE_FORMAT_TREE"), "unimplemented", "format"),
    ("SelectMergeProfile", select(profileIdSelector=["7"]), "unimplemented", "ids of profiles"),
    ("SelectSeries", select(step=0), "invalid_argument", "step"),
    ("SelectSeries", select(step=0.001), "invalid_argument", "step"),
    ("LabelValues", {"name": "a" * 70_000}, "resource_exhausted", "64"),
])
def test_refusals(collector, form, method, asked, code, words):
    refusal = call(collector, method, form, **asked)
    assert refusal["code"] == code and words in refusal["message"], refusal


@pytest.mark.parametrize("body, kind, encoding, status, code", [
    (b"\x0a\xff", "application/proto", "identity", 400, "invalid_argument"),
    (b"{", "application/json", "identity", 400, "invalid_argument"),
    (b"[" * 60_000, "application/json", "identity", 400, "invalid_argument"),
    (gzip.compress(b"{}")[:-4], "application/json", "gzip", 400, "invalid_argument"),
    (gzip_bomb(8), "application/json", "gzip", 429, "resource_exhausted"),
    (b"{}", "application/json", "br", 501, "unimplemented"),
    (b"", "application/grpc", "identity", 415, None),
], ids=range(7))
def test_malformed_calls(collector, body, kind, encoding, status, code):
    connection = collector.connect()
    connection.request("POST", QUERIER + "LabelNames", body,
                       {"Content-Type": kind, "Content-Encoding": encoding})
    answer = connection.getresponse()
    assert (answer.status, json.load(answer).get("code")) == (status, code)
    connection.close()


def test_tokens(fleet, tmp_path):
    for who in ("agent", "user"):
        (tmp_path / who).write_text(f"the-token-of-an-{who}\n")
    collector = fleet.collector("--agent-token-file", tmp_path / "agent",
                                "--user-token-file", tmp_path / "user")
    for method, allowed in [("LabelNames", "user"), ("Push", "agent")]:
        for who, code in [("agent", "permission_denied"), ("user", "permission_denied"),
                          ("outsider", "unauthenticated")]:
            answer = call(collector, method, token=f"the-token-of-an-{who}")
            assert answer.get("code") == (None if who == allowed else code)


def test_quoted_label_names(collector):
    graph = call(collector, "SelectMergeStacktraces", **select('{"k8s.cluster"="eu"}'))
    assert ticks(boxes(graph["flamegraph"])) == {"main;serve;rank": 4}


def ask(collector, path, request):
    """As Profiles Drilldown does, through Grafana's proxy."""
    return exchange(collector, "POST", path, json.dumps(request),
                    {"Content-Type": "application/json"})


def test_a_filter_that_we_do_not_know_is_refused(collector):
    for method, asked in [
            ("SelectMergeStacktraces", select(threadSelector=["main"])),
            ("SelectMergeStacktraces", select(format="PROFILE_FORMAT_LATER")),
            ("SelectSeries", select(step=60, stackTraceSelector={"leaf": "parse"})),
            ("SelectMergeProfile", select(stackTraceSelector={"callSite": [{"line": 7}]})),
            ("Diff", {"left": select(), "right": select(threadSelector=["main"])}),
            ("LabelNames", {"threadSelector": ["main"]})]:
        status, answer = ask(collector, QUERIER + method, asked)
        assert (status, answer["code"]) == (501, "unimplemented"), asked
        assert "does not know" in answer["message"]
    side = [(1, CPU.encode()), (3, RANGE["start"]), (4, RANGE["end"])]
    for more, status in [([], 200), ([(99, b"main")], 501), ([(7, message((3, 1)))], 501)]:
        assert exchange(collector, "POST", QUERIER + "Diff",
                        message((1, message(*side)), (2, message(*side, *more))),
                        {"Content-Type": "application/proto"})[0] == status
    assert ask(collector, QUERIER + "SelectMergeProfile", select(maxNodes=9, later=[]))[0] == 200


def test_drilldown_has_its_default_settings(collector):
    assert ask(collector, "/settings.v1.SettingsService/Get", {}) == (200, {})
    assert ask(collector, "/settings.v1.SettingsService/Set", {})[1]["code"] == "unimplemented"


def test_drilldowns_diff(collector):
    asked = {"leftQuery": CPU + '{service_name="cart"}', "rightQuery": CPU + '{zone="b",}',
             "leftFrom": RANGE["start"], "leftUntil": RANGE["start"] + 30_000,
             "rightFrom": RANGE["start"], "rightUntil": RANGE["end"], "max-nodes": 16384}
    status, answer = exchange(collector, "GET", "/pyroscope/render-diff", **asked)
    graph = answer["flamebearer"]
    levels = [{"values": level} for level in graph["levels"]]
    assert status == 200 and list(map(ticks, boxes(graph | {"levels": levels}, 2))) == [
        {"main;serve;parse": 5}, {"main;serve;rank": 4}]
    assert [answer["leftTicks"], answer["rightTicks"], graph["numTicks"]] == [
        5 * PERIOD, 4 * PERIOD, 9 * PERIOD]
    assert answer["metadata"] == {"format": "double", "name": "cpu", "units": "samples",
                                  "sampleRate": 10**9}
    for bad in [{"leftSpan": "1"}, {"leftQuery": "{}"}, {"rightQuery": SWITCHES}, {"leftFrom": ""}]:
        assert exchange(collector, "GET", "/pyroscope/render-diff", **asked | bad)[0] == 400, bad


def expand(text, variable, picked):
    """As Grafana fills in a variable. Nothing picked is All."""
    def spell(found):
        if not picked:
            return variable["allValue"]
        if not found[1]:
            return picked[0] if len(picked) == 1 else "{%s}" % ",".join(picked)
        escaped = [re.sub(r"[\\^$*+?.()|[\]{}/-]", r"\\\g<0>", value) for value in picked]
        return escaped[0] if len(picked) == 1 else "(%s)" % "|".join(escaped)

    return re.sub(r"\$\{?%s(:regex)?\}?" % variable["name"], spell, text)


@pytest.mark.parametrize("picked, samples", [
    ({}, 12), ({"service": ["cart", "search"], "namespace": ["my-shop", "a.b/c"]}, 12),
    ({"namespace": ["a.b/c"]}, 4), ({"service": ["cart", "sea.ch"]}, 8)])
def test_the_dashboard_asks_what_we_answer(collector, picked, samples):
    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    kind, *labels = dashboard["templating"]["list"]
    for panel in dashboard["panels"]:
        target, = panel["targets"]
        selector = target["labelSelector"]
        for variable in labels:
            selector = expand(selector, variable, picked.get(variable["name"]))
        asked = select(selector, profileTypeID=kind["current"]["value"])
        if target["queryType"] == "profile":
            total = int(call(collector, "SelectMergeStacktraces", **asked)["flamegraph"]["total"])
        else:
            lines = call(collector, "SelectSeries", step=60, groupBy=target["groupBy"], **asked)
            total = sum(point["value"] for line in lines["series"] for point in line["points"])
        assert total == samples * PERIOD, panel["title"]
