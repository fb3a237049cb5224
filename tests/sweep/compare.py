"""Compares Brazier's stacks with gdb's for the same moments.

A thread that gdb stops leaves its CPU, and a recording of context switches has its stack there.
"""

import functools
import json
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from rigs.binaries import tool
from rigs.stacks import Recorder

from sweep.programs import Program

STOPS = 12
AGREED, UNCHECKED = "agreed", "unchecked"
INTERPRETERS = ("_PyEval_EvalFrameDefault", "execute_ex")


class Frame(NamedTuple):
    module: str
    address: int  # in the ELF file
    name: str

    def __str__(self) -> str:
        return f"{Path(self.module).name}+{self.address:#x} {self.name[:80]}"

    def same_place(self, other: "Frame | None") -> bool:
        """Brazier gives a caller's address as that of the call's last byte."""
        return bool(other and self.module == other.module
                    and 0 <= other.address - self.address <= 1)


Locator = Callable[..., Frame | None]


@dataclass
class Verdict:
    # Distinct stacks, since an idle thread would give the same one at every stop.
    agreed: set[tuple[Frame, ...]] = field(default_factory=set)
    unchecked: set[tuple[Frame, ...]] = field(default_factory=set)
    disagreements: dict[tuple[Frame, ...], str] = field(default_factory=dict)


class Sample(NamedTuple):
    time: float
    frames: list[Frame]  # of machine code, innermost first
    whole: bool


def stopped_samples(script: str) -> dict[int, list[Sample]]:
    """By thread, the samples in `perf script` text that were taken as gdb stopped it."""
    samples = defaultdict(list)
    for text in script.split("\n\n"):
        if " ptrace_stop" not in text:
            continue
        tid, time = re.search(r"\d+/(\d+) +([\d.]+):", text).groups()
        frames = [Frame(module, int(address, 16), name) for address, name, module
                  in re.findall(r"^\t *(\w+) (.*) \((/.*|\[vdso\])\)$", text, re.M)]
        native = [frame for frame in frames if frame.address]
        samples[int(tid)].append(Sample(float(time), native, "[incomplete" not in text))
    return samples


def locator(maps: str) -> Locator:
    """Gives a function from an address and a name to a Frame, or to None if no code is there."""
    areas, starts = [], {}
    for line in maps.splitlines():
        span, rights, *_, path = line.split(None, 5)
        start, end = (int(number, 16) for number in span.split("-"))
        starts.setdefault(path, start)
        if "x" in rights:
            areas.append((start, end, path))

    def locate(address: int, name: str | None = None) -> Frame | None:
        for start, end, path in areas:
            if start <= address < end and (path[0] == "/" or path == "[vdso]"):
                return Frame(path, address - starts[path] + first_address(path), name or "")
        return None
    return locate


@functools.cache
def first_address(path: str) -> int:
    if path == "[vdso]":
        return 0
    return int(re.search(r"LOAD +\w+ (\w+)", tool("readelf", "-lW", path))[1], 16)


@functools.cache
def symbols(path: str) -> list[tuple[int, int, str]]:
    """The start, size and name of what binutils finds in a file and in its debug file."""
    files = [path]
    if digits := re.search(r"Build ID: (..)(\w+)", tool("readelf", "-n", path)):
        files += Path("/usr/lib/debug/.build-id").glob(f"{digits[1]}/{digits[2]}.debug")
    text = "".join(subprocess.run(["nm", "-CS", *flags, *files], capture_output=True,
                                  text=True).stdout for flags in ([], ["-D"]))
    return [(int(start, 16), int(size or "0", 16), name) for start, size, name
            in re.findall(r"^(\w{16}) (?:(\w{16}) )?[tTwWi] (.*)", text, re.M)]


@functools.cache
def misnamed(ours: Frame, gdb_name: str) -> bool:
    """Names may differ where both are the function's, so the symbol tables settle it."""
    if ours.name == gdb_name or ours.module == "[vdso]" or ours.name.endswith("@plt"):
        return False
    known = symbols(ours.module)
    covering = [name for start, size, name in known if start <= ours.address < start + size]
    if ours.name.startswith("["):
        return bool(covering)
    nearest = max((start for start, _, _ in known if start <= ours.address), default=0)
    covering += [name for start, size, name in known if start == nearest and not size]
    return not any(ours.name in name for name in covering)


def is_prefix(short: list[Frame], long: list[Frame]) -> bool:
    return len(short) <= len(long) and all(map(Frame.same_place, short, long))


@functools.cache
def described(path: str) -> list[range]:
    """The code for which the file has frame information."""
    text = "" if path == "[vdso]" else subprocess.run(
        ["readelf", "-wN", "-wF", path], capture_output=True, text=True).stdout
    return [range(int(start, 16), int(end, 16))
            for start, end in re.findall(r"FDE cie=\w+ pc=(\w+)\.\.(\w+)", text)]


def judge_by_frame_pointers(ours: list[Frame], linked: list[Frame | None]) -> str:
    # Go's signal handler has a stack of its own, but frame pointers lead out of it.
    if not linked or None in linked or any("sigtramp" in frame.name.lower() for frame in ours):
        return UNCHECKED
    # They skip the caller of a function that has no frame yet, and go on past a change of stack.
    # Before Go 1.21, systemstack never has one.
    framed = [frame for callee, frame in zip([None, *ours], ours)
              if not callee or callee.name != "runtime.systemstack"]
    if any(is_prefix(each[skip:], linked) for each in (ours, framed) for skip in (1, 2)
           if each[skip:]):
        return AGREED
    return "frame pointers lead to " + " < ".join(map(str, linked))


def judge(sample: Sample, thread: dict[str, Any], locate: Locator, program: Program) -> str:
    """Gives AGREED, UNCHECKED or what is wrong."""
    # Brazier shows a language's functions in place of the interpreter's loop.
    ours = [frame for frame in sample.frames if not frame.name.startswith(INTERPRETERS)]
    theirs = [locate(address, name) for address, name in zip(thread["addresses"], thread["names"])
              if not (name or "").startswith(INTERPRETERS)]
    # Ruby's take the place of two frames: rb_vm_exec, and the loop that it calls, which is unnamed.
    ours, theirs = ([frame for frame, caller in zip(frames, [*frames[1:], None])
                     if "rb_vm_exec" not in (frame and frame.name, caller and caller.name)]
                    for frames in (ours, theirs))
    if theirs[0] is None or not ours:
        return UNCHECKED  # in generated code
    if not ours[0].same_place(theirs[0]):
        return "the innermost frames differ"
    if program.go:
        verdict = judge_by_frame_pointers(ours, list(map(locate, thread["linked"])))
        return UNCHECKED if verdict == AGREED and not sample.whole else verdict
    common = len(list(takewhile(bool, map(Frame.same_place, ours, theirs))))
    for mine, other in zip(ours[:common], theirs):
        if misnamed(mine, other.name):
            return f"{mine} is misnamed"
    if common == len(ours):
        if not sample.whole:
            return UNCHECKED
        # gdb does not know where a coroutine's stack ends.
        if not any(theirs[common:common + 1]) or program.coroutines:
            return AGREED
    last = ours[common - 1]
    if not any(last.address in code for code in described(last.module)):
        return UNCHECKED  # gdb has only guessed
    return f"the callers of {last} differ"


def pairs(script: str, stops: Path) -> Iterator[tuple[Sample, dict[str, Any], Locator]]:
    samples = stopped_samples(script)
    for stop in map(json.loads, stops.read_text().splitlines()):
        locate = locator(stop["maps"])
        for thread in stop["threads"]:
            within = [sample for sample in samples[thread["tid"]]
                      if stop["from"] < sample.time < stop["until"]]
            if within:
                yield within[-1], thread, locate


def compare(pid: int, folder: Path, program: Program, sampler: str) -> Verdict:
    script = folder / "switches.txt"
    with Recorder("-p", pid, "-e", "context-switches", sampler=sampler, script=script):
        tool("gdb", "-nx", "-batch", "-iex", "set auto-load off", "-p", pid,
             "-x", Path(__file__).with_name("in_gdb.py"), cwd=folder,
             env=os.environ | {"SWEEP_STOPS": str(STOPS), "SWEEP_GO": "1" * program.go})
    verdict = Verdict()
    for sample, thread, locate in pairs(script.read_text(), folder / "stops.json"):
        stack = tuple(sample.frames)
        found = judge(sample, thread, locate, program)
        if found == AGREED:
            verdict.agreed.add(stack)
        elif found == UNCHECKED:
            verdict.unchecked.add(stack)
        else:
            theirs = map(locate, thread["addresses"], thread["names"])
            verdict.disagreements[stack] = (f"{found}\n  Brazier: {' < '.join(map(str, stack))}"
                                            f"\n  gdb: {' < '.join(map(str, theirs))}")
    return verdict
