"""PHP in servers, where code is freed with each request and workers come and go."""

import re
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from rigs import php_servers, servers
from rigs.needs import matrix_only, need_root, need_tool
from rigs.php import functions
from rigs.program import wait_for
from rigs.runtimes import FAST, check_share, largest_gap, only
from rigs.scripts import wrong_name
from rigs.stacks import Recorder, record
from rigs.workloads import SOURCES

UNKNOWN = "[unknown PHP code]"


def get(path):
    with suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{servers.PORT}/{path}", timeout=120).read()


def is_churn(stack):
    chain = r"{main} lane\d( f\d{6}( g\d{6})?)?"
    return stack[1] == "_start" and re.fullmatch(chain, " ".join(functions(stack)))


def in_new_code(stack):
    return any(frame.startswith("lane") for frame in stack)


@pytest.fixture
def start(containers):
    """Starts commands in a cgroup, which is `start.target`, and ends all that is in it."""
    started = []

    def run(words, sampled=True, **options):
        join = containers.subtree.joiner("server" if sampled else "client")
        started.append(subprocess.Popen(words, preexec_fn=join, **options))
        return started[-1]

    run.target = ("--cgroup", f"{containers.cgroup}/server")
    yield run
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("sampler, deploys", [("bpf", False), ("perf", False), ("bpf", True)])
def test_code_that_ends_with_its_request(own_network, spawn, tmp_path, sampler, deploys):
    """Or with a restart of opcache, which then puts the new code just where the old was."""
    (tmp_path / "php.ini").write_text(php_servers.OPCACHE if deploys else "")
    server = spawn(need_tool("php8.2"), "-c", tmp_path, "-q", "-S", f"127.0.0.1:{servers.PORT}",
                   "-t", SOURCES / "php",
                   env={"PHP_INI_SCAN_DIR": "", "DEPLOY": tmp_path if deploys else ""})
    wait_for(lambda: get("churn.php"), "the server")
    with Recorder("-p", server.pid, *FAST, sampler=sampler) as recorder:
        assert all(get("churn.php") for _ in range(250))
    stacks = recorder.stacks
    check_share(stacks, lambda stack: not wrong_name(stack), 1)
    if sampler == "bpf":
        check_share(only(stacks, in_new_code), is_churn)
        assert stacks.having(UNKNOWN) == 0 and len(stacks.counts) > 100, stacks


@matrix_only
@pytest.mark.parametrize("settings", ["", php_servers.JIT], ids=["plain", "jit"])
def test_workers_that_come_and_go(start, tmp_path, settings):
    php_servers.configure(tmp_path, settings)
    start(php_servers.fpm(tmp_path, requests=3))
    with Recorder(*start.target, *FAST) as recorder:
        words = php_servers.client(tmp_path, 5, "/app/churn.php", "")
        assert start(words, sampled=False, stdout=subprocess.DEVNULL).wait() == 0
    assert (tmp_path / "fpm.log").read_text().count("exited with code 0") > 20
    stacks = recorder.stacks
    check_share(stacks, lambda stack: not wrong_name(stack), 1)
    check_share(only(stacks, lambda stack: "zend_execute" in stack),
                lambda stack: stack[1] == "_start" and functions(stack) and UNKNOWN not in stack)


@matrix_only
def test_an_idle_pool_waits_for_work(start, tmp_path):
    php_servers.configure(tmp_path, "")
    start(php_servers.fpm(tmp_path, requests=0))
    words = php_servers.client(tmp_path, 1, "/app/churn.php", "")
    assert start(words, sampled=False, stdout=subprocess.DEVNULL).wait() == 0
    stacks = record(*start.target, "-e", "off-cpu", "-d", "1500ms")
    assert stacks.having("[for work]") > 0.99 and stacks.whole() > 0.99, stacks


@matrix_only
def test_apache_with_php_and_python(own_network, start, tmp_path):
    need_root()
    start(php_servers.apache(tmp_path, servers.PORT))
    wait_for(lambda: get("churn.php") and get("text"), "Apache")
    with Recorder(*start.target, *FAST) as recorder:
        assert all(get("churn.php") and get("text") for _ in range(100))
    stacks = recorder.stacks
    in_php, in_python = stacks.count(is_churn), stacks.count(lambda s: "price (wsgi.py)" in s)
    print(f"{in_php} in PHP and {in_python} in Python, of {stacks.total}; "
          f"{stacks.whole():.2%} whole")
    assert min(in_php, in_python) > 100, stacks
    check_share(stacks, lambda stack: functions(stack) or "application (wsgi.py)" in stack
                or not {"execute_ex", "_PyEval_EvalFrameDefault"} & set(stack))
    assert stacks.whole() >= 0.99 and not stacks.count(wrong_name), stacks
    assert not stacks.count(lambda stack: functions(stack) and "(wsgi.py)" in ";".join(stack))
    idle = record(*start.target, "-e", "off-cpu", "-d", "1500ms")
    assert idle.having("[for work]") > 0.99, idle


@matrix_only
@pytest.mark.parametrize("settings", [php_servers.OPCACHE, php_servers.JIT], ids=["opcache", "jit"])
def test_mediawiki_against_excimer(start, tmp_path, settings):
    php_servers.configure(tmp_path, "")
    php_servers.install_wiki(tmp_path)
    php_servers.configure(tmp_path, settings + "auto_prepend_file=/app/excimer.php\n")
    start(php_servers.fpm(tmp_path, requests=50))

    def browse(seconds):
        words = php_servers.wiki_client(tmp_path, seconds)
        assert start(words, sampled=False, stdout=subprocess.DEVNULL).wait() == 0

    browse(3)
    (tmp_path / "excimer.on").touch()
    # Excimer's CPU clock fires at the kernel's next tick, which takes a request's first
    # milliseconds for later ones. So it is its default, the wall clock, that is compared.
    with (Recorder(*start.target, "-F", 499) as recorder,
          Recorder(*start.target, "-F", 499, "-e", "wall") as wall):
        browse(20)
    stacks = recorder.stacks
    check_share(stacks, lambda stack: "incomplete" not in stack[1])
    named = sum(count * len(functions(stack)) for stack, count in stacks.counts.items())
    unknown = sum(count * stack.count(UNKNOWN) for stack, count in stacks.counts.items())
    print(f"{unknown} of {named} frames unknown")
    assert unknown <= named / 100

    folded = (tmp_path / "excimer.folded").read_text()
    lines = (line.rpartition(" ") for line in folded.splitlines())
    theirs = ((stack.strip(";").split(";"), int(count)) for stack, _, count in lines)
    # Excimer is an object, and has been destroyed by the time that the wiki's own are.
    ours = ((functions(stack), count) for stack, count in wall.stacks.counts.items()
            if "{main} (index.php)" in stack)
    assert largest_gap(ours, theirs, unless="{closure|{main}|^/") <= 0.03
