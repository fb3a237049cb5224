"""Generated code that a perf map names, on arm64."""

import pytest
from rigs.foreign import STEADY
from rigs.guest import Guest
from rigs.workloads import compile_c


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    program = compile_c("native/frameless.c", compiler="aarch64-linux-gnu-gcc")
    with Guest("arm64-6.1", tmp_path_factory.mktemp("guest"), packages=["dash"],
               qemu=STEADY) as guest:
        def run(words):
            pid = int(guest.shell(f"{program} '{words}' >/tmp/log 2>&1 & echo $!").stdout)
            guest.shell(f"until grep -q ready /tmp/log; do kill -0 {pid} || break; sleep 1; done")
            stacks = guest.record("--sampler", "bpf", "-F", 199, "-d", "1s", "-p", pid)
            guest.shell(f"kill -9 {pid}; rm /tmp/log")
            return stacks

        yield run


def test_frames_are_derived(record):
    stacks = record("listed")
    assert min(stacks.whole(), stacks.having("main", "run", "outer_[j]", "inner_[j]")) > 0.9, stacks


def test_a_word_that_looks_like_a_return_address_is_no_frame(record):
    stacks = record("listed jumped")
    assert stacks.whole() == 0 and "decoy" not in stacks.folded, stacks
