"""-e retained and alloc_space, on programs that say how much they leak. Counts are bytes."""

import json
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from rigs import leaks
from rigs.needs import MATRIX, matrix_only, need_kernel, need_tool
from rigs.program import BRAZIER, brazier, wait_for
from rigs.scripts import node_prefix
from rigs.stacks import Recorder, need_sampler, record
from rigs.workloads import compile_c

SECONDS = 20 if MATRIX else 8


@pytest.fixture(autouse=True)
def probes():
    need_sampler("bpf")
    need_kernel("Go only" not in brazier("list", "retained").stdout, "uprobes in bulk")


@pytest.fixture
def leaker(spawn, tmp_path):
    def start(name, keep=1, pause=200, *more):
        words = [*leaks.command(name), keep, pause, *more]
        return leaks.Leaker(spawn, words, tmp_path / f"{name}-{keep}.log")

    return start


def in_remember(stack):
    return any("remember" in frame for frame in stack)


def programs(quick, rest):
    return [*quick, *(pytest.param(*each, marks=matrix_only) for each in rest)]


@pytest.mark.parametrize("name, pause", programs(
    [("c", 200), ("c++-jemalloc", 200), ("python", 0), ("java", 200), ("go", 100)],
    [("c", 0), ("c-musl", 200), ("c-jemalloc", 200), ("c-jemalloc", 0), ("c-tcmalloc", 200),
     ("c-mimalloc", 200), ("c++", 200), ("c++-tcmalloc", 200), ("rust", 200),
     ("java-8-Parallel", 200), ("java-11-G1", 200), ("java-17-Serial", 200),
     ("java-25-Serial", 200), ("java-25-G1", 200)]))
def test_a_leak_beside_thirty_times_as_much_garbage(leaker, name, pause):
    seconds = 20 if name == "python" else SECONDS  # a window sees a part of one of its requests
    recorders = []
    for keep, length in (0, seconds / 4), (1, seconds):
        program = leaker(name, keep, pause)
        recorders.append(Recorder("-p", program.pid, "-e", "retained", "--group-by", "class"))
        leaked, _ = program.during(recorders[-1], seconds if MATRIX else length)
        program.process.kill()
    other, recorder = recorders
    stacks = recorder.stacks
    print(f"{stacks.share(in_remember):.1%} of {stacks.total / leaked:.2f} of the leak; "
          f"without it, {other.stacks.total / leaked:.3f}")
    assert stacks.share(in_remember) >= 0.8 and stacks.whole() >= 0.99, stacks
    assert stacks.count(in_remember) == pytest.approx(leaked, rel=0.3), stacks
    assert other.stacks.total < leaked / (10 if MATRIX else 40), other.stacks
    assert re.search(r"^retained: about .* to .*This tells who leaks", stacks.log, re.M), stacks
    assert re.search(r"Function\n.*remember", stacks.log), stacks
    classes = {"python": {"Session", "str"},
               "java": {"long[]", "java.util.LinkedList$Node"}}.get(name.split("-")[0])
    if classes:
        assert stacks.share(lambda stack: stack[0].split("=")[-1] in classes) >= 0.8, stacks


@pytest.mark.parametrize("allocator", ["glibc", "musl", *leaks.ALLOCATORS])
def test_few_calls_are_counted_exactly_through_every_function(spawn, allocator):
    built = compile_c("leaks/each_way.c", compiler="musl-gcc" if allocator == "musl" else "gcc")
    env = {"LD_PRELOAD": leaks.library(allocator)} if allocator in leaks.ALLOCATORS else {}
    program = spawn(built, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env)

    def leak():
        print(file=program.stdin, flush=True)
        program.stdout.readline()

    leak()
    with Recorder("-p", program.pid, "-e", "retained") as recorder:
        leak()
    found = Counter()
    for stack, count in recorder.stacks.counts.items():
        found[stack[stack.index("main") + 1]] += count
    ways = ["malloc", "calloc", "realloc", "aligned_alloc", "strdup", "posix_memalign"]
    assert found == {f"by_{way}": 200_000 for way in ways}, recorder.stacks
    assert "retained: 1.1 MiB was" in recorder.stacks.log


@pytest.mark.parametrize("name", ["c", "c-musl"])
def test_mappings_are_counted_exactly(leaker, name):
    program = leaker(name, 1, 4000, "mmap")
    recorder = Recorder("-p", program.pid, "-e", "retained")
    leaked, _ = program.during(recorder, 3)
    assert recorder.stacks.having("main", "remember") == 1, recorder.stacks
    assert recorder.stacks.total == pytest.approx(leaked, rel=0.15), recorder.stacks


def test_a_native_leak_has_pythons_frames(spawn):
    source = """import ctypes, time
def convert(): ctypes.CDLL(None).calloc(100, 100)
print(flush=True)
while True: convert(); time.sleep(0.01)"""
    program = spawn("/usr/bin/python3", "-c", source, stdout=subprocess.PIPE)
    program.stdout.readline()
    stacks = record("-p", program.pid, "-e", "retained", "-d", "3s")
    assert stacks.share(lambda s: "calloc" in s[-1] and "convert (<string>)" in s) > 0.9, stacks


def test_a_command_that_ends_is_shown_as_it_last_was():
    stacks = record("-e", "retained", "--", "sh", "-c", 'timeout 5 "$@" >/dev/null; true', "sh",
                    *leaks.command("c"), 1, 200)
    assert stacks.having("main", "remember") > 0.9, stacks
    assert stacks.total > 5e6 and "as last seen before the process ended" in stacks.log


@pytest.mark.parametrize("name", ["c", "java", "go"])
def test_garbage_is_shared_out_by_its_makers(leaker, name):
    program = leaker(name, 0)
    recorder = Recorder("-p", program.pid, "-e", "alloc_space")
    remembered, _ = program.during(recorder, 4)
    stacks = recorder.stacks
    assert stacks.share(in_remember) == pytest.approx(1 / 31, abs=0.02), stacks
    assert stacks.share(lambda stack: any("scratch" in f for f in stack)) > 0.94, stacks
    if name != "c":
        assert stacks.total == pytest.approx(31 * remembered, rel=0.15), stacks
        return
    low, high = re.search(r"was allocated \((.*) to (.*), from brief", stacks.log).groups()
    assert size(low) <= 31 * remembered <= size(high), stacks


def size(text):
    number, unit = text.split()
    return float(number) * 1024 ** ["B", "KiB", "MiB", "GiB", "TiB"].index(unit)


def code_of(pid, library):
    """The process's own copy of the library's code."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    start, end = re.search(rf"^(\w+)-(\w+) r-xp .*{library}", maps, re.M).groups()
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(int(start, 16))
        return memory.read(int(end, 16) - int(start, 16))


def test_probes_keep_to_the_target_and_go_with_brazier(leaker, spawn):
    target, bystander = leaker("c", 0, 50_000), leaker("c", 1, 50_000)
    clean = code_of(target.pid, "libc")
    recorder = spawn(BRAZIER, "record", "--no-agent", "-p", target.pid, "-e", "retained",
                     "--format", "folded")
    wait_for(lambda: code_of(target.pid, "libc") != clean, "the probes")
    assert code_of(bystander.pid, "libc") == clean
    recorder.send_signal(signal.SIGKILL)
    wait_for(lambda: code_of(target.pid, "libc") == clean, "the probes to go")
    target.between(time.monotonic() - 0.5, time.monotonic())


def test_a_child_is_rid_of_the_probes_that_it_inherits(spawn):
    source = "import os; print(); input(); print(os.fork() or input()); input()"
    parent = spawn("/usr/bin/python3", "-uc", source, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                   text=True)
    parent.stdout.readline()
    clean = code_of(parent.pid, "libc")
    with Recorder("-p", parent.pid, "--no-inherit", "-e", "retained"):
        print(file=parent.stdin, flush=True)
        child = int(parent.stdout.readline())
        wait_for(lambda: code_of(child, "libc") == clean, "the child's probes to go", 10)
        assert code_of(parent.pid, "libc") != clean
    parent.stdin.close()


def test_the_collector_probes_only_what_its_selector_matches(fleet, start_agent, containers):
    collector = fleet.collector()
    start_agent(collector.grpc, "--cgroup", containers.cgroup,
                "--capture-events", "retained").ready()
    cart, other = (containers.run([f"/{name}", 1, 50_000], {f"/{name}": leaks.command("c")[0]})
                   for name in ("cart", "other"))
    wait_for(lambda: cart.log.read_text() and other.log.read_text() and collector.get("agents"),
             "the programs and the agent")
    clean = code_of(cart.pid, "libc")
    order = json.dumps({"query": '{process="cart"}', "event": "retained", "seconds": 20})
    collector.post("captures", order, status=202, headers={"Content-Type": "application/json"})
    wait_for(lambda: code_of(cart.pid, "libc") != clean, "the probes")
    time.sleep(0.5)
    assert code_of(other.pid, "libc") == clean


def refusal(pid, event, *prefix):
    run = subprocess.run([*prefix, BRAZIER, "record", "--no-agent", "-p", str(pid), "-e", event,
                          "-d", "1s", "--format", "folded"],
                         capture_output=True, text=True, timeout=120)
    assert run.returncode == 1 and run.stdout == "", run.stderr
    return run.stderr


def test_what_cannot_be_followed_is_named(spawn, leaker):
    stripped = spawn(compile_c("leaks/leak.c", "-static", "-s"), 1, 1000, stdout=subprocess.PIPE)
    stripped.stdout.readline()
    assert re.search("cannot follow glibc's malloc in leak .*-e resident",
                     refusal(stripped.pid, "retained"))
    plain = leaker("c").pid
    assert re.search("only Go .*-e retained", refusal(plain, "inuse_space"))
    assert "need CAP_SYS_ADMIN" in refusal(plain, "retained", need_tool("setpriv"),
                                           "--bounding-set=-sys_admin")


def test_another_collector_is_named_and_only_native_blocks_count(leaker):
    stacks = record("-p", leaker("java-21-Z").pid, "-e", "retained", "-d", "2s")
    assert "not followed: Java's heap (objects are followed only through" in stacks.log
    assert stacks.count(lambda stack: "AllocTracer" in stack[-1]) == 0, stacks


def test_growth_in_a_heap_that_is_not_followed_is_blamed_on_nobody(spawn):
    source = "const all = []; setInterval(() => all.push(Array(1e4).fill(0.5)), 2); console.log()"
    program = spawn(node_prefix("24") / "bin/node", "-e", source, stdout=subprocess.PIPE)
    program.stdout.readline()
    stacks = record("-p", program.pid, "-e", "retained", "-d", "3s")
    assert "not followed: JavaScript's heap" in stacks.log
    assert stacks.having("[growth that no sample explains]") > 0.8, stacks


def test_redis_overwrites_are_no_leak(spawn, tmp_path):
    """jemalloc marks no free block, and each value is replaced by an equal one."""
    socket = tmp_path / "redis.sock"
    server = spawn(need_tool("redis-server"), "--port", 0, "--unixsocket", socket, "--save", "")
    wait_for(socket.exists, "redis")
    load = ["redis-benchmark", "-s", socket, "-q", "-t", "set", "-r", "20000",
            "-d", "500", "-P", "4"]
    subprocess.run([*load, "-n", "200000"], check=True, capture_output=True)
    spawn(*load, "-l", stdout=subprocess.DEVNULL)
    stacks = record("-p", server.pid, "-e", "retained", "-d", "10s")
    print(stacks)
    assert stacks.total < 20_000 * 600, stacks
