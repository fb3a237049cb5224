"""Runs the built program."""

import os
import subprocess
import time
from pathlib import Path

from rigs.needs import ROOT

BUILD = Path(os.environ.get("BRAZIER_BUILD", ROOT / "build"))
BRAZIER = BUILD / "brazier"
SANITIZED = "BRAZIER_SANITIZED" in os.environ
# A sanitized build makes its first tables slowly, and needs longer queues to keep every stack copy.
ROOM = ["--memory-limit", "2G"] if SANITIZED else []
# For the same reason, a workload that is sampled from its start runs this many times as long.
LONGER = 4 if SANITIZED else 1


def check_memory(used, limit):
    """A sanitizer's own memory dwarfs the program's."""
    assert used < limit or SANITIZED


def brazier(*arguments, status=0, text=True, timeout=120, **options):
    """Runs to the end and checks the exit status."""
    command = [str(word) for word in (BRAZIER, *arguments)]
    run = subprocess.run(command, capture_output=True, text=text, timeout=timeout, **options)
    assert run.returncode == status, run.stderr
    return run


def wait_for(condition, what, seconds=60):
    """Gives the condition's first true value. The limit is only there to end a failing test."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value
