"""Debian's nginx, with Lua handlers under load."""

import http.client
import re
import socket
import time
from contextlib import closing
from pathlib import Path

import pytest
from rigs.luajit import functions, start_nginx
from rigs.needs import matrix_only
from rigs.runtimes import check_share, largest_gap, plain
from rigs.servers import PORT, children
from rigs.stacks import Recorder, record
from rigs.workloads import cpu_seconds

pytestmark = [matrix_only, pytest.mark.parametrize("suite", ["bookworm", "trixie"])]


def get(path):
    with closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=120)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        assert answer.status == 200
        return answer.read().decode()


def browse(container, seconds):
    """Until the workers have had that much CPU time. Pipelined requests keep them busy."""
    def used():
        return sum(map(cpu_seconds, children(container.pid)))

    users = range(1, 180, 3)
    requests = "".join(f"GET /users/{user}/orders HTTP/1.1\r\nHost: shop\r\n\r\n" for user in users)
    requests += "GET /users/0/orders HTTP/1.0\r\n\r\n"
    until, deadline = used() + seconds, time.monotonic() + 240
    while used() < until:
        assert time.monotonic() < deadline
        with socket.create_connection(("127.0.0.1", PORT), timeout=120) as connection:
            connection.sendall(requests.encode())
            assert connection.makefile("rb").read().count(b"200 OK") == len(users) + 1


def test_handlers_under_load(own_network, containers, suite):
    container = start_nginx(containers, suite, workers=2)
    with Recorder("--cgroup", container.cgroup, "-F", 499) as recorder:
        browse(container, 12)
    stacks = recorder.stacks
    check_share(stacks, lambda stack: stack[1] == "_start")
    for frame in ("access (gateway.lua)", "describe (gateway.lua)", "cjson.encode",
                  "[regular expression]", "[garbage collection]"):
        assert stacks.count(lambda stack: frame in plain(stack)) > 0, frame
    inside = stacks.share(lambda stack: any("[or inlined" in frame for frame in stack))
    print(f"{stacks.share(functions):.1%} in Lua, {inside:.1%} perhaps in an inlined function")
    assert stacks.having("[unknown Lua code]") < 0.01, stacks
    check_share(stacks, lambda stack: not functions(stack) or "ngx_master_process_cycle" in
                stack and functions(stack)[0] in ("<main>", "describe", "markdown"))
    idle = record("--cgroup", container.cgroup, "-e", "off-cpu", "-d", "1s")
    assert idle.having("[for work]") > 0.99 and idle.whole() > 0.99, idle


def name_in_source(root, place):
    """Our name for the function at "@FILE:LINE", by what that line says."""
    path, _, line = place.rpartition(":")
    if not path.startswith("@"):
        return "<main>" if line == "0" else None
    text = Path(f"{root}{path[1:]}").read_text(errors="replace").split("\n")[int(line) - 1]
    found = re.search(r"function [\w.:]*?(\w+) *\(|(\w+) *= *function\b", text)
    return f"{found[1] or found[2] if found else f'<function:{line}>'} ({Path(path).name})"


def test_against_its_own_profiler(own_network, containers, suite):
    container = start_nginx(containers, suite, workers=1)

    def ours(seconds):
        with Recorder("--cgroup", container.cgroup, "-F", 499) as recorder:
            browse(container, seconds)
        return [(["<main>", *(frame for frame in plain(stack) if frame.endswith(".lua)"))], count)
                for stack, count in recorder.stacks.counts.items()]

    alone = ours(6)
    get("/profile")
    beside = ours(20)
    root = f"/proc/{container.pid}/root"
    lines = (line.rpartition(" ") for line in get("/profile").splitlines())
    theirs = [(["<main>", *filter(None, (name_in_source(root, each) for each in stack.split(";")))],
               int(count)) for stack, _, count in lines]
    # It gives nginx's own time to whichever handler runs next.
    assert largest_gap(beside, theirs, unless="<main>") <= 0.03
    print("Before it started, and so with traces that it has not changed:")
    largest_gap(alone, theirs, unless="<main>")
