"""Each way to install, in a fresh Debian."""

import os
import shlex
from pathlib import Path
from xml.etree import ElementTree

from rigs.dist import output
from rigs.needs import CACHE, ROOT

MAIN_JOB = Path(__file__).with_name("main-job")
# Arguments for scripts/test in the fresh root. Set it to nothing for the whole suite.
SELECTION = os.environ.get("BRAZIER_FRESH_TESTS", " ".join(
    f"tests/e2e/test_{name}.py" for name in ("demo", "empty_root", "fold", "view")))


def frames(picture):
    return "".join(ElementTree.fromstring(picture).itertext())


def run_main_job(root):
    root.add(MAIN_JOB)
    drawn = frames(root.run("./main-job"))
    assert all(name in drawn for name in ("_start", "perl_run", "Perl_pp_sort"))


def leftovers(root):
    return root.run("find /usr /etc/systemd -name '*brazier*'").split()


def test_the_deb(dist, fresh_root):
    fresh_root.add(dist.deb)
    fresh_root.run(f"dpkg --install {dist.deb.name}")
    assert fresh_root.run("dpkg --verify brazier") == ""
    run_main_job(fresh_root)
    fresh_root.run("dpkg --purge brazier")
    assert leftovers(fresh_root) == []


def test_the_rpm(dist, fresh_root):
    fresh_root.install("rpm")
    fresh_root.add(dist.rpm)
    # rpm does not know what dpkg has installed.
    fresh_root.run(f"rpm --install --nodeps --force-debian {dist.rpm.name}")
    assert fresh_root.run("rpm --verify --nodeps brazier") == ""
    assert fresh_root.run("stat -c %U /var/lib/brazier-collector") == "brazier-collector\n"
    run_main_job(fresh_root)
    fresh_root.run("rpm --erase --force-debian brazier")
    assert leftovers(fresh_root) == []


def test_zsh_and_fish_complete(dist, fresh_root):
    fresh_root.add(dist.deb)
    fresh_root.install("zsh", "fish", f"./{dist.deb.name}")
    for typed, whole in (("brazier reco", "record"), ("brazier agent --look", "--look-back"),
                         ("brazier record --sampler b", "bpf")):
        assert fresh_root.run(f"fish -c 'complete -C \"{typed}\"'").split()[0] == whole
        # A function takes the program's place, to show what Tab made of the line.
        session = f"""
            zmodload zsh/zpty && zpty shell zsh -f
            zpty -w shell 'autoload compinit; compinit -D; brazier() {{ print "<$@[-1]>" $[6*7] }}'
            zpty -w shell $'{typed}\\t'
            zpty -r shell seen '*> 42*' && print -r -- $seen"""
        assert f"<{whole}" in fresh_root.run(f"zsh -fc {shlex.quote(session)}", timeout=120)


def test_a_clone_follows_the_readme_and_installs(fresh_root):
    """It takes the last commit, not the working tree. Only downloads and ccache are warm."""
    output("git", "clone", "--quiet", "--bare", "--no-hardlinks", ROOT,
           fresh_root.folder / "srv/brazier.git")
    fresh_root.binds |= {CACHE / "npm": "/root/.cache/brazier/npm",
                         output("ccache", "-k", "cache_dir").strip(): "/root/.cache/ccache"}
    # Nearly every file includes these headers, so another version would miss ccache throughout.
    version = output("dpkg-query", "--show", "--showformat=${Version}", "libc6-dev")
    (fresh_root.folder / "etc/apt/preferences.d/glibc").write_text(
        f"Package: src:glibc\nPin: version {version}\nPin-Priority: 990\n")
    fresh_root.install("git")
    fresh_root.run("git clone --quiet file:///srv/brazier.git")

    fresh_root.run("cd brazier && scripts/demo --once >&2")
    drawn = frames((fresh_root.folder / "root/brazier/demo.svg").read_text())
    assert all(name in drawn for name in ("orders-db", "sqlite3_step", "rebuildIndex"))
    fresh_root.run(f"cd brazier && scripts/test {SELECTION} >&2")

    fresh_root.run("cmake --install brazier/build >&2 && rm -r brazier")
    head = fresh_root.run("git -C /srv/brazier.git rev-parse HEAD")[:12]
    assert f"(commit {head})" in fresh_root.run("brazier --version")
    run_main_job(fresh_root)
