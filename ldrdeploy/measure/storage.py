"""RESULTS: a folder with `results.json`, and the same verdict for CI systems and for people."""

import hashlib
import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import check_file, is_release, write_whole
from ldrdeploy.measure.artifacts import with_standing
from ldrdeploy.records.release import RESULTS, Release
from ldrdeploy.records.results import Results
from ldrdeploy.records.stored import read_record
from ldrdeploy.records.verdict import Status

JUNIT, SUMMARY, PAGE = "junit.xml", "summary.md", "results.html"
_KEPT = "failed-"


def find_results(paths: Iterable[Path]) -> list[Results]:
    """Each path is a results file, or a folder with any number of them at any depth."""
    found: list[Results] = []
    for path in paths:
        for file in sorted(path.rglob(RESULTS)) or [path]:
            results = read_results(file)
            outdated = path not in (file, file.parent) and _is_outdated(file, results)
            if results not in found and not outdated:
                found.append(results)
    return found


def find_releases(paths: Iterable[Path]) -> list[Release]:
    """The releases among `paths`, or inside them at any depth."""
    folders = dict.fromkeys(file.parent for path in paths for file in sorted(path.rglob(RESULTS)))
    return [Release.open(folder) for folder in folders if is_release(folder)]


def keep_failure(out: Path) -> Path | None:
    """Before `out` is written again, copy a run that failed there into a folder of its own.

    It goes on counting in `gate --results`, so a second try cannot erase it. Returns that folder.
    """
    if not (out / RESULTS).is_file() or read_results(out).verdict.status != Status.FAIL:
        return None
    content = (out / RESULTS).read_bytes()
    folder = out / f"{_KEPT}{hashlib.sha256(content).hexdigest()[:8]}"
    for name in (RESULTS, JUNIT, SUMMARY, PAGE):
        if (out / name).is_file() and not (folder / name).exists():
            write_whole(folder / name, (out / name).read_bytes())
    return folder


def _is_outdated(file: Path, results: Results) -> bool:
    """Whether this is a kept failure of other artifacts than those that were measured since."""
    later = file.parent.parent / RESULTS
    if not (file.parent.name.startswith(_KEPT) and later.is_file()):
        return False
    since = read_results(later)
    pairs = ((results.release, since.release), (results.baseline, since.baseline))
    return any(old and new and old.fingerprint != new.fingerprint for old, new in pairs)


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
    results = read_record(path, Results, "results_format", "results that `bench` or `gate` wrote")
    if is_release(path.parent):
        results.release = with_standing(results.release, Release.open(path.parent).manifest)
    return results
