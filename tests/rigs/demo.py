"""What scripts/demo runs as root. With --once it prints an SVG and exits."""

import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from rigs.agent import Agent
from rigs.collector import Collector
from rigs.containers import Containers
from rigs.program import brazier, wait_for
from rigs.troubles import gunicorn, node, php, serving

# Debian's own build, without frame pointers, at a path that only its container has.
COUNTING = """
    WITH RECURSIVE forever(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM forever)
    SELECT count(*) FROM forever WHERE (
      SELECT count(DISTINCT json_extract(
        json_object('sku', printf('%s-%d', hex(randomblob(4)), n + value)), '$.sku'))
      FROM generate_series(1, 5000)) < 0"""

# Each pod's server, and what is wrong with it.
SERVERS = {"ledger": (gunicorn, "lock"), "cart": (node, "stall"), "stock": (php, "")}
AWAITED = ("It is held by reconcile", "holds it back")


def limit_cpu(spec):
    spec["linux"]["resources"] = {"cpu": {"quota": 10_000}}


def name_pods(pods, logs):
    """Gives the words that run a command where `logs` is the kubelet's folder, which has names."""
    for name, container in pods.items():
        (logs / f"pods/shop_{name}_{container.pod_uid}").mkdir(parents=True)
        (logs / f"containers/{name}_shop_app-{container.id}.log").mkdir(parents=True)
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /var/log && exec "$@"', logs]


def main(once):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="brazier-demo-")))
        containers = Containers(folder)
        cleanup.callback(containers.close)
        pods = {name: cleanup.enter_context(serving(containers, *server)).container
                for name, server in SERVERS.items()}
        pods["orders-db"] = containers.run(["/app/orders-db", ":memory:", COUNTING],
                                           {"/app/orders-db": shutil.which("sqlite3")},
                                           edit=limit_cpu)
        collector = Collector(folder / "collector", host="127.0.0.1")
        cleanup.callback(collector.kill)
        collector.start()
        agent = Agent(folder / "agent", collector.grpc, "--cgroup", containers.cgroup, "-F", "99",
                      "--off-cpu", prefix=name_pods(pods, folder / "log"))
        cleanup.callback(agent.kill)
        agent.ready()
        started = time.monotonic()

        def explained():
            for container in containers.started:
                assert container.process.poll() is None, container.log.read_text()
            time.sleep(0.5)
            text = brazier("explain", "{}", "--url", collector.url).stdout
            # A stall has to recur.
            ready = all(words in text for words in AWAITED) and time.monotonic() - started > 6
            return ready and text

        print(wait_for(explained, "the first findings", 240), file=sys.stderr)
        if once:
            return print(collector.get("profile", format="svg").decode(), end="")
        print(f"The shop's findings and flame graphs are at {collector.url}")
        print("Ctrl-C ends the demo.", flush=True)
        while agent.process.poll() is None:
            time.sleep(1)
        sys.exit(agent.log())


if __name__ == "__main__":
    try:
        main(once="--once" in sys.argv)
    except KeyboardInterrupt:
        pass
