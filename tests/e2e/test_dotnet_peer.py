"""Brazier beside perf on one run of a real .NET program, with the runtime's own names for perf."""

import bisect
import re
import signal
import struct
import subprocess
from collections import Counter

import pytest
from rigs import dotnet
from rigs.needs import matrix_only, need_tool
from rigs.perf import perf
from rigs.runtimes import check_share, plain
from rigs.stacks import Recorder, record
from rigs.waiting import running
from rigs.workloads import let_run
from test_dotnet import UNKNOWN

pytestmark = matrix_only


def jitdump_settings(folder):
    """It lists ReadyToRun methods, as a perf map does not. .NET 10 cuts it at a block of stubs."""
    return ["env", "DOTNET_PerfMapEnabled=1", "DOTNET_PerfMapStubGranularity=2",
            f"DOTNET_PerfMapJitDumpPath={folder}"]


def without_brackets(text, pair):
    inner = re.compile(rf"(?<=[\w>\]])\{pair[0]}[^\{pair[0]}\{pair[1]}]*\{pair[1]}")
    while inner.search(text):
        text = inner.sub("", text)
    return text


def our_function(frame):
    """Lambdas and local functions count for their method, since the two name them differently."""
    return re.sub(r"\.\{lambda#\d+\}", "", without_brackets(frame, "<>"))


def runtime_function(text):
    """From "instance void [Assembly] N.Type`1+Inner[int]::Method(int)[OptimizedTier1]"."""
    found = re.search(r"\[[\w. ]+\] (\S+)::([^(]+)\(", text)
    if not found or "IL_STUB" in text:
        return None
    if found[1] == "dynamicClass":
        return found[2]
    types, method = re.sub(r"`\d+", "", without_brackets(found[1], "[]")).split("+"), found[2]
    if re.search(r">d(__\d+)?$", types[-1]):
        other = "" if method == "MoveNext" or method[0] == "<" else f".{method.split('.')[-1]}"
        method = re.sub(r"^<(.*)>d(__\d+)?$", r"\1", types.pop()).replace("-", ".") + other
    method = re.sub(r"^<(.*)>b__[\d_]+", r"\1", method)
    method = re.sub(r"^<(.*)>g__(\w+)\|[\d_]+", r"\1.\2", method).replace("<Main>$", "Main")
    written = (name for name in types if not name.startswith("<>c"))
    return without_brackets(".".join([*written, method]), "<>")


def read_jitdump(folder):
    """Gives (start, end, function) for each method."""
    data, code = next(folder.glob("jit-*.dump")).read_bytes(), []
    at = struct.unpack_from("<I", data, 8)[0]
    while at + 56 < len(data):
        kind, size, start, length = struct.unpack_from("<II24xQQ", data, at)
        name = data[at + 56:data.find(b"\0", at + 56)].decode()
        if kind == 0 and (function := runtime_function(name)):
            code.append((start, start + length, function))
        at += size
    return sorted(code)


def perf_functions(folder):
    code, stacks = read_jitdump(folder), Counter()
    starts = [start for start, _, _ in code]
    for sample in perf("report", "-D", "-i", folder / "perf.data").decode().split("FP chain")[1:]:
        if ": ffffffffffffff80\n" in sample:  # PERF_CONTEXT_KERNEL
            continue
        addresses = (int(word, 16) - 1 for word in re.findall(r"\d: ([0-9a-f]{16})\n", sample))
        found = ((code[bisect.bisect(starts, at) - 1], at) for at in addresses)
        stacks[tuple(name for (start, end, name), at in found if start <= at < end)[::-1]] += 1
    return stacks


def compare(ours, folder):
    """Shares are of the time in user mode.

    perf follows frame pointers, and so loses the whole stack in glibc's send and recv, where the
    server has 8% of its samples.
    """
    managed = re.compile(r"(?!\[|IL_STUB|.*_\[k\]).*(_\[j\]$|\w\.[\w.<])")
    mine, frames = Counter(), 0
    for stack, count in ours.counts.items():
        functions = tuple(map(our_function, plain(filter(managed.match, stack[1:]))))
        frames += len(functions) * count
        if not stack[-1].endswith("_[k]"):
            mine[functions] += count
    unknown = sum(stack.count(UNKNOWN) * count for stack, count in ours.counts.items())
    print(f"\n{ours.total} samples, {ours.whole():.2%} whole, {1 - unknown / frames:.3%} named")
    check_share(ours, lambda stack: not stack[1].startswith("[incomplete"))
    assert unknown < 0.01 * frames

    def shares(stacks):
        own, total = Counter(), Counter()
        for stack, count in stacks.items():
            own.update(dict.fromkeys(stack[-1:], 100 * count / stacks.total()))
            total.update(dict.fromkeys(stack, 100 * count / stacks.total()))
        return {"own": own, "total": total}

    worst = {}
    for (order, theirs), own in zip(shares(perf_functions(folder)).items(), shares(mine).values()):
        print(f"The top 20 by {order} time, in Brazier and in perf")
        top = [name for name, _ in theirs.most_common(20)]
        print(*(f"{own[name]:6.1f} {theirs[name]:6.1f}  {name}" for name in top), sep="\n")
        worst[order] = max(abs(own[name] - theirs[name]) for name in top)
    print("largest differences:", worst)
    assert max(worst.values()) <= 3


def perf_record(folder):
    return [need_tool("perf"), "record", "-qN", "-e", "cpu-clock", "-F", "1009", "-g", "-o",
            folder / "perf.data"]


@dotnet.each
def test_the_compiler(version, tmp_path):
    text = dotnet.SHOP_SOURCE.read_text()
    for i in range(60):
        (tmp_path / f"{i}.cs").write_text(text.replace("namespace Shop", f"namespace Shop{i}"))
    compiler = dotnet.csc(version, "-target:library", "-debug", f"-out:{tmp_path}/out.dll",
                          *tmp_path.glob("*.cs"))
    ours = record("-F", 997, "--", *perf_record(tmp_path), *jitdump_settings(tmp_path), *compiler)
    ours.counts = Counter({stack: n for stack, n in ours.counts.items() if stack[0] != "perf"})
    ours.total = ours.counts.total()
    compare(ours, tmp_path)


@dotnet.each
def test_a_server(version, tmp_path, own_network):
    words = [*jitdump_settings(tmp_path), *dotnet.real_program(dotnet.STORE, version)]
    with running(*words) as server:
        let_run(server.pid, 3)
        # It is still compiling its code anew, so both must see the very same time.
        server.send_signal(signal.SIGSTOP)
        words = [*perf_record(tmp_path), "-p", server.pid, "--", "sh", "-c", "echo started; read _"]
        with running(*words, stdin=subprocess.PIPE) as peer:
            with Recorder("-F", 997, "-p", server.pid) as recorder:
                server.send_signal(signal.SIGCONT)
                let_run(server.pid, 15)
                server.send_signal(signal.SIGSTOP)
            peer.communicate("\n")
    compare(recorder.stacks, tmp_path)


@dotnet.each
@pytest.mark.parametrize("main", ["blocks", "awaits"])
def test_a_server_without_load_only_waits_for_work(version, main, own_network):
    with running(*dotnet.real_program(dotnet.STORE, version), main) as server:
        stacks = record("-e", "off-cpu", "-p", server.pid, "-d", "2s")
    check_share(stacks, lambda stack: "[for work]" in stack or "[run queue]" in stack)
