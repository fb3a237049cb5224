"""The agent beside the OpenTelemetry eBPF profiler, in QEMU.

That profiler has no filter, so it and the agent both sample the whole guest, at the same time. The
guest's time is its count of instructions: only ratios carry over to hardware. Each profiler has a
cgroup, and its memory is what the kernel charges that for anonymous and unreclaimable pages.
"""

import argparse
import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from figures import heading, row
from footprint import MEBIBYTE, field
from loads import SERVICES, command
from rigs.foreign import STEADY
from rigs.guest import Guest
from rigs.stacks import Stacks

KERNEL = "amd64-6.12"
PORTS = {"brazier": 7000, "otel": 7100}


class Reading(NamedTuple):
    kernel: float  # seconds
    process: float
    memory: int
    resident: int


def launch(guest: Any, name: str, words: str) -> None:
    """The services yield to the rest, since a profiler that waits for the one CPU falls behind."""
    cgroup = f"/sys/fs/cgroup/{name}"
    guest.shell(f"mkdir {cgroup} && echo {1 if name in SERVICES else 100} >{cgroup}/cpu.weight")
    guest.shell(f"(echo 0 >{cgroup}/cgroup.procs; exec {words}) >{name}.log 2>&1 &")


def start_collector(guest: Any, name: str) -> str:
    grpc, http = (f"127.0.0.1:{PORTS[name] + step}" for step in (0, 1))
    launch(guest, f"for-{name}", f"brazier collector --data {name} --grpc {grpc} --http {http}")
    await_log(guest, f"for-{name}", "connect to")
    return grpc


def await_log(guest: Any, name: str, text: str) -> None:
    guest.shell(f"for i in $(seq 300); do grep -qs '{text}' {name}.log && exit; sleep 1; done; "
                f"cat {name}.log; false", seconds=3600)


def read(guest: Any, name: str) -> Reading:
    text = guest.shell(f"cd /sys/fs/cgroup/{name}; sed 's/ /:/' cpu.stat memory.stat; "
                       "cd /proc/$(head -n1 cgroup.procs) && cat status fdinfo/*",
                       status=None).stdout
    programs = dict(re.findall(r"prog_id:\s*(\d+)\nrun_time_ns:\s*(\d+)", text))
    held = field(text, "anon") + field(text, "kernel") - field(text, "slab_reclaimable")
    return Reading(sum(map(int, programs.values())) / 1e9, field(text, "usage_usec") / 1e6, held,
                   1024 * field(text, "VmRSS"))


def compare(guest: Any, rate: int, seconds: int) -> None:
    guest.shell("echo 1 >/proc/sys/kernel/bpf_stats_enabled; "
                "mount -t tracefs tracefs /sys/kernel/tracing")
    ours, theirs = (start_collector(guest, name) for name in PORTS)
    launch(guest, "brazier", f"brazier agent -a -F {rate} --state-dir state --collector {ours}")
    launch(guest, "otel", f"otel -samples-per-second {rate} -reporter-interval 10s "
           f"-send-error-frames -disable-tls -collection-agent {theirs}")
    await_log(guest, "brazier", "sampling")
    await_log(guest, "otel", "Attached sched monitor")
    for service in SERVICES:
        launch(guest, service, shlex.join(command(service)))

    def wait(length: int) -> int:
        return int(guest.shell(f"sleep {length}; date +%s", seconds=30 * length + 600).stdout)

    born, start = wait(0), wait(2 * seconds)
    before = {name: read(guest, name) for name in PORTS}
    end = wait(seconds)
    after = {name: read(guest, name) for name in PORTS}
    guest.shell("; ".join(f"echo 1 >/sys/fs/cgroup/{name}/cgroup.kill" for name in SERVICES))
    wait(15)

    def whole(name: str, since: int, until: int) -> str:
        stacks = Stacks(guest.run("brazier", "query", "{}", "--from", since, "--until", until,
                                  "--url", f"http://127.0.0.1:{PORTS[name] + 1}",
                                  "--format", "folded", "-o", "-").stdout)
        return f"{round(stacks.whole() * stacks.total):,} of {stacks.total:,}"

    heading("Profiler", "Kernel CPU", "Process CPU", "Both", "Memory", "RSS",
            "Whole stacks as programs start", "Whole stacks later")
    for name in PORTS:
        kernel = (after[name].kernel - before[name].kernel) / (end - start)
        process = (after[name].process - before[name].process) / (end - start)
        row(name, f"{kernel:.2%}", f"{process:.2%}", f"{kernel + process:.2%}",
            f"{after[name].memory / MEBIBYTE:.0f} MB", f"{after[name].resident / MEBIBYTE:.0f} MB",
            whole(name, born, start), whole(name, start, end))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otel", metavar="PROGRAM", default=os.environ.get("OTEL_PROFILER"))
    parser.add_argument("--rate", type=int, default=19)
    parser.add_argument("--seconds", type=int, default=60, help="measured after twice as many")
    options = parser.parse_args()
    if not options.otel:
        print("Left out, for want of the OpenTelemetry profiler.")
        return
    for service in SERVICES:  # the guest sees only what is installed when it boots
        command(service)
    with tempfile.TemporaryDirectory() as folder:
        program = shutil.copy(options.otel, Path(folder, "otel"))
        with Guest(KERNEL, Path(folder), [program], qemu=STEADY, debug_files=False) as guest:
            compare(guest, options.rate, options.seconds)


if __name__ == "__main__":
    main()
