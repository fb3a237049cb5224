"""What a sampling timer costs the program that it interrupts, whoever owns it."""

import bisect
import ctypes
import fcntl
import itertools
import math
import os
import platform
import re
import statistics
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from children import WITH_TRACEFS, profiling

PERF_EVENT_OPEN, BPF = {"x86_64": (298, 321), "aarch64": (241, 280)}[platform.machine()]
PERF_EVENT_IOC_SET_BPF = 0x40042408

# Tracepoints around a timer's handler, and around a handler of SIGPROF.
TIMER = ["-e", "timer:hrtimer_expire_entry,timer:hrtimer_expire_exit"]
SIGNAL = ["-e", "signal:signal_deliver,syscalls:sys_enter_rt_sigreturn"]

Gap = tuple[int, int]  # start and length, in nanoseconds


def fair_period(rate: int) -> int:
    """The period of Brazier's clock, as in agent/sampling/fair_clock.h."""
    return math.ceil(1e9 / (rate - 0.14044))


def checked(fd: int) -> int:
    if fd < 0:
        raise SystemExit("cannot open a per-CPU clock with a BPF program; run as root")
    return fd


@contextmanager
def empty_timers(period: int) -> Iterator[None]:
    """The floor: a clock on each CPU, whose program returns at once."""
    call = ctypes.CDLL(None).syscall
    code = ctypes.create_string_buffer(struct.pack("QQ", 0xb7, 0x95))  # r0 = 0; exit
    licence = ctypes.create_string_buffer(b"GPL")
    load = struct.pack("IIQQ", 7, 2, ctypes.addressof(code), ctypes.addressof(licence))
    clock = struct.pack("IIQQ", 1, 64, 0, period).ljust(64, b"\0")
    with ExitStack() as stack:
        program = checked(call(BPF, 5, load, len(load)))
        stack.callback(os.close, program)
        for cpu in range(os.cpu_count() or 1):
            event = checked(call(PERF_EVENT_OPEN, clock, -1, cpu, -1, 0))
            stack.callback(os.close, event)
            fcntl.ioctl(event, PERF_EVENT_IOC_SET_BPF, program)
        yield


class Handling(NamedTuple):
    """One sample's time in perf's timer: perf's own work and any BPF program's."""

    timer: str
    start: float  # both in microseconds
    length: float


@contextmanager
def handlings(pids: list[str], data: Path, signals: bool = False) -> Iterator[list[Handling]]:
    """Traces these processes, and then fills the list. `signals` adds SIGPROF's handler."""
    found: list[Handling] = []
    with profiling(*WITH_TRACEFS, "perf", "record", "-qN", "--synth=no", "--no-bpf-event", *TIMER,
                   *(SIGNAL if signals else []), "-p", ",".join(pids), "-o", data):
        yield found
    words = ["perf", "script", "-i", str(data), "--ns", "-F", "tid,time,event,trace"]
    listing = subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL)
    in_timer: dict[str, float] = {}
    in_signal: dict[str, float] = {}
    for tid, seconds, event in re.findall(r"^ *(\d+) +([\d.]+): +(.*)", listing, re.MULTILINE):
        now = 1e6 * float(seconds)
        if "function=perf_swevent_hrtimer" in event:
            in_timer[tid] = now
        elif "sig=27" in event:
            in_signal[tid] = now
        elif "expire_exit" in event and tid in in_timer:
            start = in_timer.pop(tid)
            found.append(Handling(event.partition("hrtimer=")[2], start, now - start))
        elif "sigreturn" in event and tid in in_signal and found:
            found[-1] = found[-1]._replace(length=found[-1].length + now - in_signal.pop(tid))


def owners(found: list[Handling], periods: dict[str, int]) -> dict[str, str]:
    """Tells whose each timer is by its period, in nanoseconds."""
    starts: dict[str, list[float]] = {}
    for each in sorted(found):
        starts.setdefault(each.timer, []).append(each.start)

    def fits(times: list[float], period: int) -> bool:
        """A process that shares its CPU meets only some of the ticks."""
        ticks = [1000 * (b - a) / period for a, b in itertools.pairwise(times)]
        return bool(ticks) and statistics.median(abs(n - max(round(n), 1)) for n in ticks) < 0.01

    return {timer: name for timer, times in starts.items() for name, period in periods.items()
            if fits(times, period)}


def by_phase(gaps: list[Gap], period: int) -> list[int]:
    """A per-CPU clock fires in step with its period, and no other interrupt does."""
    phases = sorted((start % period, length) for start, length in gaps)
    ends = [bisect.bisect(phases, (phase + 10_000, 0)) for phase, _ in phases]
    first = max(range(len(phases)), key=lambda i: ends[i] - i)
    return [length for _, length in phases[first : ends[first]]]
