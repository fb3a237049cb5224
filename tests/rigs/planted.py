"""Servers with one planted trouble each, or none, and what `brazier explain` should say first."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from rigs.program import brazier
from rigs.stacks import need_sampler
from rigs.troubles import (Redis, aiohttp, aspnet, go, gunicorn, nginx, node, php, puma, redis,
                           serving, starman, tomcat)

LAST_CPU = str(max(os.sched_getaffinity(0)))


def explain(server, *flags):
    need_sampler("bpf")
    run = brazier("explain", "--no-agent", "--cgroup", server.container.cgroup, "--json", *flags)
    return json.loads(run.stdout)


def first(answer):
    return [(each["kind"], each.get("function")) for each in answer["findings"][:1]]


def busy_neighbour(server, cleanup):
    neighbour = cleanup.enter_context(subprocess.Popen(
        ["taskset", "-c", LAST_CPU, sys.executable, "-c", "sum(range(1 << 33))"]))
    cleanup.callback(neighbour.kill)


def scan_every_second(server, cleanup):
    server.beside(Redis("DEBUG POPULATE 1000000").ask).join()
    server.beside(server.client, Redis("KEYS session:*"), 1)


@dataclass
class Case:
    kind: str  # or "idle" or "loaded", if it is healthy
    server: Callable
    function: str = ""
    options: dict = field(default_factory=dict)  # of `serving`
    disturb: Callable = lambda server, cleanup: None

    def __str__(self):
        return f"{self.kind}-{self.server.__name__}"

    @property
    def expected(self):
        return [(self.kind, self.function)] if self.function else []

    def attempt(self, containers, folder):
        """Gives the answer, with the seconds that it took. The evidence stays in `folder`."""
        flags = ["-o", folder / "evidence.data"]
        if self.kind == "regression":
            with serving(containers, self.server) as server:
                explain(server, "-o", folder / "before.data")
            flags += ["--base", folder / "before.data"]
        with ExitStack() as cleanup:
            server = cleanup.enter_context(
                serving(containers, self.server, self.kind, **self.options))
            self.disturb(server, cleanup)
            time.sleep(0 if self.function else 3)
            start = time.monotonic()
            return explain(server, *flags) | {"seconds": time.monotonic() - start}


def limited(**resources):
    return {"resources": resources}


THROTTLED = limited(cpu={"quota": 30_000})
OUTWEIGHED = limited(cpu={"cpus": LAST_CPU, "shares": 2})
ROOMY, CRAMPED = limited(memory={"limit": 1 << 30}), limited(memory={"limit": 256 << 20})

PLANTED = [
    Case("cpu", node, "applyCoupons"),
    Case("cpu", puma, "Checkout#valid_address?"),
    Case("throttled", go, "main.rankResults", THROTTLED),
    Case("throttled", nginx, "stretch_key", THROTTLED),
    Case("run-queue", go, "main.rankResults", OUTWEIGHED, busy_neighbour),
    Case("run-queue", starman, "Invoices::render_invoice", OUTWEIGHED, busy_neighbour),
    Case("gc", go, "main.tokenize", {"env": {"GOGC": "20"}}),
    Case("gc", aspnet, "Bank.BuildStatement"),
    Case("lock", gunicorn, "reconcile"),
    Case("lock", puma, "Checkout#refresh_rates"),
    Case("deadlock", tomcat, "Orders.transfer"),
    Case("deadlock", aspnet, "Bank.Move"),
    Case("network", php, "askWarehouse"),
    Case("network", aiohttp, "ask_carrier"),
    Case("disk", gunicorn, "write_journal"),
    Case("disk", starman, "Invoices::append_audit"),
    Case("stall", node, "rebuildIndex"),
    Case("stall", redis, "keysCommand", disturb=scan_every_second),
    Case("memory-growth", gunicorn, "keep_receipt", ROOMY),
    Case("memory-growth", node, "rememberSession", ROOMY),
    Case("oom-kill", gunicorn, "keep_receipt", CRAMPED),
    Case("oom-kill", puma, "Checkout#cache_page", CRAMPED),
    Case("regression", node, "applyCoupons"),
    Case("regression", aiohttp, "validate_order"),
]

HEALTHY = [Case(kind, server, options={"clients": clients})
           for kind, clients in (("idle", 0), ("loaded", 4))
           for server in dict.fromkeys(case.server for case in PLANTED)]
