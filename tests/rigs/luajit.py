"""LuaJIT from Debian and conda-forge, and the programs in tests/workloads/luajit."""

import re
import shutil
from pathlib import Path

import pytest
from rigs.conda import conda_prefix, system_libraries
from rigs.kernels import ARCH, debian_root
from rigs.needs import MATRIX, need
from rigs.php import system_folders, with_scratch
from rigs.runtimes import plain, start_workload
from rigs.workloads import SOURCES

APP = SOURCES / "luajit"

# By the year of their source. Debian's "luajit" has been OpenResty's fork since trixie.
DEBIAN = {"2022": None, "openresty-2023": ("bookworm", "luajit2"),
          "openresty-2025": ("trixie", "luajit")}
CONDA = {"2025": "luajit=2.1.1744318430", "openresty-2026": "luajit-openresty=2.1_20260415"}
LUAJITS = (*DEBIAN, *CONDA)
USUAL = "2022"

each = pytest.mark.parametrize("version", LUAJITS if MATRIX else [USUAL])
compiled_or_not = pytest.mark.parametrize("jit", ["-jon", "-joff"])


def start_luajit(containers, version, *words, jit="-jon", packages=None):
    """`packages` are bookworm's, and replace the version."""
    if version in CONDA:
        prefix = conda_prefix(f"luajit-{version}", CONDA[version])
        program, binds = "/runtime/bin/luajit", {"/runtime": prefix}
        files = system_libraries(prefix, prefix / "bin/luajit")
    else:
        source = ("bookworm", "luajit", *packages) if packages else DEBIAN[version]
        need(source or shutil.which("luajit"), "needs luajit")
        root = debian_root(source[0], ARCH, *source[1:]) if source else Path("/")
        program, binds, files = "/usr/bin/luajit", system_folders(root), {}
    return start_workload(containers, [program, jit, f"/app/{words[0]}", *words[1:]], files,
                          binds | {"/app": APP})


def start_nginx(containers, suite, workers):
    """On port 8080 of the test's network."""
    root = debian_root(suite, ARCH, "nginx", "libnginx-mod-http-lua", "lua-cjson", "lua-dkjson",
                       "lua-markdown")

    def edit(spec):
        with_scratch(spec)
        spec["linux"]["namespaces"].remove({"type": "network"})

    words = ["/usr/sbin/nginx", "-e", "stderr", "-c", "/app/nginx.conf",
             "-g", f"worker_processes {workers};"]
    return start_workload(containers, words, {}, system_folders(root) | {"/app": APP}, edit=edit)


def functions(stack):
    """Those that are written in Lua."""
    frames = (re.fullmatch(r"(\S+) \(.*(\.lua|nginx\.conf:\d+\))\)", each) for each in plain(stack))
    return [found[1] for found in frames if found]
