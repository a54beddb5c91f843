"""The rule for writing files: never into a release, and never over a file of the user's."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ldrdeploy.errors import InputError

MANIFEST = "manifest.json"
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")
"""File managers leave these in any folder that is looked at."""


def is_release(path: Path | str) -> bool:
    """Whether `path` is a folder whose manifest ldrdeploy wrote, even if it is now damaged."""
    manifest = Path(path, MANIFEST)
    if not (os.access(manifest, os.R_OK) and manifest.is_file()):
        return False
    content = manifest.read_bytes()
    try:
        stored = json.loads(content)
    except (ValueError, RecursionError):
        return b"".join(content[:64].split()).startswith(b'{"tool":"ldrdeploy"')
    return isinstance(stored, dict) and stored.get("tool") == "ldrdeploy"


def check_file(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Make sure, before any long work, that writing `path` can succeed and loses nothing."""
    above = path.resolve().parents
    if release := next(filter(is_release, above), None):
        raise InputError(f"{path} would be in the release {release.name}, which never changes.")
    if path.exists() and any(path.samefile(one) for one in inputs):
        raise InputError(f"{path} is an input of this command, and will not be replaced.")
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
        b"frame,subject,clip,",
    )
    return any(mark in content for mark in marks)
