"""Findings in what a collector has stored."""

import json
import time

import pytest
from rigs.collector import Fleet
from rigs.program import brazier
from rigs.wire import Sample, store

END = int(time.time()) // 60 * 60 - 60
RANGE = {"from_": END - 900, "until": END}
TENTH = 100_000_000
MARKED = "<b>\x1b[31m'tax"


def pod(workload, name, revision="a"):
    return {"namespace": "shop", "workload": workload, "pod": name, "container": "app",
            "revision": revision}


def running(labels, stack, start, end, cores):
    count = round((end - start) * 10 * cores)
    return [Sample(END + start + (i + 1) * (end - start) / count - 0.001, stack, labels,
                   weight=TENTH) for i in range(count)]


def readings(labels, event, weight_at):
    """An empty stack marks each snapshot."""
    return [Sample(END + at, stack, labels, event=event, weight=weight_at(at) if stack else 0)
            for at in range(-900, 0, 30) for stack in ("[level]", "")]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("findings"))
    try:
        collector = fleet.collector()
        samples = running(pod("calm", "calm-0"), "main;serve:1", -1800, 0, 0.3)
        # Twice the traffic is no regression.
        samples += running(pod("popular", "popular-0"), "main;serve:1", -1800, -900, 0.2)
        samples += running(pod("popular", "popular-0"), "main;serve:1", -900, 0, 0.4)
        for name in ("hot-0", "hot-1"):
            samples += running(pod("hot", name), f"main;{MARKED}:7", -600, -420, 1)
        samples += running(pod("cart", "cart-a"), "main;serve:1", -1500, -600, 0.2)
        samples += running(pod("cart", "cart-b", "b"), "main;serve:1", -600, 0, 0.2)
        samples += running(pod("cart", "cart-b", "b"), "main;serve:2;audit:9", -600, 0, 0.2)
        held = pod("held", "held-0")
        samples += running(held, "main;crunch:3", -900, 0, 0.5)
        samples += readings(held, "cpu_limit", lambda at: 500)
        samples += readings(held, "cpu_throttled", lambda at: 1500)
        leaky = pod("leaky", "leaky-0")
        samples += readings(leaky, "memory_used", lambda at: (1000 + at) << 18)
        samples += readings(leaky, "memory_limit", lambda at: 512 << 20)
        store(collector, samples)
        yield collector
    finally:
        fleet.close()


def findings(shop, query='{namespace="shop"}'):
    return {each["labels"]["workload"]: each
            for each in shop.get("findings", query=query, **RANGE)["findings"]}


def test_each_troubled_workload_has_its_finding(shop):
    found = findings(shop)
    assert {name: (each["kind"], each.get("function")) for name, each in found.items()} == {
        "hot": ("cpu", MARKED), "cart": ("regression", "audit"), "held": ("throttled", "crunch"),
        "leaky": ("memory-growth", None)}
    assert found["hot"]["other_pods"] == ["hot-1"]
    assert END - 600 <= found["hot"]["proof"]["from"] < found["hot"]["proof"]["until"] <= END - 419
    assert "rollout of b" in found["cart"]["summary"]
    assert "limit of 0.5 cores" in found["held"]["summary"]
    assert "limit of 512.0 MiB" in found["leaky"]["summary"]
    assert "15 MiB a minute" in found["leaky"]["summary"].replace(".0", "")


def test_a_brief_trouble_is_found_in_a_long_range(shop):
    answer = shop.get("findings", query='{workload="hot"}', from_=END - 86400, until=END)
    assert [each["kind"] for each in answer["findings"]] == ["cpu"]


def test_a_proof_holds_the_function(shop):
    proof = findings(shop)["cart"]["proof"]
    after, before = (shop.folded(query=side["query"], from_=side["from"], until=side["until"])
                     for side in (proof, proof["base"]))
    assert "main;serve;audit" in after and list(before) == ["main;serve"]


def test_a_pod_is_compared_with_the_one_that_it_replaced(shop):
    assert findings(shop, '{pod="cart-b"}')["cart"]["kind"] == "regression"


def test_a_healthy_workload_says_what_was_checked(shop):
    answer = shop.get("findings", query='{workload="calm"}', **RANGE)
    assert answer["findings"] == [] and "regressions" in answer["checked"]
    assert any("--off-cpu" in each["why"] for each in answer["not_checked"])
    assert shop.get("findings", query='{workload="none"}', **RANGE)["checked"] == []


def test_the_command_prints_the_same_and_keeps_names_text(shop):
    words = ["explain", '{workload="hot"}', "--url", shop.url, "--from", END - 900, "--until", END]
    assert json.loads(brazier(*words, "--json").stdout)["findings"] == [findings(shop)["hot"]]
    text = brazier(*words).stdout
    assert "\x1b" not in text and "and 1 more of its workload's pods" in text
    assert "Next: kubectl brazier annotate -n shop hot-0 -c app '<b>\\x1b[31m'\\''tax'" in text


def test_an_attribute_is_refused(shop):
    assert "whole containers" in shop.get("findings", 400, query='{endpoint="/a"}')["error"]
