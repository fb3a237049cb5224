""".NET from conda-forge, and programs for it.

The compiler is a large download, so tests/workloads/dotnet/Shop.cs is kept compiled in
tests/fixtures/dotnet, for .NET 8. It runs on every later version.
"""

import hashlib
import json
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from rigs.conda import conda_prefix, system_libraries
from rigs.needs import CACHE, MATRIX, ROOT
from rigs.runtimes import start_workload
from rigs.workloads import SOURCES

VERSIONS = ("8", "9", "10")
NEWEST = VERSIONS[-1]
each = pytest.mark.parametrize("version", VERSIONS if MATRIX else [NEWEST])

SHOP_SOURCE = SOURCES / "dotnet/Shop.cs"
SHOP = ROOT / "tests/fixtures/dotnet"
STORE, COMPILE = ROOT / "bench/services/Store.cs", ROOT / "bench/services/Compile.cs"
CORE, WEB = "Microsoft.NETCore.App", "Microsoft.AspNetCore.App"
BUNDLE_MARK = bytes.fromhex("8b1202b96a612038727b930214d7a032")  # follows the manifest's offset
WITHOUT_ICU = {"System.Globalization.Invariant": True}


def runtime(version):
    """Gives the folder that has `dotnet`."""
    return conda_prefix(f"dotnet-{version}", f"dotnet-runtime={version}") / "lib/dotnet"


def sdk(version):
    packages = (f"dotnet-{part}={version}" for part in ("sdk", "runtime", "aspnetcore"))
    return conda_prefix(f"dotnet-sdk-{version}", *packages) / "lib/dotnet"


def roslyn(version):
    return next(sdk(version).glob("sdk/*/Roslyn/bincore"))


def csc(version, *words, framework=CORE):
    """The compiler's command."""
    references = sorted(path for name in {CORE, framework}
                        for path in sdk(version).glob(f"packs/{name}.Ref/*/ref/*/*.dll"))
    return ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", sdk(version) / "dotnet",
            roslyn(version) / "csc.dll", "-nologo", "-noconfig", "-optimize", "-unsafe",
            "-nowarn:1701", *(f"-r:{path}" for path in references), *words]


def compile_cs(source, folder, version, *flags, framework=CORE):
    """Gives the assembly, which runs on that version or the oldest later one."""
    assembly = folder / f"{source.stem}.dll"
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(csc(version, "-deterministic", "-debug:portable", *flags, f"-out:{assembly}",
                       f"-pathmap:{source.parent}=/src,{folder}=/out", source, framework=framework),
                   check=True)
    options = {"framework": {"name": framework, "version": "6.0.0"}, "rollForward": "Major",
               "configProperties": WITHOUT_ICU}
    assembly.with_suffix(".runtimeconfig.json").write_text(
        json.dumps({"runtimeOptions": options}) + "\n")
    return assembly


def real_program(source, version=NEWEST):
    """The command for a program that may use ASP.NET and the compiler's library."""
    name = source.stem
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
    folder = CACHE / f"dotnet-{name}-{version}-{digest}"
    if not (folder / f"{name}.runtimeconfig.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        parts = [shutil.copy(roslyn(version) / f"Microsoft.CodeAnalysis{part}.dll", folder)
                 for part in ("", ".CSharp")]
        compile_cs(source, folder, version, *(f"-r:{part}" for part in parts), framework=WEB)
    return [sdk(version) / "dotnet", folder / f"{name}.dll"]


def start(containers, folder, command, app=SHOP, **settings):
    """`folder` is at /runtime. A setting is an environment variable without its DOTNET_."""
    parts = [folder / "dotnet", *folder.glob(f"shared/{CORE}/*/libcoreclr.so"),
             *folder.glob("packs/*/*/runtimes/*/native/singlefilehost")]
    # Some are conda-forge's, and lie outside `folder`.
    files = {path if "/ld-" in path else f"/lib/{Path(path).name}": path
             for path in system_libraries(folder, *parts)}
    return start_workload(containers, command, files, {"/runtime": folder, "/app": app},
                          env={f"DOTNET_{name}": value for name, value in settings.items()})


def start_shop(containers, version, mode, **options):
    command = ["/runtime/dotnet", "/app/Shop.dll", mode]
    return start(containers, runtime(version), command, **options)


def own_framework(version, folder):
    """Puts Shop in `folder` with the framework's files, and gives the SDK's folder of hosts."""
    framework = next(sdk(version).glob(f"shared/{CORE}/*"))
    shutil.copytree(framework, folder, ignore=shutil.ignore_patterns("*.json", ".version"))
    for path in (*sdk(version).glob("host/fxr/*/*.so"), SHOP / "Shop.dll", SHOP / "Shop.pdb"):
        shutil.copy(path, folder)
    options = {"includedFrameworks": [{"name": CORE, "version": framework.name}],
               "configProperties": WITHOUT_ICU}
    (folder / "Shop.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return next(sdk(version).glob(f"packs/{CORE}.Host.*/*/runtimes/*/native"))


def write_host(template, folder):
    """As the SDK does, this puts the program's name in the place of a mark."""
    mark = hashlib.sha256(b"foobar").hexdigest().encode()
    (folder / "Shop").write_bytes(template.read_bytes().replace(mark, b"Shop.dll".ljust(64, b"\0")))
    (folder / "Shop").chmod(0o755)


def self_contained(version, folder):
    """As `dotnet publish --self-contained` would, which needs NuGet."""
    write_host(own_framework(version, folder) / "apphost", folder)


def single_file(version, folder, compressed=False):
    """As with -p:PublishSingleFile=true too, in version 6 of the bundle's format."""
    write_host(own_framework(version, folder) / "singlefilehost", folder)
    bundle = bytearray((folder / "Shop").read_bytes())
    entries, options = [], b""
    for path in sorted([*folder.glob("*.dll"), folder / "Shop.runtimeconfig.json"]):
        data, is_assembly = path.read_bytes(), path.suffix == ".dll"
        packed = zlib.compress(data, 1, -15) if compressed and is_assembly else b""
        bundle += bytes(-len(bundle) % 4096)
        place = struct.pack("<qq", len(bundle), len(data))
        options = options if is_assembly else place
        entries.append(place + struct.pack("<qBB", len(packed), 1 if is_assembly else 4,
                                           len(path.name)) + path.name.encode())
        bundle += packed or data
    mark = bundle.index(BUNDLE_MARK)
    bundle[mark - 8:mark] = struct.pack("<q", len(bundle))
    bundle += struct.pack("<IIiB", 6, 0, len(entries), 4) + b"shop" + bytes(16) + options + bytes(8)
    (folder / "Shop").write_bytes(bundle + b"".join(entries))
    for path in folder.iterdir():
        if path.name not in ("Shop", "Shop.pdb"):
            path.unlink()
