"""The stage cache: a stage's files, zipped under a hash of its inputs and of the tool itself.

An entry appears by one rename and is checked as it is read, so runs may share the cache, and any
of it may be deleted at any time. It holds no timings, and none of the user's frames.
"""

import hashlib
import io
import logging
import os
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from ldrdeploy.core.files import cache_folder
from ldrdeploy.core.versions import tool_fingerprint

_log = logging.getLogger(__name__)

Value = TypeVar("Value")
Key = tuple[Any, ...]
"""A stage's name and everything that its result depends on. Keys are compared by `repr`."""

MAX_BYTES = 2 << 30
_DIGEST = hashlib.sha256().digest_size
"""An entry is the hash of a zip archive, and then that archive."""


class Cache:
    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
        self._root = cache_folder() / "stages" if enabled else None

    def fill(self, key: Key, folder: Path, build: Callable[[Path], object]) -> None:
        """Make the new `folder`, with the files that the cache has or else that `build` writes.

        `build` gets an empty folder of its own. Nothing else can remove files from that one, as an
        interrupted run does from its draft, so an entry is always whole.
        """
        if not (entry := self.get(key)):
            with tempfile.TemporaryDirectory(prefix="ldrdeploy-") as scratch:
                (built := Path(scratch, folder.name)).mkdir()
                build(built)
                files = (path for path in built.rglob("*") if path.is_file())
                entry = {file.relative_to(built).as_posix(): file.read_bytes() for file in files}
            self.put(key, entry)
        folder.mkdir()
        for name, content in entry.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def value(self, key: Key, kind: type[Value], compute: Callable[[], Value]) -> Value:
        adapter = TypeAdapter(kind)
        if entry := self.get(key):
            return adapter.validate_json(entry["value.json"])
        result = compute()
        self.put(key, {"value.json": adapter.dump_json(result)})
        return result

    def get(self, key: Key) -> dict[str, bytes] | None:
        """The files of an entry, or None where it is missing or damaged."""
        if not (path := self._path(key)):
            return None
        try:
            stored = path.read_bytes()
        except OSError:
            _log.debug("The cache lacks %s", path.name)
            return None
        if hashlib.sha256(stored[_DIGEST:]).digest() != stored[:_DIGEST]:
            return None
        _log.debug("The cache has %s", path.name)
        with suppress(OSError):
            os.utime(path)
        with zipfile.ZipFile(io.BytesIO(stored[_DIGEST:])) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def put(self, key: Key, files: dict[str, bytes]) -> None:
        """A cache that is full or read-only costs time, and never fails a run."""
        if not (path := self._path(key)):
            return
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                written, body = Path(scratch, path.name), zipped.getvalue()
                written.write_bytes(hashlib.sha256(body).digest() + body)
                written.replace(path)
            _evict(path.parent)

    def _path(self, key: Key) -> Path | None:
        if self._root is None:
            return None
        digest = hashlib.sha256(repr((tool_fingerprint(), key)).encode()).hexdigest()
        return self._root / f"{key[0]}-{digest}.entry"


def _evict(root: Path) -> None:
    """Drop the entries that were used longest ago, down to `MAX_BYTES`."""
    entries = [(path.stat(), path) for path in root.glob("*.entry")]
    kept = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        kept += status.st_size
        if kept > MAX_BYTES:
            path.unlink(missing_ok=True)
