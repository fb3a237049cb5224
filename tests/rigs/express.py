"""An Express server in TypeScript, as real tools build it: tests/workloads/express.

It calls its own routes. GET /checkout runs `handleCheckout (server.ts)`, which calls
`computeDiscount (cart.ts)`, and `scoreFraud (fraud.ts)` if it is started with a `suspicion`.
"""

import functools
import hashlib
import os
import shutil
import subprocess

from rigs.needs import ROOT, need_tool
from rigs.program import BUILD
from rigs.scripts import NODES, express, node_prefix, start
from rigs.workloads import SOURCES

PROJECT = SOURCES / "express"
# The first are built with the web UI's tools, and the others need a download.
BUILDS = ("esbuild", "tsc", "inline", "unlinked", "index")
MORE_BUILDS = ("terser", "webpack", "webpack-plain")


@functools.cache
def modules(*arguments):
    return subprocess.check_output([ROOT / "scripts/npm-modules", *arguments], text=True).strip()


def run_tool(script, *arguments, cwd, more_tools=False):
    paths = [modules("--dev"), *([modules(PROJECT)] if more_tools else [])]
    return subprocess.check_output([need_tool("node"), PROJECT / script, *arguments], cwd=cwd,
                                   env=os.environ | {"NODE_PATH": ":".join(paths)}, text=True)


def build_shop(how="esbuild", edit=None):
    """Gives a folder with src/ and dist/server.js. `edit` is (file in src/, old text, new text)."""
    files = sorted(path for path in PROJECT.rglob("*") if path.is_file())
    inputs = repr((how, edit, modules("--dev"), [path.read_bytes() for path in files]))
    folder = BUILD / "workloads" / hashlib.sha256(inputs.encode()).hexdigest()[:12]
    if not folder.exists():
        draft = folder.with_suffix(f".{os.getpid()}")
        shutil.copytree(PROJECT, draft)
        if edit:
            path = draft / "src" / edit[0]
            assert edit[1] in path.read_text()
            path.write_text(path.read_text().replace(*edit[1:]))
        (draft / "node_modules").symlink_to(express())
        run_tool("build.js", how, cwd=draft, more_tools=how in MORE_BUILDS)
        draft.rename(folder)
    return folder


def start_shop(containers, folder=None, version=NODES[-1], suspicion=0):
    """Runs dist/server.js in a container, under /app. A suspicion of 100 is a regression."""
    binds = {"/app": folder or build_shop(), "/node_modules": express()}
    return start(containers, node_prefix(version), "bin/node", "express", "/app/dist/server.js",
                 str(suspicion), binds=binds)
