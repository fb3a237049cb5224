"""The programs of tests/workloads/requests, which publish the request that they work on.

Each has the endpoints /checkout and /cart, which share all their code and take CPU time three to
one. Each runs in a network namespace of its own, so no tracer can reach anything.

    shop = Shop(spawn, tmp_path, "go")
    collector = through_agent(fleet, start_agent, shop)
"""

import functools
import os
import re
import signal
import statistics
import subprocess
import sys
from collections import Counter

from rigs.conda import conda_prefix
from rigs.needs import CACHE, ROOT, need, need_root, need_tool
from rigs.program import BUILD, wait_for
from rigs.stacks import Recorder
from rigs.workloads import SOURCES, compile_c, let_run

SHOPS = SOURCES / "requests"
BUILT = BUILD / "workloads/requests"
SHARES = {"/checkout": 0.75, "/cart": 0.25}
BY_REQUEST = "trace_id,span_id,endpoint"
# Until the kernel has its tables, a stack of Go's that is in C ends at the switch.
HANDLING = r"(main\.)?handle\b|runtime\.asmcgocall"
DDTRACE = "4.16.1"
QUIET_DATADOG = {"DD_TRACE_AGENT_URL": "http://127.0.0.1:1", "DD_SERVICE": "shop",
                 "DD_VERSION": "1.2", "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
                 "DD_REMOTE_CONFIGURATION_ENABLED": "false", "DD_CRASHTRACKING_ENABLED": "false"}


def run(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    need(done.returncode == 0, f"{words[0]} failed: {done.stderr}")


@functools.cache
def go_shop(*flags, go=ROOT / "scripts/go", cgo=False, processor=None):
    """Stripped. `processor` is one of rigs/kernels.py."""
    root = subprocess.check_output([need_tool(str(go)), "env", "GOROOT"], text=True).strip()
    env = os.environ | {"GOROOT": root, "CGO_ENABLED": str(int(cgo)), "GOTOOLCHAIN": "local"}
    if processor:
        env |= {"GOARCH": processor.arch, "CC": f"{processor.name}-linux-gnu-gcc"}
    recipe = f"{root}{flags}{cgo}{processor and processor.arch}"
    program = BUILT / "".join(filter(str.isalnum, recipe)) / "shop"
    run(f"{root}/bin/go", "build", "-buildvcs=false", "-ldflags=-s -w", *flags, "-o", program,
        cwd=SHOPS / "go", env=env)
    return program


def c_shop(compiler="gcc"):
    return compile_c("requests/publisher.c", "-rdynamic", compiler=compiler, name="shop")


def library_shop(*flags, compiler="gcc"):
    """The same program with all of its code, and so its thread-local variable, in a library."""
    library = compile_c("requests/publisher.c", "-shared", "-fPIC", *flags, compiler=compiler,
                        name="libshop.so")
    run(compiler, library, "-o", library.with_name("shop"))
    return library.with_name("shop")


def rust_shop():
    path = os.environ["PATH"]
    found = re.search(r"cargo 1\.(\d+)", subprocess.getoutput("cargo --version"))
    if not found or int(found[1]) < 92:
        path = f"{conda_prefix('rust-1.95', 'rust=1.95')}/bin:{path}"
    run("cargo", "rustc", "--locked", "--target-dir", CACHE / "rust-shop", "--",
        "-Clink-arg=-Wl,--export-dynamic-symbol=otel_thread_ctx_v1", cwd=SHOPS / "rust",
        env=os.environ | {"PATH": path})
    return CACHE / "rust-shop/debug/shop"


def ddtrace_shop():
    folder = CACHE / f"ddtrace-{DDTRACE}-{sys.implementation.cache_tag}"
    if not (folder / "complete").exists():
        run(sys.executable, "-m", "pip", "install", "-q", "--no-compile", "-U", "--target", folder,
            f"ddtrace=={DDTRACE}", "flask~=3.1")
        (folder / "complete").touch()
    return ["env", f"PYTHONPATH={folder}", sys.executable, folder / "bin/ddtrace-run",
            sys.executable, SHOPS / "shop.py"]


COMMANDS = {"go": lambda: [go_shop()], "c": lambda: [c_shop(), "cpu"], "ddtrace": ddtrace_shop,
            "libdatadog": lambda: [rust_shop()]}


class Shop:
    """`command` is a key of COMMANDS, or else words."""

    def __init__(self, spawn, folder, command, **environment):
        need_root()
        words = COMMANDS[command]() if isinstance(command, str) else command
        self.log = folder / f"requests-{len(list(folder.glob('requests-*')))}"
        with self.log.open("w") as log:
            process = spawn("unshare", "-n", "sh", "-c",
                            f'{need_tool("ip")} link set lo up && exec "$@"', "-", *words,
                            stdout=log, env=os.environ | QUIET_DATADOG | environment)
        self.pid = process.pid
        wait_for(lambda: "ready\n" in self.log.read_text() or process.poll() is not None,
                 "the shop to start", 240)
        assert process.poll() is None

    def requests(self):
        return requests_in(self.log.read_text())

    def record(self, file, *arguments, seconds=2, **options):
        """Writes a profile of that much CPU time, and gives what `record` said."""
        recorder = Recorder("-p", self.pid, "-F", 999, *arguments, script=file, **options)
        recorder.words[recorder.words.index("perf-script")] = "pprof"
        with recorder:
            let_run(self.pid, seconds)
        return recorder.stacks.log


def requests_in(log):
    """Gives {trace: (span, endpoint)}."""
    rows = [line.split() for line in log.splitlines()]
    return {row[0]: (row[1], row[2]) for row in rows if len(row) == 3}


def through_agent(fleet, start_agent, shop, *flags, samples=2000):
    """Gives a collector that has that many samples of the shop's requests."""
    collector = fleet.collector()
    agent = start_agent(collector.grpc, "-p", shop.pid, "-F", 999, "--no-memory", *flags).ready()
    wait_for(lambda: collector.folded(query='{trace_id!=""}').total() >= samples, "samples", 240)
    agent.stop()
    os.kill(shop.pid, signal.SIGKILL)
    return collector


def by_group(counts):
    """Adds up folded counts by their first frame, which is what they were grouped by."""
    groups = Counter()
    for stack, count in counts.items():
        groups[stack.split(";")[0] if isinstance(stack, str) else stack[0]] += count
    return groups


def check_split(by_endpoint, least=1000, within=0.03):
    total = sum(by_endpoint[endpoint] for endpoint in SHARES)
    assert total >= least, by_endpoint
    for endpoint, share in SHARES.items():
        assert abs(by_endpoint[endpoint] / total - share) <= within, by_endpoint
    return f"/checkout has {by_endpoint['/checkout'] / total:.1%}"


def check_requests(counts, requests, has_routes=True):
    """Takes counts that are folded BY_REQUEST. Gives them by the endpoint that was served.

    Requests alternate, with other work between them, so a span that had ended would show.
    """
    served, between, handled = Counter(), 0, 0
    for frames, count in counts.items():
        trace, span, endpoint, *_ = *frames, "", ""  # a sample has no frame for what it lacks
        has_ids = re.fullmatch("[0-9a-f]{32}", trace)
        if any("between_requests" in frame for frame in frames):
            assert not has_ids and not SHARES.keys() & frames, frames
            between += count
        elif any(re.match(HANDLING, frame) for frame in frames):
            handled += count
            if has_ids:
                assert requests[trace] == (span, endpoint if has_routes else requests[trace][1])
                served[requests[trace][1]] += count
    # A process's first samples have none.
    assert between > 20 and served.total() > 0.8 * handled, (between, served, handled)
    return served


def check_waits(stacks, requests):
    """Of the mode "sleep", folded BY_REQUEST. A stall lengthens few waits, and moves no median."""
    asleep = by_group({stack: n for stack, n in stacks.counts.items()
                       if stack[-1] == "[sleeping]" and stack[2] in SHARES})
    checkout, cart = ([n for trace, n in asleep.items() if requests[trace][1] == endpoint]
                      for endpoint in SHARES)
    assert min(len(checkout), len(cart)) >= 10, stacks
    assert statistics.median(checkout) > 1.5 * statistics.median(cart) > 0, stacks
    assert not stacks.count(lambda stack: stack[0] in requests and requests[stack[0]] != stack[1:3])
    assert not stacks.count(lambda stack: "between_requests" in stack and stack[2] in SHARES)
