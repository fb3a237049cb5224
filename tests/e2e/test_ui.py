"""The web UI in a browser, against real collectors. The tests are in collector/ui/tests."""

import json
import os
import re
import subprocess
import time
from contextlib import ExitStack

import pytest
from rigs.agent import Agent
from rigs.collector import Fleet
from rigs.containers import Containers
from rigs.leaks import start_spike
from rigs.needs import ROOT, need_tool
from rigs.program import brazier, wait_for
from rigs.stacks import need_sampler
from rigs.ui_files import HOSTILE, MIXED, record, write_files
from rigs.viewer import viewer
from rigs.waiting import pool_program, running
from rigs.wire import Sample, Wire
from rigs.workloads import compile_c

NAMES = [name for path in sorted((ROOT / "collector/ui/tests").glob("*.test.ts"))
         for name in re.findall(r'^test\("(.+?)"', path.read_text(), re.M)]

# What both `brazier view` and a self-contained page are given, in this order.
ALL_FILES = ["healthy.data", "regression.data", "waits-healthy.data", "waits-contention.data",
             "called.data", "inlined.data", "perf.txt", "healthy.pb.gz", "healthy.folded",
             "small.pb.gz", "large.pb.gz", "delta.pb.gz", "micros.pb", "mixed.folded",
             "odd.folded", "decimal.folded"]


def pod(workload, revision):
    labels = f"namespace=shop,workload={workload},revision={revision},pod={workload}-{revision}"
    return f"shop{{{labels}}}"


def load(collector, folder, shop):
    """Records the shop with each fault, and gives the collector these and some known stacks."""
    recordings = {}
    for fault, millis, name in (("healthy", 400, pod("cart", "r1")),
                                ("regression", 800, pod("cart", "r2")),
                                ("stall", 800, pod("search", "r1"))):
        path = folder / f"{fault}.data"
        recordings[fault] = record(path, shop, millis, fault)
        collector.post("/ingest", path.read_bytes(), name=name)
    for fault, revision in (("healthy", "r1"), ("contention", "r2")):
        waits = folder / f"waits-{fault}.data"
        record(waits, shop, 100, fault, event="off-cpu")
        collector.post("/ingest", waits.read_bytes(), name=pod("stock", revision))
    collector.post("/ingest", MIXED, name=pod("mixed", "r1"))
    trunk = "".join(f"caller{depth};" for depth in range(60))
    collector.post("/ingest", f"{trunk}left 1\n{trunk}right 1\n", name="deep")
    collector.post("/ingest", f"{HOSTILE} 5\n", name=f"hostile{{pod={HOSTILE}}}")
    return recordings


def troubled(fleet, stack):
    """A collector where `lossy` lost 42%. Before its restart, `gone` left and `shaky` lost 5%."""
    def report(wire, node, stored, **fields):
        wire.send([Sample(time.time() - 1, "main", {"pod": f"on-{node}"})] * stored, **fields)

    collector = fleet.collector()
    for node, stored, drops in ("gone", 0, {}), ("shaky", 45, {"ring full": 5}):
        with Wire(collector.grpc, node=node) as wire:
            report(wire, node, stored, drops=drops)
    collector.stop()
    collector.start()
    for node, stored, drops in (("fine", 100, {}), ("shaky", 50, {}),
                                ("lossy", 58, {"ring full": 42})):
        report(stack.enter_context(Wire(collector.grpc, node=node)), node, stored, drops=drops)
    return {"url": f"{collector.url}/", "pid": collector.process.pid}


def killed(fleet, stack, folder):
    collector, containers = fleet.collector(), Containers(folder)
    stack.callback(containers.close)
    agent = Agent(folder / "oom-agent", collector.grpc, "--cgroup", containers.cgroup).ready()
    stack.callback(agent.kill)
    start_spike(containers, "c")
    wait_for(lambda: any(each["state"] == "done" for each in collector.get("captures")), "the kill")
    agent.stop()
    return f"{collector.url}/"


def write_pages(folder):
    commands = {"both": ["view", "healthy.data", "regression.data"],
                "all": ["view", *ALL_FILES],
                "pool": ["convert", "pool.data"],
                "stall": ["convert", "stall.data"],
                "hostile": ["convert", "hostile.folded", "--title", HOSTILE]}
    for name, command in commands.items():
        brazier(*command, "-o", f"{name}.html", cwd=folder)
    return {name: str(folder / f"{name}.html") for name in commands}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """What World in collector/ui/tests/harness.ts describes."""
    need_tool(os.environ.get("UI_BROWSER", "chromium-headless-shell"))
    need_sampler("bpf")
    folder = tmp_path_factory.mktemp("ui")
    shop = compile_c("shop.c", "-g", "-static")
    (folder / "token").write_text("open-sesame\n")
    (folder / "agent-token").write_text("for-agents\n")
    with ExitStack() as stack:
        fleet = Fleet(folder)
        stack.callback(fleet.close)
        collector = fleet.collector()
        recordings = load(collector, folder, shop)
        write_files(folder, shop)
        with running(pool_program(), "contended", 1000) as pool:
            brazier("record", "--no-agent", "-e", "off-cpu", "-p", pool.pid, "-d", "1.5s", "-o",
                    folder / "pool.data")

        containers = Containers(folder)
        stack.callback(containers.close)
        container = containers.run(["/app/shop", "600000"], {"/app/shop": shop})
        agent = Agent(folder / "agent", collector.grpc, "--cgroup", containers.cgroup, "-F", 199)
        stack.callback(agent.kill)
        wait_for(lambda: sum(one["samples"] for one in collector.get("agents")) > 50,
                 "the agent's samples", 180)

        files = folder / "healthy.data", folder / "regression.data"
        guarded = fleet.collector("--user-token-file", folder / "token",
                                  "--agent-token-file", folder / "agent-token")
        yield {
            "url": f"{collector.url}/",
            "guarded": {"url": guarded.url, "port": int(guarded.grpc.split(":")[1]),
                        "token": "open-sesame", "agentToken": "for-agents"},
            "troubled": troubled(fleet, stack),
            "killedUrl": killed(fleet, stack, folder),
            "folder": str(folder),
            "viewAllUrl": stack.enter_context(viewer(*ALL_FILES, cwd=folder)),
            "viewUrl": stack.enter_context(viewer(*files)),
            "poolUrl": stack.enter_context(viewer(folder / "pool.data")),
            "pages": write_pages(folder),
            "recordings": recordings,
            "containerId": container.id,
            "hostileName": HOSTILE,
        }


@pytest.fixture(scope="module")
def browser(world):
    """One browser for all the tests. It ends with its input."""
    with subprocess.Popen([ROOT / "scripts/ui-run", "main", json.dumps(world)], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:
        yield runner


@pytest.mark.parametrize("name", NAMES)
def test_in_a_browser(browser, name):
    print(name, file=browser.stdin, flush=True)
    answer = browser.stdout.readline()
    assert answer, "the test runner has ended"
    if failure := json.loads(answer):
        pytest.fail(failure, pytrace=False)
