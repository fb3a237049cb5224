"""`brazier explain` on real servers, each with one planted trouble or none."""

import json

import pytest
from rigs.needs import MATRIX, matrix_only
from rigs.planted import HEALTHY, PLANTED, explain, first
from rigs.program import brazier
from rigs.troubles import gunicorn, serving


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


@matrix_only
@pytest.mark.parametrize("case", PLANTED + HEALTHY, ids=str)
def test_the_first_finding_is_the_planted_one(containers, case, tmp_path):
    answer = case.attempt(containers, tmp_path)
    assert first(answer) == case.expected and len(answer["checked"]) >= 6, answer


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
