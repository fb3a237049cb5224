"""Real servers in containers, around the handlers in tests/workloads/troubles.

Each has its own network, which its clients and its slow peer join from outside its cgroup.
"""

import ctypes
import http.client
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from rigs import dotnet
from rigs.java import NEWEST, jdk
from rigs.kernels import ARCH, debian_root
from rigs.needs import ROOT, need, need_tool
from rigs.network import CLONE_NEWNET
from rigs.php import system_folders
from rigs.program import BUILD, wait_for
from rigs.workloads import SOURCES

APPS = SOURCES / "troubles"


def gunicorn():
    return ["/usr/bin/python3", "-B", need_tool("gunicorn"), "--chdir", "/app", "--threads", 4,
            "--worker-tmp-dir", "/data", "-b", "127.0.0.1:8080", "ledger"], {}


def node():
    program = Path(need_tool("node")).resolve()
    return [program, "/app/cart.js"], {str(program.parents[1]): program.parents[1]}


def php():
    return [Path(need_tool("php")).resolve(), "-q", "-S", "127.0.0.1:8080", "/app/stock.php"], {}


@cache
def go():
    folder = BUILD / "workloads/search"
    subprocess.run([ROOT / "scripts/go", "build", "-o", folder / "search", "."], cwd=APPS / "go",
                   check=True)
    return ["/built/search"], {"/built": folder}


@cache
def tomcat():
    jars = [Path(f"/usr/share/java/{name}.jar")
            for name in ("tomcat10-embed-core", "jakarta-annotation-api")]
    need(all(jar.exists() for jar in jars), "needs libtomcat10-embed-java")
    folder, home, path = BUILD / "workloads/orders", jdk(NEWEST), ":".join(map(str, jars))
    subprocess.run([home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-cp", path, "-d", folder,
                    APPS / "java/Orders.java"], check=True)
    prefix = home.parents[1] if home.name == "jvm" else home
    return [home / "bin/java", "-cp", f"/built:{path}", "Orders"], {"/built": folder,
                                                                    str(prefix): prefix}


@cache
def debian(*packages):
    return system_folders(debian_root("bookworm", ARCH, *packages))


def puma():
    return ["/usr/bin/ruby3.1", "/usr/bin/puma", "-e", "production", "-b", "tcp://127.0.0.1:8080",
            "/app/checkout.ru"], debian("puma", "ruby-rack")


def starman():
    return ["/usr/bin/perl", "/usr/bin/starman", "--listen", "127.0.0.1:8080", "-E", "deployment",
            "/app/invoices.psgi"], debian("starman")


def aiohttp():
    return ["/usr/bin/python3.11", "-B", "/app/shipping.py"], debian("python3-aiohttp")


def nginx():
    return (["/usr/sbin/nginx", "-e", "stderr", "-c", "/app/gateway.conf"],
            debian("nginx", "libnginx-mod-http-lua"))


def aspnet():
    host, assembly = dotnet.real_program(APPS / "Bank.cs")
    prefix = host.parents[2]
    return [host, assembly], {str(prefix): prefix, str(assembly.parent): assembly.parent}


def redis():
    return [need_tool("redis-server"), "--port", 8080, "--save", "", "--enable-debug-command",
            "yes"], {}


class Http:
    def __init__(self):
        self.connection = http.client.HTTPConnection("127.0.0.1", 8080, timeout=120)
        self.close = self.connection.close

    def ask(self):
        self.connection.request("GET", "/")
        self.connection.getresponse().read()


class Redis:
    """For commands that answer in one line."""

    def __init__(self, command="INCR visits"):
        self.command, self.file = command, None

    def ask(self):
        if not self.file:
            with socket.create_connection(("127.0.0.1", 8080), timeout=120) as connection:
                self.file = connection.makefile("rwb", buffering=0)
        self.file.write(f"{self.command}\r\n".encode())
        self.file.readline()

    def close(self):
        if self.file:
            self.file.close()
        self.file = None


class Server:
    def __init__(self, container):
        self.container = container
        self.done = threading.Event()
        self.answers = 0

    def beside(self, work, *arguments):
        """Runs `work` on a thread in the server's network."""
        network = open(f"/proc/{self.container.pid}/ns/net")

        def run():
            with network:
                assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
            work(*arguments)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def client(self, connection, pause):
        for _ in range(1_000_000):
            try:
                connection.ask()
                self.answers += 1
            except (OSError, http.client.HTTPException):
                connection.close()
                time.sleep(0.1)
            if self.done.wait(pause if self.answers else 0):
                return connection.close()

    def slow_peer(self):
        with socket.create_server(("127.0.0.1", 5432)) as listener:
            listener.settimeout(0.2)
            while not self.done.is_set():
                with suppress(OSError):
                    threading.Timer(0.2, self.answer, [listener.accept()[0]]).start()

    @staticmethod
    def answer(caller):
        with suppress(OSError), caller:
            caller.send(b"!")


@contextmanager
def serving(containers, server, trouble="", clients=4, pause=0.02, resources=None, **options):
    """Gives a Server that has answered. `resources` are as in runc's configuration."""
    command, binds = server()
    data = Path(tempfile.mkdtemp(dir="/var/tmp"))  # on a disk, which /tmp may not be

    def edit(spec):
        spec["mounts"].append({"destination": "/data", "source": str(data), "options": ["rbind"]})
        spec["linux"]["resources"] = resources or {}

    binds = system_folders(Path("/")) | {"/etc": "/etc", "/app": APPS} | binds
    env = {"TROUBLE": trouble} | options.pop("env", {})
    running = Server(containers.run(command, binds=binds, env=env, edit=edit,
                                    capabilities=["CHOWN", "SETGID", "SETUID"], **options))
    try:
        running.beside(running.slow_peer)
        for _ in range(max(clients, 1)):
            running.beside(running.client, Redis() if server is redis else Http(),
                           pause if clients else 3600)
        wait_for(lambda: running.answers or running.container.process.poll() is not None,
                 "the server", 120)
        assert running.answers, running.container.log.read_text()
        yield running
    finally:
        running.done.set()
        running.container.remove()
        shutil.rmtree(data)
