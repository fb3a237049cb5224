"""Stacks of native programs, compared with the call chains that the programs are known to have."""

import os
import platform
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from rigs.binaries import (build_id, build_id_path, compile_c, compile_go, compile_rust, functions,
                           sections, split_debug, tool, with_mini_debug_info)
from rigs.chains import ANY, CUT, END, START, Chains
from rigs.needs import MATRIX, need_tool
from rigs.program import LONGER, ROOM, wait_for
from rigs.stacks import record as record_command

LLD = "-fuse-ld=lld -B/usr/lib/llvm-19/bin"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="is about x86-64 code")


@pytest.fixture(params=["bpf", "perf"])
def record(request):
    def run(*command, flags=(), **options):
        return Chains.of(record_command("-F", 999, *ROOM, *flags, "--", *command,
                                        sampler=request.param, **options))

    run.sampler = request.param
    return run


def check(stacks, leaf, chain):
    """The stacks are whole, and those that reach `leaf` are `chain`."""
    stacks.assert_whole()
    stacks.having(rf"(?:^|;){leaf}(?:;|$)").assert_all(chain + END)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ""), ("gcc", "-no-pie"), ("gcc", "-static"), ("gcc", "-static-pie"),
    ("clang-19", "-fuse-ld=lld"), ("gcc", "-fuse-ld=mold"), ("gcc", "-Wl,-z,noseparate-code"),
    # As BOLT leaves it: the code is in a segment of its own, far from where its offset suggests.
    ("gcc", "-no-pie -Wl,--section-start=.text=0x10000000"),
    ("gcc", f"{NO_TABLES} -g"),  # .debug_frame
    ("gcc", f"{NO_TABLES} -fno-omit-frame-pointer"),
    pytest.param("gcc", NO_TABLES, marks=x86_only),
])
def test_compilers_and_linkers(record, compiler, flags):
    check(record(compile_c("chain.c", flags, compiler), "plain"), "leaf",
          f"{START};outer;plain;leaf")


@pytest.mark.parametrize("case", ["large", "dynamic", "realigned"])
def test_frames_of_every_shape(record, case):
    check(record(compile_c("chain.c"), case), "leaf", f"{START};outer;{case};leaf")


def test_a_frame_larger_than_any_copy(record):
    stacks = record(compile_c("chain.c"), "huge").having("leaf")
    whole, cut = f"{START};outer;huge;leaf{END}", f"{CUT}huge;leaf{END}"
    stacks.assert_all(f"{whole}|{cut}")
    # BPF copies the stack only until it has the tables.
    assert stacks.having(whole if record.sampler == "bpf" else cut)


def test_a_thousand_frames(record):
    check(record(compile_c("chain.c"), "deep", 1000), "leaf",
          f"{START};outer;deep;(?:descend;){{1000}}leaf")


@pytest.mark.parametrize("flags, kept", [((), 1024), (("--max-stack", 20), 20)])
def test_a_deeper_stack_is_marked(record, flags, kept):
    stacks = record(compile_c("chain.c"), "deep", 1500, flags=flags).having("leaf$")
    stacks.assert_all(rf"\[incomplete: stack too deep\];(?:descend;){{{kept - 1}}}leaf$")


def test_many_distinct_stacks_keep_their_own_frames(record):
    stacks = record(compile_c("paths.c")).having("leaf")
    assert len(stacks) > 100
    for stack in stacks.having("^_start"):
        turns = re.findall("left|right", stack)
        assert len(turns) == 16 and turns[:8] == turns[8:], stack
    stacks.assert_whole()


def test_signal_frames(record):
    check(record(compile_c("chain.c"), "signalled"), "leaf",
          f"{START};outer;signalled;raise;(?:{ANY};)+handler;leaf")


@pytest.mark.parametrize("flags", ["", LLD, "-fuse-ld=mold"])
def test_plt_stubs(record, flags):
    stacks = record(compile_c("chain.c", flags), "stubs")
    stacks.assert_whole()
    stacks.having("testcancel@plt").assert_all(
        f"{START};outer;stubs;pthread_testcancel@plt{END}")


def test_the_vdso(record):
    stacks = record(compile_c("chain.c"), "vdso")
    stacks.assert_whole()
    inside = r"(?:\[vdso\+0x\w+\]|(?:__vdso_|__kernel_)?clock_gettime)"
    stacks.having(f"vdso;clock_gettime;{inside}").assert_all(f"{START};outer;vdso;clock_gettime;")


def test_samples_in_the_kernel(record):
    stacks = record(compile_c("chain.c"), "kernel")
    stacks.assert_whole()
    stacks.having(r"vfs_read_\[k\].*zero").assert_all(
        rf"{START};outer;kernel;read(?:;{ANY}_\[i\])*{END}")


@x86_only
@pytest.mark.parametrize("flags", ["", "-static"])
@pytest.mark.parametrize("case, leaf, chain", [
    ("library", "compare",
     f"{START};outer;library;qsort(?:_r)?;(?:{ANY};)+compare(?:;strcmp|;{ANY}@plt)?"),
    ("signalled", "leaf", f"{START};outer;signalled;raise;(?:{ANY};)+handler;leaf"),
    ("threaded", "leaf", f"{ANY};{ANY};worker;leaf"),
], ids=["library", "signalled", "threaded"])
def test_musl(record, flags, case, leaf, chain):
    stacks = record(compile_c("chain.c", flags, "musl-gcc"), case)
    check(stacks, leaf, chain)
    if case == "library":
        stacks.having("printf|scanf|strtod|malloc").assert_all(f"{START};outer;library;", least=10)


@x86_only
@pytest.mark.parametrize("compiler, flags", [
    ("musl-gcc", ""), ("musl-gcc", "-static"), ("gcc", "")])
def test_a_sample_in_the_return_from_a_signal(record, compiler, flags):
    stacks = record_command("-e", "syscalls:sys_enter_rt_sigreturn", "--",
                            compile_c("signals.c", flags, compiler), sampler=record.sampler)
    trampoline = r"(?:__restore_rt|\[[^;]+\])"
    Chains.of(stacks).assert_all(f"{START};signalled;raise;(?:{ANY};)*{trampoline}{END}", least=100)


def test_threads(record):
    check(record(compile_c("chain.c"), "threaded"), "leaf", rf"(?:{ANY};){{2}}worker;leaf")


INLINED = rf"{START};outer;middle_\[i\];inner_\[i\];leaf;twirl_\[i\]"


def test_inlined_functions(record):
    check(record(compile_c("inlining.c", "-g")), r"twirl_\[i\]", INLINED)


def test_cpp(record):
    check(record(compile_c("methods.cc", "-g", "g++")), "shop::Spin",
          rf"{START};shop::Cart<int>::Total;shop::\(anonymous namespace\)::Price_\[i\];shop::Spin")


def test_rust(record):
    check(record(compile_rust("-g")), "chain::leaf",
          rf"{START};.*;chain::main;<?chain::Cart>?::total;chain::price_\[i\];chain::leaf"
          rf"(?:;{ANY}_\[i\])*")


def test_stripped_functions_are_told_apart_by_their_starts(record, tmp_path):
    program = compile_c("chain.c", "-Wl,--export-dynamic-symbol=outer")
    starts = {name: rf"\[bare\+{start:#x}\]" for name, (start, _) in functions(program).items()}
    tool("strip", program, "-o", tmp_path / "bare")
    check(record(tmp_path / "bare", "plain"), starts["leaf"],
          ";".join([starts["_start"], ".*", starts["main"], "outer", starts["plain"],
                    starts["leaf"]]))


@x86_only
def test_a_symbol_without_a_size_does_not_name_its_neighbour(record, tmp_path):
    program = compile_c("sizeless.c", "-rdynamic")
    hidden = int(re.search(r"(\w+) t hidden", tool("nm", program))[1], 16)
    tool("strip", program, "-o", tmp_path / "x")
    stacks = record(tmp_path / "x")
    stacks.assert_whole()
    for leaf in ("bare", rf"\[x\+{hidden:#x}\]"):
        assert stacks.having(f"^{START};{leaf}{END}").total() > stacks.total() / 10


def test_a_debug_folder(record, tmp_path):
    program = compile_c("inlining.c", "-g")
    stripped = split_debug(program, tmp_path / "x", tmp_path / "debug" / build_id_path(program))
    check(record(stripped, flags=("--debug-dir", tmp_path / "debug")), r"twirl_\[i\]", INLINED)


def test_mini_debug_info(record, tmp_path):
    program = with_mini_debug_info(compile_c("inlining.c", "-g"), tmp_path / "x")
    check(record(program), "leaf", f"{START};outer;leaf")


def test_debuginfod_names_the_samples_from_before_the_download(record, debuginfod, tmp_path):
    program = compile_c("inlining.c", "-g")
    stripped = split_debug(program, tmp_path / "x", tmp_path / "served")
    debuginfod.files[build_id(program)] = (tmp_path / "served").read_bytes()
    stacks = record(stripped, env=os.environ | debuginfod.env)
    check(stacks, r"twirl_\[i\]", INLINED)
    assert not stacks.having(r"\[x\+")


def test_a_debug_file_in_the_container(record, containers, tmp_path):
    program = compile_c("inlining.c", "-g")
    files = {"/app/x": split_debug(program, tmp_path / "x", tmp_path / "debug"),
             f"/usr/lib/debug/{build_id_path(program)}": tmp_path / "debug"}
    one = containers.run(["sh", "-c", "while :; do /app/x; done"], files, busybox=True)
    stacks = record("sleep", 1, flags=("--cgroup", containers.cgroup, "--container", one.id))
    stacks.having(r"leaf|\[x\+").assert_all(rf"{INLINED}{END}|{START};outer;", least=1)
    assert stacks.having(INLINED)


def test_a_huge_binary_keeps_its_stacks_and_names(record, tmp_path):
    """Its DWARF and symbols are followed by gigabytes of zeros, which cost no disk."""
    program = Path(shutil.copy(compile_c("chain.c", "-g"), tmp_path / "x"))
    data = bytearray(program.read_bytes())
    for name in (".debug_info", ".debug_line"):
        _, offset, size = sections(program)[name]
        field = data.rindex(offset.to_bytes(8, "little") + size.to_bytes(8, "little")) + 8
        data[field:field + 8] = (3 << 30).to_bytes(8, "little")
    with program.open("wb") as file:
        file.write(data)
        file.truncate(4 << 30)
    check(record(program, "plain"), "leaf", f"{START};outer;plain;leaf")


GO = r"runtime.goexit;runtime.main;main.main"
GO_CHAIN = rf"{GO};main.\(\*Cart\).Total;main.price_\[i\];main.leaf"


def check_go(stacks, leaf, chain):
    """The runtime's own work on a thread's stack leads back to a goroutine's, beyond any copy."""
    Chains(stacks - stacks.having(r"^\[incomplete[^;]*;runtime.(systemstack|asmcgocall|nanotime1)")
           ).assert_whole()
    stacks.having(f"{leaf}{END}").assert_all(chain + END)


@pytest.mark.parametrize("toolchain", ["debian", "newest"])
@pytest.mark.parametrize("link", ["", "-s -w", "-s -w -linkmode=external"])
def test_go(record, toolchain, link):
    program = compile_go(toolchain, f"-ldflags={link}", cgo="external" in link)
    check_go(record(program, "plain"), "main.leaf", GO_CHAIN)


@x86_only
@pytest.mark.parametrize("toolchain", ["debian", "newest"])
@pytest.mark.parametrize("case, leaf, before, after", [
    ("cgo", "c_leaf", f"main.callC;(?:{ANY};)+", f"runtime.asmcgocall;(?:{ANY};)*c_outer;c_leaf"),
    ("callback", "main.leaf", "main.callBack;.*;runtime.asmcgocall;.*c_outer;fromC;crosscall2;",
     "runtime.cgocallback;.*;main.fromC;main.leaf"),
    ("clock", r"(?:\[vdso\+0x\w+\]|clock_gettime)", f"main.readClock;time.Now;(?:{ANY};)*",
     "time.now;.*"),
], ids=["cgo", "callback", "clock"])
def test_go_across_stacks(record, toolchain, case, leaf, before, after):
    program = compile_go(toolchain, "-ldflags=-w", cgo=True)
    stacks = record(program, case, LONGER).having(leaf + END)
    whole, cut = f"{GO};{before}{after}", CUT + after
    stacks.assert_all(f"{whole}|{cut}")
    # BPF copies the thread's stack until it has the tables, and the goroutine's is not in a copy.
    stacks.assert_all(whole if record.sampler == "bpf" else cut, share=0.75)


@x86_only
@pytest.mark.parametrize("release", ["1.12", "1.15", "1.17"] if MATRIX else ["1.15"])
def test_go_with_an_older_table(record, release):
    program = compile_go(release, "-ldflags=-s -w")
    check_go(record(program, "plain"), "main.leaf", GO_CHAIN)
    # These leave the goroutine's stack without a frame pointer that leads back.
    for case, caller, leaf in [("clock", "readClock;time.Now", r"(?:\[vdso\+|clock_gettime)"),
                               ("system", "readStatistics", "runtime.readmemstats_m")]:
        stacks = record(program, case, LONGER, env=os.environ | {"GOMAXPROCS": "1"}).having(leaf)
        whole = f"{GO};main.{caller};"
        stacks.assert_all(f"{whole}|{CUT}")
        stacks.assert_all(whole if record.sampler == "bpf" else CUT, share=0.75)


# A script's frames that are missing or were read late are marked. Their native frames are whole.
LATE = r"(?:\[incomplete: frames (?:on the heap|read late)\];)?"


def test_perl(record):
    script = "my %h; until ((times)[0] > 0.5) { $h{$_ % 999} = join ',', sort split //, $_ x 9 " \
             "for 1 .. 2000 }"
    stacks = record(need_tool("perl"), "-e", script)
    stacks = stacks.within_copy(record.sampler)
    stacks.assert_all(rf"{LATE}(?!\[incomplete)")
    stacks.having("Perl_pp_").assert_all(f"{LATE}{START};(?:perl_run|perl_parse);")


def test_python(record):
    script = ("import json, re, time\n"
              "while time.process_time() < 0.6:\n"
              "    re.findall('[0-9]+', json.dumps(sorted(range(5000), key=str)))")
    stacks = record("/usr/bin/python3", "-c", script)
    stacks = stacks.within_copy(record.sampler)
    stacks.assert_all(rf"{LATE}(?!\[incomplete)")
    stacks.having("Py_RunMain").assert_all(rf"{LATE}_start;(?:{ANY};){{1,4}}Py_BytesMain;")


def test_redis(record, tmp_path):
    path = tmp_path / "redis.sock"
    server = subprocess.Popen([need_tool("redis-server"), "--port", "0", "--unixsocket", path,
                               "--save", ""], cwd=tmp_path, stdout=subprocess.DEVNULL)
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            wait_for(lambda: probe.connect_ex(str(path)) == 0, "redis")
        stacks = record(need_tool("redis-benchmark"), "-s", path, "-q", "-P", 16, "-n", 100_000,
                        "-r", 10_000, "-t", "set,get,zadd,lpush,hset", flags=("-p", server.pid))
    finally:
        server.kill()
        server.wait()
    stacks = stacks.within_copy(record.sampler)
    stacks.assert_whole()
    stacks.having("processCommand").assert_all(f"{START};aeMain;")
