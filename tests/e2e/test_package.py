"""What scripts/package and `cmake --install` make. tests/packages installs it in a fresh Debian."""

import filecmp
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from rigs.cluster import kubernetes_tools
from rigs.dist import output
from rigs.needs import ROOT, need_tool
from rigs.program import BUILD, brazier

pytestmark = pytest.mark.static

NOTICES = "share/doc/brazier/THIRD-PARTY-NOTICES"


def files_under(top):
    return {str(path.relative_to(top)) for path in top.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def usr(dist, tmp_path_factory):
    """The .deb's /usr."""
    folder = tmp_path_factory.mktemp("deb")
    output("dpkg-deb", "--extract", dist.deb, folder)
    return folder / "usr"


@pytest.fixture(scope="module")
def flags():
    """Each command's flags, read more crudely than the generators do."""
    commands = re.findall(r"^  (\S+)", brazier("--help").stdout, re.M)
    assert "record" in commands
    helps = {name: brazier(name, "--help").stdout for name in commands}
    return {name: ",".join(re.findall(r"^  (-\S+)", text, re.M)).split(",")
            for name, text in helps.items()}


def test_every_file_has_a_checksum(dist):
    checked = output("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=dist.folder)
    assert set(re.findall(r"(.*): OK", checked)) == files_under(dist.folder) - {"SHA256SUMS"}


def test_the_tarball_holds_a_static_stripped_program(dist):
    assert files_under(dist.unpacked) == {"brazier", "kubectl-brazier", "LICENSE",
                                          "THIRD-PARTY-NOTICES"}
    layout = output(need_tool("readelf"), "-lSW", dist.program)
    assert "LOAD" in layout and not re.search(r"INTERP|\.symtab|\.debug_", layout)
    assert os.access(dist.unpacked / "kubectl-brazier", os.X_OK)
    assert re.fullmatch(r"brazier \d+\.\d+\.\d+ \(commit \S+\)\n",
                        output(dist.program, "--version"))


def test_cmake_installs_what_the_packages_hold(dist, usr, tmp_path):
    prefix = tmp_path / "opt"
    output("cmake", "--install", BUILD, "--prefix", prefix, "--strip")
    installed = files_under(prefix)
    manifest = (BUILD / "install_manifest.txt").read_text().splitlines()
    assert {str(prefix / name) for name in installed} == set(manifest)
    in_rpm = output("rpm", "--dbpath", tmp_path, "-qlp", dist.rpm).split()
    assert {f"/usr/{name}" for name in installed} == set(in_rpm) - {"/usr/share/doc/brazier"}

    in_deb = {name.replace("vendor-completions", "site-functions"): usr / name
              for name in files_under(usr)}
    assert in_deb.keys() == installed
    for name, path in in_deb.items():
        if name.endswith(".service"):
            assert f"ExecStart={prefix}/bin/brazier " in (prefix / name).read_text()
            assert "ExecStart=/usr/bin/brazier " in path.read_text()
        else:
            assert filecmp.cmp(prefix / name, path, shallow=False), name


def test_the_rpm_asks_nothing_that_rpm_4_11_lacks(dist, tmp_path):
    def ask(*flags):
        return output("rpm", "--dbpath", tmp_path, "-qp", *flags, dist.rpm)

    assert ask("--queryformat", "%{PAYLOADFORMAT} %{PAYLOADCOMPRESSOR}") == "cpio gzip"
    assert {line.split()[0] for line in ask("--requires").splitlines()} == {
        "/bin/sh", "/usr/sbin/useradd", "coreutils", "rpmlib(CompressedFileNames)",
        "rpmlib(FileDigests)", "rpmlib(PayloadFilesHavePrefix)"}


def test_helm_takes_the_chart(dist):
    chart = dist.folder / f"brazier-{dist.version}.tgz"
    rendered = output(kubernetes_tools() / "helm", "template", "prod", chart,
                      env=os.environ | {"KUBECONFIG": "/dev/null"})
    assert "kind: DaemonSet" in rendered and f"brazier:{dist.version}" in rendered


def test_the_manual_has_every_flag(usr, flags):
    source = output("zcat", usr / "share/man/man1/brazier.1.gz")
    run = subprocess.run([need_tool("groff"), "-man", "-Tascii", "-P-cbou", "-ww", "-rLL=200n"],
                         input=source, capture_output=True, text=True, check=True)
    assert run.stderr == ""
    _, *parts = re.split(r"^   brazier (\S+) \[FLAGS\].*$", run.stdout, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2]))
    assert sections.keys() == flags.keys()
    for command, names in flags.items():
        assert set(names) - {"-h", "--help"} <= set(re.split(r"[\s,]+", sections[command]))
    assert "brazier list 'sys_enter_*read'" in sections["list"]
    assert re.search(r"--interval TIME\s+How often to send \(default 10s\) \[BRAZIER_INTERVAL\]",
                     sections["agent"])


def test_bash_completes(usr, flags, tmp_path):
    def complete(*words):
        script = """source "$0"; COMP_WORDS=(brazier "$@") COMP_CWORD=$#
                    _brazier; printf '%s\\n' "${COMPREPLY[@]}" """
        return output("bash", "-c", script, usr / "share/bash-completion/completions/brazier",
                      *words, cwd=tmp_path).split()

    (tmp_path / "before.data").touch()
    (tmp_path / "build").mkdir()
    assert complete("") == [*flags, "--help", "--version"]
    for command, names in flags.items():
        assert complete(command, "-") == names
    assert complete("record", "--sampler", "b") == ["bpf"]
    assert complete("record", "--sampler", "=", "p") == ["perf"]
    assert complete("record", "-F", "b") == []
    assert complete("collector", "--data", "b") == ["build"]
    assert complete("flame", "be") == ["before.data"]


def test_the_notices_cover_what_is_inside(usr):
    notices = (usr / NOTICES).read_text()
    listed = set(re.findall(r"^    (\S+) \S+ \((?:Debian|npm)\)$", notices, re.M))
    archives = {"glibc", "elfutils", "libiberty", "openssl", "grpc", "c-ares", "sqlite3"}
    only_headers = {"boost1.81", "cli11", "nlohmann-json3", "spdlog", "fmtlib"}
    assert archives | only_headers | {"preact", "uplot"} <= listed
    assert not listed & {"googletest", "rapidcheck", "benchmark", "esbuild"}
    for words in ("libelf and libdw, under the LGPL", "To relink", "Leon Sorokin",
                  Path("/usr/share/common-licenses/LGPL-2.1").read_text().strip()):
        assert words in notices


def test_a_folder_without_a_build_is_refused(tmp_path):
    run = subprocess.run([ROOT / "scripts/package", "--output", "dist", "."], cwd=tmp_path,
                         capture_output=True, text=True)
    assert run.returncode == 1 and f"{tmp_path} holds no built program" in run.stderr
    assert not (tmp_path / "dist").exists()


def test_the_commit_in_and_out_of_git(tmp_path):
    source, stamp = tmp_path / "source", tmp_path / "commit.txt"
    shutil.copytree(ROOT / "cmake", source / "cmake")
    shutil.copy(ROOT / ".gitattributes", source)
    (source / "cmake/archived-commit.txt").write_text("$Format:%H$\n")

    def git(*words):
        return output("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words,
                      cwd=source).strip()

    def commit_of(folder, given=""):
        output("cmake", f"-DSOURCE={folder}", f"-DOUTPUT={stamp}", "-P",
               ROOT / "cmake/Commit.cmake", env=os.environ | {"BRAZIER_COMMIT": given})
        return stamp.read_text()

    assert commit_of(source) == "unknown"
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "First")
    head = git("rev-parse", "HEAD")[:12]
    assert commit_of(source) == head
    written = stamp.stat().st_mtime_ns
    assert commit_of(source) == head and stamp.stat().st_mtime_ns == written
    assert commit_of(source, given="release-7") == "release-7"

    git("archive", "--prefix=archived/", "-o", "source.tar", "HEAD")
    output("tar", "-xf", "source.tar", cwd=source)
    shutil.copytree(source / "cmake", source / "copied/cmake")
    (source / ".gitattributes").write_text("")
    assert commit_of(source) == f"{head}-dirty"
    assert commit_of(source / "archived") == head
    assert commit_of(source / "copied") == "unknown"
