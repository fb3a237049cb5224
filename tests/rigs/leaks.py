"""The programs of tests/workloads/leaks, which say how much they have leaked."""

import functools
import glob
import os
import subprocess
import sys
import time
from bisect import bisect

from rigs.java import jdk
from rigs.needs import CACHE, ROOT, need, need_tool
from rigs.program import BUILD, wait_for
from rigs.workloads import SOURCES, compile_c

LEAKS = SOURCES / "leaks"
BUILT = BUILD / "workloads/leaks"
LIMIT = 200 << 20  # of a container that is to be killed
ALLOCATORS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
              "mimalloc": "libmimalloc.so.2"}


def library(allocator):
    found = glob.glob(f"/usr/lib/*/{ALLOCATORS[allocator]}")
    need(found, f"needs {allocator}")
    return found[0]


@functools.cache
def go_program(*flags, source=LEAKS / "go", go="go"):
    program = BUILT / "".join(filter(str.isalnum, f"{go}{source.name}{flags}")) / "leak"
    subprocess.run([need_tool(go), "build", "-buildvcs=false", *flags, "-o", program], check=True,
                   cwd=source, env=os.environ | {"GOCACHE": str(CACHE / "go"), "CGO_ENABLED": "0"})
    return program


@functools.cache
def java_classes():
    subprocess.run([need_tool("javac"), "--release", "8", "-nowarn", "-d", BUILT / "java",
                    *LEAKS.glob("*.java")], check=True, capture_output=True)
    return BUILT / "java"


@functools.cache
def command(name):
    """Without the arguments KEEP and PAUSE."""
    BUILT.mkdir(parents=True, exist_ok=True)
    language, _, variant = name.partition("-")
    preload = ["env", f"LD_PRELOAD={library(variant)}"] if variant in ALLOCATORS else []
    if language == "c":
        compiler = "musl-gcc" if variant == "musl" else "gcc"
        return [*preload, compile_c("leaks/leak.c", "-fno-optimize-sibling-calls",
                                    compiler=compiler)]
    if language == "c++":
        return [*preload, compile_c("leaks/leak.cc", compiler="g++")]
    if language == "rust":
        subprocess.run([need_tool("rustc"), "-O", LEAKS / "leak.rs", "-o", BUILT / "leak"],
                       check=True)
        return [BUILT / "leak"]
    if language == "python":
        return [sys.executable, "-B", LEAKS / "leak.py"]
    if language == "go":
        return [go_program("-ldflags=-s -w")]
    release, _, collector = variant.partition("-")
    return [jdk(int(release or 21)) / "bin/java", "-Xmx1g", f"-XX:+Use{collector or 'G1'}GC",
            "-cp", java_classes(), "Leak"]


class Leaker:
    """One that is running, once it is past its start. `spawn` is as the fixture's."""

    def __init__(self, spawn, words, log):
        self.log = log
        with open(log, "w") as out:
            self.process = spawn(*words, stdout=out, stdin=subprocess.PIPE, text=True)
        self.pid = self.process.pid
        wait_for(lambda: len(self.lines()) > 10, "the workload to start")

    def lines(self):
        return [[float(word) for word in line.split()]
                for line in self.log.read_text().split("\n")[:-1] if line[:1].isdigit()]

    def between(self, start, end):
        """The bytes that it remembered in that time, and its longest request."""
        wait_for(lambda: self.lines()[-1][0] > end, "the workload to go on")
        lines = self.lines()
        first, last = (bisect(lines, [moment]) for moment in (start, end))
        rate = (lines[last][1] - lines[first][1]) / (lines[last][0] - lines[first][0])
        return rate * (end - start), max(line[2] for line in lines[first:last + 1])

    def during(self, recorder, seconds):
        """As `between`, for a Recorder that runs that long."""
        with recorder:
            start = time.monotonic()
            time.sleep(seconds)
            end = time.monotonic()
        return self.between(start, end)


def spike_program():
    return compile_c("leaks/spike.c", "-fno-optimize-sibling-calls")


def spike(language):
    """The folders that a container needs of this machine, and a command for it.

    The program keeps some memory and frees more, and then one request takes all that there is.
    """
    words = {"c": lambda: [spike_program()],
             "python": lambda: ["/usr/bin/python3", "-B", LEAKS / "spike.py"],
             "java": lambda: [jdk(21) / "bin/java", "-Xmx2g", "-cp", java_classes(), "Spike"],
             }[language]()
    folders = ["/usr", "/lib", "/lib64", *(str(path.resolve()) for path in (ROOT, BUILD, CACHE))]
    requests = "echo keep; echo unmap; sleep 3; echo export_all"
    return ([folder for folder in dict.fromkeys(folders) if os.path.exists(folder)],
            ["/bin/sh", "-c", f"({requests}) | {' '.join(map(str, words))}"])


def start_spike(containers, language):
    folders, command = spike(language)
    resources = {"memory": {"limit": LIMIT, "swap": LIMIT}}
    return containers.run(command, busybox=True, binds={folder: folder for folder in folders},
                          edit=lambda spec: spec["linux"].update(resources=resources))
