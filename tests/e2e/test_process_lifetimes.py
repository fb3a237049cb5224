"""Whole, named stacks while processes, files and containers come and go."""

import os
import shutil
from pathlib import Path

import pytest
from rigs.agent import nowhere
from rigs.needs import need_kernel, need_tool
from rigs.program import BRAZIER, wait_for
from rigs.stacks import Recorder, Stacks, both_samplers, has_chain, record, record_for
from rigs.workloads import compile_c, let_run

# Without these two, /proc/PID/map_files is closed, and files must be found by path.
BY_PATH = ["setpriv", "--bounding-set=-checkpoint_restore,-sys_admin"]
each_way = pytest.mark.parametrize("prefix", [[], BY_PATH], ids=["map_files", "by_path"])


@both_samplers
def test_processes_of_40_ms(sampler):
    loop = f"for i in $(seq 25); do {compile_c('lifetimes.c')} brief 40; done"
    stacks = record("-F", 499, "--", "sh", "-c", loop, sampler=sampler)
    spinning = stacks.count(lambda s: s[1] == "_start" and has_chain(s, "main", "left", "spin"))
    assert spinning > 400, stacks
    assert stacks.whole() >= 0.99, stacks


@pytest.mark.parametrize("turn", ["/app/x brief 8", "cp /app/x /tmp/x; /tmp/x brief 8; rm /tmp/x"],
                         ids=["one_file", "a_new_file_each_time"])
def test_the_agent_names_a_brief_program_that_runs_over_and_over(containers, start_agent, turn):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", 499).ready()
    containers.run(["sh", "-c", f"for i in $(seq 150); do {turn}; done; sleep 2"],
                   {"/app/x": compile_c("lifetimes.c")}, busybox=True).wait()

    def recorded():
        stacks = agent.record("--last", "1m", "--comm", "x")
        return stacks.total > 400 and stacks

    stacks = wait_for(recorded, "its samples")
    assert stacks.whole() >= 0.95 and stacks.having("main", "left", "spin") > 0.75, stacks


@both_samplers
def test_forked_children(sampler):
    stacks = record("-F", 999, "--", compile_c("lifetimes.c"), "forks", 60, sampler=sampler)
    assert stacks.count(lambda s: s[1] == "_start" and has_chain(s, "main", "right")) > 500, stacks
    assert stacks.whole() >= 0.99, stacks


@both_samplers
def test_exec_changes_the_name_and_the_code(sampler):
    script = f"i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; exec {compile_c('split.c')} 0.8"
    stacks = record("-F", 999, "--group-by", "process,thread", "--", "sh", "-c", script,
                    sampler=sampler)
    assert stacks.count(lambda s: s[:2] == ("sh", "sh")) > 20, stacks
    served = stacks.count(lambda s: "serve" in s)
    renamed = stacks.count(lambda s: "serve" in s and s[:3] == ("split", "split", "_start"))
    assert served == renamed > 200, stacks


@both_samplers
def test_a_library_that_replaces_another_at_its_address(sampler):
    first, second = (
        compile_c("plugin.c", "-shared", "-fPIC", f"-DWORK={name}", f"-DFRAME={frame}",
                  name=f"{name}.so")
        for name, frame in (("first", 1000), ("second", 3000)))
    stacks = record("-F", 999, "--", compile_c("lifetimes.c"), "libraries", first, second,
                    sampler=sampler)
    for name in ("first", "second"):
        share = stacks.having("main", "use_library", "entry", name)
        assert share == pytest.approx(0.5, abs=0.1), stacks
    # Whatever was walked by the old library's rules must be marked.
    assert stacks.count(lambda s: s[-1] in ("first", "second")
                        and not s[1].startswith("[incomplete")
                        and not has_chain(s, "main", "use_library", "entry")) == 0, stacks


@both_samplers
@each_way
def test_the_main_thread_has_exited(spawn, sampler, prefix):
    process = spawn(compile_c("lifetimes.c"), "main-exits")
    wait_for(lambda: not Path(f"/proc/{process.pid}/maps").read_text(), "the main thread to exit")
    stacks = record_for(process.pid, 0.3, "-p", process.pid, "-F", 999, sampler=sampler,
                        prefix=prefix)
    assert stacks.having("run_thread", "left", "spin") >= 0.99, stacks
    assert stacks.whole() >= 0.99


@each_way
def test_the_host_has_another_program_at_the_containers_path(containers, prefix):
    path = need_tool("sqlite3")
    container = containers.run([path], {path: compile_c("split.c")})
    stacks = record_for(container.pid, 0.3, "-p", container.pid, "-F", 999, prefix=prefix)
    assert stacks.having("main", "serve") >= 0.99, stacks


@each_way
def test_a_program_that_is_replaced_while_it_runs(containers, prefix):
    container = containers.run(["/app/x"], {"/app/x": compile_c("split.c")})
    (container.root / "app/x").unlink()
    shutil.copy(compile_c("split.c", "-Dserve=impostor"), container.root / "app/x")
    stacks = record_for(container.pid, 0.3, "-p", container.pid, "-F", 999, prefix=prefix)
    assert stacks.having("main", "serve") >= 0.99, stacks


@pytest.mark.parametrize("stand_in", ["nothing", "other file", "FIFO", "link to the host"])
def test_a_library_that_is_gone_is_marked(containers, stand_in):
    container = containers.run(["/app/x"], {"/app/x": compile_c("split.c")})
    let_run(container.pid, 0.05)
    (libc,) = container.root.rglob("libc.so.6")
    original = container.root.parent / "libc-outside"
    os.link(libc, original)  # the very inode, which a path that leads out would find
    libc.unlink()
    libc = libc.with_name("libc.so.6 (deleted)")  # as the kernel now spells the mapping
    if stand_in == "other file":
        shutil.copy(original, libc)
    elif stand_in == "FIFO":
        os.mkfifo(libc)
    elif stand_in == "link to the host":
        libc.symlink_to(original)
    stacks = record_for(container.pid, 0.3, "-p", container.pid, "-F", 999, prefix=BY_PATH)
    assert stacks.share(lambda s: s[1] == "[incomplete: file gone]") == 1, stacks
    assert stacks.share(lambda s: has_chain(s, "main", "serve") and s[2].startswith("[libc")) > 0.97


@each_way
def test_overlayfs(spawn, tmp_path, prefix):
    need_kernel("overlay" in Path("/proc/filesystems").read_text(), "overlayfs")
    # Layers on different file systems are what makes stat and maps disagree.
    script = """set -e; mkdir lower upper work merged; mount -t tmpfs lower lower
        cp "$0" lower/split
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,xino=off overlay merged
        exec merged/split"""
    process = spawn("unshare", "--mount", "sh", "-c", script, compile_c("split.c"), cwd=tmp_path)
    let_run(process.pid, 0.1)
    stacks = record_for(process.pid, 0.3, "-p", process.pid, "-F", 999, prefix=prefix)
    assert stacks.having("main", "serve") >= 0.99, stacks


@both_samplers
def test_a_container_that_is_deleted_during_the_capture(containers, sampler):
    with Recorder("--cgroup", containers.cgroup, "-F", 999, sampler=sampler) as recorder:
        container = containers.run(["/app/x", "brief", "150"], {"/app/x": compile_c("lifetimes.c")})
        container.wait()
        container.remove()
        assert not container.root.exists()
        descriptors = Path(f"/proc/{recorder.process.pid}/fd")
        wait_for(lambda: "/app/x" not in os.popen(f"ls -l {descriptors}").read(),
                 "its files to close")
    stacks = recorder.stacks
    spinning = stacks.count(lambda s: s[1] == "_start" and has_chain(s, "main", "left", "spin"))
    assert spinning > 100, stacks
    assert stacks.count(lambda s: s[0] == "x" and s[1].startswith("[incomplete")) <= 2, stacks


def deny(system_call, error):
    def edit(spec):
        spec["linux"]["seccomp"] = {
            "defaultAction": "SCMP_ACT_ALLOW",
            "syscalls": [{"names": [system_call], "action": "SCMP_ACT_ERRNO", "errnoRet": error}]}
    return edit


def record_inside(containers, sampler="auto", **options):
    container = containers.run(
        ["/brazier", "record", "--sampler", sampler, "-F", "999", "-o", "/tmp/out.folded",
         "/app/x", "0.3"],
        {"/brazier": BRAZIER, "/app/x": compile_c("split.c")}, pod_uid="", **options)
    status = container.wait()
    folded = (container.root / "tmp/out.folded").read_text() if status == 0 else ""
    return Stacks(folded, container.log.read_text())


@pytest.mark.parametrize("sampler, options", [
    ("bpf", {"capabilities": ["BPF", "PERFMON"]}),
    ("perf", {"capabilities": ["PERFMON"]}),
    ("perf", {"capabilities": ["PERFMON"], "edit": deny("openat2", 38)}),
], ids=["bpf", "perf", "without_openat2"])
@pytest.mark.static
def test_inside_a_container(containers, sampler, options):
    stacks = record_inside(containers, sampler, **options)
    assert stacks.having("main", "serve") >= 0.97, stacks
    assert stacks.whole() >= 0.99, stacks


@pytest.mark.static
def test_inside_a_container_that_forbids_perf_events(containers):
    stacks = record_inside(containers, edit=deny("perf_event_open", 1))
    assert "docker run --cap-add PERFMON" in stacks.log


def test_a_parallel_build(tmp_path):
    for number in range(350):
        (tmp_path / f"f{number}.c").write_text(f"int f{number}(int x) {{ return x * {number}; }}\n")
    (tmp_path / "Makefile").write_text(
        "all: $(patsubst %.c,%.o,$(wildcard *.c))\n"
        "%.o: %.c\n\t@gcc -O1 -c $< -o $@.new && mv $@.new $@ && touch $<.done\n")
    # The inner shell reports its children's time, which leaves out the profiler's own.
    script = f"{need_tool('make')} -j2 && cat /proc/$$/stat > stat"
    stacks = record("-F", 999, "--", "sh", "-c", script, cwd=tmp_path)
    ticks = (tmp_path / "stat").read_text().split()[13:17]
    seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    print(f"{stacks.whole():.2%} whole; {stacks.total} samples for {seconds} s")
    assert stacks.whole() >= 0.98, stacks
    assert stacks.total / 999 == pytest.approx(seconds, rel=0.05), stacks.log
