"""JDKs from conda-forge and Debian, and the programs in tests/workloads/java."""

import hashlib
import os
import platform
import subprocess
import urllib.request
import zipfile
from pathlib import Path

from rigs.conda import conda_prefix, system_libraries
from rigs.kernels import ARCH, debian_root
from rigs.needs import CACHE, MATRIX
from rigs.program import BUILD
from rigs.runtimes import start_workload
from rigs.workloads import SOURCES, compile_c

RELEASES = (8, 11, 17, 21, 25, 26)
NEWEST = 25  # with long-term support. conda-forge has none after it, so those are Debian's.

MAVEN = "https://repo.maven.apache.org/maven2"
PEER = f"{MAVEN}/tools/profiler/async-profiler/4.1/async-profiler-4.1.jar"
PEER_SHA256 = "5535baa56133628cfffe2f05ca9bfef1fae3d5abe49835447262b1c6da4a9582"

TESTED = RELEASES if MATRIX else (RELEASES[0], NEWEST)


def jdk(release):
    """Gives the JDK's home: JAVA_HOME_17 and the like if set, and otherwise conda-forge's."""
    if f"JAVA_HOME_{release}" in os.environ:
        return Path(os.environ[f"JAVA_HOME_{release}"])
    prefix = conda_prefix(f"openjdk-{release}", f"openjdk={release}",
                          otherwise=f"a JDK in JAVA_HOME_{release}")
    return prefix / "lib/jvm" if (prefix / "lib/jvm").is_dir() else prefix


def fetch_jar(url, sha256):
    jar = CACHE / url.rpartition("/")[2]
    if not jar.exists():
        with urllib.request.urlopen(url, timeout=120) as download:
            jar.write_bytes(download.read())
    assert hashlib.sha256(jar.read_bytes()).hexdigest() == sha256
    return jar


def async_profiler():
    """Gives its library."""
    jar = fetch_jar(PEER, PEER_SHA256)
    machine = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
    name, folder = f"linux-{machine}/libasyncProfiler.so", jar.with_suffix("")
    if not (folder / name).exists():  # a JVM may have it mapped
        zipfile.ZipFile(jar).extract(name, folder)
    return folder / name


def classes():
    """Compiles the workloads once, with the oldest JDK, and gives their folder."""
    sources = sorted((SOURCES / "java").glob("*.java"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    folder = BUILD / "workloads" / digest
    if not folder.exists():
        draft = folder.with_suffix(".new")
        draft.mkdir(parents=True, exist_ok=True)
        subprocess.run([jdk(RELEASES[0]) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", draft,
                        *sources], check=True)
        draft.rename(folder)
    return folder


def jni_library():
    include = jdk(RELEASES[0]) / "include"
    return compile_c("java/mixed_jni.c", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux")


def start_debians(containers, release, words, files):
    """These need the C library of Debian's unstable suite."""
    root = debian_root("sid", ARCH, f"openjdk-{release}-jre-headless")
    binds = {f"/{name}": (root / name).resolve() for name in ("usr", "etc", "lib", "lib64")}
    command = [f"/usr/lib/jvm/java-{release}-openjdk-{ARCH}/bin/java", "-cp", "/app", *words]
    return start_workload(containers, command, files or {}, binds | {"/app": classes()})


def start_java(containers, release, *words, files=None):
    """Runs a workload as another user, in a read-only container, and waits until it has warmed up.

    The JDK is at a path that the host lacks.
    """
    if release > NEWEST and f"JAVA_HOME_{release}" not in os.environ:
        return start_debians(containers, release, words, files)
    home = jdk(release)
    # conda-forge's JDK finds its libraries further up.
    top = next((path for path in (home, *home.parents) if (path / "conda-meta").is_dir()), home)
    system = system_libraries(top, home / "bin/java", *home.glob("**/server/libjvm.so"))
    command = [Path("/jdk") / home.relative_to(top) / "bin/java", "-cp", "/app", *words]
    return start_workload(containers, command, system | (files or {}),
                          {"/jdk": top, "/app": classes()})
