""".NET's stacks, from real runtimes in containers. See rigs/dotnet.py for which."""

import hashlib
import json
import re
import shutil
import signal
from functools import partial

import pytest
from rigs import dotnet
from rigs.agent import nowhere
from rigs.dotnet import NEWEST, SHOP, SHOP_SOURCE, each, start_shop
from rigs.needs import MATRIX, matrix_only
from rigs.program import brazier, wait_for
from rigs.runtimes import FAST, check_lines, check_share, doctor, only, plain, sample
from rigs.scripts import wrong_name
from rigs.stacks import Recorder, Stacks, record, record_for
from rigs.workloads import compile_c, let_run

# The first Serve starts the state machine, which is the second.
CHAIN = ["Program.Main", "Chain.Serve", "Chain.Serve", "Chain.Shelf<TItem>.Each<TKey>",
         "Chain.Serve.{lambda#0}", *["Chain.Descend"] * 20, "Chain.Work", "Chain.Work.Leaf",
         "Program.Spin"]
SETTINGS = {"default": {}, "no tiers": {"TieredCompilation": 0}, "no ReadyToRun": {"ReadyToRun": 0},
            "first tier": {"TC_CallCounting": 0, "OSR_HitLimit": 1000000000, "TieredPGO": 0},
            "writable code": {"EnableWriteXorExecute": 0}}
CHURNS = [(mode, sampler) for mode in ("unload", "dynamic") for sampler in ("bpf", "perf")]
UNKNOWN = "[unknown .NET code]"


def functions(stack):
    return [frame.removeprefix("Shop.") for frame in plain(stack) if frame.startswith("Shop.")]


def is_main_thread(stack):
    """A cut stack might be anyone's, so it counts."""
    return not stack[0].startswith(".NET") or stack[1].startswith("[incomplete")


def is_sound(stack):
    return not stack[1].startswith("[incomplete") and UNKNOWN not in stack


def is_exact(stack, chain=CHAIN):
    return is_sound(stack) and functions(stack) in (chain, chain[:-1], chain[:-2])


def matches(pattern):
    return lambda stack: re.search(pattern, ";".join(plain(stack)).replace("Shop.", ""))


def check_chain(container, tmp_path, lines=True):
    let_run(container.pid, 0.5)
    stacks = only(sample(container, 0.7, "-o", tmp_path / "out.data"), is_main_thread)
    check_share(stacks, is_exact)
    assert stacks.having("Shop.Program.Spin_[j]") > 0.1, stacks
    assert "not followed" not in stacks.log, stacks.log
    if lines:
        check_lines(tmp_path / "out.data", SHOP_SOURCE)
    return stacks


def test_the_compiled_workload_is_of_todays_source():
    assert hashlib.sha256(SHOP_SOURCE.read_bytes()).digest() in (SHOP / "Shop.pdb").read_bytes()


@each
@pytest.mark.parametrize("settings", SETTINGS if MATRIX else ["default"])
def test_known_chain(containers, version, settings, tmp_path):
    stacks = check_chain(start_shop(containers, version, "chain", **SETTINGS[settings]), tmp_path)
    assert f".NET: CoreCLR {version}\n" in stacks.log
    assert "Background JIT thread: " in stacks.log, stacks.log
    assert ".NET frames" not in stacks.log, stacks.log  # as when the kernel refuses the stepper
    brazier("convert", tmp_path / "out.data", "-o", tmp_path / "out.pb.gz")
    own = Stacks(brazier("fold", "--frames", "language", tmp_path / "out.pb.gz").stdout)
    check_share(only(own, matches("Program.Spin")), lambda stack: stack[1].startswith("Shop."), 1)


@each
def test_perf_sampler_and_doctor(containers, version):
    container = start_shop(containers, version, "chain")
    let_run(container.pid, 0.5)
    check_share(only(sample(container, 0.7, sampler="perf"), is_main_thread), is_exact)
    report = doctor(container)
    assert "unwinds by .NET" in report and "not ELF" not in report, report


def test_as_older_kernels_see_it(containers, monkeypatch, tmp_path):
    monkeypatch.setenv("BRAZIER_WITHOUT", "bpf_loop")
    stacks = check_chain(start_shop(containers, NEWEST, "chain"), tmp_path)
    assert ".NET frames" not in stacks.log, stacks.log


MIXED = {  # what all samples under Main have, and then what some do
    "loop": (r"Main;Mixed.Loop(;Program.Spin|;\[[^;]*stub\])?(;[^;.]+)*$", r"Loop;Program.Spin"),
    "library": (r"Main(;Mixed.Library|$)",
                r"Library;(.*;)?System.Collections.Generic.SortedSet<T>.AddIfNotPresent"),
    "funclets": (r"Main;Mixed.Funclets(?!;Mixed.Funclets)", r"Main;Mixed.Funclets;Mixed.Clean",
                 r"Main;Mixed.Funclets;Mixed.Fail;.*;Mixed.Funclets;Mixed.Filter",
                 r"Main;Mixed.Funclets;.*;Mixed.Funclets;Mixed.Handle"),
    "throw": (r"Main(;Mixed.Throw|$)", r"Mixed.Throw;Mixed.Fail;"),
    "callback": (r"Main;Mixed.Sort", r"Mixed.Sort;.*qsort.*;Mixed.Compare;Program.Spin"),
    "stubs": (r"Main;Mixed.Dispatch", r"Dispatch;\[virtual dispatch stub\]",
              r"Dispatch;(Mixed.Part<T>.Keep;)?\[write barrier\]"),
    "allocate": (r"Main;Mixed.Allocate", r"Allocate;(System[^;]*;)*\[garbage collection\]"),
    "emit": (r"Main;Churn.Emit", r"Churn.lane0;Made.Proxy.Forward;(Spinner.Spin;)?Program.Spin"),
}


@each
@pytest.mark.parametrize("mode", MIXED if MATRIX else ["loop", "library", "funclets", "callback"])
def test_mixed_stacks(containers, version, mode):
    settings = {"TieredCompilation": 0} if mode in ("library", "stubs") else {}
    container = start_shop(containers, version, mode, **settings)
    let_run(container.pid, 0.3)
    stacks = only(sample(container, 0.6), is_main_thread)
    always, *sometimes = MIXED[mode]
    if (mode, version) == ("emit", "8"):  # which keeps no metadata for such an assembly
        check_share(stacks, matches(rf"Main;Churn.Emit;Churn.lane0;{re.escape(UNKNOWN)};"))
        return
    check_share(stacks, lambda stack: is_sound(stack) and matches(always)(stack))
    for pattern in sometimes:
        assert stacks.share(matches(pattern)) > 0.01, (pattern, stacks)


@each
def test_a_thread_that_a_collection_stops(containers, version):
    container = start_shop(containers, version, "pause")
    let_run(container.pid, 0.3)
    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "1s")
    only(stacks, lambda stack: stack[0] == "bystander" and stack[-1] == "[sleeping]")
    check_share(stacks, matches(r"Mixed.Bystander;(Mixed.Divide;)?"
                                r"\[waiting for the collector\];.*\[on GC\]"), 0.9)


@matrix_only
@each
def test_the_collectors_threads(containers, version):
    # .NET 8 would otherwise allocate for seconds before its first collection.
    container = start_shop(containers, version, "allocate", gcServer=1, GCgen0size="1000000")
    stacks = sample(container, 0.7)
    check_share(stacks, is_sound)
    noted = float(re.search(r"GC threads: ([\d.]+)%", stacks.log)[1]) / 100
    assert noted == pytest.approx(stacks.share(lambda stack: "GC" in stack[0]), abs=0.01)
    assert noted > 0.1, stacks


@each
@pytest.mark.parametrize("mode, sampler", CHURNS if MATRIX else CHURNS[::3])
def test_churn_gives_no_wrong_name(containers, version, sampler, mode):
    """The recorder is stopped now and then, so that it names code whose place has been taken."""
    container = start_shop(containers, version, mode)
    with Recorder("--cgroup", container.cgroup, *FAST, sampler=sampler) as recorder:
        for _ in range(10 if MATRIX else 2):
            let_run(container.pid, 0.3)
            recorder.process.send_signal(signal.SIGSTOP)
            let_run(container.pid, 0.1)
            recorder.process.send_signal(signal.SIGCONT)
    stacks = recorder.stacks
    check_share(stacks, lambda stack: not wrong_name(stack), 1)
    names = {name for stack in stacks.counts for name in re.findall(r"\bf\d{5}", ";".join(stack))}
    print(f"{len(names)} functions, {stacks.having(UNKNOWN):.1%} unknown")
    assert len(names) > (10 if sampler == "bpf" else 0) and stacks.having(UNKNOWN) > 0, stacks


@each
def test_waits_and_a_dump(containers, version):
    container = start_shop(containers, version, "wait")
    wait_for(lambda: "waiting" in container.log.read_text(), "the threads")
    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "1s")
    planted = (r"Waits.Hold;.*\[on timer\]", r"Waits.Post;.*\[on lock\]",
               r"Main;Waits.Start;.*\[on child\]", r"Waits.Consume;.*\[for work\]")
    for pattern in planted:
        assert stacks.count(lambda s: is_sound(s) and matches(pattern)(s)) > 8e5, (pattern, stacks)
    check_share(stacks, matches(rf"\[for work\]|\[run queue\]|{'|'.join(planted)}"))
    dump = json.dumps(json.loads(brazier("dump", "-p", container.pid, "--json").stdout))
    assert "Shop.Waits.Post" in dump and "Shop.Waits.Hold" in dump, dump


@matrix_only
def test_page_faults(containers):
    container = start_shop(containers, NEWEST, "unload")
    stacks = record_for(container.pid, 0.5, "--cgroup", container.cgroup, "-e", "page-faults")
    check_share(only(stacks, is_main_thread), matches("Main;Churn.Run"))


@matrix_only
def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_shop(containers, NEWEST, "chain").pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, ".NET's frames")


def test_a_pdb_of_another_build_gives_no_lines(containers, tmp_path):
    app = shutil.copytree(SHOP, tmp_path / "app")
    pdb = bytearray((app / "Shop.pdb").read_bytes())
    image = (app / "Shop.dll").read_bytes()
    pdb[pdb.index(image[image.index(b"RSDS") + 4:][:16])] ^= 1
    (app / "Shop.pdb").write_bytes(pdb)
    check_chain(start_shop(containers, NEWEST, "chain", app=app), tmp_path, lines=False)
    report = brazier("report", "--stdio", "--sort", "symbol,srcline", tmp_path / "out.data").stdout
    assert "Program.Spin" in report and "Shop.cs" not in report, report


@matrix_only
@each
@pytest.mark.parametrize("publish", [dotnet.self_contained, dotnet.single_file,
                                     partial(dotnet.single_file, compressed=True)],
                         ids=["self-contained", "single-file", "compressed"])
def test_published_programs(containers, version, publish, tmp_path):
    publish(version, tmp_path / "app")
    start = partial(dotnet.start, containers, dotnet.sdk(version), app=tmp_path / "app")
    container = start(["/app/Shop", "chain"])
    check_chain(container, tmp_path)
    assert "not ELF" not in doctor(container)
    container.remove()
    stacks = only(sample(start(["/app/Shop", "library"], TieredCompilation=0), 0.7), is_main_thread)
    check_share(stacks, is_sound)
    assert stacks.share(matches(MIXED["library"][1])) > 0.1, stacks


def test_an_unknown_version_falls_back_to_native_frames(containers):
    container = containers.run(["/app"], {"/app": compile_c("dotnet/other_runtime.c", "-rdynamic")})
    stacks = sample(container, 0.3)
    check_share(stacks, matches(r"incomplete: unsupported runtime"))
    assert "CoreCLR 99 is not supported" in stacks.log
    assert "CoreCLR 99 is not supported" in doctor(container)


@matrix_only
def test_a_real_runtime_of_an_unknown_version(containers, tmp_path):
    folder = shutil.copytree(dotnet.runtime(NEWEST), tmp_path / "runtime")
    library = next(folder.glob("shared/*/*/libcoreclr.so"))
    library.write_bytes(library.read_bytes().replace(b"@(#)Version 10", b"@(#)Version 99"))
    container = dotnet.start(containers, folder, ["/runtime/dotnet", "/app/Shop.dll", "library"],
                             TieredCompilation=0)
    stacks = sample(container, 0.5)
    assert stacks.having("[incomplete: unsupported runtime]") > 0.1, stacks
    assert "unusable file" not in stacks.folded and "CoreCLR 99 is not" in stacks.log, stacks
