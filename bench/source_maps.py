"""Measures the reading of source maps, beside Node's own reader of the same files."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from figures import heading, row
from folding import run
from rigs.express import build_shop, modules
from rigs.program import BUILD

NODE = """
const fs = require('fs');
const map = new (require('module').SourceMap)(JSON.parse(fs.readFileSync(process.argv[1], 'utf8')));
map.findEntry(0, 0);
"""


def cpu_seconds(*command: str | Path) -> float:
    return min(run([*command], Path(os.devnull), subprocess.DEVNULL).seconds for _ in range(5))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    tools = Path(modules("--dev"))
    with tempfile.TemporaryDirectory() as folder:
        compiler = Path(folder) / "compiler.js"
        subprocess.run([tools / ".bin/esbuild", tools / "typescript/lib/typescript.js", "--minify",
                        "--sourcemap", f"--outfile={compiler}", "--log-level=error"], check=True)
        heading("Bundle", "Script, MB", "Map, MB", "Kept, MB", "CPU, ms", "Of Node's CPU")
        reader = BUILD / "tests/original_names"
        for name, script in ("Express", build_shop() / "dist/server.js"), ("TypeScript", compiler):
            its_map = Path(f"{script}.map")
            said = subprocess.run([reader, script], input=b"", capture_output=True, check=True)
            sizes = script.stat().st_size, its_map.stat().st_size, int(said.stderr.split()[0])
            ours, theirs = cpu_seconds(reader, script), cpu_seconds("node", "-e", NODE, its_map)
            row(name, *(f"{size / 1e6:.1f}" for size in sizes), f"{ours * 1e3:.0f}",
                f"{ours / theirs:.2f}")


if __name__ == "__main__":
    main()
