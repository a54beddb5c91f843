"""RESULTS: a folder with `results.json`, and the same verdict for CI systems and for people."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path

from ldrdeploy.bench.records import Results
from ldrdeploy.errors import InputError
from ldrdeploy.pipeline.folder import RESULTS, is_release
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


def check_file(path: Path) -> None:
    """Make sure, before any long work, that writing `path` can succeed and loses nothing."""
    above = path.resolve().parents
    if release := next(filter(is_release, above), None):
        raise InputError(f"{path} would be in the release {release.name}, which never changes.")
    if path.exists() and not (path.is_file() and _is_ours(path.read_bytes())):
        raise InputError(f"{path} was not written by ldrdeploy, and will not be replaced.")
    nearest = next(folder for folder in above if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{path} cannot be written, since {nearest} is not a folder that may be.")


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        draft = folder / f".{name}.{os.getpid()}"
        draft.write_text(text, encoding="utf-8")
        draft.replace(folder / name)


def _is_ours(content: bytes) -> bool:
    marks = (
        b'"results_format"',
        b'<testsuites name="ldrdeploy"',
        b"Written by ldrdeploy ",
        b"versus_row,",
    )
    return any(mark in content for mark in marks)


def read_results(path: Path) -> Results:
    """From a results file, or from the folder or release that holds one."""
    path = path / RESULTS if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} is missing; `ldrdeploy bench` and `gate` write one.")
    return read_record(path, Results, "results_format", "results that `bench` or `gate` wrote")
