"""JavaScript stacks, from real Nodes in containers. See rigs/scripts.py for which."""

import re
import signal

import pytest
from rigs.agent import nowhere
from rigs.binaries import line_of
from rigs.needs import MATRIX
from rigs.program import check_memory, wait_for
from rigs.runtimes import (FAST, check_lines, check_share, doctor, forked_child, only, plain,
                           resident_bytes, sample)
from rigs.scripts import NODES, each, express, start_node, wrong_name
from rigs.stacks import Recorder, both_samplers, record_for
from rigs.workloads import SOURCES, compile_c, let_run

NEWEST = NODES[-1]
CHAIN = ["main", "serve", "each", *["descend"] * 20, "work"]
TIERS = {"default": [], "interpreted": ["--no-opt", "--no-sparkplug"],
         "baseline": ["--no-opt", "--always-sparkplug"]}


def without_maglev(version):
    return ["--no-maglev"] if version.isdigit() and int(version) >= 22 else []


def start_mixed(containers, version, mode):
    """`allocate` keeps its own frame and collects on its own thread, however long it has run."""
    steady = ["--no-turbo-inlining", "--single-threaded-gc", *without_maglev(version)]
    flags = steady if mode == "allocate" else []
    return start_node(containers, version, "mixed.js", mode, flags=flags)


def functions(stack):
    found = (re.fullmatch(r"(.*) \(\w+\.js\)", frame) for frame in plain(stack))
    return [each[1] for each in found if each]


def is_main_thread(stack):
    """A cut stack might be anyone's, so it counts."""
    return stack[1] == "_start" or stack[1].startswith("[incomplete")


def is_exact(stack):
    return stack[1] == "_start" and functions(stack) in (CHAIN, [*CHAIN, "leaf"])


def matches(pattern):
    return lambda stack: re.search(pattern, ";".join(plain(stack)).replace(" (mixed.js)", ""))


@each(NODES)
@pytest.mark.parametrize("tier", TIERS)
def test_known_chain(containers, version, tier, tmp_path):
    no_maglev = without_maglev(version) if tier != "default" else []
    container = start_node(containers, version, "chain.js", flags=TIERS[tier] + no_maglev)
    let_run(container.pid, 0.5)
    stacks = only(sample(container, 1, "-o", tmp_path / "out.data"), is_main_thread)
    check_share(stacks, is_exact)
    leaf = {"default": "_[i]", "interpreted": "", "baseline": "_[j]"}[tier]
    assert stacks.having(f"leaf (chain.js){leaf}") > 0.3, stacks
    assert "warning: JavaScript" not in stacks.log, stacks.log
    check_lines(tmp_path / "out.data", SOURCES / "node/chain.js")


@each(NODES)
def test_perf_sampler_and_doctor(containers, version):
    container = start_node(containers, version, "chain.js")
    let_run(container.pid, 0.5)
    check_share(only(sample(container, 1, sampler="perf"), is_main_thread), is_exact)
    assert "unwinds by JavaScript" in doctor(container)


@each(NODES)
@pytest.mark.parametrize("mode, pattern, least", [
    ("compress", r";compress;.*\(node:zlib\);.*;deflate", 0.5),
    ("search", r";search;.*\[regular expression\]", 0.9),
    ("callback", r";callback;.*JsonStringif.*;calledBack;spin", 0.9),
    ("worker", r"Worker::.*;worker;spin", 0.95),
    ("allocate", r";allocate;.*Heap::.*Garbage", 0.05),
])
def test_mixed_stacks(containers, version, mode, pattern, least):
    container = start_mixed(containers, version, mode)
    let_run(container.pid, 0.3)
    # The first samples are walked late, and lose their names if there has been a collection since.
    stacks = sample(container, 3 if mode == "allocate" else 1)
    check_share(stacks, lambda stack: not stack[1].startswith("[incomplete"))
    assert stacks.share(matches(pattern)) >= least, stacks


@pytest.mark.parametrize("version", ["24", NEWEST])
def test_calls_that_maglev_has_inlined(containers, version, tmp_path):
    container = start_node(containers, version, "mixed.js", "inline", flags=["--max-opt=2"])
    let_run(container.pid, 0.5)
    stacks = only(sample(container, 1, "-o", tmp_path / "out.data"), matches("JsonParser"))
    check_share(stacks, matches(";inline;parse;"))
    assert stacks.having("parse (mixed.js)_[i]") >= 0.99, stacks
    check_lines(tmp_path / "out.data", SOURCES / "node/mixed.js")


@each(NODES)
def test_express_routes_are_told_apart(containers, version):
    stacks = sample(start_node(containers, version, "routes.js", modules=express()), 1)
    for mark, work in (("PACK", "zlibBufferSync"), ("SIGN", "pbkdf2Sync")):
        handler = f"(anonymous) (routes.js:{line_of(SOURCES / 'node/routes.js', mark)})"
        under = stacks.count(matches(f";{work} "))
        assert under > 100, stacks
        routed = matches(f"layer.js.;{re.escape(handler)};(.*;)?{work} ")
        # On a busy machine the first samples are walked late, and may lack names.
        unknown = matches(rf"\[unknown JavaScript code\];(.*;)?{work} ")
        assert stacks.count(lambda stack: routed(stack) or unknown(stack)) == under, stacks
        assert stacks.count(routed) > 0.8 * under, stacks


def test_page_faults(containers):
    container = start_mixed(containers, NEWEST, "allocate")
    stacks = record_for(container.pid, 1, "--cgroup", container.cgroup, "-e", "page-faults")
    check_share(only(stacks, lambda stack: stack[1] == "_start"), matches(";allocate(;|$)"), 0.9)


def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_node(containers, NEWEST, "chain.js").pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, "JavaScript's frames")


@each(NODES)
@both_samplers
def test_churn_gives_no_wrong_name(containers, version, sampler):
    container = start_node(containers, version, "churn.js",
                           flags=["--expose-gc", "--stress-compaction"])
    with Recorder("--cgroup", container.cgroup, "-F", 997, sampler=sampler) as recorder:
        let_run(container.pid, 1)
        before = resident_bytes(recorder.process.pid)
        let_run(container.pid, 10 if MATRIX else 5 if sampler == "perf" else 2)
        check_memory(resident_bytes(recorder.process.pid) - before, 48 << 20)
    stacks = recorder.stacks
    check_share(stacks, lambda stack: not wrong_name(stack), 1)
    names = {name for stack in stacks.counts for name in functions(stack) if name[0] == "f"}
    print(f"{len(names)} functions, {stacks.having('[unknown JavaScript code]'):.1%} unknown")
    assert len(names) > 20, stacks


@each(NODES)
@pytest.mark.parametrize("thread", ["main", "worker"])
def test_a_late_walk_gives_no_wrong_name(containers, version, thread):
    # Lanes that move are rightly left unnamed, and without them a wrong name would not show.
    flags = ["--expose-gc", "--no-compact-code-space"]
    container = start_node(containers, version, "churn.js", thread, flags=flags)
    with Recorder("--cgroup", container.cgroup, "-F", 199, sampler="perf") as recorder:
        let_run(container.pid, 1)
        for _ in range(8):
            recorder.process.send_signal(signal.SIGSTOP)
            let_run(container.pid, 0.3)
            recorder.process.send_signal(signal.SIGCONT)
            let_run(container.pid, 0.05)
    check_share(recorder.stacks, lambda stack: not wrong_name(stack), 1)
    assert recorder.stacks.share(matches("lane")) > 0.3, recorder.stacks


@both_samplers
def test_garbage_in_the_heap(containers, sampler):
    container = start_node(containers, NEWEST, "mixed.js", "scribble")
    wait_for(lambda: "forked" in container.log.read_text(), "the fork")
    stacks = record_for(forked_child(container), 1, "--cgroup", container.cgroup, *FAST,
                        sampler=sampler)
    assert stacks.having("scribble_on_load") > 0.9, stacks


def test_an_unknown_version_that_describes_itself_is_followed(containers):
    """Brazier has no entry for Node 25, whose inlined calls it therefore cannot read."""
    stacks = sample(start_node(containers, "25", "chain.js", flags=["--no-turbo-inlining",
                                                                    "--no-maglev"]), 1)
    check_share(only(stacks, is_main_thread), is_exact)
    assert re.search("JavaScript: V8 14.1\n.*lines and inlining: not read", stacks.log), stacks.log


def test_an_unknown_version_falls_back_to_native_frames(containers):
    container = containers.run(["/node"], {"/node": compile_c("node/other_node.c", "-rdynamic")})
    stacks = sample(container, 0.3)
    check_share(stacks, matches(r"incomplete: unsupported runtime.*;main"))
    assert "V8 99.0 is not supported" in stacks.log
    assert "V8 99.0 is not supported" in doctor(container)
