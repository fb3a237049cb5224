"""Pyroscope's SDK for Java, beside the JDK's own reading of what it sent."""

import email
import gzip
import http.server
import os
import subprocess
import threading
from collections import Counter

import pytest
from rigs import jfr
from rigs.java import MAVEN, NEWEST, classes, fetch_jar, jdk
from rigs.needs import ROOT, matrix_only
from rigs.pprof import message
from rigs.program import wait_for
from rigs.senders import FORM, exchange, form
from rigs.workloads import SOURCES

SDK = f"{MAVEN}/io/pyroscope/agent/2.9.2/agent-2.9.2.jar"
SDK_SHA256 = "ad738199a90734f7b8392bae1ab892027d411acb953ef1f00cd6e8e7c669ff8f"
# One upload of the SDK's, of tests/workloads/java_sdk/Labelled.java, with its paths blanked.
SAVED = {part: (ROOT / "tests/fixtures/profiles" / name).read_bytes()
         for part, name in [("jfr", "java-sdk.jfr.gz"), ("labels", "java-sdk.labels")]}
TRACE = '{trace_id="4bf92f3577b34da6a3ce929d0e0e4736",span_id="00f067aa0ba902b7"}'


def check_totals(collector, recordings, folder):
    """Gives them, once they are found equal."""
    path = folder / "all.jfr"
    path.write_bytes(b"".join(map(gzip.decompress, recordings)))
    found = jfr.events(path, "ExecutionSample", "ObjectAllocationInNewTLAB",
                       "ObjectAllocationOutsideTLAB", "JavaMonitorEnter")
    allocations = found["ObjectAllocationInNewTLAB"] + found["ObjectAllocationOutsideTLAB"]
    theirs = {"cpu": 10_000_000 * len(found["ExecutionSample"]),
              "alloc_space": sum(e.get("tlabSize") or e["allocationSize"] for e in allocations),
              "mutex_duration": sum(jfr.nanoseconds(e["duration"])
                                    for e in found["JavaMonitorEnter"])}
    ours = {event: collector.get("tree", event=event, query='{service_name="cart",region="eu"}',
                                 until="now+1m")["summary"]["total"] for event in theirs}
    # The tool divides by a whole number of ticks a nanosecond.
    assert ours == theirs | {"mutex_duration": pytest.approx(theirs["mutex_duration"], rel=1e-6)}
    assert all(ours.values())
    return ours


def check_labels(collector):
    def within(query):
        sums = Counter()
        for stack, count in collector.folded(query=query).items():
            sums.update({name: count for name in ("tagged", "traced")
                         if f"Labelled.{name}" in stack})
        return sums

    every = within("{}")
    assert within('{"http-route"="/cart"}') == {"tagged": every["tagged"]}
    assert within(TRACE) == within('{endpoint="GET /pay"}') == {"traced": every["traced"]}


def post_saved(collector, status=200, **parts):
    return collector.post("/ingest", form(**SAVED | parts), status, headers=FORM, format="jfr",
                          name="cart{region=eu}", from_="now-1m", units="samples")


def test_a_saved_upload(fleet, tmp_path):
    collector = fleet.collector()
    post_saved(collector)
    check_totals(collector, [SAVED["jfr"]], tmp_path)
    check_labels(collector)


def test_bad_parts_store_nothing(fleet):
    collector = fleet.collector()
    assert "labels" in post_saved(collector, 400, labels=b"\x0a\x7f")["error"]
    assert "flight" in post_saved(collector, 400, jfr=b"main;a 1\n")["error"]
    post_saved(collector, 400, jfr=SAVED["jfr"][:-20])
    post_saved(collector, 400, jfr=gzip.decompress(SAVED["jfr"])[:-2000])
    endless = message((2, message((1, 1), (2, b"x")))) * 3_000_000
    assert "too large" in post_saved(collector, 413, labels=gzip.compress(endless, 1))["error"]
    assert collector.get("events", until="now+1m") == []


def listen_in(collector, uploads):
    """A proxy that notes each upload's status and parts."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:-2]
            headers = {name: self.headers[name] for name in ("Content-Type", "Authorization")}
            status, _ = exchange(collector, "POST", self.path, body, headers)
            mail = email.message_from_bytes(
                f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body)
            uploads.append((status, {part.get_param("name", header="content-disposition"):
                                     part.get_payload(decode=True) for part in mail.get_payload()}))
            self.send_response(status)
            self.end_headers()

    server = http.server.HTTPServer((collector.host, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def start_workload(folder, address, **settings):
    home, sdk = jdk(NEWEST), fetch_jar(SDK, SDK_SHA256)
    path = f"{classes()}:{sdk}:{folder}"
    subprocess.run([home / "bin/javac", "-cp", path, "-d", folder,
                    SOURCES / "java_sdk/Labelled.java"], check=True)
    settings |= {"application_name": "cart", "server_address": address, "labels": "region=eu",
                 "profiler_alloc": "512k", "profiler_lock": "10ms", "upload_interval": "2s"}
    return subprocess.Popen([home / "bin/java", f"-javaagent:{sdk}", "-cp", path, "Labelled"],
                            env=os.environ | {f"PYROSCOPE_{name.upper()}": value
                                              for name, value in settings.items()})


@matrix_only
def test_the_sdk_pushes_cpu_allocations_and_locks(fleet, tmp_path):
    token, uploads = "the-token-of-an-agent", []
    (tmp_path / "token").write_text(token)
    collector = fleet.collector("--agent-token-file", tmp_path / "token")
    proxy = listen_in(collector, uploads)
    java = start_workload(tmp_path, f"http://{collector.host}:{proxy.server_port}",
                          basic_auth_user="any", basic_auth_password=token)
    try:
        wait_for(lambda: len(uploads) >= 3, "three uploads", 120)
    finally:
        java.kill()
        java.wait()
        proxy.shutdown()
        proxy.server_close()
    assert {status for status, _ in uploads} == {200}
    for name, part in uploads[1][1].items():
        (tmp_path / name).write_bytes(part)  # to renew the saved one
    print(check_totals(collector, [parts["jfr"] for _, parts in uploads], tmp_path))
    check_labels(collector)


@matrix_only
def test_the_sdk_needs_no_proxy(fleet, tmp_path):
    """It sends in chunks, and keeps its connection."""
    collector = fleet.collector()
    java = start_workload(tmp_path, collector.url)
    try:
        stored = 'brazier_collector_writes_total{result="stored"}'
        wait_for(lambda: collector.metric(stored) >= 2, "two uploads", 120)
    finally:
        java.kill()
        java.wait()
    check_labels(collector)
