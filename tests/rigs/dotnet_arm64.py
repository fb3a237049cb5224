""".NET 10 for arm64, out of one of Microsoft's single-file programs. conda-forge's is not at hand.

Its library is trimmed, so Shop's `async` method cannot run.
"""

import struct
import subprocess
import tarfile
import tempfile
import zlib

from rigs.dotnet import BUNDLE_MARK, CORE, SHOP, runtime
from rigs.needs import CACHE, need_tool


def download():
    with tempfile.TemporaryDirectory() as folder:
        name = subprocess.check_output(
            [need_tool("npm"), "pack", "--silent", "@azure/mcp-linux-arm64@2.0.5"], cwd=folder,
            text=True).strip()
        with tarfile.open(f"{folder}/{name}") as archive:
            return bytearray(archive.extractfile("package/dist/azmcp").read())


def shop():
    """Gives that program, with Shop in the place of its own code."""
    program = CACHE / f"dotnet-arm64-{zlib.crc32((SHOP / 'Shop.dll').read_bytes()):08x}" / "Shop"
    if program.exists():
        return program
    bundle = download()
    [manifest] = struct.unpack_from("<q", bundle, bundle.index(BUNDLE_MARK) - 8)
    # This one only forwards types, and so suits any processor.
    [whole] = runtime("10").glob(f"shared/{CORE}/*/System.Runtime.dll")
    for name, path in (b"azmcp.dll", SHOP / "Shop.dll"), (b"System.Runtime.dll", whole):
        entry = bundle.index(bytes([len(name)]) + name, manifest) - struct.calcsize("<qqqB")
        bundle += bytes(-len(bundle) % 4096)
        struct.pack_into("<qq", bundle, entry, len(bundle), path.stat().st_size)
        bundle += path.read_bytes()
    program.parent.mkdir(exist_ok=True)
    draft = program.with_suffix(".draft")
    draft.write_bytes(bundle)
    draft.chmod(0o755)
    return draft.rename(program)
