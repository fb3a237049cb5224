"""Flight recordings, as the JDK's own `jfr` tool reads them."""

import json
import re
import subprocess
from collections import Counter

from rigs.java import NEWEST, classes, jdk

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def record(release, *options, milliseconds=600):
    """Runs tests/workloads/java/Recorded.java."""
    subprocess.run([jdk(release) / "bin/java", *options, "-cp", classes(), "Recorded",
                    str(milliseconds)], check=True, capture_output=True)


def events(path, *types):
    """Gives each type's events. The tool leaves no frame out at this depth."""
    command = [jdk(NEWEST) / "bin/jfr", *(f"-J{option}" for option in QUICK_START), "print",
               "--json", "--stack-depth", "2048", "--events", ",".join(types), path]
    found = {name: [] for name in types}
    for event in json.loads(subprocess.check_output(command))["recording"]["events"]:
        found[event["type"].rpartition(".")[2]].append(event["values"])
    return found


def nanoseconds(duration):
    """From "PT0.03S"."""
    return round(float(re.fullmatch(r"PT([\d.]+)S", duration)[1]) * 1e9)


def java_stack(event):
    """The methods from the outermost, without machine code and the lambdas' generated classes."""
    methods = [frame["method"] for frame in (event["stackTrace"] or {"frames": []})["frames"]]
    names = [f"{method['type']['name'].replace('/', '.')}.{method['name']}"
             for method in reversed(methods) if not method["descriptor"].endswith(")L;")]
    return tuple(name for name in names if "$Lambda" not in name)


def totals(found, weigh=lambda event: 1):
    sums = Counter()
    for event in found:
        sums[java_stack(event)] += weigh(event)
    return +sums
