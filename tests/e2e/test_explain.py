"""`brazier explain` on real servers, each with one planted trouble or none."""

import json
import os
import sys
import time

import pytest
from rigs.needs import MATRIX, matrix_only
from rigs.program import brazier
from rigs.stacks import need_sampler
from rigs.troubles import go, gunicorn, node, one_cpu, php, serving, tomcat

# How often each case runs, to tell how often it is right.
RUNS = range(int(os.environ.get("BRAZIER_EXPLAIN_RUNS", 1)))


def explain(server, *flags):
    need_sampler("bpf")
    run = brazier("explain", "--no-agent", "--cgroup", server.container.cgroup, "--json", *flags)
    print(run.stdout)
    return json.loads(run.stdout)


def first(answer):
    return [(each["kind"], each.get("function")) for each in answer["findings"][:1]]


def test_a_lock_is_blamed_on_its_holder_and_on_what_that_waits_for(containers, tmp_path):
    kept = tmp_path / "evidence.data"
    with serving(containers, gunicorn, "lock") as server:
        answer = explain(server, "-o", kept, *([] if MATRIX else ["-d", "4s"]))
    assert first(answer) == [("lock", "reconcile")]
    finding = answer["findings"][0]
    assert (finding["file"], finding["line"]) == ("/app/ledger.py", 21)
    assert "post_entry (ledger.py:31)" in finding["summary"]
    assert "waits on 127.0.0.1:5432" in finding["detail"]
    assert answer["not_checked"][-1]["what"] == "regressions"

    assert json.loads(brazier("explain", kept, "--json").stdout) == answer
    text = brazier("explain", kept).stdout
    assert text.startswith("1. Requests wait for a lock: ")
    assert f"Next: brazier record --container {server.container.id[:12]} -e off-cpu" in text


CASES = {
    "cpu": (node, "applyCoupons", {}),
    "throttled": (go, "main.rankResults", {"resources": {"cpu": {"quota": 30_000}}}),
    "gc": (go, "main.tokenize", {"env": {"GOGC": "20"}}),
    "deadlock": (tomcat, "Orders.transfer", {}),
    "network": (php, "askWarehouse", {}),
    "disk": (gunicorn, "write_journal", {}),
    "stall": (node, "rebuildIndex", {}),
    "memory-growth": (gunicorn, "keep_receipt", {"resources": {"memory": {"limit": 1 << 30}}}),
    "oom-kill": (gunicorn, "keep_receipt", {"resources": {"memory": {"limit": 256 << 20}}}),
}


@matrix_only
@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("kind", CASES)
def test_the_first_finding_is_the_planted_one(containers, kind, run):
    program, function, options = CASES[kind]
    with serving(containers, program, kind, **options) as server:
        assert first(explain(server)) == [(kind, function)]


@matrix_only
@pytest.mark.parametrize("run", RUNS)
def test_a_neighbour_that_takes_the_cpu(containers, spawn, run):
    cpu = one_cpu()
    resources = {"cpu": {"cpus": cpu, "shares": 2}}
    with serving(containers, go, "run-queue", resources=resources) as server:
        spawn("taskset", "-c", cpu, sys.executable, "-c", "sum(range(1 << 33))")
        assert first(explain(server)) == [("run-queue", "main.rankResults")]


@matrix_only
@pytest.mark.parametrize("run", RUNS)
def test_a_regression_against_an_earlier_file(containers, tmp_path, run):
    with serving(containers, node) as server:
        explain(server, "-o", tmp_path / "before.data")
    with serving(containers, node, "regression") as server:
        answer = explain(server, "--base", tmp_path / "before.data")
    assert first(answer) == [("regression", "applyCoupons")]


@matrix_only
@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("clients", [0, 4])
@pytest.mark.parametrize("program", [gunicorn, node, php, go, tomcat])
def test_a_healthy_server_has_no_finding(containers, program, clients, run):
    with serving(containers, program, clients=clients) as server:
        time.sleep(3)
        answer = explain(server)
    assert answer["findings"] == [] and len(answer["checked"]) == 6


def test_without_bpf_it_says_what_it_could_not_check(containers):
    with serving(containers, gunicorn) as server:
        answer = explain(server, "--sampler", "perf", "-d", "3s", "--no-probes")
    reasons = {each["what"].split(",")[0]: each["why"] for each in answer["not_checked"]}
    assert "BPF" in reasons["locks"]
    assert "lock" not in [each["kind"] for each in answer["findings"]]


@pytest.mark.parametrize("words, message", [
    ([], "say what to explain"),
    (["a.data", "-p", "1"], "say what to explain"),
    (["a.data", "-d", "5s"], "-d does not apply"),
    (["{}", "--base", "a.data"], "--base does not apply"),
])
def test_usage(words, message):
    assert message in brazier("explain", *words, status=2).stderr


def test_a_file_without_times_is_too_little(tmp_path):
    (tmp_path / "a.folded").write_text("main;work 1000\n")
    text = brazier("explain", tmp_path / "a.folded").stdout
    assert text.startswith("There is too little evidence") and "Checked:" not in text
