"""RabbitMQ under load, as Debian ships it: its stacks, and beside perf with the VM's own help."""

import re
import signal
import subprocess
from collections import Counter

from rigs.erlang import functions
from rigs.needs import matrix_only, need_tool
from rigs.perf import perf
from rigs.rabbitmq import Client, start_rabbitmq
from rigs.runtimes import check_share, only, plain
from rigs.stacks import Recorder
from test_erlang import MAIN, UNKNOWN, is_whole
from test_script_peers import compare

pytestmark = matrix_only

BATCHES = 1000


def test_its_stacks_are_whole(own_network, containers):
    container = start_rabbitmq(containers)
    with Client("orders") as client, Recorder("-p", container.pid, "-F", 997) as recorder:
        client.relay(BATCHES)
    stacks = recorder.stacks
    print(stacks.log)
    check_share(stacks, lambda stack: is_whole(stack) and UNKNOWN not in stack)
    inner = "rabbit_classic_queue_index_v2:publish/8"
    publishing = only(stacks, lambda stack: is_whole(stack) and inner in stack)
    check_share(publishing, lambda stack: re.match(r"proc_lib:\S+ gen_server2:.* rabbit_amqqueue_",
                                                   " ".join(functions(stack))), 1)


def in_compiled_code(names):
    """perf does not quote atoms, and ends each stack in the address to which a process returns."""
    names = [name.lstrip("$").replace("'", "") for name in names if "normal_exit" not in name]
    return (MAIN, *(name for name in names if re.search(r"/\d+$", name)))


def test_beside_perf(own_network, containers, spawn, tmp_path):
    """perf follows frame pointers, which C lacks, so only samples in compiled code can count."""
    container = start_rabbitmq(containers, "+JPperf map")
    with Client("orders") as client:
        client.relay(10)
        peer = spawn(need_tool("perf"), "record", "-qNg", "-e", "cpu-clock:u", "-F", 3989, "-p",
                     container.pid, "-o", tmp_path / "perf.data", stdin=subprocess.DEVNULL)
        with Recorder("-p", container.pid, "-F", 4001) as recorder:
            client.relay(BATCHES)
            peer.send_signal(signal.SIGINT)
        peer.wait()
    ours, theirs = Counter(), Counter()
    for stack, count in recorder.stacks.counts.items():
        if functions(stack)[-1:] == [plain(stack)[-1]]:
            ours[in_compiled_code(functions(stack))] += count
    for text in perf("script", "-i", tmp_path / "perf.data", "-F", "ip,sym").decode().split("\n\n"):
        names = [line.split(None, 1)[1] for line in text.strip().splitlines()]
        if names and re.search(r"/\d+$", names[0]):
            theirs[in_compiled_code(names[::-1])] += 1
    compare(ours, theirs, MAIN)
