"""`brazier upload --debug`: the collector keeps debug files, and agents name frames from them."""

import hashlib
import random
import re
import shutil
import subprocess

import pytest
from rigs import dotnet
from rigs.binaries import build_id, compile_c, compile_rust, line_of, split_debug, tool
from rigs.clickhouse import Chdb, ClickHouse
from rigs.containers import libraries
from rigs.fake_kubernetes import FakeKubernetes, pod_of
from rigs.needs import matrix_only
from rigs.program import brazier, wait_for

MIB = 1 << 20
INLINED = ("outer", "middle_[i]", "inner_[i]", "leaf")


def upload(collector, *arguments, **options):
    return brazier("upload", "--url", collector.url, "--debug", *arguments, **options).stderr


def post(collector, name, data, namespace="", parts=None, status=200, **options):
    """Sends bytes as they are. Gives the last answer."""
    for part in parts or range((len(data) + 4 * MIB - 1) // (4 * MIB)):
        usual = {"digest": hashlib.sha256(data).hexdigest(), "size": len(data), "part": part}
        answer = collector.post(f"debug-files/{name}", data[part * 4 * MIB:][:4 * MIB], status,
                                namespace=namespace, **usual | options)
    return answer


def listed(collector):
    return [(each["namespace"], each["id"]) for each in collector.get("debug-files")["files"]]


def run_stripped(containers, stripped, *prefix):
    """All share the one file, as containers of one image do."""
    return containers.run([*prefix, f"/app/{stripped.name}"], busybox=True,
                          files={path: path for path in libraries(stripped)},
                          binds={"/app": stripped.parent})


@pytest.fixture
def service(tmp_path):
    """The program, a stripped copy, and a debug file of two parts."""
    program = compile_c("inlining.c", "-g -DRUN_TENTHS=1200")
    stripped = split_debug(program, tmp_path / "app/service", tmp_path / "service.debug")
    (tmp_path / "noise").write_bytes(random.Random(1).randbytes(5 * MIB))
    tool("objcopy", f"--add-section=.noise={tmp_path / 'noise'}", tmp_path / "service.debug")
    return program, stripped, tmp_path / "service.debug"


@pytest.fixture(params=[ClickHouse, pytest.param(Chdb, marks=matrix_only)])
def clickhouse(request, tmp_path):
    server = request.param(tmp_path / "clickhouse")
    try:
        yield "--clickhouse", server.start().url
    finally:
        server.kill()


def stacks_of(collector, query="{}"):
    return "\n".join(collector.folded(query=query))


def test_an_upload_names_only_its_own_namespace(containers, fleet, start_agent, service, tmp_path):
    program, stripped, debug = service
    collector, api = fleet.collector(), FakeKubernetes(tmp_path / "api")
    try:
        ours, theirs = (run_stripped(containers, stripped) for _ in range(2))
        api.put(pod_of(ours, "cart", "shop"), announce=False)
        api.put(pod_of(theirs, "cart", "bank"), announce=False)
        agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "99", *api.flags)
        agent.ready()

        def now(container):
            return agent.record("--cgroup", container.cgroup, "-d", "300ms", "-F", 499)

        assert "[service+0x" in now(ours).folded and "outer" not in now(theirs).folded
        assert build_id(program) in upload(collector, debug, "--namespace", "shop")
        wait_for(lambda: now(ours).having(*INLINED) > 0.9, "names from the upload")
        brazier("record", "--state-dir", agent.state, "--cgroup", ours.cgroup, "-d", "300ms", "-F",
                499, "-o", tmp_path / "out.data")
        report = brazier("report", "--stdio", "--sort", "srcline", tmp_path / "out.data").stdout
        assert f"inlining.c:{line_of('inlining.c', 'in leaf')}" in report
        wait_for(lambda: ";".join(INLINED) in stacks_of(collector), "a window")
        both = agent.record("--cgroup", containers.cgroup, "-d", "500ms", "-F", 499)
        assert 0 < both.having(*INLINED) < 1 and "[service+0x" in both.folded, both
        assert "outer" not in now(theirs).folded
        stored = stacks_of(collector, '{namespace="bank"}')
        assert "[service+0x" in stored and "outer" not in stored
    finally:
        api.close()


@matrix_only
def test_rust_by_another_replica_after_a_damaged_upload(containers, fleet, start_agent, clickhouse,
                                                        tmp_path):
    program = compile_rust("-g")
    stripped = split_debug(program, tmp_path / "app/chain", tmp_path / "unused")
    first, second = fleet.collector(*clickhouse), fleet.collector(*clickhouse)
    run_stripped(containers, stripped, "sh", "-c", "for _ in $(seq 300); do $0; done")
    agent = start_agent(first.grpc, "--cgroup", containers.cgroup, "-F", "99").ready()
    # A zstd frame of a gigabyte of zeros.
    bomb = subprocess.run("head -c 1G /dev/zero | zstd", shell=True, capture_output=True).stdout
    post(second, build_id(program), bomb)
    agent.wait_for_log("debug files: .* too large")
    assert "chain::" not in stacks_of(second)
    upload(second, program)
    wait_for(lambda: "chain::" in stacks_of(second), "names from the upload")
    assert [path.stat().st_size for path in agent.state.glob("debug-files/*/*")] == [
        program.stat().st_size]


@matrix_only
def test_a_pdb_gives_lines_to_a_service_that_runs(containers, fleet, start_agent, tmp_path):
    app = shutil.copytree(dotnet.SHOP, tmp_path / "app", ignore=shutil.ignore_patterns("*.pdb"))
    container = dotnet.start_shop(containers, dotnet.NEWEST, "chain", app=app)
    collector = fleet.collector()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "99").ready()

    def lines():
        brazier("record", "--state-dir", agent.state, "--cgroup", container.cgroup, "-d", "300ms",
                "-F", 499, "-o", tmp_path / "out.data")
        return brazier("report", "--stdio", "-s", "symbol,srcline", tmp_path / "out.data").stdout

    wait_for(lambda: "Shop.Program." in lines(), "the methods' names")
    assert "Shop.cs" not in lines()
    upload(collector, dotnet.SHOP / "Shop.pdb")
    wait_for(lambda: re.search(r"Shop\.Program\..* Shop\.cs:\d+", lines()), "lines from the upload")


def check_limits(first, second):
    """Both have a limit of 12 MiB."""
    def data(size):
        return random.randbytes(size * MIB)

    post(first, "a" * 8, data(1), "bank")
    two_parts = data(5)
    assert post(first, "b" * 8, two_parts, "shop", parts=[1]) == {"complete": False}
    assert listed(first) == [("bank", "a" * 8)]
    assert post(second, "b" * 8, two_parts, "shop", parts=[0]) == {"complete": True}
    for name in "cde":
        post(second, name * 8, data(4), "shop")
    assert listed(second) == [("bank", "a" * 8), ("shop", "d" * 8), ("shop", "e" * 8)]
    refusal = post(second, "f" * 8, data(12), "shop", parts=[0], status=507)
    assert "--debug-limit" in refusal["error"]
    post(second, "d" * 8, b"other bytes", "shop")
    after = [("bank", "a" * 8), ("shop", "e" * 8), ("shop", "d" * 8)]
    assert listed(second) == after
    return after


def test_the_namespace_that_takes_most_loses_its_oldest(fleet):
    collector = fleet.collector("--debug-limit", "12M")
    kept = check_limits(collector, collector)
    assert sum(path.stat().st_size for path in collector.data.glob("debug-files/*/*")) < 6 * MIB
    collector.kill()
    assert listed(collector.start()) == kept


def test_replicas_share_the_files_and_the_limit(fleet, clickhouse, service):
    collectors = [fleet.collector(*clickhouse, "--debug-limit", "12M") for _ in range(2)]
    kept = check_limits(*collectors)
    alone = fleet.collector()
    upload(alone, service[2])
    alone.stop()
    brazier("migrate", "--data", alone.data, *clickhouse)
    wait_for(lambda: listed(collectors[0]) == [*kept, ("", build_id(service[0]))], "the list")


def test_bad_uploads_are_refused(fleet, service, tmp_path):
    program, stripped, debug = service
    collector = fleet.collector()
    (tmp_path / "cut").write_bytes(debug.read_bytes()[:40])
    (tmp_path / "pdb").write_bytes(b"BSJB" + b"\xff" * 100)
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(513 * MIB)
    for path, message in [(stripped, "no symbols"), (__file__, "neither an ELF"),
                          (compile_c("inlining.c", "-Wl,--build-id=none"), "no build id"),
                          (tmp_path / "cut", "cut: "), (tmp_path / "pdb", "damaged PDB"),
                          (tmp_path / "huge", "is over 512"),
                          (tmp_path / "absent", "No such file")]:
        assert message in upload(collector, path, status=1)
    assert "a namespace is" in upload(collector, debug, "-n", "../x", status=1)
    for name, options in [("..", {}), ("A" * 8, {}), ("a" * 8, {"namespace": "a/b"}),
                          ("a" * 8, {"size": 1 << 40}), ("a" * 8, {"size": 3}),
                          ("a" * 8, {"part": 1}), ("a" * 8, {"digest": "../x"})]:
        post(collector, name, b"data", status=400, **options)
    assert not listed(collector) and not (collector.data / "debug-files").exists()
    post(collector, "a" * 8, b"good")
    post(collector, "a" * 8, b"damaged", status=400, digest="a" * 64)
    assert [each["bytes"] for each in collector.get("debug-files")["files"]] == [4]
