"""V8's profiles, the text of bcc and DTrace, and the Firefox Profiler's format."""

import json
import os
import subprocess
from collections import Counter

import pytest

from rigs.conda import conda_prefix
from rigs.needs import CACHE, ROOT, matrix_only, need_root, need_tool
from rigs.program import brazier

FIXTURES = ROOT / "tests/fixtures/profiles"
JFR = FIXTURES / "async-profiler.jfr"
PROFILER_CLI = "@firefox-devtools/profiler-cli@0.10.0"


def fold(*arguments, **options):
    lines = brazier("fold", *arguments, **options).stdout.splitlines()
    return {stack: int(count) for stack, _, count in (line.rpartition(" ") for line in lines)}


def test_bccs_profile():
    path = FIXTURES / "bcc-profile.txt"
    assert fold("--all", path) == {
        "cart;[incomplete: missed by bcc]": 5, "cart;main;[unknown];shop::Cart::add": 41,
        "cart_worker;main;entry_point;read;entry_SYSCALL_64_after_hwframe_[k];do_syscall_64_[k];"
        "read_zero_[k];rep_stos_alternative_[k]": 3}
    assert f"Event count (approx.): {49 * (10**9 // 49)}" in brazier("report", path).stdout


@pytest.mark.parametrize("heading, frames", [
    ("by user + kernel stack", ["schedule", "--", "read", "main"]),
    ("by user + kernel stack", ["schedule_[k]", "read", "main"]),
    ("by user + kernel stack", ["#0  0xffff81 schedule+0x5", "--",
                                "#1  0x7f01 read+0x1d (libc.so.6+0xf81d)", "#2  0x40 main+0x1"])])
def test_bccs_ways_to_show_the_kernel(heading, frames):
    text = "".join([f"Tracing off-CPU time (us) of PID 7 {heading}\n\n",
                    *(f"    {frame}\n" for frame in frames), "    -         a (7)\n        90\n"])
    assert fold("--all", "-e", "off-cpu", input=text) == {"a;main;read;schedule_[k];[waiting]": 90}


def test_offcputime_without_a_heading_is_in_microseconds():
    stacks = fold("-e", "off-cpu", FIXTURES / "bcc-offcputime.txt")
    assert [count for stack, count in stacks.items() if "do_nanosleep" in stack] == [935759]


@matrix_only
def test_the_real_offcputime():
    need_root()
    with subprocess.Popen(["/bin/sh", "-c", "while sleep 0.05; do :; done"]) as shell:
        try:
            text = subprocess.check_output([need_tool("offcputime"), "-p", str(shell.pid), "1"])
        finally:
            shell.kill()
    counts = [int(line) for line in text.splitlines() if line.strip().isdigit()]
    assert sum(fold("-e", "off-cpu", input=text.decode()).values()) == sum(counts) > 0


def test_dtrace():
    assert fold(FIXTURES / "dtrace.txt") == {
        "cart;main;__write;sys_syscall;fop_write": 2, "cart;main;0x104d08831;shop::Cart::add": 40,
        "sched": 7}
    key_last = "CPU ID FUNCTION:NAME\n\n       a`f+0x1\n       a`main\n  cart             3\n"
    assert fold(input=key_last) == {"cart;main;f": 3}


@pytest.mark.parametrize("name", ["bcc-profile.txt", "dtrace.txt"])
def test_a_stack_without_its_count_is_left_out_aloud(name):
    text = (FIXTURES / name).read_text()
    run = brazier("fold", input=text[:text.rindex("main") + 4])
    assert "cut short" in run.stderr and "Cart::add" not in run.stdout and "main" in run.stdout


def check_cpuprofile(path):
    """Each function's own samples are those of its nodes."""
    saved = json.loads(path.read_text())
    names = {node["id"]: node["callFrame"]["functionName"] or "(anonymous)"
             for node in saved["nodes"]}
    wanted = Counter(names[node] for node in saved["samples"])
    assert fold(path, "-e", "off-cpu") == {"[for work];[sleeping]":
                                           pytest.approx(wanted.pop("(idle)") * mean(saved), abs=1)}
    own = Counter()
    for stack, count in fold(path, "-e", "cpu").items():
        own[stack.rpartition(";")[2].partition(" (")[0]] += count
    assert own == wanted


def mean(saved):
    return sum(saved["timeDeltas"][1:]) / (len(saved["samples"]) - 1)


def test_a_cpuprofile_of_node(tmp_path):
    (tmp_path / "cart.js").write_text("""
        const add = () => { for (const end = Date.now() + 60; Date.now() < end;); };
        const deep = (n) => (n > 0 ? deep(n - 1) : add());
        setTimeout(() => { add(); deep(400); }, 200);""")
    subprocess.run([need_tool("node"), "--cpu-prof", "--cpu-prof-name=a.cpuprofile", "cart.js"],
                   cwd=tmp_path, check=True)
    check_cpuprofile(tmp_path / "a.cpuprofile")
    stacks = fold(tmp_path / "a.cpuprofile")
    assert any(stack.endswith("(node:internal/timers);(anonymous) (cart.js:4);add (cart.js)")
               for stack in stacks)
    roots = {stack.split(";")[0] for stack in stacks}
    assert "[incomplete: stack too deep]" in roots and "deep (cart.js)" not in roots


def test_a_cpuprofile_keeps_its_files_and_needs_no_samples():
    path = FIXTURES / "node.cpuprofile"
    check_cpuprofile(path)
    assert "/srv/my shop/cart.js" in brazier("convert", path, "--format", "firefox").stdout
    saved = json.loads(path.read_text())
    hits = sum(node["hitCount"] for node in saved["nodes"]
               if node["callFrame"]["functionName"] != "(idle)")
    del saved["samples"], saved["timeDeltas"]
    assert sum(fold("-e", "cpu", input=json.dumps({"profile": saved})).values()) == hits


@pytest.mark.parametrize("change, message", [
    ({"samples": [9]}, "a node is missing"), ({"timeDeltas": [1, 2]}, "do not pair up"),
    ({"nodes": [{"id": 1, "callFrame": {"functionName": "f"}, "children": [1]}]}, "a loop"),
    ({"samples": ["x"]}, "is invalid")])
def test_a_bad_cpuprofile(change, message):
    good = {"nodes": [{"id": 1, "callFrame": {"functionName": "f"}}], "samples": [1],
            "timeDeltas": [1]}
    assert fold(input=json.dumps(good)) == {"f": 1}
    assert message in brazier("fold", input=json.dumps(good | change), status=1).stderr


def firefox_stacks(saved):
    shared, stacks = saved["shared"], Counter()
    for thread in saved["threads"]:
        assert thread["samples"]["time"] == sorted(thread["samples"]["time"])
        for node, weight in zip(thread["samples"]["stack"], thread["samples"]["weight"]):
            names = []
            while node is not None:
                function = shared["frameTable"]["func"][shared["stackTable"]["frame"][node]]
                names.insert(0, shared["stringArray"][shared["funcTable"]["name"][function]])
                node = shared["stackTable"]["prefix"][node]
            stacks[";".join([thread["name"].replace(" ", "_"), *names])] += weight
    return stacks


def without_suffixes(stacks):
    bare = Counter()
    for stack, count in stacks.items():
        bare[stack.replace("_[j]", "").replace("_[i]", "").replace("_[k]", "")] += count
    return bare


@pytest.mark.parametrize("event, weight_type, scale", [
    ("cpu", "samples", 1), ("wall", "tracing-ms", 1000), ("alloc_space", "bytes", 1)])
def test_firefoxs_format_keeps_every_thread_and_weight(event, weight_type, scale):
    text = brazier("convert", JFR, "-e", event, "--format", "firefox").stdout
    saved = json.loads(text)
    assert {thread["samples"]["weightType"] for thread in saved["threads"]} == {weight_type}
    assert {stack: weight * scale for stack, weight in firefox_stacks(saved).items()} == (
        without_suffixes(fold(JFR, "-e", event)))
    assert "writes but does not read" in brazier("fold", input=text, status=1).stderr


@matrix_only
@pytest.mark.parametrize("event, scale", [("cpu", 1), ("wall", 1000)])
def test_the_firefox_profilers_own_code_reads_it(tmp_path, event, scale):
    node, prefix = conda_prefix("node-24", "nodejs=24") / "bin", CACHE / "profiler-cli"
    program = prefix / "node_modules/.bin/profiler-cli"
    environment = os.environ | {"PATH": f"{node}:{os.environ['PATH']}",
                                "PROFILER_CLI_SESSION_DIR": str(tmp_path)}
    if not program.exists():
        subprocess.run(["npm", "install", "--prefix", prefix, PROFILER_CLI], env=environment,
                       check=True)

    def ask(*words):
        return subprocess.check_output([program, *words], env=environment)

    brazier("convert", JFR, "-e", event, "-o", tmp_path / "a.firefox.json")
    wanted, theirs = Counter(), Counter()
    for stack, count in without_suffixes(fold(JFR, "-e", event)).items():
        wanted[stack.partition(";")[0], stack.rpartition(";")[2]] += count
    ask("load", tmp_path / "a.firefox.json")
    try:
        for thread in json.loads(ask("thread", "list", "--json"))["threads"]:
            answer = ask("thread", "functions", "--json", "--thread", thread["threadHandle"])
            for function in json.loads(answer)["functions"]:
                theirs[thread["name"].replace(" ", "_"), function["name"]] += (
                    function["selfSamples"] * scale)
    finally:
        ask("stop")
    assert +theirs == wanted
