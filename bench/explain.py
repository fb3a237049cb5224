"""How often `brazier explain` is right about real servers, with one planted trouble or none."""

import argparse
import json
import re
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any

from figures import heading, row, spread
from rigs.containers import Containers
from rigs.planted import HEALTHY, PLANTED, first


def attempt(case: Any, keep: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name, closing(Containers(Path(name))) as containers:
        folder = Path(name) / "kept"
        folder.mkdir()
        answer: dict[str, Any] = case.attempt(containers, folder)
        if keep:
            (folder / "answer.json").write_text(json.dumps(answer, indent=1))
            shutil.move(folder, keep / f"{case}-{Path(name).name}")
        return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="PATTERN", default="", help="as in 'lock-puma|^idle'")
    parser.add_argument("--runs", type=int, default=1, help="of each case")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, for light cases")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="for evidence and answers")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    cases = [case for case in PLANTED + HEALTHY if re.search(options.only, str(case))]
    for case in cases:
        case.server()  # builds and downloads, before anything is watched
    heading("Case", "Right", "Seconds", "Otherwise")
    with ThreadPoolExecutor(options.jobs) as pool:
        pending = [pool.map(attempt, repeat(case, options.runs), repeat(options.keep))
                   for case in cases]
        for case, runs in zip(cases, pending):
            answers = list(runs)
            wrong = Counter(str(first(each)) for each in answers if first(each) != case.expected)
            row(case, f"{options.runs - wrong.total()} of {options.runs}",
                spread((each["seconds"] for each in answers), ".0f"),
                "; ".join(f"{count} {finding}" for finding, count in wrong.items()))


if __name__ == "__main__":
    main()
