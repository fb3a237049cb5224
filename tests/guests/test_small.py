"""The small build: its size, and what it says of the things that it lacks."""

import pytest
from rigs.binaries import tool
from rigs.guest import Guest
from rigs.needs import ROOT, need

BUILD = ROOT / "build-arm64-small"


def test_it_is_under_six_megabytes(tmp_path):
    need((BUILD / "brazier").exists(), "needs scripts/cross --small arm64")
    tool("aarch64-linux-gnu-strip", BUILD / "brazier", "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size < 6_000_000
    assert "INTERP" not in tool("readelf", "-lW", BUILD / "brazier")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Guest("arm64-6.1", tmp_path_factory.mktemp("guest"), build=BUILD) as booted:
        booted.shell("echo 'main;work 3' > a.folded; printf 'FLR\\0' > a.jfr")
        yield booted


@pytest.mark.parametrize("command, lacking", [
    *((name, f"'{name}'") for name in
      ("annotate", "view", "agent", "collector", "query", "upload", "migrate")),
    ("record -o a.html touch ran", "web UI"),
    ("record -o a.firefox.json touch ran", "writer of Firefox's format"),
    ("fold a.jfr", "reader of JFR"),
    ("diff --url https://127.0.0.1:8443 {} a.folded", "TLS"),
    ("stat -e inst_retired.any touch ran", "names for one processor"),
])
def test_what_is_left_out_says_so(guest, command, lacking):
    if "https" in command:
        guest.shell("httpd -p 127.0.0.1:8443")
    run = guest.shell(f"brazier {command}", status=None)
    assert run.returncode != 0 and f"small build, which has no {lacking}" in run.stderr, run
    guest.shell("test ! -e ran")


@pytest.mark.parametrize("command, output", [
    ("fold a.folded", "main;work 3"), ("flame a.folded", "<svg"), ("report a.folded", "work"),
    ("diff a.folded a.folded", "main;work 3 3"), ("convert --format speedscope a.folded", "work"),
    ("list sw", "page-faults"), ("ps --help", "--json"), ("perf-map --help", "PID"),
    ("agent --help", "small build"),
])
def test_the_one_shot_commands_are_there(guest, command, output):
    assert output in guest.shell(f"brazier {command}").stdout
