"""RESULTS: a folder with `results.json`, and the same verdict for CI systems and for people."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from ldrdeploy.bench.records import Results
from ldrdeploy.errors import InputError
from ldrdeploy.files import check_file
from ldrdeploy.pipeline.folder import RESULTS
from ldrdeploy.stored import read_record

JUNIT, SUMMARY, PAGE = "junit.xml", "summary.md", "results.html"


def find_results(paths: Iterable[Path]) -> list[Results]:
    """Each path is a results file, or a folder with any number of them at any depth."""
    found: list[Results] = []
    for path in paths:
        for results in map(read_results, sorted(path.rglob(RESULTS)) or [path]):
            if results not in found:
                found.append(results)
    return found


def prepare_folder(out: Path | None, command: str) -> Path:
    out = out or Path("results", f"{datetime.now():%Y%m%d-%H%M%S}-{command}-{os.getpid()}")
    for name in (RESULTS, JUNIT, SUMMARY, PAGE):
        check_file(out / name)
    return out


def read_results(path: Path) -> Results:
    """From a results file, or from the folder or release that holds one."""
    path = path / RESULTS if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} is missing; `ldrdeploy bench` and `gate` write one.")
    return read_record(path, Results, "results_format", "results that `bench` or `gate` wrote")
