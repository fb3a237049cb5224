import os
import subprocess
import sys
from xml.etree import ElementTree

from rigs.needs import ROOT, need_tool
from rigs.stacks import need_sampler


def test_the_demo_explains_and_draws_its_shop():
    """scripts/demo only builds, and then runs this."""
    need_sampler("bpf")
    for tool in ("runc", "sqlite3"):
        need_tool(tool)
    run = subprocess.run([sys.executable, "-B", "-m", "rigs.demo", "--once"], capture_output=True,
                         env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, text=True)
    print(run.stderr)
    assert run.returncode == 0
    assert "It is held by reconcile (ledger.py:" in run.stderr
    assert "Its CPU limit of 0.1 cores holds it back" in run.stderr
    text = "".join(ElementTree.fromstring(run.stdout).itertext())
    assert all(name in text for name in ("orders-db", "sqlite3_step", "rebuildIndex"))
