"""Runtimes under the BPF sampler, whose steppers each verifier judges anew.

These are the known chains of tests/e2e, with no container or test runner to emulate.
"""

import shlex

import pytest
from e2e import (test_dotnet, test_erlang, test_java, test_luajit, test_node, test_perl, test_php,
                 test_python, test_ruby)
from rigs import dotnet, dotnet_arm64
from rigs.erlang import calling, compiled, on_host
from rigs.foreign import STEADY
from rigs.guest import Guest
from rigs.java import classes, jdk
from rigs.needs import matrix_only
from rigs.php import MODES
from rigs.runtimes import check_share, only
from rigs.scripts import node_prefix, python_prefix
from rigs.workloads import SOURCES


@pytest.fixture(scope="module", params=["amd64-5.10", "amd64-6.1", "amd64-6.12", "amd64-newest",
                                        "arm64-5.10", "arm64-6.1"])
def guest(request, tmp_path_factory):
    classes()
    if request.param.startswith("amd64"):
        paths = {"java": jdk(25) / "bin/java", "python": python_prefix("3.14") / "bin/python3",
                 "node": node_prefix("24") / "bin/node"}
    else:
        paths = {"java": "/usr/lib/jvm/java-17-openjdk-arm64/bin/java", "python": "python3",
                 "node": "node"}
    packages = ["openjdk-17-jre-headless", "python3", "nodejs", "php8.2-cli", "ruby", "luajit",
                "perl"]
    with Guest(request.param, tmp_path_factory.mktemp("guest"), packages=packages,
               qemu=STEADY, debug_files=False) as booted:
        booted.name = request.param
        booted.paths = paths | {"php": "php8.2", "ruby": "ruby", "erlang": "env", "dotnet": "env",
                                "luajit": "luajit", "perl": "perl"}
        yield booted


def sample(guest, runtime, *words, duration="2s"):
    command = shlex.join(map(str, [guest.paths[runtime], *words]))
    pid = int(guest.shell(f"{command} >/tmp/log 2>&1 & echo $!").stdout)
    guest.shell(f"until grep -q ready /tmp/log; do kill -0 {pid} || break; sleep 1; done; "
                "cat /tmp/log; grep -q ready /tmp/log")
    # Python's frames need `record` to have read the runtime, for which it waits 10 s. Sharing the
    # emulated CPU evenly it needs more, and more again if the host is slow to serve the file.
    guest.shell(f"cat /proc/{pid}/exe >/dev/null && renice -n 19 -p {pid}")
    # The workload then hardly runs until its symbols are read, so some need a longer `duration`.
    stacks = guest.record("--sampler", "bpf", "-F", 199, "-d", duration, "-p", pid)
    guest.shell(f"kill -9 {pid}; rm /tmp/log")
    assert "warning:" not in stacks.log, stacks.log  # as when the kernel refuses a stepper
    return stacks


def test_java_frames(guest):
    stacks = sample(guest, "java", "-cp", classes(), "Chain")
    test_java.check_chain(only(stacks, test_java.is_main_thread))


def test_python_frames(guest):
    stacks = sample(guest, "python", SOURCES / "python/chain.py")
    check_share(stacks, lambda stack: test_python.is_exact(stack, "3.11"))


def test_node_frames(guest):
    stacks = sample(guest, "node", SOURCES / "node/chain.js", duration="4s")
    check_share(only(stacks, test_node.is_main_thread), test_node.is_exact)


def sample_dotnet(guest, mode):
    shop = ([dotnet_arm64.shop()] if guest.processor.arch == "arm64" else
            [dotnet.runtime(dotnet.NEWEST) / "dotnet", dotnet.SHOP / "Shop.dll"])
    stacks = sample(guest, "dotnet", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", *shop, mode,
                    duration="5s")
    return only(stacks, test_dotnet.is_main_thread)


def test_dotnet_frames(guest):
    chain = [test_dotnet.CHAIN[0], *test_dotnet.CHAIN[5:]]
    check_share(sample_dotnet(guest, "descend"), lambda stack: test_dotnet.is_exact(stack, chain))


@matrix_only
@pytest.mark.parametrize("mode", ["loop", "callback", "stubs"])
def test_dotnet_among_native_frames(guest, mode):
    is_expected = test_dotnet.matches(test_dotnet.MIXED[mode][0])
    check_share(sample_dotnet(guest, mode), lambda s: test_dotnet.is_sound(s) and is_expected(s))


def test_erlang_frames(guest):
    _, *vm = on_host("bookworm", guest.processor.arch)
    stacks = sample(guest, "erlang", *vm, "-pa", compiled("bookworm"), *calling("chain"))
    check_share(only(stacks, test_erlang.is_working), test_erlang.is_exact)


@matrix_only
@pytest.mark.parametrize("guest", ["arm64-6.1"], indirect=True)
def test_erlang_frames_under_an_operator(guest):
    """Its stack is in x20, which C has saved. The first samples are walked too late for that."""
    _, *vm = on_host("bookworm", guest.processor.arch)
    stacks = sample(guest, "erlang", *vm, "-pa", compiled("bookworm"),
                    *calling("mixed", "operator"), duration="6s")
    check_share(only(stacks, lambda stack: "eq" in stack),
                test_erlang.matches("mixed:forever/1;mixed:operator/0;.*eq"), 0.9)


@pytest.mark.parametrize("jit", ["-jon", "-joff"])
def test_luajit_frames(guest, jit):
    stacks = sample(guest, "luajit", jit, SOURCES / "luajit/chain.lua")
    if guest.name == "arm64-5.10":  # where all are read late
        check_share(stacks, lambda stack: stack[1].startswith("[incomplete")
                    and test_luajit.functions(stack)[-23:] == test_luajit.CHAIN[-23:])
        return
    # The first are read late, for as long as the emulated processor takes to build tables.
    check_share(only(stacks, lambda stack: stack[1] != test_luajit.LATE), test_luajit.is_exact)


def test_php_frames(guest):
    stacks = sample(guest, "php", "-n", "-dzend_extension=opcache", *MODES["tracing"],
                    SOURCES / "php/chain.php", "jit")
    check_share(stacks, test_php.is_exact)


def test_ruby_frames(guest):
    """Debian's has no YJIT on arm64, and ignores the flag."""
    stacks = sample(guest, "ruby", "--disable-gems", "--yjit", SOURCES / "ruby/chain.rb")
    check_share(stacks, test_ruby.is_exact)


def test_perl_frames(guest):
    check_share(sample(guest, "perl", SOURCES / "perl/chain.pl"), test_perl.is_exact)
