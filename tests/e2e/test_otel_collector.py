"""The OpenTelemetry Collector's own receiver and exporters, between the agent and the collector."""

import functools
import json
import subprocess
from contextlib import contextmanager

import pytest
from rigs.agent import run_split
from rigs.clients import client, go
from rigs.collector import own_loopback
from rigs.needs import ROOT, matrix_only
from rigs.program import BUILD, wait_for
from rigs.requests import BY_REQUEST, Shop, through_agent
from rigs.senders import export

pytestmark = matrix_only

NOT_EXPORTED = {"memory_used", "memory_limit", "cpu_limit", "cpu_throttled"}


@functools.cache
def otelcol():
    go("build", "-o", BUILD / "tests/otelcol", ".", cwd=ROOT / "tests/otelcol")
    return BUILD / "tests/otelcol"


@contextmanager
def pipeline(transport, exporter):
    """Gives its receiver's address. At the end, it has sent all that it took."""
    address = f"{own_loopback()}:4317"
    receiver = {"protocols": {"grpc": {"endpoint": address}}}
    with subprocess.Popen([otelcol(), transport, json.dumps(receiver), json.dumps(exporter)],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "listening\n"
        yield address
        assert process.communicate(timeout=120)[0] == "" and process.returncode == 0


@pytest.mark.parametrize("transport, settings", [
    ("grpc", {"tls": {"insecure": True}}), ("http", {}),
    ("http", {"encoding": "json", "compression": "zstd"})], ids=["grpc", "http", "json"])
def test_every_sample_passes_through(containers, fleet, start_agent, tmp_path, transport, settings):
    token = "the-token-of-an-agent"
    (tmp_path / "token").write_text(token)
    direct, relayed = fleet.collector(), fleet.collector("--agent-token-file", tmp_path / "token")
    exporter = settings | {"endpoint": relayed.grpc if transport == "grpc" else relayed.url,
                           "headers": {"authorization": f"Bearer {token}"}}
    with pipeline(transport, exporter) as address:
        cart = run_split(containers, "serve_cart")
        agent = start_agent(direct.grpc, "--cgroup", containers.cgroup, "-F", "499",
                            "--otlp", address)
        wait_for(lambda: agent.metric("brazier_agent_samples_total") > 500, "samples", 240)
        cart.remove()
        agent.stop()
        linked = export({"stackIndex": 1, "values": [3], "linkIndex": 1})
        linked["dictionary"]["linkTable"].append({"traceId": "4b" * 16, "spanId": "0a" * 8})
        assert client("otlp-send", address, request=linked)["code"] == "OK"
    in_span = '{trace_id="%s",span_id="%s"}' % ("4b" * 16, "0a" * 8)
    assert relayed.folded(query=in_span) == {"main;serve;parse_[i]": 3}
    events = {each["event"] for each in direct.get("events", until="now+1m")} - NOT_EXPORTED
    assert direct.folded().total() > 500 and "cpu" in events
    for event in events:
        asked = {"event": event, "group_by": "container_id,process,thread", "until": "now+1m",
                 "query": '{node="node-a"}'}
        assert relayed.folded(**asked) == direct.folded(**asked), event
        assert (relayed.get("tree", **asked)["summary"]["total"]
                == direct.get("tree", **asked)["summary"]["total"]), event
    print(events, direct.folded().total())


def test_the_agents_spans_pass_through_as_links(fleet, start_agent, spawn, tmp_path):
    relayed, shop = fleet.collector(), Shop(spawn, tmp_path, "c")
    with pipeline("http", {"endpoint": relayed.url}) as address:
        direct = through_agent(fleet, start_agent, shop, "--otlp", address, samples=500)
    asked = {"query": '{trace_id!=""}', "group_by": BY_REQUEST, "until": "now+1m"}
    assert relayed.folded(**asked) == direct.folded(**asked)
    assert relayed.folded(**asked).total() >= 500
