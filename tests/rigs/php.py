"""PHP from conda-forge and Debian, and the programs in tests/workloads/php."""

import fcntl
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from rigs.conda import as_nobody_and_read_only, conda_prefix, system_libraries
from rigs.kernels import ARCH, debian_root
from rigs.needs import CACHE, MATRIX, need, need_tool
from rigs.runtimes import start_workload
from rigs.workloads import SOURCES

# Nobody packages 8.3. "zts" is 8.2 with thread safety, and with the VM that Clang's builds have.
PHPS = ("8.0", "8.1", "8.2", "8.4", "8.5", "zts")
USUAL = "8.2"

each = pytest.mark.parametrize("version", PHPS if MATRIX else [USUAL])

OPCACHE = ("-d", "opcache.enable_cli=1", "-d", "opcache.file_update_protection=0")
MODES = {
    "plain": (),
    "tracing": (*OPCACHE, "-d", "opcache.jit_buffer_size=16M", "-d", "opcache.jit=tracing"),
    "function": (*OPCACHE, "-d", "opcache.jit_buffer_size=16M", "-d", "opcache.jit=function"),
}


class Php(NamedTuple):
    """How a container gets one version."""

    program: str
    flags: tuple
    binds: dict
    files: dict


def system_folders(root):
    """As binds, which give a container the programs of a Debian system."""
    names = ("/usr", "/bin", "/lib", "/lib64")
    return {name: path.resolve() for name in names if (path := root / name[1:]).exists()}


def thread_safe_prefix():
    """Builds the least PHP that has opcache, from Debian's source package."""
    prefix = CACHE / "php-zts"
    with (CACHE / "php-zts.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return prefix
        shutil.rmtree(prefix, ignore_errors=True)
        source = prefix / "source"
        source.mkdir(parents=True)
        [archive] = debian_root("bookworm", "source", "php8.2").glob("*.orig.tar.xz")
        subprocess.run(["tar", "-xf", archive, "-C", source, "--strip-components=1",
                        "--exclude=*.phpt"], check=True)
        for words in (["./configure", "-q", f"--prefix={prefix}", "--disable-all", "--disable-cgi",
                       "--disable-phpdbg", "--without-pcre-jit", "--enable-zts", "--enable-opcache",
                       "--enable-embed=shared", f"CC={need_tool('clang-19')}",
                       "CFLAGS=-O0 -w -fomit-frame-pointer -fvisibility=hidden"],
                      ["make", "-s", f"-j{os.cpu_count()}", "install-cli", "install-modules",
                       "install-sapi", "install-headers"]):
            made = subprocess.run(words, cwd=source, capture_output=True, text=True)
            assert made.returncode == 0, made.stderr[-2000:]
        subprocess.run(["strip", prefix / "bin/php", prefix / "lib/libphp.so"], check=True)
        shutil.rmtree(source)
        (prefix / "complete").touch()
    return prefix


def php(version):
    if version in ("8.2", "8.4"):
        need(version == "8.4" or shutil.which("php8.2"), "needs php8.2")
        root = Path("/") if version == "8.2" else debian_root("trixie", ARCH, "php8.4-cli")
        return Php(f"/usr/bin/php{version}", ("-n", "-d", "zend_extension=opcache"),
                   system_folders(root), {})
    prefix = (thread_safe_prefix() if version == "zts"
              else conda_prefix(f"php-{version}", f"php={version}"))
    modules = list(prefix.glob("lib/php/extensions/*/opcache.so"))  # from 8.5 it is built in
    flags = [f"-dzend_extension=/runtime/{each.relative_to(prefix)}" for each in modules]
    return Php("/runtime/bin/php", ("-n", *flags), {"/runtime": prefix},
               system_libraries(prefix, prefix / "bin/php", *modules))


def with_scratch(spec):
    """An `edit`: it can write only to /tmp, where opcache keeps its lock."""
    as_nobody_and_read_only(spec)
    spec["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})


def start_php(containers, version, script, *words, mode="plain"):
    runtime = php(version)
    return start_workload(
        containers, [runtime.program, *runtime.flags, *MODES[mode], f"/app/{script}", *words],
        runtime.files, runtime.binds | {"/app": SOURCES / "php"}, edit=with_scratch)


def functions(stack):
    """Those that are written in PHP."""
    frames = (re.fullmatch(r"(\S+) \([^;]*\.php.*\)", frame) for frame in stack)
    return [found[1] for found in frames if found]
