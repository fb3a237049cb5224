"""Measures `brazier fold` and `flame` beside the FlameGraph scripts and inferno.

Without --input it makes its own: perf records javac until the text is over 100 MB.
Every tool runs on one thread, and each figure is the least CPU time of several runs.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

LEAST_TEXT = 100_000_000
Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def big_source(folder: Path) -> Path:
    source = folder / "Big.java"
    methods = (
        f"  static int f{i}(List<String> l) {{ return l.stream().filter(s -> s.length() > {i})"
        f".map(s -> Map.of(s, {i})).mapToInt(m -> m.size() + f{i // 2}(l)).sum(); }}\n"
        for i in range(1200)
    )
    source.write_text("import java.util.*;\nclass Big {\n" + "".join(methods) + "}\n")
    return source


def record_javac(folder: Path) -> Path:
    source = big_source(folder)
    javac = ["javac", "-J-XX:+PreserveFramePointer", "-J-XX:+UnlockDiagnosticVMOptions"]
    javac += ["-J-XX:+DumpPerfMapAtExit", str(source)]
    data, text = folder / "perf.data", folder / "perf.txt"
    with text.open("wb") as out:
        while text.stat().st_size < LEAST_TEXT:
            record: Command = ["perf", "record", "-qN", "-g", "-F", "4999", "-o", data, *javac]
            subprocess.run(record, check=True)
            subprocess.run(["perf", "script", "-i", data], stdout=out, check=True)
    return text


def run(command: Command, output: Path, stdin: int | None = None) -> Cost:
    with output.open("wb") as out:
        child = subprocess.Popen(command, stdin=stdin, stdout=out, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(job: str, tools: dict[str, Command], source: Path, folder: Path) -> None:
    costs: dict[str, list[Cost]] = {name: [] for name in tools}
    # The tools take turns, so that a busy machine slows all alike.
    for turn in range(7):
        for name, command in tools.items():
            if name != "Perl" or turn < 2:
                costs[name].append(run([*command, source], folder / f"{job}.{name}"))
    ours = min(costs["Brazier"]).seconds
    print(f"\n{job}, {source.stat().st_size / 1e6:.0f} MB")
    for name in tools:
        seconds, megabytes = min(costs[name])
        print(f"  {name:8}{seconds:7.3f} s {megabytes:6.0f} MiB {seconds / ours:6.1f} times ours")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brazier", default=Path(__file__).parents[1] / "build/brazier")
    parser.add_argument("--flamegraph", type=Path, default=os.environ.get("FLAMEGRAPH"),
                        help="a folder with the Perl scripts")
    parser.add_argument("--input", type=Path, help="the output of perf script")
    parser.add_argument("--keep", type=Path, help="a folder to leave the files in")
    options = parser.parse_args()

    fold: dict[str, Command] = {"Brazier": [options.brazier, "fold"]}
    flame: dict[str, Command] = {"Brazier": [options.brazier, "flame"]}
    if shutil.which("inferno-flamegraph"):
        fold["inferno"] = ["inferno-collapse-perf", "--nthreads", "1"]
        flame["inferno"] = ["inferno-flamegraph"]
    if options.flamegraph:
        fold["Perl"] = ["perl", options.flamegraph / "stackcollapse-perf.pl"]
        flame["Perl"] = ["perl", options.flamegraph / "flamegraph.pl"]

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        text = options.input or record_javac(folder)
        compare("fold", fold, text, folder)
        compare("flame", flame, folder / "fold.Brazier", folder)
        with subprocess.Popen(["cat", *[text] * 10], stdout=subprocess.PIPE) as cat:
            assert cat.stdout
            cost = run(fold["Brazier"], folder / "tenfold", cat.stdout.fileno())
        print(f"\nfold, ten times over\n  Brazier {cost.seconds:7.3f} s {cost.megabytes:6.0f} MiB")


if __name__ == "__main__":
    main()
