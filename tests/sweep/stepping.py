"""Checks Brazier's stack at each instruction of a thread that is stepped.

From one instruction to the next, the callers stay, or a call adds one, or a return goes to the
first of them. That holds for assembly too, about which gdb can only guess.
"""

import ctypes
import os
import signal
import time
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from rigs.stacks import Recorder

from sweep.compare import INTERPRETERS, Frame, Sample, stopped_samples

RUNS = 12
STEPS = 250
PAUSE = 0.02
PATIENCE = 2
LONGEST_CALL = 15
# A stack pointer that moves further in one instruction has gone to another stack.
LARGEST_FRAME = 64 << 10
PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 9, 17, 0x4206, 0x4207
ANY_THREAD = 0x40000000  # __WALL

libc = ctypes.CDLL(None, use_errno=True)


class Run(NamedTuple):
    tid: int
    start: float
    end: float
    stops: list[tuple[int, ...]]  # the stack pointer and the program counter


class Steps(NamedTuple):
    agreed: int
    disagreements: dict[Frame, str]


def ptrace(request: int, tid: int, data: int = 0) -> None:
    if libc.ptrace(request, tid, None, ctypes.c_void_p(data)) != 0:
        raise OSError(ctypes.get_errno(), "ptrace failed")


def busiest_thread(pid: int) -> int:
    def times() -> dict[int, int]:
        return {int(task.name): int((task / "schedstat").read_text().split()[0])
                for task in Path(f"/proc/{pid}/task").iterdir()}

    before = times()
    time.sleep(PAUSE)
    after = times()
    return max(after, key=lambda tid: after[tid] - before.get(tid, after[tid]))


def step(tid: int) -> Run:
    """Steps for STEPS instructions, or until a signal comes or a system call blocks."""
    start = time.time() - PAUSE / 2
    ptrace(PTRACE_SEIZE, tid)
    ptrace(PTRACE_INTERRUPT, tid)
    stops = []
    signal.signal(signal.SIGALRM, lambda *_: libc.ptrace(PTRACE_INTERRUPT, tid, None, None))
    signal.alarm(PATIENCE)
    while True:
        _, status = os.waitpid(tid, ANY_THREAD)
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError
        words = Path(f"/proc/{tid}/syscall").read_text().split()
        stops.append(tuple(int(word, 16) for word in words[-2:]))
        pending = 0 if os.WSTOPSIG(status) == signal.SIGTRAP else os.WSTOPSIG(status)
        # A step's trap is still pending after an interrupt, and would end a thread that is let go.
        interrupted = status >> 16 and len(stops) > 1
        if not interrupted and (pending or len(stops) > STEPS or time.time() > start + PATIENCE):
            signal.alarm(0)
            ptrace(PTRACE_DETACH, tid, pending)
            return Run(tid, start, time.time() + PAUSE / 2, stops)
        ptrace(PTRACE_SINGLESTEP, tid)


def step_at_times(pid: int) -> Iterator[Run]:
    for _ in range(RUNS):
        try:
            yield step(busiest_thread(pid))
        except (ProcessLookupError, FileNotFoundError):
            pass  # a thread has ended


def follows(before: list[Frame], after: list[Frame]) -> bool:
    called = (after[2:] == before[1:] and after[1].module == before[0].module
              and 0 < after[1].address - before[0].address < LONGEST_CALL) if after[1:] else False
    returned = after[1:] == before[2:] and before[1].same_place(after[0]) if before[1:] else False
    return after[1:] == before[1:] or called or returned


def comparable(sample: Sample) -> bool:
    """A language's functions take the place of the interpreter's loop, and have no address."""
    return sample.whole and any(not leaf.name.startswith(INTERPRETERS)
                                for leaf in sample.frames[:1])


def check_steps(pid: int, folder: Path, sampler: str) -> Steps:
    script = folder / "steps.txt"
    with Recorder("-p", pid, "-e", "context-switches", sampler=sampler, script=script):
        runs = list(step_at_times(pid))
    samples = stopped_samples(script.read_text())
    agreed, disagreements = set(), {}
    for run in runs:
        own = [sample for sample in samples[run.tid] if run.start < sample.time < run.end]
        # An instruction may repeat, and a thread that is preempted as it stops leaves twice.
        own = [next(same) for _, same in groupby(own, lambda sample: sample.frames)]
        pointers = [pointer for (pointer, _), _ in groupby(run.stops)]
        if len(own) != len(pointers):
            continue
        for (before, old), (after, new) in pairwise(zip(own, pointers)):
            if abs(new - old) > LARGEST_FRAME or not (comparable(before) and comparable(after)):
                continue
            if follows(before.frames, after.frames):
                agreed.add(before.frames[0])
            else:
                disagreements[before.frames[0]] = "".join(
                    f"\n  {' < '.join(map(str, each.frames))}" for each in (before, after))
    return Steps(len(agreed), disagreements)
