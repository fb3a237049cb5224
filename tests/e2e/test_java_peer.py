"""Brazier beside async-profiler, on one run of javac."""

import re
import subprocess
import zipfile
from collections import Counter

import pytest
from rigs.java import NEWEST, async_profiler, jdk
from rigs.needs import matrix_only
from rigs.runtimes import plain
from rigs.stacks import Stacks, record

PACKAGES = ("java/util/concurrent/", "java/time/", "java/text/")
# Not main, under which async-profiler writes its own results at exit.
ROOT_METHOD = "com.sun.tools.javac.Main.compile"


def shares(stacks):
    """Of the samples in javac's Java code: those with each method innermost, and anywhere."""
    own, total = Counter(), Counter()
    for stack, count in stacks.counts.items():
        names = [frame.replace("/", ".") for frame in plain(stack)]
        methods = [name for name in names if re.match(r"(com|java|jdk|sun)\.", name)
                   and not re.search(r"\$\$Lambda|LambdaForm\$", name)]
        if ROOT_METHOD in methods:
            own[methods[-1]] += count
            total.update(dict.fromkeys(methods, count))
    return own, {name: 100 * count / total[ROOT_METHOD] for name, count in total.items()}


@matrix_only
@pytest.mark.parametrize("event, theirs", [("cpu", "cpu,interval=1009us"),
                                           ("alloc_space", "alloc,interval=64k,total")])
def test_javac(tmp_path, event, theirs):
    home = jdk(NEWEST)
    with zipfile.ZipFile(home / "lib/src.zip") as archive:
        names = [name for name in archive.namelist() if name.endswith(".java")]
        sources = [archive.extract(name, tmp_path) for name in names
                   if name.removeprefix("java.base/").startswith(PACKAGES)]
    folded = tmp_path / "peer.folded"
    agent = f"-agentpath:{async_profiler()}=start,event={theirs},collapsed,file={folded}"
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:-DebugNonSafepoints", agent]
    ours = record("-e", event, "-F", 997, "--", home / "bin/javac",
                  *(f"-J{flag}" for flag in flags), "-nowarn",
                  "--patch-module", f"java.base={tmp_path}/java.base", "-d", tmp_path / "out",
                  *sources, stdin=subprocess.DEVNULL)
    (tmp_path / "brazier.folded").write_text(
        "".join(f"{';'.join(stack)} {count}\n" for stack, count in ours.counts.items()))
    print(f"{len(sources)} files\n{ours.log}")

    _, our_total = shares(ours)
    # Its allocations end in their class.
    text = folded.read_text()
    peer_own, peer_total = shares(Stacks(text if event == "cpu" else re.sub(r";[^;]* ", " ", text)))
    tops = {"own": [name for name, _ in peer_own.most_common(20)],
            "total": sorted(peer_total, key=peer_total.get)[:-21:-1]}
    worst = 0
    for order, names in tops.items():
        print(f"\nThe top 20 by {order} time: total share in Brazier and in async-profiler")
        for name in names:
            print(f"{our_total.get(name, 0):6.1f} {peer_total[name]:6.1f}  {name}")
            worst = max(worst, abs(our_total.get(name, 0) - peer_total[name]))
    print(f"largest difference: {worst:.2f} points")
    assert ours.whole() >= 0.98, ours
    assert not any("Interpreter" in plain(stack) for stack in ours.counts)
    assert worst <= 3
