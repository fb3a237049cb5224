"""PHP's stacks, from real interpreters in containers. See rigs/php.py for which."""

import re
import subprocess

import pytest
from rigs.agent import nowhere
from rigs.needs import MATRIX, matrix_only, need_tool
from rigs.php import MODES, USUAL, each, functions, php, start_php, thread_safe_prefix
from rigs.program import brazier, wait_for
from rigs.runtimes import FAST, check_lines, check_share, doctor, only, sample, start_workload
from rigs.stacks import record, record_for
from rigs.workloads import SOURCES, compile_c

LATE = "[incomplete: frames read late]"
NATIVE = r"(?:[^;(]+;)*"
CHAIN = ["{main}", *(f"Shop\\Café::{name}" for name in
                     ("open", "orders", "batches", "items", "{closure}", "__call")),
         *["Shop\\descend"] * 20, "Shop\\work"]

with_and_without_jit = pytest.mark.parametrize("mode", MODES if MATRIX else ["plain", "tracing"])


def matches(pattern):
    return lambda stack: re.search(pattern, ";".join(stack).replace(" (mixed.php)", ""))


def is_exact(stack):
    """With the native frames below and between."""
    return (stack[1] == "_start" and functions(stack) == CHAIN and "execute_ex" not in stack
            and matches(r";zend_execute;{main}.*;zend_generator_resume;\S+orders .*items \S+;"
                        rf"array_map;{NATIVE}zend_call_function;\S+ \(chain.php:39\)")(stack))


def start_chain(containers, version, mode="plain"):
    return start_php(containers, version, "chain.php", "" if mode == "plain" else "jit", mode=mode)


def has_lines(profile, function):
    report = brazier("report", "--stdio", "--sort", "symbol,srcline", profile).stdout
    shares = re.findall(rf"^ *([\d.]+)%.*{function} .*\.php:\d", report, re.M)
    return sum(map(float, shares)) > 1


@each
@with_and_without_jit
def test_known_chain(containers, version, mode, tmp_path):
    container = start_chain(containers, version, mode)
    stacks = sample(container, 0.6, "-o", tmp_path / "out.data")
    check_share(stacks, is_exact)
    assert "PHP: 8." in stacks.log and "not followed" not in stacks.log, stacks.log
    # Compiled code does not keep its place up to date.
    assert has_lines(tmp_path / "out.data", "work") == (mode == "plain")
    if mode == "plain":
        check_lines(tmp_path / "out.data", SOURCES / "php/chain.php")
        assert "[php]" in brazier("report", "--sort", "dso", tmp_path / "out.data").stdout
        assert re.search("named by .*PHP", doctor(container))


@each
@pytest.mark.parametrize("mode", MODES if MATRIX else ["tracing"])
def test_stubs_and_exits_of_compiled_code(containers, version, mode):
    stacks = sample(start_php(containers, version, "mixed.php", "juggling", mode=mode), 0.5)
    check_share(stacks, matches(r"^[^;]+;_start;.*;zend_execute;{main};juggling(;|$)"))


@each
def test_a_pattern_that_is_compiled(containers, version):
    stacks = sample(start_php(containers, version, "mixed.php", "matching"), 0.4)
    check_share(stacks, matches(r"^[^;]+;_start;.*;matching;preg_match;"))
    assert version == "zts" or stacks.having("[regular expression]_[j]") > 0.9, stacks


@each
def test_one_text_in_two_classes(containers, version):
    stacks = sample(start_php(containers, version, "mixed.php", "twins"), 0.4)
    chains = ("hosting;Host::greet", "visiting;Guest::greet", "visiting;Host@anonymous::__invoke")
    check_share(stacks, matches(f";twins;({'|'.join(chains)});spin"))
    assert min(stacks.share(matches(chain)) for chain in chains) > 0.15, stacks


@each
@pytest.mark.parametrize("mode", ["plain", "tracing"] if MATRIX else ["tracing"])
def test_a_fiber_starts_at_its_entry(containers, version, mode):
    if version == "8.0":
        pytest.skip("it has no fibers")
    stacks = sample(start_php(containers, version, "mixed.php", "fibers", mode=mode), 0.4)
    check_share(stacks, lambda stack: "incomplete" not in stack[1] and functions(stack) == (
        ["{main}", "fibers", "spin"] if stack[1] == "_start" else ["baking", "spin"]))
    assert 0.2 < stacks.having("baking (mixed.php)") < 0.8, stacks


def test_a_stack_that_is_too_deep_keeps_its_innermost_frames(containers):
    stacks = sample(start_php(containers, USUAL, "mixed.php", "deep"), 0.3, "--max-stack", 128)
    check_share(stacks, matches(r"^[^;]+;\[incomplete: stack too deep\];deep;deep;.*deep;spin"))


@each
def test_a_blocked_thread(containers, version):
    container = start_php(containers, version, "mixed.php", "waiting")
    wait_for(lambda: "sleep" in open(f"/proc/{container.pid}/wchan").read(), "it to sleep")
    stacks = record("--cgroup", container.cgroup, "-e", "off-cpu", "-d", "300ms")
    check_share(stacks, matches(r"^[^;]+;_start;.*;{main};waiting;sleep;.*on timer"), 1)
    source = (SOURCES / "php/mixed.php").read_text()
    line = source[:source.index("LINE waiting")].count("\n") + 1
    assert re.search(rf"waiting .*mixed.php:{line}\b", brazier("dump", "-p", container.pid).stdout)


@each
def test_the_perf_sampler_names_frames_and_marks_them(containers, version):
    stacks = sample(start_chain(containers, version), 0.6, sampler="perf")
    assert re.search("PHP frames: .*BPF sampler", stacks.log), stacks.log
    if version == "zts":
        check_share(stacks, lambda stack: "on the heap" in stack[1] and not functions(stack), 1)
    else:
        check_share(stacks, lambda stack: stack[1] == LATE and is_exact(stack[1:]), 0.8)


@matrix_only
def test_each_thread_of_a_thread_safe_library_has_its_own_frames(containers):
    runtime, prefix = php("zts"), thread_safe_prefix()
    includes = [f"-I{prefix}/include/php/{part}" for part in ("", "main", "Zend", "TSRM")]
    program = compile_c("php/threads.c", "-D_GNU_SOURCE", *includes, f"-L{prefix}/lib", "-lphp",
                        "-Wl,-rpath,/runtime/lib")
    container = start_workload(containers, ["/threads"], runtime.files | {"/threads": program},
                               runtime.binds | {"/app": SOURCES / "php"})
    stacks = sample(container, 1.5)
    chains = {"threads": [], "hosting": ["{main}", "hosting", "Host::greet", "spin"],
              "juggling": ["{main}", "juggling"]}
    check_share(stacks, lambda s: "incomplete" not in s[1] and functions(s) == chains[s[0]], 0.98)
    assert stacks.threads() == set(chains) and "thread-safe" in stacks.log, stacks


@matrix_only
def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_chain(containers, USUAL).pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, "PHP's frames")


def test_brief_processes_have_their_frames():
    """Each is gone before user space looks at its samples."""
    loop = 'for i in $(seq 60); do "$0" -n "$1"; done >/dev/null'
    stacks = record("-F", 2999, "--", "sh", "-c", loop,
                    need_tool("php8.2"), SOURCES / "php/churn.php")
    stacks = only(stacks, lambda stack: "zend_execute" in stack)
    check_share(stacks, lambda stack: stack[1] == "_start" and functions(stack)[:1] == ["{main}"]
                and "[unknown PHP code]" not in stack)


def test_an_unknown_version_falls_back_to_native_frames(spawn, tmp_path):
    program = tmp_path / "php"
    program.write_bytes(open(need_tool("php8.2"), "rb").read().replace(b"PHP/8.2.", b"PHP/9.9."))
    program.chmod(0o755)
    process = spawn(program, "-n", SOURCES / "php/chain.php", stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    stacks = record_for(process.pid, 0.2, "-p", process.pid, *FAST)
    check_share(stacks, matches(r"incomplete: unsupported runtime.*;zend_execute;execute_ex"), 1)
    for said in (stacks.log, doctor(process)):
        assert re.search(r"PHP 9\.9\.\d+ is not supported, only 8\.0 to 8\.5", said), said
