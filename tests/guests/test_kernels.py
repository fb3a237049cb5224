"""A program without frame pointers has whole stacks on each kernel, with each sampler.

test_arm64.py and test_riscv64.py do the same for the rest.
"""

import pytest
from rigs.foreign import STEADY
from rigs.guest import Guest
from rigs.kernels import KERNELS
from rigs.stacks import both_samplers
from rigs.workloads import compile_c


@pytest.fixture(scope="module", params=["amd64-5.10", "amd64-6.1", "amd64-6.12", "amd64-newest",
                                        "arm64-5.10", "arm64-6.1"])
def guest(request, tmp_path_factory):
    compiler = f"{KERNELS[request.param].processor.name}-linux-gnu-gcc"
    program = compile_c("split.c", compiler=compiler, name="cart")
    with Guest(request.param, tmp_path_factory.mktemp("guest"), [program], qemu=STEADY,
               debug_files=False) as booted:
        yield booted


@both_samplers
def test_whole_stacks(guest, sampler):
    pid = int(guest.shell("cart & echo $!; sleep 0.2").stdout)
    stacks = guest.record("--sampler", sampler, "-F", 499, "-d", "3s", "-p", pid)
    guest.run("kill", pid)
    print(f"{stacks.whole():.2%} of {stacks.total} stacks are whole")
    assert stacks.total > 500 and stacks.share(lambda stack: stack[1] == "_start") >= 0.99, stacks
    assert stacks.having("main", "serve", "heavy", "spin") == pytest.approx(0.75, abs=0.05), stacks


def test_a_thread_that_stays_blocked(guest):
    pid = int(guest.shell("cart & sleep 0.2; kill -STOP $!; echo $!; sleep 0.1").stdout)
    stacks = guest.record("-e", "off-cpu", "-d", "1s", "-p", pid)
    guest.run("kill", "-9", pid)
    assert stacks.total > 0.9e6 and stacks.having("main", "serve") == 1, stacks


def test_resident_pages(guest):
    stacks = guest.record("-e", "resident", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=16M",
                          "count=2")
    assert stacks.total == pytest.approx(16 << 20, rel=0.2), stacks
