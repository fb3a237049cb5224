"""No request gets the collector killed, in a cgroup with the chart's limit and with no flags."""

import gzip
import http.client
import json
import random
import re
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from rigs.clients import CPU
from rigs.containers import Subtree
from rigs.needs import ROOT, need, need_module, need_root
from rigs.pprof import message, packed, pprof_of_stacks
from rigs.program import SANITIZED, brazier, wait_for
from rigs.wire import PERIOD, Sample, Wire, channel_to, content_of, zstd

if SANITIZED:
    pytest.skip("a sanitizer's own memory dwarfs the limit", allow_module_level=True)

MIB = 1 << 20
FORMATS = ["folded", "svg", "perf-script", "pprof", "speedscope", "firefox", "data", "html"]
REFUSALS = {413, 422, 429}


def chart_limit():
    values = need_module("yaml").safe_load((ROOT / "helm/brazier/values.yaml").read_text())
    number, unit = re.fullmatch(r"(\d+)([MG])i",
                                values["collector"]["resources"]["limits"]["memory"]).groups()
    return int(number) << {"M": 20, "G": 30}[unit]


@pytest.fixture
def confined(fleet):
    """Starts a collector under a cgroup's limit. It must still be well at the end."""
    need_root()
    subtree, started = Subtree(), []

    def start(*flags, limit=chart_limit()):
        v1 = "memory" in subtree.folders
        folder = subtree.folders["memory" if v1 else ""]
        file = folder / ("memory.limit_in_bytes" if v1 else "memory.max")
        need(file.exists(), "a cgroup with the memory controller")
        file.write_text(str(limit))
        swap = folder / ("memory.swappiness" if v1 else "memory.swap.max")
        if swap.exists():
            swap.write_text("0")
        # The limit is on the cgroup above its own, as a pod's may be.
        (folder / "own").mkdir()
        join = f'echo 0 > {folder}/own/cgroup.procs && exec "$@"'
        started.append(fleet.collector(*flags, wrapper=["sh", "-c", join, "sh"]))
        return started[-1]

    yield start
    try:
        for collector in started:
            assert collector.process.poll() is None, "the collector was killed"
            collector.get("/readyz")
            print("peak:", collector.peak_bytes() // MIB, "MiB")
    finally:
        fleet.close()
        subtree.remove()


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def download(collector, path, body=None, headers=None):
    """Gives the status, and the size and CRC of an answer that may be too large to hold."""
    connection = collector.connect()
    connection.request("POST" if body else "GET", path, body, headers or {})
    response, size, crc = connection.getresponse(), 0, 0
    while piece := response.read(MIB):
        size, crc = size + len(piece), zlib.crc32(piece, crc)
    connection.close()
    return response.status, size, crc


def export(collector, kind):
    return api(collector, f"profile?format={kind}&group_by=none")


def pyroscope(collector, method, **request):
    """Gives a call whose first value is a status of ours."""
    now = int(time.time() * 1000)
    selected = {"start": now - 900_000, "end": now + 60_000} | request
    if method != "Series":
        selected |= {"profileTypeID": CPU, "labelSelector": "{}"}
    body = json.dumps({"left": selected, "right": selected} if method == "Diff" else selected)

    def call():
        connection = collector.connect()
        connection.request("POST", f"/querier.v1.QuerierService/{method}", body,
                           {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read()
        connection.close()
        if response.status == 200:
            return 200,
        return {"out_of_range": 422, "unavailable": 429}[json.loads(text)["code"]],

    return call


def api(collector, path):
    return lambda: download(collector, f"/api/v1/{path}&until=now%2B1m")


def statuses(*calls):
    found = [answer[0] for answer in at_once(*calls)]
    assert set(found) <= {200} | REFUSALS, found
    return found


def test_the_budget_is_the_cgroups_unless_a_flag_says(confined, fleet, tmp_path):
    metric = "brazier_collector_memory_limit_bytes"
    assert confined().metric(metric) == chart_limit()
    assert fleet.collector("--memory-limit", "300M").metric(metric) == 300 * MIB
    run = brazier("collector", "--data", tmp_path / "data", "--memory-limit", "1M", status=2)
    assert "128M or more" in run.stderr


def test_four_exports_of_many_deep_stacks(confined):
    dice = random.Random(1)
    names = [f"{number:03}".ljust(90, "x") for number in range(127)]
    stacks = sorted({tuple(dice.choices(range(127), k=120)) for _ in range(24_000)})
    collector = confined()
    collector.post("/ingest", pprof_of_stacks(names, stacks), name="deep")
    size = crc = 0
    for stack in stacks:
        line = (";".join([names[frame] for frame in stack]) + " 1\n").encode()
        size, crc = size + len(line), zlib.crc32(line, crc)
    assert at_once(*[export(collector, "folded")] * 4) == [(200, size, crc)] * 4
    assert collector.peak_bytes() < size  # so no export was ever held whole


def test_exports_of_one_long_name_many_times(confined):
    collector = confined()
    file = gzip.compress(pprof_of_stacks(["n" * 16_000], [[0] * 16_000]))
    assert len(file) < 200
    collector.post("/ingest", file, name="long")
    answers = at_once(*[export(collector, kind) for kind in ["folded", *FORMATS]])
    assert [answer[0] for answer in answers] == [200] * (1 + len(FORMATS))
    assert answers[0][1] == 16_000 * 16_001 + 2 and answers[3][1] > answers[0][1]
    assert collector.peak_bytes() < 100 * MIB


def test_answers_that_repeat_long_paths(confined):
    """Few bytes name a path that each function then spells out, at six bytes a character."""
    collector = confined()
    for part in range(2):
        names = [f"f{part}_{number}" for number in range(4000)]
        file = pprof_of_stacks(names, [[number] for number in range(4000)], path="\1" * 16_000)
        collector.post("/ingest", file, name="paths")
    found = statuses(*[api(collector, path) for path in (
        "tree?", "diff?", "functions?limit=10000", "tree?invert=1", "sandwich?function=f0_0")])
    assert found[0] != 200
    assert "--memory-limit" in collector.get("tree", 422, until="now+1m")["error"]
    assert collector.get("tree", until="now+1m", max_nodes=100)["summary"]["samples"] == 8000


def store_pods(collector, node, count):
    with Wire(collector.grpc, node=node) as wire:
        for first in range(0, count, 12_500):
            # One namespace may not fill the store.
            own = {"namespace": f"shop-{node}", "pod": "-"}
            content = content_of([Sample(time.time(), "main", own)])
            pod = len(content.string_sizes)
            names = [f"{node}-cart-5d8f7c9b6d-{n:07}" for n in range(first, first + 12_500)]
            content.strings += "".join(names).encode()
            content.string_sizes.extend(map(len, names))
            for field, column in content.ListFields():
                if field.name.startswith(("series_", "run_", "sample_")):
                    column.extend(list(column) * (len(names) - 1))
            labels = list(content.series_labels)
            labels[3::4] = range(pod, pod + len(names))
            content.series_labels[:] = labels
            content.run_series[:] = range(len(names))
            assert wire.send_bytes(zstd(content.SerializeToString())).error == ""


def test_queries_over_every_series(confined):
    collector = confined()
    for node in range(8):
        store_pods(collector, f"node-{node}", 62_500)
    wait_for(lambda: collector.metric("brazier_store_series") > 450_000, "the series")
    statuses(*[api(collector, "timeline?group_by=pod")] * 2,
             api(collector, "labels/pod/values?"), api(collector, "tree?group_by=pod"),
             export(collector, "data"), pyroscope(collector, "Series"),
             pyroscope(collector, "SelectSeries", step=60, groupBy=["pod"], limit=10))
    timeline = collector.get("timeline", group_by="pod", until="now+1m")
    assert sum(line["total"] for line in timeline["series"]) == 500_000 * PERIOD


def test_every_route_at_once_in_a_small_cgroup(confined):
    """Each request fits alone and they do not together, so some must wait."""
    collector = confined(limit=256 * MIB)
    names = [f"function_{number}" for number in range(60_000)]
    stacks = [range(first, first + 3) for first in range(0, 60_000, 3)]
    collector.post("/ingest", pprof_of_stacks(names, stacks), name="wide")
    calls = [api(collector, "tree?max_nodes=200000"), api(collector, "diff?max_nodes=200000"),
             pyroscope(collector, "SelectMergeStacktraces", maxNodes=-1),
             pyroscope(collector, "SelectMergeProfile"), pyroscope(collector, "Diff"),
             *[export(collector, kind) for kind in FORMATS]]
    assert 422 not in statuses(*calls)
    assert collector.metric('brazier_collector_memory_shortfalls_total{result="waited"}') > 0
    assert collector.folded().total() == 20_000


def test_uploads_that_swell(confined):
    collector = confined()
    head = pprof_of_stacks(["f"], [[0]])
    samples = gzip.compress(head + message((2, message((1, 1), (2, 1)))) * 5_000_000, 1)
    numbers = gzip.compress(head + message((2, message((1, bytes(120 * MIB))))), 1)
    push = message((1, message((2, message((1, numbers))))))
    otlp = message((2, message((7, b""), (7, message((1, packed([0]) * (15 * MIB)))))),
                   (1, message((2, message((2, message((2, message((1, 1), (4, 1))))))))))

    def post(path, body, **headers):
        return lambda: download(collector, path, body, headers)

    def send_otlp():
        grpc = need_module("grpc")
        method = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export"
        with channel_to(collector.grpc) as channel:
            return channel.unary_unary(method).future(
                otlp, timeout=120, compression=grpc.Compression.Gzip).code().name,

    *answers, exported = at_once(
        post("/ingest?name=a", samples), post("/ingest?name=a", numbers),
        post("/api/v1/uploads?name=a", numbers),
        post("/push.v1.PusherService/Push", push, **{"Content-Type": "application/proto"}),
        send_otlp)
    assert {answer[0] for answer in answers} <= {400, 503} | REFUSALS
    assert exported[0] in ("INVALID_ARGUMENT", "UNAVAILABLE")
    assert collector.post("/ingest", b"fine 1\n", name="a") == {"samples": 1}
    assert collector.folded() == {"fine": 1}


def test_a_stream_in_each_form(fleet):
    collector = fleet.collector()
    collector.post("/ingest", pprof_of_stacks(["a" * 1000, "b"], [[0, 1] * 300, [0]]), name="x")
    expected = ("a" * 1000 + " 1\n" + ";".join(["a" * 1000, "b"] * 300) + " 1\n").encode()
    asked = {"format": "folded", "group_by": "none", "until": "now+1m"}
    assert collector.get("profile", **asked) == expected
    packed_answer = collector.get("profile", headers={"Accept-Encoding": "gzip"}, **asked)
    assert gzip.decompress(packed_answer) == expected
    assert collector.request("HEAD", "profile", **asked)[:2] == (200, b"")

    class Old(http.client.HTTPConnection):
        _http_vsn, _http_vsn_str = 10, "HTTP/1.0"

    old = Old(collector.http)
    old.request("GET", "/api/v1/profile?format=folded&group_by=none&until=now%2B1m",
                headers={"Host": "localhost"})
    response = old.getresponse()
    assert not response.chunked and response.read() == expected
