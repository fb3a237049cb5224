"""The request that a thread works on, read from what its program publishes."""

import itertools
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from rigs.needs import ROOT, matrix_only, need_kernel, need_tool
from rigs.program import brazier, check_memory, wait_for
from rigs.requests import (BY_REQUEST, SHARES, Shop, by_group, c_shop, check_requests, check_split,
                           check_waits, go_shop, library_shop, through_agent)
from rigs.stacks import Recorder, Stacks, need_sampler, record

OLD_GO = "/usr/lib/go-1.19/bin/go"


def in_matrix(*values):
    return pytest.param(*values, marks=matrix_only)


def fold(file, keys, *flags):
    """Counts by stack, which starts with a frame for each key."""
    return Stacks(brazier("fold", "--group-by", keys, *flags, file).stdout).counts


def check_recording(shop, tmp_path, **options):
    shop.record(tmp_path / "cpu.pb.gz")
    counts = fold(tmp_path / "cpu.pb.gz", BY_REQUEST)
    check_split(check_requests(counts, shop.requests(), **options))
    return tmp_path / "cpu.pb.gz"


@pytest.mark.parametrize("publisher", ["c", in_matrix("go"), in_matrix("libdatadog")])
def test_record_splits_endpoints(spawn, tmp_path, publisher):
    file = check_recording(Shop(spawn, tmp_path, publisher), tmp_path)
    check_split(by_group(fold(file, "endpoint")))
    assert by_group(fold(file, "attribute.user"))["ada"] >= 1000


@matrix_only
@pytest.mark.parametrize("flags, options, more", [
    (["-buildmode=pie"], {}, 0), (["-gcflags=all=-N -l"], {}, 0), ([], {"cgo": True}, 0),
    (["-buildmode=pie"], {"cgo": True}, 0), ([], {"go": OLD_GO}, 0), ([], {"go": OLD_GO}, 8)])
def test_other_builds_of_go(spawn, tmp_path, flags, options, more):
    shop = Shop(spawn, tmp_path, [go_shop(*flags, **options)], MORE_LABELS=str(more))
    check_recording(shop, tmp_path)


@matrix_only
@pytest.mark.parametrize("compiler, flag", [
    *itertools.product(["gcc", "musl-gcc"], ["-mtls-dialect=gnu2", "-mtls-dialect=gnu"]),
    ("gcc", "-ftls-model=initial-exec")])
def test_each_model_of_thread_local_storage(spawn, tmp_path, compiler, flag):
    check_recording(Shop(spawn, tmp_path, [library_shop(flag, compiler=compiler), "cpu"]), tmp_path)


def look(collector, *sights):
    """What the UI shows, for each view, state and element."""
    need_tool("chromium-headless-shell")
    return json.loads(subprocess.check_output(
        [ROOT / "scripts/ui-run", "look", f"{collector.url}/", json.dumps(sights)]))


def samples_in(quality):
    return int(re.search(r"([\d,]+) sample", quality)[1].replace(",", ""))


def check_endpoints_in_the_ui(collector, counts):
    traces = by_group({stack: n for stack, n in counts.items() if stack[2] == "/checkout"})
    trace, samples = traces.most_common(1)[0]
    table = 'role=region[name="Endpoints"] >> tbody'
    sides = {"query": '{endpoint!=""}', "base_query": '{endpoint="/cart"}', "base_from": "now-1h"}
    overview, compared, linked = look(collector, ("overview", {}, table), ("compare", sides, table),
                                      ("explore", {"trace_id": trace}, ".quality"))
    shares = re.findall(r"(/\w+)\s[^%]*?([\d.]+)%", overview)
    print(check_split(Counter({name: float(share) for name, share in shares}), least=80))
    assert re.search(r"/checkout\s+0[.0]*%?\s+[\d.]+%?\s+\+", compared), compared
    assert samples_in(linked) == samples


def check_traces_in_the_ui(collector, requests):
    def of(endpoint):
        traces = "|".join(trace for trace, (_, served) in requests.items() if served == endpoint)
        return "explore", {"query": f'{{trace_id=~"{traces}"}}'}, ".quality"

    seen = look(collector, *map(of, SHARES))
    print(check_split(Counter(dict(zip(SHARES, map(samples_in, seen))))))


@pytest.mark.parametrize("publisher", ["go", in_matrix("libdatadog"), in_matrix("ddtrace")])
def test_endpoints_reach_the_ui(fleet, start_agent, spawn, tmp_path, publisher):
    """ddtrace publishes no route, so its requests are known by their traces."""
    shop = Shop(spawn, tmp_path, publisher)
    collector = through_agent(fleet, start_agent, shop, "--attribute", "tenant")
    counts = collector.folded(group_by=BY_REQUEST)
    counts = {tuple(stack.split(";")): count for stack, count in counts.items()}
    check_split(check_requests(counts, shop.requests(), has_routes=publisher != "ddtrace"))
    if publisher != "go":
        own = collector.folded(query='{service_name="shop",service.version="1.2"}')
        assert own.total() == sum(counts.values())
    if publisher == "ddtrace":
        return check_traces_in_the_ui(collector, shop.requests())
    assert collector.folded(query='{attribute.tenant="acme"}').total() >= 2000
    assert not collector.folded(query='{attribute.user!=""}')
    check_endpoints_in_the_ui(collector, counts)


@matrix_only
def test_record_has_ddtraces_spans(spawn, tmp_path):
    check_recording(Shop(spawn, tmp_path, "ddtrace"), tmp_path, has_routes=False)


def test_a_misbehaving_thread_harms_no_other(spawn, tmp_path):
    shop = Shop(spawn, tmp_path, [c_shop(), "garbage"])
    log = shop.record(tmp_path / "cpu.pb.gz", "--attribute", "service.instance.id", seconds=1.5)
    counts = fold(tmp_path / "cpu.pb.gz", BY_REQUEST)
    check_requests(counts, shop.requests())
    wild = {stack[2] for stack in counts if "misbehave" in stack}
    assert "/garbage" in wild and not wild & {"/torn", "/not/routed/yet", *SHARES}
    assert "request context: not all read" in log
    assert set(by_group(fold(tmp_path / "cpu.pb.gz", "attribute.service.instance.id"))) == {"i-7"}
    assert "ada" not in by_group(fold(tmp_path / "cpu.pb.gz", "attribute.user"))


def test_waits_have_their_endpoints(spawn, tmp_path):
    shop = Shop(spawn, tmp_path, [c_shop(), "sleep"])
    with Recorder("-p", shop.pid, "-e", "off-cpu", "--group-by", BY_REQUEST) as recorder:
        enough = len(shop.requests()) + 60
        wait_for(lambda: len(shop.requests()) >= enough, "60 requests")
    check_waits(recorder.stacks, shop.requests())


@pytest.mark.parametrize("event", ["alloc_space", in_matrix("retained")])
def test_allocations_have_their_endpoints(spawn, tmp_path, event):
    need_sampler("bpf")
    need_kernel("Go only" not in brazier("list", "retained").stdout, "uprobes in bulk")
    shop = Shop(spawn, tmp_path, [c_shop(), "allocate"])
    duration = "1500ms" if event == "alloc_space" else "20s"
    stacks = record("-p", shop.pid, "-e", event, "-d", duration, "--group-by", "endpoint")
    allocated = by_group(stacks.counts)
    assert allocated["/checkout"] > allocated["/cart"] > 0, stacks


def test_a_dump_has_the_requests_of_threads_and_goroutines(spawn, tmp_path):
    need_sampler("bpf")
    shop = Shop(spawn, tmp_path, "go")
    trace, = (trace for trace, (_, path) in shop.requests().items() if path == "/blocked")

    def members():
        process, = json.loads(brazier("dump", "--no-agent", "-p", shop.pid, "--json").stdout)[
            "processes"]
        found = {(group["kind"], member.get("endpoint"), member.get("trace_id"))
                 for group in process["groups"] for member in group["members"]}
        return ("thread", "/blocked", trace) in found and found  # once it is in its system call

    found = wait_for(members, "the blocked thread")
    assert {("goroutine", "/blocked", trace), ("goroutine", "/parked", None)} <= found
    text = brazier("dump", "--no-agent", "-p", shop.pid).stdout
    assert f"  for /blocked, trace {trace}\n" in text


@pytest.mark.parametrize("sampler, schema, reason", [
    ("perf", "tls_v1", "not read by the perf sampler"),
    ("bpf", "tls_v2", "not read: its schema is 'tls_v2'")])
def test_what_cannot_be_read_is_left_out_and_said(spawn, tmp_path, sampler, schema, reason):
    shop = Shop(spawn, tmp_path, "c", SCHEMA=schema)
    log = shop.record(tmp_path / "cpu.pb.gz", seconds=0.2, sampler=sampler)
    assert f"request context: {reason}" in log
    counts = fold(tmp_path / "cpu.pb.gz", "endpoint", "--where", 'service_name="shop"')
    assert counts and not by_group(counts).keys() & SHARES.keys()


@matrix_only
def test_a_command_has_its_requests_from_the_start():
    stacks = record("-F", 999, "-d", "3s", "--group-by", "endpoint", "--", "sh", "-c",
                    f"exec {go_shop()} >/dev/null")
    check_split(by_group(stacks.counts), least=300, within=0.1)


@matrix_only
def test_a_flood_of_endpoints_costs_no_other_container_its_own(containers, fleet, start_agent):
    """Both say that they are the service "shop"."""
    files = {"/app/shop": c_shop(), "/app/flood": c_shop()}
    containers.run(["/app/flood", "flood"], files)
    containers.run(["/app/shop", "cpu"], files)
    collector = fleet.collector()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", 4999,
                        "--no-memory", interval="10s").ready()
    wait_for(lambda: collector.folded(query='{endpoint="[other]"}').total() > 20_000, "the flood",
             300)
    status = Path(f"/proc/{agent.process.pid}/status").read_text()
    check_memory(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10, 128 << 20)
    agent.stop()
    modest = collector.folded(query='{process="shop"}', group_by="endpoint")
    check_split(by_group(modest))
    assert "[other]" not in by_group(modest)
