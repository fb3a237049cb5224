"""Measures reading a flight recording beside the JDK's `jfr` tool. Each gives totals by method.

Without --input it makes its own: JDK 25 records javac, and the file holds that recording's chunks
as often as it takes to pass 100 MB. Each figure is the least CPU time of the runs.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from figures import heading, row
from folding import Command, big_source, run
from rigs.java import NEWEST, jdk
from rigs.program import BRAZIER

LEAST_BYTES = 100_000_000


def record(folder: Path) -> Path:
    part, whole = folder / "part.jfr", folder / "whole.jfr"
    options = f"settings=profile,filename={part},jdk.ExecutionSample#period=1ms"
    javac: Command = [jdk(NEWEST) / "bin/javac", f"-J-XX:StartFlightRecording={options}"]
    subprocess.run([*javac, big_source(folder)], check=True, stdout=subprocess.DEVNULL)
    whole.write_bytes(part.read_bytes() * (LEAST_BYTES // part.stat().st_size + 1))
    return whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", type=Path, help="a recording")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder to leave the files in")
    options = parser.parse_args()
    tools: dict[str, Command] = {"brazier report": [BRAZIER, "report", "-n", "--sort", "symbol"],
                                 "jfr view hot-methods": [jdk(NEWEST) / "bin/jfr", "view",
                                                          "--width", "200", "hot-methods"]}
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        path: Path = options.input or record(folder)
        turns = [[run([*command, path], folder / name) for name, command in tools.items()]
                 for _ in range(options.runs)]
        costs = [min(each) for each in zip(*turns)]
        heading(f"{path.stat().st_size / 1e6:.0f} MB", "CPU", "Of the JDK's", "Memory")
        for name, cost in zip(tools, costs):
            row(f"`{name}`", f"{cost.seconds:.2f} s", f"{cost.seconds / costs[-1].seconds:.2f}",
                f"{cost.megabytes:.0f} MiB")


if __name__ == "__main__":
    main()
