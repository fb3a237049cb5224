"""Erlang from Debian and conda-forge, and the programs in tests/workloads/erlang."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

from rigs.conda import conda_prefix, system_libraries
from rigs.kernels import ARCH, debian_root
from rigs.program import BUILD
from rigs.runtimes import plain, start_workload
from rigs.workloads import SOURCES

# Debian's are stripped: bookworm has OTP 25, and trixie 27. The others are conda-forge's.
ERLANGS = ("bookworm", "25", "26", "trixie", "27", "28", "29")


def prefix_of(version, arch=ARCH):
    if version == "bookworm":
        return debian_root(version, arch, "erlang-base", "elixir", only="^(erlang|elixir)") / "usr"
    if version == "trixie":
        return debian_root(version, arch, "rabbitmq-server") / "usr"
    return conda_prefix(f"erlang-{version}", f"erlang={version}")


def erl(prefix, inside=None):
    """The program that starts a VM and its environment, for a prefix that is mounted `inside`.

    The `erl` script would look for them where they were meant to be installed.
    """
    [programs] = prefix.glob("lib/erlang/erts-*/bin")
    programs = (inside or prefix) / programs.relative_to(prefix)
    return programs / "erlexec", {"ROOTDIR": str(programs.parents[1]), "BINDIR": str(programs),
                                  "EMU": "beam", "PROGNAME": "erl", "HOME": "/", "LANG": "C.UTF-8"}


def on_host(version, arch=ARCH):
    """Words that start a VM outside a container."""
    program, env = erl(prefix_of(version, arch))
    return ["env", *(f"{name}={value}" for name, value in env.items()), program]


def compiled(version, *sources):
    """Gives a folder with those modules, by default the workloads. They are compiled once."""
    version = "bookworm" if version == "trixie" else version  # which cannot run on Debian 12
    sources = sources or sorted((SOURCES / "erlang").glob("*.erl"))
    digest = hashlib.sha256(b"".join(each.read_bytes() for each in sources)).hexdigest()[:12]
    folder = BUILD / "workloads" / digest / f"erlang-{version}"
    if not folder.exists():
        draft = folder.with_suffix(f".{os.getpid()}")
        draft.mkdir(parents=True)
        script = "".join(f'{{ok, _}} = compile:file("{each}", [report, deterministic]), '
                         for each in sources)
        subprocess.run([*on_host(version), "-noshell", "-eval", f"{script}halt()"], cwd=draft,
                       check=True)
        draft.rename(folder)
    return folder


def calling(module, *names):
    """Flags that run `module`:main, with a list of the names if there are any."""
    return ["-noshell", "-run", module, "main", *names]


def system_of(prefix):
    """The `binds` of a container that has all of that Debian."""
    return {"/usr": prefix, "/lib": prefix / "lib", "/lib64": prefix / "lib64"}


def start_erlang(containers, version, *words):
    """The VM is at a path that the host lacks."""
    prefix = prefix_of(version)
    program, env = erl(prefix, Path("/runtime"))
    binds = {"/runtime": prefix, "/app": compiled(version), "/src": SOURCES / "erlang"}
    if version == "trixie":
        files, binds = {}, binds | system_of(prefix)
    else:
        files = system_libraries(prefix, *prefix.glob("lib/erlang/erts-*/bin/*"))
    return start_workload(containers, [program, "-pa", "/app", *words], files, binds, env=env)


def start_elixir(containers, script):
    return start_erlang(containers, "bookworm", "-pa", "/runtime/lib/elixir/lib/elixir/ebin",
                        "-noshell", "-s", "elixir", "start_cli", "-extra", f"/src/{script}")


def functions(stack):
    """The names of a stack's Erlang and Elixir frames."""
    return [frame for frame in plain(stack[1:]) if re.search(r"/\d+$", frame)]
