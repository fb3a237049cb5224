"""`brazier stat` and `brazier list`."""

import json
import os
import re
import statistics
import subprocess
from pathlib import Path

import pytest
from rigs.needs import need_kernel, need_root, need_tool
from rigs.program import brazier
from rigs.workloads import compile_c

GETSID = "syscalls:sys_enter_getsid"


@pytest.fixture(autouse=True)
def root():
    need_root()


def fields(text):
    """Gives each line of -x, output by its event."""
    return {line.split(",")[2]: line.split(",") for line in text.splitlines() if "," in line}


def stat(*arguments):
    return fields(brazier("stat", "-x,", *arguments).stderr)


def need_tracepoints():
    need_kernel(GETSID in brazier("list", GETSID).stdout, "system call tracepoints")


def test_it_agrees_with_perf(spawn, tmp_path):
    """Both attach to one shell, which works only while both are counting."""
    need_tracepoints()
    hits, events = compile_c("hits.c"), f"task-clock,page-faults,context-switches,{GETSID}"
    work = f"{hits} touch 20000; {hits} calls 5000; {hits} touch 200 slowly"
    work += f"; {compile_c('split.c')} 0.5"
    for name in ("go", "done"):
        os.mkfifo(tmp_path / name)
    shell = spawn("sh", "-c", f"echo; read _ < go; {work}; echo > done; read _ < go", cwd=tmp_path,
                  stdout=subprocess.PIPE)
    shell.stdout.readline()
    flags = ["stat", "-x,", "-e", events, "-p", shell.pid, "-o"]
    # perf mounts tracefs and leaves it, so it gets a mount namespace of its own.
    brazier(*flags, "ours", need_tool("unshare"), "-m", need_tool("perf"), *flags, "theirs", "--",
            "sh", "-c", "echo > go; cat done", cwd=tmp_path)
    ours, theirs = (fields((tmp_path / name).read_text()) for name in ("ours", "theirs"))
    assert ours[GETSID][0] == theirs[GETSID][0] == "5000"
    for event in events.split(","):
        assert float(ours[event][0]) == pytest.approx(float(theirs[event][0]), rel=0.01), event
        assert ours[event][1] == theirs[event][1] and len(ours[event]) == len(theirs[event])


def test_the_default_table():
    text = brazier("stat", compile_c("split.c"), 0.2).stderr
    assert 190 < float(re.search(r"([\d.]+) msec +task-clock +# +[\d.]+ CPUs utilized", text)[1])
    assert re.search(r"\d+ +page-faults +# +[\d.]+ K?/sec", text), text
    assert re.search(r"(<not supported> +cycles\n|\d +cycles +# +[\d.]+ GHz)", text), text
    assert re.search(r"seconds time elapsed\n\n.* seconds user\n.* seconds sys", text), text


def test_repeats_give_the_mean_and_its_error(tmp_path):
    need_tracepoints()
    script = f"echo >> n; exec {compile_c('hits.c')} calls $(wc -l < n)00"
    run = brazier("stat", "-x,", "-r", 3, "-e", GETSID, "sh", "-c", script, cwd=tmp_path)
    error = statistics.stdev([100, 200, 300]) / 3 ** 0.5 / 200
    assert fields(run.stderr)[GETSID][:4] == ["200", "", GETSID, f"{error:.2%}"]


def test_intervals_add_up():
    need_tracepoints()
    text = brazier("stat", "-I", 100, "--json", "-o", "-", "-e", GETSID, compile_c("hits.c"),
                   "calls", 100, 100).stdout
    lines = [json.loads(line) for line in text.splitlines()]
    assert len(lines) > 1 and sum(int(line["counter-value"]) for line in lines) == 100
    assert [line["interval"] for line in lines] == sorted(line["interval"] for line in lines)


def test_groups_and_modifiers():
    counts = stat("-e", "{faults,minor-faults}:u,faults:k", "-e", "software/config=2/",
                  compile_c("hits.c"), "touch", 1000)
    user, kernel, both = (int(counts[e][0]) for e in ("faults:u", "faults:k", "software/config=2/"))
    assert user >= int(counts["minor-faults:u"][0]) >= 1000 and user + kernel == both


def test_a_running_process_with_its_threads(spawn):
    program = spawn(compile_c("waits.c"), "threads", 1, stdout=subprocess.PIPE)
    program.stdout.readline()
    assert int(stat("-p", program.pid, "sleep", 1)["context-switches"][0]) > 5
    assert int(stat("-t", program.pid, "-d", "200ms")["context-switches"][0]) <= 1


def test_a_container_has_its_limits_and_throttling(containers):
    def limit(spec):
        spec["linux"]["resources"] = {"cpu": {"quota": 2_000, "period": 100_000},
                                      "memory": {"limit": 256 << 20}}

    split = {"/app/split": compile_c("split.c")}
    one = containers.run(["/app/split"], split, edit=limit)
    other = containers.run(["/app/split"], split)
    counts = stat("--cgroup", containers.cgroup, "--container", one.id, "-d", "3s")
    assert 0 < float(counts["task-clock"][5]) < 0.04  # CPUs utilized; the other is not counted
    assert (counts["cpu-limit"][0], counts["memory-limit"][0]) == ("0.02", "256.00")
    assert float(counts["throttled"][0]) > 30 and 0 < float(counts["memory"][0]) < 256
    if Path("/proc/pressure/cpu").exists() and "" in containers.subtree.folders:
        assert float(counts["cpu-pressure"][0]) > 50
    counts = stat("--cgroup", other.cgroup, "-d", "100ms")
    assert (counts["cpu-limit"][0], counts["memory-limit"][0]) == ("<none>", "<none>")


def test_the_commands_status_is_passed_on():
    assert "task-clock" in brazier("stat", "sh", "-c", "exit 7", status=7).stderr


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "say what to count"),
    (["-r", 0, "true"], 2, "-r takes"),
    (["-I", 0, "true"], 2, "-I takes"),
    (["-r", 2, "-I", 100, "true"], 2, "not both"),
    (["-e", "cylces", "true"], 1, "did you mean 'cycles'"),
    (["-e", "{cycles", "true"], 2, "lacks its '}'"),
    (["-e", "cycles,,faults", "true"], 1, "an event's name"),
    (["-e", "off-cpu", "true"], 1, "brazier record"),
    (["-e", "software/config=x/", "true"], 1, "does not give a number"),
    (["/no/such/program"], 1, "cannot run"),
])
def test_misuse(arguments, status, message):
    assert message in brazier("stat", *arguments, status=status).stderr


def test_list_marks_what_stat_cannot_count():
    marks = {line.split()[0]: "not supported" in line
             for line in brazier("list", "hw", "sw", "cache").stdout.splitlines()}
    counts = stat("-e", ",".join(marks), "true")
    assert len(marks) > 50 and not marks["page-faults"]
    assert marks == {event: row[0] == "<not supported>" for event, row in counts.items()}


def test_list_takes_patterns():
    need_tracepoints()
    assert brazier("list", "enter_get?id").stdout.count("[Tracepoint event]") >= 4
    assert "no event matches" in brazier("list", "qqqqqq").stderr


def test_list_shows_a_containers_usdt_probes(containers):
    one = containers.run(["/app/hits", "calls", 1], {"/app/hits": compile_c("hits.c")},
                         env={"WAIT_FOR": "/never"})
    assert "usdt:/app/hits:shop:asked" in brazier("list", "usdt", "--cgroup", one.cgroup).stdout
