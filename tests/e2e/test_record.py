"""`brazier record`: its targets, its outputs, and what it says when it cannot."""

import os
import random
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from rigs.needs import need_kernel, need_root, need_tool
from rigs.program import BRAZIER, brazier, wait_for
from rigs.runtimes import only
from rigs.stacks import Recorder, Stacks, both_samplers, has_chain, record, record_for
from rigs.workloads import compile_c, let_run


@both_samplers
def test_one_of_two_containers(containers, sampler):
    wanted = containers.run(["/app/cart"], {"/app/cart": compile_c("split.c")})
    containers.run(["/app/other"], {"/app/other": compile_c("split.c", "-Dserve=intrude")})
    assert not Path("/app/cart").exists()
    stacks = record_for(wanted.pid, 2.5, "--cgroup", containers.cgroup, "--container",
                        wanted.id[:12], "-F", 1999, sampler=sampler)
    assert stacks.share(lambda stack: stack[1] == "_start") >= 0.99, stacks
    assert stacks.having("main", "serve", "heavy", "spin") == pytest.approx(0.75, abs=0.03)
    assert stacks.having("main", "serve", "light", "spin") == pytest.approx(0.25, abs=0.03)
    assert stacks.threads() == {"cart"}
    assert stacks.having("intrude") == 0


def debian_command(name, folder):
    if name == "xz":
        words = random.Random(1).choices([b"ember", b"ash", b"coal", b"flame"], k=300_000)
        (folder / "text").write_bytes(b" ".join(words))
        return [need_tool("xz"), "-k", "-T1", folder / "text"]
    query = ("WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n LIMIT 1800000) "
             "SELECT count(DISTINCT hex(x * 7919 % 10007)) FROM n")
    return [need_tool("sqlite3"), ":memory:", query]


@both_samplers
@pytest.mark.parametrize("name", ["xz", "sqlite3"])
def test_stripped_debian_programs_reach_their_roots(name, sampler, tmp_path):
    stacks = record("-F", 1999, "--", *debian_command(name, tmp_path), sampler=sampler)
    assert stacks.total > 200
    # _start is stripped, but only it calls this.
    assert stacks.share(lambda s: len(s) > 2 and "__libc_start_main" in s[2]) >= 0.99, stacks
    assert stacks.whole() >= 0.99


@both_samplers
def test_process_thread_and_name(containers, spawn, sampler):
    program = compile_c("lifetimes.c")
    join = containers.subtree.joiner()
    process = spawn(program, "threads", preexec_fn=join)
    spawn(compile_c("split.c"), preexec_fn=join)
    tasks = Path(f"/proc/{process.pid}/task")
    left = wait_for(
        lambda: [t.name for t in tasks.iterdir() if (t / "comm").read_text() == "left\n"],
        "the thread")[0]
    for target, threads in [
        (["-p", process.pid], {"left", "right"}),
        (["-t", left], {"left"}),
        (["--comm", "lifetimes", "--cgroup", containers.cgroup], {"left", "right"}),
    ]:
        stacks = record_for(process.pid, 0.4, *target, "-F", 999, sampler=sampler)
        assert stacks.threads() - {"lifetimes"} == threads, stacks
        assert stacks.share(lambda s: has_chain(s, s[0], "spin")) >= 0.98, stacks


@both_samplers
def test_a_container_that_starts_later_is_followed(containers, sampler):
    with Recorder("--cgroup", containers.cgroup, "-F", 999, "--group-by", "container",
                  sampler=sampler) as recorder:
        late = containers.run(["/app/late", "0.5"], {"/app/late": compile_c("split.c")})
        late.wait()
    stacks = recorder.stacks
    served = stacks.count(lambda s: "serve" in s and s[1] == "_start" and late.id[:12] in s[0])
    assert served > 400, stacks
    assert served == stacks.count(lambda s: "spin" in s or "serve" in s), stacks


@pytest.mark.parametrize("controller", ["", "cpu"], ids=["v2", "v1"])
def test_a_container_that_only_one_hierarchy_names(containers, spawn, controller):
    names = [name for name in containers.subtree.folders if controller in name.split(",")]
    need_kernel(names, "that cgroup hierarchy")
    container = "c0ffee" * 10 + "c0de"
    join = containers.subtree.joiner(f"docker/{container}", only=names)
    process = spawn(compile_c("split.c"), preexec_fn=join)
    stacks = record_for(process.pid, 0.2, "-p", process.pid, "--group-by", "container")
    assert stacks.share(lambda stack: container[:12] in stack[0]) == 1, stacks


def test_kernel_frames_follow_user_frames():
    stacks = record("-F", 1999, "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k",
                    "count=1500")
    reading = stacks.share(lambda s: "vfs_read_[k]" in s and "__libc_start_main" in s[2])
    assert reading > 0.8, stacks


def test_the_walk_also_starts_from_a_tracepoint():
    need_root()
    need_kernel("tracefs" in Path("/proc/filesystems").read_text(), "tracefs")
    folder = "/sys/kernel/tracing"
    script = f'mountpoint -q {folder} || mount -t tracefs tracefs {folder} && exec "$@"'
    words = ["unshare", "--mount", "sh", "-c", script, "sh", BRAZIER, "record", "--format",
             "folded", "-e", "sched:sched_process_fork", "--",
             compile_c("lifetimes.c"), "forks", "30"]
    run = subprocess.run(words, capture_output=True, text=True, check=True)
    stacks = Stacks(run.stdout, run.stderr)
    assert stacks.total == 30
    assert stacks.share(lambda stack: stack[1] == "_start" and "main" in stack) == 1, stacks


def test_default_outputs_and_summary(tmp_path):
    need_root()
    run = brazier("record", "-F", 999, compile_c("split.c"), "0.3", cwd=tmp_path)
    assert "spin" in (tmp_path / "brazier.svg").read_text()
    assert Stacks(brazier("fold", tmp_path / "brazier.data").stdout).having("heavy", "spin") > 0.5
    assert all(word in run.stderr.lower() for word in ("samples", "lost", "whole", "named", "spin"))
    assert run.stdout == ""


def test_a_closed_standard_error_costs_no_output(tmp_path):
    need_root()
    reader, writer = os.pipe()
    os.close(reader)
    words = [BRAZIER, "record", "-o", "out.folded", "--", "timeout", "0.5", compile_c("split.c")]
    run = subprocess.run(words, stderr=writer, cwd=tmp_path)
    os.close(writer)
    assert run.returncode == 124 and "serve" in (tmp_path / "out.folded").read_text()


def test_a_commands_status_is_passed_on(tmp_path):
    need_root()
    brazier("record", "-o", tmp_path / "a.folded", "--", "sh", "-c", "exit 7", status=7)
    assert (tmp_path / "a.folded").exists()
    run = brazier("record", "-o", tmp_path / "b.folded", "--", "/no/such/program", status=1)
    assert "cannot run /no/such/program" in run.stderr


def test_an_idle_target_gives_an_empty_profile_and_says_why(spawn, tmp_path):
    need_root()
    idle = spawn("sleep", 100)
    wait_for(lambda: "State:\tS" in Path(f"/proc/{idle.pid}/status").read_text(), "it to sleep")
    # With no PATH there is no sleep program, and none is needed.
    run = brazier("record", "-p", idle.pid, "-g", "-o", tmp_path / "a.svg", "-o",
                  tmp_path / "a.data", "--", "sleep", "0.2", env={"PATH": "/nonexistent"})
    assert "idle" in run.stderr
    assert "<svg" in (tmp_path / "a.svg").read_text()
    assert brazier("convert", tmp_path / "a.data", "-o", "-", "--format", "folded").stdout == ""


def test_a_target_that_exits_ends_the_capture(spawn):
    process = spawn(compile_c("split.c"))
    with Recorder("-p", process.pid, "-F", 999) as recorder:
        let_run(process.pid, 0.2)
        process.send_signal(signal.SIGKILL)
        assert recorder.process.wait(60) == 0
    assert "has ended" in recorder.stacks.log
    # The kernel's work to take the process down has no frames of the program's.
    assert only(recorder.stacks, lambda stack: "do_exit_[k]" not in stack).having("serve") > 0.99


@pytest.mark.parametrize("words, message", [
    ([], "say what to record"),
    (["-p", os.getpid(), "-d", "30"], "give a number and a unit"),
    (["-p", os.getpid(), "-o", "out.png"], "png"),
    (["-p", os.getpid(), "-F", "0"], "from 1 to"),
    (["-p", os.getpid(), "--sampler", "magic"], "auto, bpf or perf"),
])
def test_wrong_usage(words, message, tmp_path):
    assert message in brazier("record", *words, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_an_unknown_container_lists_the_candidates(containers, tmp_path):
    known = containers.run(["/app/split"], {"/app/split": compile_c("split.c")})
    run = brazier("record", "--cgroup", containers.cgroup, "--container", "nope", status=1,
                  cwd=tmp_path)
    assert known.id[:12] in run.stderr


@pytest.mark.parametrize("dropped, named", [("-bpf", "CAP_BPF"), ("-perfmon", "CAP_PERFMON")])
def test_a_missing_capability_is_named(dropped, named, tmp_path):
    need_root()
    words = [need_tool("setpriv"), f"--bounding-set={dropped},-sys_admin", BRAZIER, "record",
             "--sampler", "bpf", "--", "true"]
    run = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path)
    assert run.returncode == 1
    assert f"{named} is missing" in run.stderr


def test_a_user_profiles_their_own_process_without_root():
    need_root()
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    need_kernel(paranoid <= 2, "perf events for ordinary users")
    # A descriptor gets past folders that the user may not enter.
    with open(BRAZIER, "rb") as tool:
        run = subprocess.run(
            [f"/proc/self/fd/{tool.fileno()}", "record", "-F", "999", "--format", "folded", "--",
             "/usr/bin/awk", "BEGIN { for (i = 0; i < 1e7; i++) x += i }"],
            user=65534, group=65534, pass_fds=[tool.fileno()], cwd="/",
            capture_output=True, text=True, check=True)
    stacks = Stacks(run.stdout, run.stderr)
    assert "using the perf sampler" in run.stderr
    assert "per-task clocks" in run.stderr
    assert stacks.share(lambda stack: "__libc_start_main" in ";".join(stack)) >= 0.97, stacks
    assert stacks.whole() >= 0.99, stacks


def test_a_corrupt_binary_costs_only_its_own_names(spawn, containers, tmp_path):
    broken = Path(shutil.copy(compile_c("split.c"), tmp_path / "broken"))
    data = bytearray(broken.read_bytes())
    # The loader reads no section header, so the program still runs.
    (table,) = struct.unpack_from("<Q", data, 0x28)
    data[table:] = random.Random(1).randbytes(len(data) - table)
    broken.write_bytes(data)
    join = containers.subtree.joiner()
    first = spawn(broken, preexec_fn=join)
    spawn(compile_c("split.c"), preexec_fn=join)
    stacks = record_for(first.pid, 0.5, "--cgroup", containers.cgroup, "-F", 999)
    assert stacks.whole() >= 0.99, stacks
    assert stacks.count(lambda s: s[0] == "split" and "serve" in s) > 0
    assert stacks.count(lambda s: s[0] == "broken" and "serve" in s) == 0
    assert stacks.count(lambda s: s[0] == "broken" and s[-1].startswith("[broken+0x")) > 400
    assert stacks.count(lambda s: s[0] == "broken" and "__libc_start_main" in str(s[2:3])) > 400
