"""Ruby from conda-forge and Debian, the programs in tests/workloads/ruby, and Rails under Puma."""

import re
import shlex
from pathlib import Path

from rigs.conda import conda_prefix, system_libraries
from rigs.kernels import ARCH, debian_root
from rigs.needs import CACHE, ROOT, need_tool
from rigs.scripts import scribbler, start

# "system" is Debian's 3.1, which is stripped. conda-forge's 3.2 is built without YJIT.
RUBIES = ("3.1", "3.2", "3.3", "3.4", "system", "4.0")
RAILS = ROOT / "bench/services/rails"


def ruby_prefix(version):
    if version == "system":
        need_tool("ruby")
        return Path("/usr")
    return conda_prefix(f"ruby-{version}", f"ruby={version}")


def start_ruby(containers, version, script, *words, flags=()):
    """The prefix is bound at its own path too, where conda's Ruby looks for its library."""
    prefix = ruby_prefix(version)
    own = version != "system"
    zlib = prefix.glob("lib/ruby/*/*/zlib.so") if own else []
    return start(containers, prefix, "bin/ruby", "ruby", "--disable-gems", *flags, f"/app/{script}",
                 *words, files=scribbler() | (system_libraries(prefix, *zlib) if own else {}),
                 binds={str(prefix): prefix} if own else None)


def methods(stack):
    """The names of a stack's Ruby frames that have a file, or a class with a capital."""
    found = (re.fullmatch(r"(.*) \([\w.]+\.(?:rb|ru|erb)\)|([A-Z][\w:]*[#.]\S+)", f) for f in stack)
    return [each[1] or each[2] for each in found if each]


def with_yjit():
    """Settings for Debian 13's Ruby 3.3, which has no YJIT, to run on conda-forge's library."""
    links = CACHE / "ruby-3.3-as-debian"
    links.mkdir(exist_ok=True)
    for link, name in ("libruby-3.3.so.3.3", "libruby.so.3.3"), ("libcrypt.so.2", "libcrypt.so.2"):
        if not (links / link).is_symlink():
            (links / link).symlink_to(ruby_prefix("3.3") / "lib" / name)
    arch = "/usr/lib/x86_64-linux-gnu/ruby"
    folders = ["/usr/lib/ruby/vendor_ruby", f"{arch}/vendor_ruby/3.3.0", "/usr/lib/ruby/3.3.0",
               f"{arch}/3.3.0"]
    return [f"LD_LIBRARY_PATH={links}", f"RUBYLIB={':'.join(folders)}", "RUBY_YJIT_ENABLE=1"]


def puma(folder, *flags, suite="trixie", yjit=False):
    """The words that serve /orders at the socket `folder`/socket, with that Debian's /usr."""
    root = debian_root(suite, ARCH, "puma", "ruby-railties", "ruby-activerecord", "ruby-sqlite3",
                       "ruby-stackprof")
    script = 'cd "$1" && mount --bind "$0" /usr && shift && export $1 && shift && exec "$@"'
    settings = ["RAILS_ENV=production", "LANG=C.UTF-8", *(with_yjit() if yjit else [])]
    return ["unshare", "--mount", "sh", "-c", script, f"{root}/usr", str(folder),
            " ".join(settings), "/usr/bin/ruby", "/usr/bin/puma", "--silent", "--bind",
            f"unix://{folder}/socket", *map(str, flags), f"{RAILS}/config.ru"]


def orders(folder, count, clients=1):
    """Words that ask for that page so many times, once Puma is there, and print each status."""
    return ["curl", "--silent", "--fail", "--retry", "200", "--retry-delay", "1",
            "--retry-all-errors", "--parallel", "--parallel-immediate", "--parallel-max",
            str(clients), "--no-progress-meter", "--unix-socket", f"{folder}/socket", "--output",
            "/dev/null", "--write-out", r"%{http_code}\n", f"http://shop/orders?[1-{count}]"]


def busy_rails(folder):
    """Words that keep two of Puma's workers at that page, with YJIT, for half an hour at most."""
    folder.mkdir(parents=True, exist_ok=True)
    server = shlex.join(puma(folder, "--workers", 2, "--preload", yjit=True))
    client = shlex.join(orders(folder, 1_000_000, clients=4))
    return ["timeout", "30m", "sh", "-c", f"{client} & exec {server}"]
