"""Real frameworks around a small handler, from tests/workloads/shops. Use a network of your own."""

import http.client
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from rigs.java import NEWEST, jdk
from rigs.needs import ROOT, need, need_module, need_tool
from rigs.program import brazier, wait_for
from rigs.workloads import SOURCES

PORT = 8080
SHOPS = SOURCES / "shops"


def django(folder):
    need_module("django")
    return [sys.executable, "-B", need_tool("gunicorn"), "--chdir", SHOPS / "django",
            "--threads", 2, "-b", f"127.0.0.1:{PORT}", "shop"]


def go(folder):
    subprocess.run([ROOT / "scripts/go", "build", "-o", folder / "shop", "."], cwd=SHOPS / "go",
                   check=True)
    return [folder / "shop", PORT]


def tomcat(folder):
    jars = [Path(f"/usr/share/java/{name}.jar")
            for name in ("tomcat10-embed-core", "jakarta-annotation-api")]
    need(all(jar.exists() for jar in jars), "needs libtomcat10-embed-java")
    path = ":".join(map(str, [folder, *jars]))
    subprocess.run([jdk(NEWEST) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-cp", path, "-d",
                    folder, *SHOPS.glob("tomcat/**/*.java")], check=True)
    return [jdk(NEWEST) / "bin/java", "-cp", path, "com.example.shop.Shop", PORT]


def shop_for(seconds):
    """Asks for the cart over and over. False if nothing listens."""
    connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)
    end = time.monotonic() + seconds
    with suppress(ConnectionRefusedError):
        while True:
            connection.request("GET", "/cart")
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
            if time.monotonic() >= end:
                return True
    return False


@contextmanager
def busy_shop(words, folder, warm_up=1, **env):
    """Gives the server's PID, while a client keeps it busy."""
    done = threading.Event()

    def load():
        for _ in range(3000):
            if done.is_set() or not shop_for(0.1):
                return

    with subprocess.Popen(list(map(str, words)), cwd=folder, env=os.environ | env) as server:
        client = threading.Thread(target=load)
        try:
            wait_for(lambda: shop_for(warm_up), "the server")
            client.start()
            yield server.pid
        finally:
            done.set()
            if client.is_alive():
                client.join()
            server.terminate()


def record_shop(pid, path, *flags):
    return brazier("record", "--no-agent", "-p", pid, "-F", 499, "-d", "2s", "-o", path, *flags)
