"""The shipped file, in a root file system that has nothing else but the kernel's /proc and /sys."""

import json
import os
import ssl
import subprocess
import urllib.request

import pytest
from rigs.certificates import issue
from rigs.needs import need_root, need_tool
from rigs.program import wait_for
from rigs.stacks import Recorder, both_samplers
from rigs.workloads import compile_c, let_run

pytestmark = [pytest.mark.usefixtures("own_network"), pytest.mark.static]

# The rigs put the built program's path after a prefix, so this one drops it.
ENTER = """
    mount -t proc proc "$0/proc" && mount --rbind /sys "$0/sys" && shift &&
    exec env -i ${BRAZIER_DEBUG:+BRAZIER_DEBUG=1} "$(command -v chroot)" "$0" /brazier "$@"
"""


class EmptyRoot:
    def __init__(self, folder, program):
        self.folder = folder
        self.prefix = [need_tool("unshare"), "--mount", "sh", "-c", ENTER, str(folder)]
        for name in ("proc", "sys"):
            (folder / name).mkdir(parents=True)
        os.link(program, folder / "brazier")

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def run(self, *arguments, status=0):
        run = subprocess.run([*self.prefix, "brazier", *arguments], capture_output=True, text=True,
                             timeout=120)
        assert run.returncode == status, run.stderr
        return run


@pytest.fixture
def root(dist, tmp_path):
    need_root()
    return EmptyRoot(tmp_path / "root", dist.program)


def test_it_is_under_30_mb(dist):
    assert dist.program.stat().st_size < 30_000_000


@both_samplers
def test_it_records(root, spawn, sampler):
    busy = spawn(compile_c("split.c", "-g"))
    with Recorder("-p", busy.pid, "-F", 499, sampler=sampler, prefix=root.prefix) as recorder:
        let_run(busy.pid, 0.5)
    stacks = recorder.stacks
    assert stacks.having("main", "serve") > 0.99 and stacks.whole() > 0.99, stacks
    assert stacks.having("serve", "heavy", "spin") > 0.5, stacks


def test_it_serves_the_ui(root, spawn):
    root.write("cart.folded", "main;checkout 7\n")
    viewer = spawn(*root.prefix, "brazier", "view", "cart.folded", stdout=subprocess.PIPE)
    url = viewer.stdout.readline().decode().strip()
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    assert b'<div id="app">' in fetch(url).read()
    assert [each["samples"] for each in json.load(fetch(f"{url}api/v1/captures"))] == [7]
    viewer.terminate()
    assert viewer.wait(120) == 0
    assert sorted(os.listdir(root.folder)) == ["brazier", "cart.folded", "proc", "sys"]


@pytest.mark.parametrize("source", ["hosts", "dns", "nsswitch"])
def test_it_resolves_names_and_speaks_tls(root, name_server, fleet, start_agent, spawn, source):
    """The agent's gRPC and the HTTP client each have a resolver and a TLS set-up of their own."""
    name, address = "profiles.shop.test", "192.0.2.9"
    subprocess.run([need_tool("ip"), "address", "add", address, "dev", "lo"], check=True)
    host = "profiles" if source == "dns" else name
    if source == "hosts":
        root.write("etc/hosts", f"{address} {name}\n")
    else:
        root.write("etc/resolv.conf", f"nameserver {name_server.ip}\nsearch shop.test\n")
        name_server.addresses[name] = address
    if source == "nsswitch":
        # A lookup that tries to load this module ends there.
        root.write("etc/nsswitch.conf", "hosts: files mdns4 [UNAVAIL=return] dns\n")

    issue(root.folder, "ca")
    issue(root.folder, "server", "ca", host=host)
    collector = fleet.collector("--tls-cert-file", "/server.crt", "--tls-key-file", "/server.key",
                                "--no-auth", host=address, wrapper=root.prefix, data="/data")
    busy = spawn(compile_c("split.c"))
    grpc, http = (each.replace(address, host) for each in (collector.grpc, collector.http))
    start_agent(grpc, "-p", busy.pid, "--tls-ca-file", "/ca.crt", prefix=root.prefix).ready()
    wait_for(lambda: stored(collector, root), "the agent's samples", 120)

    query = ["query", "{}", "--until", "now+1m", "-o", "-", "--format", "svg"]
    trust = ["--tls-ca-file", "/ca.crt"]
    assert ">serve<" in root.run(*query, "--url", f"https://{http}", *trust).stdout
    assert "not trusted" in root.run(*query, "--url", f"https://{http}", status=1).stderr
    unknown = root.run(*query, "--url", "https://other.shop.test", *trust, status=1)
    assert "cannot look up the host" in unknown.stderr


def stored(collector, root):
    collector.tls = ssl.create_default_context(cafile=root.folder / "ca.crt")
    collector.tls.check_hostname = False
    return any("main;serve" in stack for stack in collector.folded())
