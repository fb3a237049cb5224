"""Erlang's and Elixir's stacks, from real VMs in containers. See rigs/erlang.py for which."""

import json
import re
import shutil
import subprocess

import pytest
from rigs.agent import nowhere
from rigs.erlang import (ERLANGS, calling, compiled, erl, functions, on_host, prefix_of,
                         start_elixir, start_erlang)
from rigs.needs import MATRIX, matrix_only, need_kernel
from rigs.program import brazier, wait_for
from rigs.runtimes import (FAST, check_lines, check_share, doctor, only, plain, sample,
                           sample_settled)
from rigs.stacks import Stacks, both_samplers, is_whole, record, record_for
from rigs.workloads import SOURCES

USUAL = ERLANGS[0]
MAIN = "global::process_main"
BUSY = "[busy wait]"
UNKNOWN = "[unknown Erlang code]"
CHAIN = ["chain:serve/2", "chain:each/2", "chain:'-serve/2-fun-0-'/2", "chain:order/2",
         "chain:'price of'/2", *["chain:down/2", "chain:again/2"] * 10, "chain:down/2",
         "chain:work/2"]

each = pytest.mark.parametrize("version", ERLANGS if MATRIX else [USUAL])


def start_mixed(containers, version, *names, flags=()):
    return start_erlang(containers, version, *flags, *calling("mixed", *names))


def is_exact(stack):
    """The thread's root, the scheduler's three frames or so, its loop, and then the chain."""
    below = stack[1:stack.index(CHAIN[0])] if CHAIN[0] in stack else ()
    return (is_whole(stack) and len(below) > 3 and plain(below)[-1] == MAIN
            and functions(stack) == CHAIN)


def matches(pattern):
    return lambda stack: re.search(pattern, ";".join(plain(stack)))


def is_working(stack):
    return CHAIN[-1] in stack


@each
@pytest.mark.parametrize("flags", [[], ["+JPperf", "map"]] if MATRIX else [[]], ids=len)
def test_known_chain(containers, version, flags, tmp_path):
    """+JPperf gives every frame another layout."""
    container = start_erlang(containers, version, *flags, *calling("chain"))
    stacks = sample(container, 2, "-o", tmp_path / "out.data")
    check_share(stacks, is_exact)
    assert "warning: Erlang" not in stacks.log, stacks.log
    assert re.search(r"Erlang: OTP 2\d, erts 1\d", stacks.log), stacks.log
    check_lines(tmp_path / "out.data", SOURCES / "erlang/chain.erl")
    assert re.search("named by .*Erlang", doctor(container))


def test_elixir(containers, tmp_path):
    stacks = sample(start_elixir(containers, "shop.exs"), 0.5, "-o", tmp_path / "out.data")
    chain = ["Shop.serve/1", "Shop.Cart.total/1", 'Enum."-reduce/3-lists^foldl/2-0-"/3',
             "anonymous fn/2 in Shop.Cart.total/1", "Shop.Prices.work/2"]
    check_share(only(stacks, lambda stack: chain[-1] in stack),
                lambda stack: is_whole(stack) and functions(stack) == chain)
    check_lines(tmp_path / "out.data", SOURCES / "erlang/shop.exs")
    for frames, shown in ("language", chain), ("own", chain[:2] + chain[3:]):
        folded = brazier("fold", "--frames", frames, tmp_path / "out.data").stdout
        assert Stacks(folded).share(lambda stack: list(stack[1:]) == shown) > 0.5, folded


@each
@pytest.mark.parametrize("name, inner, above", [
    ("builtin", "crc32_1", r"erlang:crc32/1;(beam_jit_call_bif;)?crc32_1"),
    ("operator", "eq", r"(global::\w+;)?eq"),
    ("nif", "deflate", r"zlib:compress/1;.*;zlib:deflate_nif/4;beam_jit_call_nif;.*deflate"),
    ("garbage", "erts_garbage_collect",
     r"erlang:garbage_collect/0;[^[]*\[garbage collection\];.*erts_garbage_collect")],
    ids=["builtin", "operator", "nif", "garbage"])
def test_c_is_above_the_function_that_calls_it(containers, version, name, inner, above):
    """The first samples are walked after the process has moved on, so they lack its frames."""
    stacks = sample(start_mixed(containers, version, name), 0.7)
    check_share(stacks, is_whole, 0.8)
    check_share(only(stacks, lambda stack: is_whole(stack) and inner in stack),
                matches(f"{MAIN};mixed:forever/1;mixed:{name}/0;{above}"))


@matrix_only
@each
def test_a_scheduler_collects_for_a_process_that_is_not_running(containers, version, tmp_path):
    stacks = sample_settled(start_mixed(containers, version, "collected"), 2, tmp_path / "out.data")
    assert stacks.count(lambda stack: {"[garbage collection]", BUSY} <= set(stack)) == 0, stacks
    check_share(only(stacks, matches("erts_schedule;.*garbage_collect")),
                matches(rf"{MAIN};\[garbage collection\];erts_schedule;"), 0.95)


@each
def test_dirty_schedulers_and_busy_waiting(containers, version):
    """Each call goes to another thread and back, so they all keep running out of work."""
    stacks = sample(start_mixed(containers, version, "dirty"), 1.5)
    assert stacks.count(lambda stack: BUSY in stack) > 50, stacks
    assert stacks.count(lambda stack: BUSY in stack and functions(stack)) == 0, stacks
    share = float(re.search(r"Busy waiting: ([\d.]+)% of samples", stacks.log)[1])
    assert share == pytest.approx(100 * stacks.having(BUSY), abs=0.1)
    named = r"erts_dirty_process_main;mixed:forever/1;mixed:dirty/0;.*prim_file:read_file_nif/1;"
    assert stacks.count(matches(f"{named}erts_call_dirty_nif")) > 10, stacks


@matrix_only
@each
def test_no_busy_waiting_once_it_is_turned_off(containers, version):
    """But for a process's lock, on which the VM spins whatever the flags."""
    flags = "+sbwt none +sbwtdcpu none +sbwtdio none".split()
    stacks = sample(start_mixed(containers, version, "dirty", flags=flags), 1)
    check_share(stacks, lambda stack: BUSY not in stack or "erts_proc_lock_failed" in stack)


@each
def test_return_addresses_in_slots_yet_to_be_written_are_no_frames(containers, version):
    stacks = sample(start_mixed(containers, version, "litter"), 1)
    stacks = only(stacks, lambda stack: is_whole(stack) and "mixed:wide/1" in stack)
    chain = ["mixed:forever/1", "mixed:litter/0", "mixed:litter/2", "mixed:wide/1"]
    check_share(stacks, lambda stack: functions(stack)[:4] == chain, 1)
    check_share(stacks, lambda stack: not matches("mixed:deep")(stack), 1)


@matrix_only
@each
@pytest.mark.parametrize("name, inner, rest", [
    # The list's first element has one frame of the map.
    ("recursion", "mixed:spin/1", r"( lists:map(_1)?/2){1,3} mixed:'-recursion/0-fun-\d-'/1"),
    ("traced", "mixed:spin/1", " mixed:traced_call/0 mixed:timed/0"),
    ("throwing", "mixed:thrower/1", "")])
def test_unusual_stacks(containers, version, name, inner, rest):
    stacks = sample(start_mixed(containers, version, name), 1)
    stacks = only(stacks, lambda stack: is_whole(stack) and inner in stack)
    check_share(stacks, lambda stack: re.fullmatch(f"mixed:forever/1 mixed:{name}/0{rest} {inner}",
                                                   " ".join(functions(stack))), 1)


@each
@both_samplers
def test_reloaded_code_gets_no_other_name(containers, version, sampler):
    stacks = sample(start_mixed(containers, version, "reload"), 1, sampler=sampler)
    print(f"{stacks.having(UNKNOWN):.1%} unknown")
    check_share(stacks, lambda stack: len(set(re.findall(r":(?:as|in)_(\d)/", str(stack)))) < 2, 1)
    for number in range(3 if sampler == "bpf" else 0):
        assert stacks.having(f"mixed:as_{number}/0", f"hot:in_{number}/1") > 0.05, stacks


@matrix_only
@each
def test_the_perf_sampler_has_compiled_frames(containers, version):
    check_share(sample(start_erlang(containers, version, *calling("chain")), 2, sampler="perf"),
                is_exact)


@each
def test_a_dump_has_the_processes_and_idle_threads_wait_for_work(containers, version):
    container = start_mixed(containers, version, "waiting")
    said = wait_for(lambda: re.search(r"cashier (\S+) and (\S+)\n", container.log.read_text()),
                    "the processes")

    def waiting():
        [process] = [each for each in json.loads(
            brazier("dump", "-p", container.pid, "--json").stdout)["processes"]
            if each["pid"] == container.pid]
        found = {group["frames"][1]["name"]: group for group in process["groups"]
                 if group["kind"] == "process" and group.get("runtime_reason") == "receive"
                 and [frame["name"] for frame in group["frames"][:1]] == ["mixed:await/1"]}
        return found if sum(group["count"] for group in found.values()) == 502 else None

    groups = wait_for(waiting, "all of them to wait")
    assert groups["mixed:clerk/0"]["count"] == 500
    assert groups["mixed:waiting/0"]["members"][0]["name"] == f"{said[1]} cashier"
    assert any(each["members"][0]["name"].endswith(f"> {'a' * 80}") for each in groups.values())
    source = (SOURCES / "erlang/mixed.erl").read_text().splitlines()
    assert source[groups["mixed:clerk/0"]["frames"][0]["line"] - 1].endswith("LINE await")
    assert "500 processes, sleeping [receive]" in brazier("dump", "-p", container.pid).stdout

    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "0.5s")
    check_share(only(stacks, lambda stack: stack[-1] == "[sleeping]"),
                lambda stack: is_whole(stack) and "[for work]" in stack)


@each
def test_a_blocked_dirty_scheduler_shows_its_process(containers, version):
    container = start_mixed(containers, version, "blocked")
    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "0.5s")
    chain = matches("mixed:forever/1;mixed:blocked/0;erts_debug:dirty_io/2;erts_call_dirty_bif")
    assert stacks.count(lambda s: is_whole(s) and chain(s) and "[for work]" not in s) > 3e5, stacks


@matrix_only
def test_a_tracepoint(containers):
    need_kernel("sys_enter_openat" in brazier("list", "syscalls:*").stdout, "syscall tracepoints")
    container = start_mixed(containers, USUAL, "dirty")
    stacks = record_for(container.pid, 0.5, "-e", "syscalls:sys_enter_openat", "-p", container.pid)
    check_share(only(stacks, lambda stack: "prim_file:read_file_nif/1" in stack),
                lambda stack: is_whole(stack) and functions(stack)[1] == "mixed:dirty/0")


@matrix_only
def test_a_command_from_its_start():
    script = "chain:main(), timer:sleep(4000), halt()"
    stacks = record(*FAST, "--", *on_host(USUAL), "-pa", compiled(USUAL), "-noshell", "-eval",
                    script)
    assert "warning:" not in stacks.log, stacks.log
    check_share(only(stacks, is_working), is_exact)


@matrix_only
def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_erlang(containers, USUAL, *calling("chain")).pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, "Erlang's frames")


@pytest.mark.parametrize("old, new, reason", [
    (b"Erlang/OTP 25%s", b"Erlang/OTP 31%s", "OTP 31 is not supported, only 25 to 29"),
    pytest.param(b"[jit:ns%s]", b"[emu:ns%s]", "without its JIT", marks=matrix_only),
    pytest.param(b"atom_tab\0", b"atom_bat\0", "its table of atoms cannot be", marks=matrix_only)],
    ids=["release", "interpreter", "layout"])
def test_an_unknown_vm_falls_back_to_native_frames(spawn, tmp_path, old, new, reason):
    """A VM that lacks a table may be starting, so it is given some ten seconds."""
    program, env = erl(prefix_of(USUAL))
    programs = shutil.copytree(program.parent, tmp_path / "bin")
    (programs / "beam.smp").write_bytes((programs / "beam.smp").read_bytes().replace(old, new))
    process = spawn(program, "-pa", compiled(USUAL), *calling("chain"), stdout=subprocess.PIPE,
                    env=env | {"BINDIR": str(programs)})
    assert process.stdout.readline() == b"ready\n"
    lacks_table = old.startswith(b"atom")
    stacks = record("-p", process.pid, "-F", 199, "-d", "14s") if lacks_table else record_for(
        process.pid, 0.3, "-p", process.pid, *FAST)
    assert stacks.count(functions) == 0, stacks
    assert stacks.having("[incomplete: unsupported runtime]") > 0.1, stacks
    assert reason in stacks.log, stacks.log
    assert reason in doctor(process)
