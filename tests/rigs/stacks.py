"""Records with `brazier record`, and asks questions of the folded stacks."""

import os
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from rigs.needs import need_kernel, need_root
from rigs.program import BRAZIER, ROOM, brazier, wait_for
from rigs.workloads import let_run

both_samplers = pytest.mark.parametrize("sampler", ["bpf", "perf"])


class Stacks:
    """Counts by stack. A stack is a tuple: the thread, then its frames, outermost first."""

    def __init__(self, folded, log=""):
        self.folded, self.log = folded, log
        self.counts = Counter()
        for line in folded.splitlines():
            stack, _, count = line.rpartition(" ")
            self.counts[tuple(stack.split(";"))] += int(count)
        self.total = sum(self.counts.values())

    def count(self, test):
        return sum(count for stack, count in self.counts.items() if test(stack))

    def share(self, test):
        assert self.total > 0, self.log
        return self.count(test) / self.total

    def having(self, *chain):
        """The share of samples in which these frames call one another in this order."""
        return self.share(lambda stack: has_chain(stack, *chain))

    def whole(self):
        return self.share(lambda stack: not any(f.startswith("[incomplete") for f in stack[:2]))

    def threads(self):
        return {stack[0] for stack in self.counts}

    def __repr__(self):
        top = (f"{count} {';'.join(stack)[:400]}" for stack, count in self.counts.most_common(12))
        return "\n".join([self.log, *top])


def is_whole(stack):
    return not stack[1].startswith("[incomplete")


def has_chain(stack, *chain):
    return f";{';'.join(chain)};" in f";{';'.join(stack)};"


def need_sampler(sampler):
    need_root()
    need_kernel(sampler != "bpf" or Path("/sys/kernel/btf/vmlinux").exists(), "BTF")


def record(*arguments, sampler="bpf", **options):
    """Records to the end of a command, a duration or the target."""
    need_sampler(sampler)
    run = brazier("record", "--sampler", sampler, "-o", "-", "--format", "folded", *arguments,
                  timeout=400, **options)
    return Stacks(run.stdout, run.stderr)


class Recorder:
    """Samples while its `with` block runs, and is then interrupted.

    The result is `.stacks`, unless it is written to the file `script` as perf script's text.
    With no `sampler`, the arguments choose one, or an agent.
    """

    def __init__(self, *arguments, sampler="bpf", prefix=(), script=None):
        need_sampler(sampler)
        choice = ["--sampler", sampler] if sampler else []
        self.words = [*prefix, BRAZIER, "record", *choice, "-o", script or "-",
                      "--format", "perf-script" if script else "folded", *arguments]

    def __enter__(self):
        self.out, self.err = tempfile.NamedTemporaryFile(), tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen([str(word) for word in self.words], stdout=self.out,
                                        stderr=self.err, env=os.environ | {"BRAZIER_DEBUG": "1"})
        wait_for(lambda: "sampling has started" in self.log() or self.process.poll() is not None,
                 "sampling to start")
        assert self.process.poll() in (None, 0), self.log()
        return self

    def log(self):
        return Path(self.err.name).read_text(errors="replace")

    def __exit__(self, failure, *_):
        self.process.send_signal(signal.SIGINT)
        status = self.process.wait(120)
        self.stacks = Stacks(Path(self.out.name).read_text(), self.log())
        self.out.close()
        self.err.close()
        assert failure or status == 0, self.stacks.log


def record_for(pid, seconds, *arguments, **options):
    """Records while the process uses that much CPU time."""
    with Recorder(*arguments, **options) as recorder:
        let_run(pid, seconds)
    return recorder.stacks


def record_busy(pid, sampler):
    """Some 600 samples of a busy process, once it is past its start."""
    let_run(pid, 0.2)
    return record_for(pid, 0.6, "-p", pid, "-F", 999, *ROOM, sampler=sampler)


@pytest.fixture
def spawn():
    """Starts processes as Popen does, and ends them after the test."""
    started = []

    def start(*words, **options):
        started.append(subprocess.Popen([str(word) for word in words], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
