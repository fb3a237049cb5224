"""perf's command lines, with only the program's name changed, beside the real perf's results."""

import os
import re
import subprocess
from collections import Counter

import pytest

from rigs import perf
from rigs.needs import matrix_only, need_kernel, need_root, need_tool
from rigs.program import BRAZIER, brazier
from rigs.workloads import compile_c

READ = "syscalls:sys_enter_read"
# Reads 7 blocks from standard input, and writes them to standard output.
COPY = ["dd", "if=/dev/zero", "of=/dev/null", "bs=77", "count=7", "status=none"]


def counts(text):
    lines = (line.rpartition(" ") for line in text.splitlines())
    return Counter({stack: int(count) for stack, _, count in lines})


def shell(script, folder, prefix=()):
    """Here `perf` is Brazier."""
    run = subprocess.run([*prefix, "bash", "-eo", "pipefail", "-c",
                          f'perf() {{ {BRAZIER} "$@"; }}\n{script}'],
                         cwd=folder, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    return run


def alone(script, folder):
    """In a PID namespace, which holds all that -C and -u can then see."""
    need_root()
    return shell(script, folder, [need_tool("unshare"), "--pid", "--fork", "--kill-child",
                                  "--mount-proc"])


def need_tracepoints():
    need_root()
    need_kernel(READ in brazier("list", READ).stdout, "tracepoints of system calls")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A perf.data of two programs."""
    folder = tmp_path_factory.mktemp("perf")
    program = perf.build_workload(folder, "-O0", "-fno-omit-frame-pointer")
    script = folder / "both"
    script.write_text(f"#!/bin/sh\n{program}\ndd if=/dev/zero of=/dev/null bs=1M count=2000\n")
    script.chmod(0o755)
    return perf.record(folder / "perf.data", script, "-g")


def both(recorded, *words):
    """Each finds perf.data by itself."""
    return (brazier(*words, cwd=recorded.parent).stdout,
            perf.perf(*words, cwd=recorded.parent).decode())


def test_the_tutorials_pipeline(tmp_path):
    need_root()
    run = shell(f"""
        {compile_c("split.c")} 30 >/dev/null & trap 'kill $!' EXIT
        perf record -q -F 99 -g -p $! -- sleep 1
        perf script > out.perf
        perf fold out.perf > out.folded
        perf flame out.folded > out.svg""", tmp_path)
    assert run.stderr == ""
    through_text = counts((tmp_path / "out.folded").read_text())
    direct = counts(re.sub(r"_\[[kj]\]", "", brazier("fold", tmp_path / "brazier.data").stdout))
    [period] = {through_text[stack] / count for stack, count in direct.items()}
    assert through_text.keys() == direct.keys() and period == pytest.approx(1e9 / 99, rel=0.01)
    assert "main" in (tmp_path / "out.svg").read_text()


def test_the_everyday_lines(tmp_path):
    need_root()
    run = shell(f"""
        {compile_c("split.c")} 30 >/dev/null & trap 'kill $!' EXIT
        perf record --call-graph dwarf -p $! sleep 0.3
        perf script --no-inline > script
        perf report -n > report
        perf top -t $! -e cpu-clock -d 0.2 -- sleep 0.7 > top
        perf stat -r 5 true
        perf list > list""", tmp_path)
    said = {name: (tmp_path / name).read_text() for name in ("script", "report", "top", "list")}
    assert " main (" in said["script"] and "(inlined)" not in said["script"]
    assert "Samples  Command" in said["report"] and "page-faults" in said["list"]
    assert said["top"].count("samples of cpu") >= 2 and "(5 runs)" in run.stderr


@pytest.mark.parametrize("flags", [
    ["-F", "comm,tid,time,period,event"], ["-F", "pid,tid,time", "--ns"], ["-F", "comm,period"],
    ["-F", "tid,time", "--comms", "dd"], ["-F", "time", "--time", "10%-50%"],
    ["-F", "time", "--time", "25%/1,25%/4"], ["-F", "time", "--dsos", "two_callers"],
    ["-G", "-F", "time,ip,sym", "-S", "main,spin"]])
def test_script_prints_what_perf_does(recorded, flags):
    """But for the name of the event, and addresses, which are those within each file."""
    ours, theirs = ([re.sub(r" [0-9a-f]{4,} (?=\D)", " ", line).split() for line in
                     text.splitlines()] for text in both(recorded, "script", *flags))
    assert ours == theirs and ours


def test_scripts_stacks_fold_as_perfs_do(recorded):
    ours, theirs = (counts(brazier("fold", "--tid", "--group-by", "thread", input=text).stdout)
                    for text in both(recorded, "script", "-F", "+pid", "--max-stack", "2",
                                     "--dsos", "two_callers", "--no-inline", "--header"))
    assert ours == theirs and any(stack.endswith(";heavy;spin") for stack in ours)


def rows(text):
    return sorted(line.split() for line in text.splitlines() if line.strip("\n ")[:1] not in "#")


@pytest.mark.parametrize("flags", [
    ["-s", "comm"], ["-s", "comm,dso", "--dsos", "two_callers"],
    ["-s", "comm,sym", "--comms", "two_callers", "--dsos", "two_callers"],
    ["-s", "comm", "--time", "0%-50%"], ["-s", "comm,dso", "--dsos", "[kernel.kallsyms],dd"]])
def test_reports_filters_give_perfs_rows(recorded, flags):
    ours, theirs = both(recorded, "report", "-q", "--stdio", "-n", "--no-children", "-g", "none",
                        *flags)
    assert rows(ours) == rows(theirs) != []


def test_a_range_in_seconds_has_both_its_ends(recorded):
    times = both(recorded, "script", "-F", "time", "--ns")[0].replace(":", "").split()
    ours, theirs = both(recorded, "script", "-F", "time", "--time", f"{times[3]},{times[9]}")
    assert ours.split() == theirs.split() and len(ours.split()) == 7
    assert f"they are from {times[0].rstrip('0')}" in brazier(
        "report", recorded, "--time", "1,2", status=1).stderr


@pytest.mark.parametrize("order", ["caller", "callee"])
def test_folded_call_graphs_have_perfs_counts(recorded, order):
    def own_stacks(text):
        found = Counter()
        for count, stack in re.findall(r"^(\d+) (\S+)$", text, re.M):
            # perf gives a caller that has no symbol by its address, and no inlined calls here.
            names = [name for name in stack.split(";") if not re.search(r"^0|\[|__libc", name)]
            found[tuple(names)] += int(count)
        return found

    ours, theirs = both(recorded, "report", "--stdio", "--no-children", "-n", "-g",
                        f"folded,0,{order},count", "-s", "comm,dso", "--dsos", "two_callers")
    assert own_stacks(ours) == own_stacks(theirs) and len(own_stacks(ours)) > 1


def hits(path, event):
    return sum(counts(brazier("fold", path, "-e", event).stdout).values())


def test_a_filter_is_for_the_events_before_it(tmp_path):
    need_tracepoints()
    write = "syscalls:sys_enter_write"
    flags = ["-e", READ, "--filter", "count == 77", "-e", write, "--filter", "fd == 1"]
    brazier("record", *flags, "-o", tmp_path / "a.data", *COPY)
    assert (hits(tmp_path / "a.data", READ), hits(tmp_path / "a.data", write)) == (7, 7)
    flags[-1] = "count != 77"
    ours = brazier("stat", "-x,", *flags, *COPY).stderr
    theirs = perf.perf("stat", "-x,", "--log-fd", 1, *flags, *COPY).decode()
    assert [line.split(",")[:3] for line in ours.splitlines()] == [
        line.split(",")[:3] for line in theirs.splitlines()] == [["7", "", READ], ["0", "", write]]


@pytest.mark.parametrize("flags, message", [
    (["-e", READ, "--filter", "size == 1"], "events/syscalls/sys_enter_read/format"),
    (["-e", "cpu", "--filter", "fd == 1"], "--filter is for tracepoints"),
    (["--filter", "fd == 1", "-e", READ], "comes after -e"),
    (["-e", READ, "--filter", "fd == 1", "--sampler", "bpf"], "leave --sampler out"),
    (["-e", "sched:none*"], "no tracepoint matches"),
    (["-e", "syscalls:*"], "a capture takes 1 to 64 events"),
    (["-C", "0-99999"], "not a CPU that is online"), (["-u", "no one"], "has no user")])
def test_refusals(tmp_path, flags, message):
    need_tracepoints()
    run = subprocess.run([BRAZIER, "record", *flags, "touch", "ran"], cwd=tmp_path, text=True,
                         capture_output=True)
    assert run.returncode != 0 and message in run.stderr and not list(tmp_path.iterdir())


def test_a_pattern_takes_the_tracepoints_that_perf_does(tmp_path):
    need_tracepoints()
    pattern = "syscalls:sys_e*_read*"
    theirs = perf.perf("stat", "-x,", "--log-fd", 1, "-e", pattern, *COPY).decode()
    ours = brazier("stat", "-x,", "-e", pattern, *COPY).stderr
    ours, theirs = ({line.split(",")[2]: int(line.split(",")[0]) for line in text.splitlines()}
                    for text in (ours, theirs))
    assert ours == theirs and len(ours) > 8
    run = brazier("record", "-e", pattern, *COPY, cwd=tmp_path)
    assert hits(tmp_path / "brazier.data", READ) >= ours[READ] > 7
    assert "events had no samples" in run.stderr and len(list(tmp_path.glob("*.svg"))) == 2


def test_a_patterns_events_are_of_one_stretch_of_time(tmp_path):
    need_tracepoints()
    shell("""
        (while sleep 0.01; do echo; done >/dev/null) & trap 'kill $!' EXIT
        perf record -q -e 'syscalls:sys_e*_write*,syscalls:sys_e*_pwrite*' -ip $! -o a.data sleep 1
        """, tmp_path)
    entered, left = (hits(tmp_path / "a.data", f"syscalls:sys_{way}_write")
                     for way in ("enter", "exit"))
    assert entered > 0 and abs(entered - left) <= 1


@pytest.mark.parametrize("event", ["cpu", pytest.param(READ + " -F 99", marks=matrix_only)])
def test_cpus_and_users(tmp_path, event):
    need_tracepoints()
    need_kernel({0, 1} <= os.sched_getaffinity(0), "two CPUs")
    for name in ("zero", "one", "theirs"):
        (tmp_path / name).symlink_to(need_tool("dd"))
    tmp_path.chmod(0o755)
    copy = "if=/dev/zero of=/dev/null bs=1M count=5000000"
    alone(f"""
        taskset -c 0 ./zero {copy} & taskset -c 1 ./one {copy} &
        setpriv --reuid 65534 taskset -c 0 ./theirs {copy} &
        until [[ $(</proc/$!/comm) == theirs ]]; do sleep 0.01; done
        perf record --sampler bpf -e {event} -C 1 -o cpu.folded sleep 0.5
        perf record --sampler bpf -e {event} -u nobody -o user.folded sleep 0.5
        perf record --sampler perf -e {event} -u 65534 -o plain.folded sleep 0.5
        perf record --sampler perf -e {event} -C 0 -p $(jobs -p | paste -sd,) -o both.folded sleep 1
        """, tmp_path)

    def programs(name):
        return {stack.split(";")[0] for stack in counts((tmp_path / f"{name}.folded").read_text())}

    assert programs("cpu") & {"zero", "one", "theirs"} == {"one"}
    assert programs("user") == programs("plain") == {"theirs"}
    assert programs("both") == {"zero", "theirs"}


@pytest.mark.parametrize("flags", [["-d"], ["-dd"], ["-d", "-d", "-d"], ["-e", "task-clock", "-d"]])
def test_stats_details_are_perfs(flags):
    def caches(text):
        return [name for name in re.findall(r"^[^,]*,[^,]*,([\w-]+)", text, re.M)
                if re.match("L1|LLC|.TLB", name)]

    need_root()
    theirs = perf.perf("stat", "-x,", "--log-fd", 1, *flags, "true").decode()
    assert caches(brazier("stat", "-x,", *flags, "true").stderr) == caches(theirs) != []


def test_a_flag_that_we_lack_says_what_to_use():
    assert "perf's --off-cpu is not a flag here: use -e off-cpu" in brazier(
        "record", "--off-cpu", "true", status=2).stderr
    assert "-m is not a flag here: use --memory-limit" in brazier(
        "record", "-g", "-m", "512", "true", status=2).stderr
    assert "perf's" not in brazier("record", "--no-such", "true", status=2).stderr


@pytest.mark.parametrize("command", ["record", "top", "stat", "report", "script", "list"])
def test_every_flag_of_perfs_is_ours_or_has_advice(command):
    def flags(text):
        heads = re.findall(r"^ +(-\w\b|--[\w-]+)(?:, ?(--[\w-]+))?(?:,(--[\w-]+))?", text, re.M)
        return {name for head in heads for name in head if name}

    usage = subprocess.run([need_tool("perf"), command, "-h"], capture_output=True, text=True)
    theirs = flags(usage.stdout + usage.stderr)
    lacking = theirs - flags(brazier(command, "--help").stdout)
    assert len(theirs) > 5 and [flag for flag in sorted(lacking) if f"perf's {flag} is not" not in
                                brazier(command, flag, status=2).stderr] == []
