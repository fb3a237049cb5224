"""Perl from conda-forge and Debian, the programs in tests/workloads/perl, and real ones."""

import fcntl
import re
import shutil
import subprocess
from pathlib import Path

from rigs.conda import conda_prefix, system_libraries
from rigs.kernels import ARCH, debian_root
from rigs.needs import CACHE, need_tool
from rigs.php import system_folders
from rigs.runtimes import start_workload
from rigs.scripts import start
from rigs.workloads import SOURCES

# Debian's 5.36 and 5.40 are stripped programs, and conda-forge's are libraries. All have threads
# but "plain", which is 5.36 too.
PERLS = ("5.32", "5.36", "5.40", "5.44", "plain")
USUAL = "5.36"


def plain_prefix():
    """Builds the least Perl without threads that has List::Util, from Debian's source package."""
    prefix = CACHE / "perl-plain"
    with (CACHE / "perl-plain.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return prefix
        shutil.rmtree(prefix, ignore_errors=True)
        source = prefix / "source"
        source.mkdir(parents=True)
        [archive] = debian_root("bookworm", "source", "perl").glob("*.orig.tar.xz")
        subprocess.run(["tar", "-xf", archive, "-C", source, "--strip-components=1"], check=True)
        for words in (["./Configure", "-des", "-Doptimize=-O1", "-Dprefix=/runtime",
                       "-Dprivlib=/runtime/lib", "-Donlyextensions=List/Util",
                       "-Dstatic_ext=List/Util", "-Dlibs=-lm -lcrypt"], ["make", "-s", "perl"]):
            made = subprocess.run(words, cwd=source, capture_output=True, text=True)
            assert made.returncode == 0, made.stderr[-2000:]
        (prefix / "bin").mkdir()
        subprocess.run(["strip", "-o", prefix / "bin/perl", source / "perl"], check=True)
        (source / "lib").rename(prefix / "lib")
        for name in ("dist/XSLoader/XSLoader.pm", "dist/Exporter/lib/Exporter.pm",
                     "dist/Carp/lib/Carp.pm"):
            if (source / name).exists():
                shutil.copy(source / name, prefix / "lib")
        shutil.rmtree(source)
        (prefix / "complete").touch()
    return prefix


def perl_prefix(version):
    if version == "plain":
        return plain_prefix()
    return conda_prefix(f"perl-{version}", f"perl={version}")


def start_in_debian(containers, root, *words):
    binds = system_folders(root) | {"/app": SOURCES / "perl"}
    return start_workload(containers, ["/usr/bin/perl", *words], {}, binds)


def start_perl(containers, version, script, *words):
    """conda's prefix is bound at its own path too, where its Perl looks for its library."""
    if version in ("5.36", "5.40"):
        need_tool("perl")
        root = Path("/") if version == USUAL else debian_root("trixie", ARCH, "perl")
        return start_in_debian(containers, root, f"/app/{script}", *words)
    prefix = perl_prefix(version)
    modules = prefix.glob("lib/perl5/*/core_perl/auto/threads/threads.so")
    return start(containers, prefix, "bin/perl", "perl", f"/app/{script}", *words,
                 files=system_libraries(prefix, *modules), binds={str(prefix): prefix})


def subs(stack):
    """The names of a stack's Perl frames, without their places."""
    found = (re.fullmatch(r"(.*) \((?:[\w.]+\.p[lm]|eval|-e)(?::\d+)?\)|(eval '...')", frame)
             for frame in stack)
    return [each[1] or each[2] for each in found if each]


def in_debian():
    """Words that run a command with the /usr of a Debian that has some real programs."""
    root = debian_root("bookworm", ARCH, "libmojolicious-perl", "starman", "libperl-critic-perl",
                       "libimage-exiftool-perl")
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /usr && exec "$@"',
            f"{root}/usr"]
