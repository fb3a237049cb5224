"""Requests on the oldest kernels, whose verifiers judge the reader anew, and on arm64, which has
its own thread-local storage and its own way to Go's goroutine."""

import pytest
from rigs.foreign import STEADY
from rigs.guest import Guest
from rigs.kernels import KERNELS
from rigs.requests import (BY_REQUEST, c_shop, check_requests, check_split, check_waits, go_shop,
                           library_shop, requests_in)

PUBLISHERS = ["c", "library", "go", "cgo"]


@pytest.fixture(scope="module", params=["amd64-5.10", "amd64-6.1", "arm64-5.10", "arm64-6.1"])
def guest(request, tmp_path_factory):
    processor = KERNELS[request.param].processor
    compiler = f"{processor.name}-linux-gnu-gcc"
    # Built before the guest starts, which would not see later files.
    shops = {"c": c_shop(compiler=compiler), "library": library_shop(compiler=compiler),
             "go": go_shop(processor=processor), "cgo": go_shop(processor=processor, cgo=True)}
    with Guest(request.param, tmp_path_factory.mktemp("guest"), qemu=STEADY,
               debug_files=False) as booted:
        booted.shops = shops
        yield booted


def sample(guest, publisher, mode, *arguments):
    """Gives the stacks, and the requests that were served."""
    pid = int(guest.shell(f"{guest.shops[publisher]} {mode} >/tmp/log & echo $!").stdout)
    guest.shell(f"until grep -q ready /tmp/log; do kill -0 {pid} || break; sleep 0.1; done")
    stacks = guest.record("--sampler", "bpf", "-p", pid, *arguments)
    log = guest.shell(f"kill -9 {pid}; cat /tmp/log; rm /tmp/log").stdout
    assert "warning:" not in stacks.log and "request context" not in stacks.log, stacks.log
    return stacks, requests_in(log)


@pytest.mark.parametrize("publisher", PUBLISHERS)
def test_endpoints(guest, publisher):
    """A request takes a tenth of a second here, so the first and the last weigh more."""
    stacks, requests = sample(guest, publisher, "cpu", "-F", 499, "-d", "3s",
                              "--group-by", BY_REQUEST)
    check_split(check_requests(stacks.counts, requests), least=500, within=0.06)


def test_waits(guest):
    check_waits(*sample(guest, "c", "sleep", "-e", "off-cpu", "-d", "3s", "--group-by", BY_REQUEST))
