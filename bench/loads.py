"""The programs that the benchmarks sample. Each prints a line for each unit of work."""

import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rigs import dotnet
from rigs.containers import Containers
from rigs.java import jdk
from rigs.needs import CACHE, ROOT
from rigs.php_servers import busy_wiki
from rigs.ruby import busy_rails
from rigs.scripts import node_prefix, python_prefix

SOURCES = ROOT / "bench/services"
SERVICES = ("redis", "javac", "python", "node")


def command(name: str) -> list[str]:
    if name == "javac":
        return [f"{jdk(25)}/bin/java", "-Xmx256m", f"{SOURCES}/Compile.java"]
    if name == "python":
        return [f"{python_prefix('3.14')}/bin/python3", f"{SOURCES}/service.py"]
    if name == "node":
        return [f"{node_prefix('24')}/bin/node", f"{SOURCES}/service.js"]
    if name == "mediawiki":
        return list(busy_wiki(CACHE / "wiki", seconds=900))
    if name == "rails":
        return list(busy_rails(CACHE / "rails"))
    if name == "roslyn":
        return [*map(str, dotnet.real_program(dotnet.COMPILE)), str(dotnet.SHOP_SOURCE)]
    if name == "aspnet":
        return [*map(str, dotnet.real_program(dotnet.STORE))]
    if name == "sqlite3":
        return ["sqlite3", ":memory:", f".read {SOURCES}/queries.sql"]
    if name == "redis":
        return ["sh", "-c", "(until redis-cli ping >/dev/null 2>&1; do sleep 0.1; done; "
                "exec stdbuf -oL redis-benchmark -l --csv -n 3000 -t set,get,lpush,lpop) & "
                "exec redis-server --save '' --bind 127.0.0.1 >/dev/null"]
    make = ["make", "-j2", "-f", f"{SOURCES}/build.mk", f"SOURCE={ROOT}/tests/workloads/waits.c"]
    return ["sh", "-c", f"while {shlex.join(make)}; do :; done"]


def cgroup_cpu_seconds(folder: Path) -> float:
    found = re.search(r"usage_usec (\d+)", (folder / "cpu.stat").read_text())
    assert found
    return int(found[1]) / 1e6


class Workload:
    """Runs in a container that reads this machine's system."""

    def __init__(self, node: "Node", words: list[str]) -> None:
        shared = (Path(path) for path in ("/usr", "/bin", "/lib", "/lib64", "/etc", ROOT, CACHE))
        binds = {str(path): path.resolve() for path in shared if path.exists()}
        # The capabilities are for async-profiler, which samples from inside.
        self.container = node.containers.run(words, binds=binds, capabilities=["PERFMON", "SYSLOG"])
        self.cgroup: Path = node.cgroup / self.container.cgroup.removeprefix(f"{node.path}/")
        self.is_build = words == command("build")

    def pids(self) -> list[str]:
        """To attach to. A build's processes are too brief, and inherit from its shell instead."""
        if self.is_build:
            return [str(self.container.pid)]
        return (self.cgroup / "cgroup.procs").read_text().split()

    def progress(self) -> tuple[int, float]:
        """Units of work, and CPU seconds."""
        if self.container.process.poll() is not None:
            raise SystemExit(f"a workload has ended:\n{self.container.log.read_text()[-2000:]}")
        return self.container.log.read_bytes().count(b"\n"), cgroup_cpu_seconds(self.cgroup)


class Node:
    """A cgroup subtree that stands for a node, and a folder for whatever is written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.containers: Any = Containers(folder)
        self.path: str = self.containers.cgroup  # as --cgroup takes it
        self.cgroup: Path = self.containers.subtree.folders[""]

    def cpu_seconds(self) -> float:
        return cgroup_cpu_seconds(self.cgroup)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))


@contextmanager
def new_node() -> Iterator[Node]:
    with tempfile.TemporaryDirectory() as folder:
        node = Node(Path(folder))
        try:
            yield node
        finally:
            node.containers.close()
