"""The rule for writing files: never into a release, and never over the user's work.

A command may replace only a file of the same kind that ldrdeploy wrote and nobody has edited.
Pages, summaries and pictures prove that with a checksum of themselves, in a comment. CSV has no
comments, so a table is known by its header, and its checksum is kept in the cache.
"""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import platformdirs

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.text import encodable

MANIFEST = "manifest.json"
LITTER = (".DS_Store", ".localized", ".directory", "Thumbs.db", "ehthumbs.db", "desktop.ini")
"""File managers leave these in any folder that is looked at."""

BLANK_CHECKSUM = b"ldrdeploy checksum " + b"-" * 32
"""Where a file's content holds this, `write_file` fills in the checksum."""
_CHECKSUM = re.compile(rb"ldrdeploy checksum [0-9a-f]{32}")

_CSV_START = rb"(\xef\xbb\xbf)?"
_FOOTER = rb"Written by ldrdeploy [\w.+]+\."
_KINDS = {
    "results": rb'\{.{0,200}"results_format".*\}\s*',
    "JUnit report": rb'(<\?xml[^>]*>\s*)?<testsuites name="ldrdeploy".*</testsuites>\s*',
    "page": rb"(?i:<!doctype html>).*" + _FOOTER + rb"(\s*</\w+>)*\s*",
    "summary": rb"#.*" + _FOOTER + rb"\s*",
    "comparison table": _CSV_START + rb"row(,device,[\w,]*,versus_row,[\w,]*)?\r?\n.*",
    "table of frames": _CSV_START + rb"frame,subject,clip,.*",
}
"""What each kind of text file looks like as a whole, without its checksum."""
_TABLES = ("comparison table", "table of frames")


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


def is_litter(path: Path) -> bool:
    """Whether a file manager left this file. macOS writes `._NAME` on other systems' disks."""
    return (path.name in LITTER or path.name.startswith("._")) and path.is_file()


def cache_folder() -> Path:
    return Path(os.environ.get("LDRDEPLOY_CACHE") or platformdirs.user_cache_dir("ldrdeploy"))


def check_outside_releases(path: Path) -> None:
    if release := next(filter(is_release, _real(path).parents), None):
        raise InputError(f"{path} would be in the release {release.name}, which never changes.")


def check_file(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Make sure, before any long work, that writing `path` can succeed and loses nothing."""
    check_files([path], inputs)


def check_files(paths: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """`check_file` for many files. `inputs` are the files that the command reads."""
    read = {_identity(one) for one in inputs if one.exists()}
    for path in paths:
        check_outside_releases(path)
        nearest = next(folder for folder in _real(path).parents if folder.exists())
        if not nearest.is_dir():
            raise InputError(f"{path} cannot be written, since {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{path} cannot be written, since {nearest} is read-only.")
        if path.exists() and _identity(path) in read:
            raise InputError(f"{path} is an input of this command, and will not be replaced.")
        _check_replaceable(path)


def has_checksum(path: Path) -> bool:
    """Whether ldrdeploy wrote this page or picture, whatever has happened to it since."""
    return bool(_CHECKSUM.search(path.read_bytes()))


def write_files(folder: Path, texts: Mapping[str, str]) -> None:
    """Write each text under its name in `folder`, once it is known that none loses anything."""
    contents = {folder / name: encodable(text).encode() for name, text in texts.items()}
    for path, content in contents.items():
        _check_replaceable(path)
        earlier = _kind(path.read_bytes()) if path.exists() else None
        if earlier and earlier != _kind(content):
            raise InputError(f"{path} holds ldrdeploy's {earlier}, and will not be replaced.")
    for path, content in contents.items():
        kind = _kind(content)
        if kind in _TABLES or kind == "results" or path.suffix in (".csv", ".json"):
            write_whole(path, content)
        else:
            write_file(path, content + b"\n<!-- " + BLANK_CHECKSUM + b" -->\n")
        if kind in _TABLES:
            with suppress(OSError):  # A cache that cannot be written never fails a run.
                write_whole(_checksum_file(path), _checksum(content))


def write_file(path: Path, content: bytes) -> None:
    """Write `content`, which holds `BLANK_CHECKSUM`, so that a later run may replace it."""
    _check_replaceable(path)
    before, _, after = content.rpartition(BLANK_CHECKSUM)
    write_whole(path, before + _checksum(content) + after)


def write_whole(path: Path, content: bytes) -> None:
    """Write all of a file or none of it, with no checks. An `OSError` names `path`."""
    place = _real(path)
    draft = place.with_name(f".ldrdeploy-{uuid.uuid4().hex}")
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(place)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    content = path.read_bytes() if path.is_file() else b""
    kind = _kind(content)
    if checksums := _CHECKSUM.findall(content):
        edited = checksums[-1] != _checksum(content.replace(checksums[-1], BLANK_CHECKSUM))
    elif kind:
        kept = _checksum_file(path)
        edited = kind in _TABLES and kept.is_file() and kept.read_bytes() != _checksum(content)
    else:
        raise InputError(f"{path} was not written by ldrdeploy, and will not be replaced.")
    if edited:
        raise InputError(f"{path} has changed since ldrdeploy wrote it, and will not be replaced.")


def _kind(content: bytes) -> str | None:
    content = re.sub(rb"\n<!-- " + _CHECKSUM.pattern + rb" -->\n\Z", b"", content)
    matches = (kind for kind, form in _KINDS.items() if re.fullmatch(form, content, re.DOTALL))
    return next(matches, None)


def _checksum(content: bytes) -> bytes:
    return b"ldrdeploy checksum " + hashlib.sha256(content).hexdigest()[:32].encode()


def _checksum_file(table: Path) -> Path:
    return cache_folder() / "tables" / hashlib.sha256(bytes(_real(table))).hexdigest()


def _identity(path: Path) -> tuple[int, int]:
    """What is equal for every name of one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    """`path` without links. Unlike `Path.resolve`, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))
