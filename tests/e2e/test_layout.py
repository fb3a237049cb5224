"""Includes point one way, as docs/architecture.md says."""

import graphlib
import json
import re
from collections import defaultdict
from pathlib import Path

from rigs.needs import ROOT

MAY_INCLUDE = {"base": set(), "profile": {"base"}, "proto": {"base", "profile"},
               "agent": {"base", "profile", "proto"}, "collector": {"base", "profile", "proto"},
               "cli": {"base", "profile", "proto", "agent", "collector"}}


def included_folders():
    graph = defaultdict(set)
    for top in MAY_INCLUDE:
        for path in (ROOT / top).rglob("*.[ch]*"):
            if path.suffix not in (".c", ".cc", ".h") or "node_modules" in path.parts:
                continue
            folder = path.parent.relative_to(ROOT)
            for name in re.findall(r'^#include "(.*)"', path.read_text(), re.M):
                if (ROOT / name).exists() and Path(name).parent != folder:
                    graph[folder].add(Path(name).parent)
    assert Path("agent/elf") in graph[Path("agent/symbols")]
    return graph


def test_no_folders_include_each_other():
    graphlib.TopologicalSorter(included_folders()).prepare()  # or CycleError, with the folders


def test_layers_include_only_those_below():
    assert [(folder, other) for folder, others in included_folders().items() for other in others
            if other.parts[0] not in MAY_INCLUDE[folder.parts[0]] | {folder.parts[0]}] == []


def test_nothing_outside_its_folder_names_a_runtime():
    """But for the two tables: agent/runtimes/CMakeLists.txt and profile/frame_kinds.json; and
    for the table of allocators, and the readers of the files that one runtime writes."""
    folders = [path.name for path in (ROOT / "agent/runtimes").iterdir() if path.is_dir()]
    assert len(folders) >= 4
    own = [name for name in folders if name != "perf_map"]  # which is a format and a command too
    kinds = json.loads((ROOT / "profile/frame_kinds.json").read_text())
    languages = [kind["id"] for kind in kinds if kind["otlp"] not in ("", "native", "kernel")]
    pattern = re.compile(rf"runtimes/({'|'.join(folders)})/|(?<![a-z])({'|'.join(own)})(?![a-z])|"
                         rf"FrameKind::k({'|'.join(languages)})|"
                         rf"kind\W+({'|'.join(languages)})\"", re.I)
    sources = [path for top in MAY_INCLUDE for path in (ROOT / top).rglob("*")
               if path.suffix in (".c", ".cc", ".h", ".ts", ".tsx", ".txt", ".yaml")
               and not {"node_modules", "tests"} & set(path.relative_to(ROOT).parts)
               and path.parent.parent != ROOT / "agent/runtimes"]
    naming = [path for path in sources if pattern.search(path.read_text())]
    assert {str(path.relative_to(ROOT)) for path in naming} == {
        "agent/runtimes/CMakeLists.txt", "profile/formats/foreign/cpuprofile.cc",
        # Some of these mean flamegraph.pl's language, or its palette of that name.
        "cli/support/flame_flags.cc", "cli/support/inputs.h",
        "profile/views/palette.cc", "profile/views/naming_gaps.cc",
        "profile/formats/foreign/jfr_constants.cc", "profile/ecosystems.h",
        "profile/findings/signs.h", "agent/memory/allocators.cc"}
