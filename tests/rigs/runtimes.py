"""What the tests of Java, Python and Node have in common."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

from rigs.conda import as_nobody_and_read_only
from rigs.program import BRAZIER, brazier, wait_for
from rigs.stacks import Stacks, record_for

FAST = ("-F", 997)


def sample(container, seconds, *flags, **options):
    return record_for(container.pid, seconds, "--cgroup", container.cgroup, *FAST, *flags,
                      **options)


def sample_settled(container, seconds, profile, *flags):
    """Without the first samples, which are read late, since the kernel has no tables yet."""
    stacks = sample(container, seconds, "-o", profile, *flags)
    fields = "comm,tid,time,event,ip,sym,dso"
    script = brazier("script", "--time", "25%-100%", "-F", fields, profile)
    return Stacks(brazier("fold", "-", input=script.stdout).stdout, stacks.log)


def doctor(container):
    """Its exit status depends on the machine."""
    words = [BRAZIER, "doctor", "-p", str(container.pid)]
    return subprocess.run(words, capture_output=True, text=True).stdout


def only(stacks, test):
    """Narrows the stacks down, and checks that enough are left to judge by."""
    stacks.counts = type(stacks.counts)({s: n for s, n in stacks.counts.items() if test(s)})
    stacks.total = sum(stacks.counts.values())
    assert stacks.total >= 100, stacks
    return stacks


def resident_bytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def forked_child(container):
    words = [*container.runc, "ps", "--format", "json", container.id]
    return next(pid for pid in json.loads(subprocess.check_output(words)) if pid != container.pid)


def start_workload(containers, command, files, binds, edit=as_nobody_and_read_only, **options):
    """Runs it as another user, in a read-only container, and waits until it says "ready"."""
    container = containers.run(command, files, edit=edit, binds=binds, **options)
    wait_for(lambda: "ready" in container.log.read_text() or container.process.poll() is not None,
             "the workload to warm up", 240)
    assert container.process.poll() is None, container.log.read_text()
    return container


def check_lines(profile, source):
    """Each line of the source that ends in "LINE name" has samples under that function."""
    report = brazier("report", "--stdio", "--children", "--sort", "symbol,srcline", profile).stdout
    marks = [(number, found[1]) for number, text in enumerate(source.read_text().splitlines(), 1)
             if (found := re.search(r"LINE (\w+)$", text))]
    assert marks
    for number, name in marks:
        assert re.search(rf"\b{name}\b.* {re.escape(source.name)}:{number}\b", report), report


def check_share(stacks, test, least=0.99):
    """Shows the stacks that fail the test."""
    share = stacks.share(test)
    print(f"{share:.2%} of {stacks.total}")
    print(*(f"{n} {';'.join(s)}" for s, n in stacks.counts.most_common() if not test(s)), sep="\n")
    assert share >= least


def largest_gap(ours, theirs, unless):
    """Between two profilers' shares of either's top functions, with their callees and alone.

    Each gives (functions, count), outermost first. Names that match `unless` are not compared.
    """
    def shares(chains):
        total, own = Counter(), Counter()
        for chain, count in chains:
            total.update(dict.fromkeys(chain, count))
            own[chain[-1]] += count
        return [{name: count / own.total() for name, count in each.items()
                 if not re.search(unless, name)} for each in (total, own)]

    gaps = []
    for what, one, other in zip(("with callees", "alone"), shares(ours), shares(theirs)):
        top = {name for each in (one, other) for name in sorted(each, key=each.get)[-20:]}
        gap, name = max((abs(one.get(name, 0) - other.get(name, 0)), name) for name in top)
        print(f"{what}: at most {100 * gap:.1f} points apart, in {name}: "
              f"{one.get(name, 0):.1%} against {other.get(name, 0):.1%}")
        gaps.append(gap)
    return max(gaps)


def plain(stack):
    """The stack without the marks for compiled, inlined and kernel frames."""
    return tuple(re.sub(r"_\[[ijk]\]$", "", frame) for frame in stack)
