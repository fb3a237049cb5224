"""The agent's memory on a machine with many CPUs, in QEMU, with every runtime's stepper loaded."""

import argparse
import shlex
import tempfile
from pathlib import Path

from figures import heading, row
from footprint import MEBIBYTE, field
from guest import KERNEL, await_log, launch
from loads import SERVICES, command
from rigs.guest import Guest

COUNT_STEPPERS = "grep -c 'bpf_prog_.*_step_perf_event' /proc/kallsyms"
STEPPERS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpus", type=int, default=192)
    cpus = parser.parse_args().cpus
    commands = {name: shlex.join(command(name)) for name in SERVICES if name != "redis"}
    with tempfile.TemporaryDirectory() as folder:
        with Guest(KERNEL, Path(folder), qemu=["-smp", str(cpus)], debug_files=False) as guest:
            launch(guest, "brazier", "brazier agent -a --state-dir state --collector 127.0.0.1:1")
            await_log(guest, "brazier", "sampling")
            for name, words in commands.items():
                launch(guest, name, words)
            guest.shell(f"until [ $({COUNT_STEPPERS}) = {STEPPERS} ]; do sleep 2; done")
            text = guest.shell("sed 's/ /:/' /sys/fs/cgroup/brazier/memory.stat; "
                               "echo online:$(nproc)").stdout
    held = field(text, "kernel") - field(text, "slab_reclaimable")
    heading("CPUs", "Per-CPU maps", "The kernel's other memory", "Anonymous")
    row(field(text, "online"), *(f"{size / MEBIBYTE:.0f} MB" for size in (
        field(text, "percpu"), held - field(text, "percpu"), field(text, "anon"))))


if __name__ == "__main__":
    main()
