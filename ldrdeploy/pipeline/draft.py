"""A release is written beside its place, and takes that place whole or not at all.

.NAME.partial-XXXX/new       the draft, whose writer holds a lock on the folder above it
.NAME.partial-XXXX/earlier   the release that it replaces, between the two renames
"""

import errno
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from ldrdeploy.core.errors import OUT_OF_SPACE, InputError
from ldrdeploy.core.files import check_outside_releases, is_litter, is_release
from ldrdeploy.core.text import encodable
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import Release, file_record, list_files
from ldrdeploy.records.verdict import Status

_NEARLY_FULL = 1 << 20
"""With fewer free bytes than this, a failure is put down to the disk."""


class Draft:
    """A release that is being written."""

    def __init__(self, folder: Path, out: Path, manifest: Manifest) -> None:
        self.folder, self.manifest, self._out = folder, encodable(manifest), out

    def record(self, **fields: Any) -> None:
        self.manifest = self.manifest.model_copy(update=encodable(fields))

    def note(self, *notes: str) -> None:
        self.record(notes=tuple(dict.fromkeys((*self.manifest.notes, *notes))))

    def seal(self) -> Release:
        return Release.seal(self.folder, self.manifest)

    def publish(self) -> Release:
        """Move into place. A release that passed gives way only to another that passed."""
        manifest = self.manifest
        if not manifest.passed:
            (self.folder / f"{manifest.word}.txt").write_text(_warning(manifest), encoding="utf-8")
        manifest = self.seal().manifest
        beside = f"{self._out}.{'new' if manifest.passed else manifest.word.lower()}"
        places = chain([self._out, Path(beside)], (Path(f"{beside}-{n}") for n in count(2)))
        with _locked(self._out.parent):
            place = next(place for place in places if not _obstacle(place, manifest.passed))
            if place.exists():
                place.rename(self.folder.with_name("earlier"))
            self.folder.rename(place)
        return Release(place, manifest)


def check_destination(out: Path | str) -> Path:
    """`out` without links, once it is known that a release may be written there."""
    place = Path(out).resolve()
    check_outside_releases(Path(out))
    if not place.parent.is_dir():
        return place
    with _locked(place.parent):  # Another run may be moving its release into this place.
        obstacle = _obstacle(place, passed=True)
    if obstacle:
        raise InputError(f"--out {out} {obstacle}; name a new or empty folder.")
    return place


@contextmanager
def drafting(out: Path | str, manifest: Manifest) -> Iterator[Draft]:
    """Whatever is not published when the block ends is removed."""
    place = check_destination(out)
    prefix = f".{place.name}.partial-"
    with ExitStack() as stack:
        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            with _locked(place.parent):
                for abandoned in place.parent.glob(f"{glob.escape(prefix)}*"):
                    with suppress(OSError), _locked(abandoned, fcntl.LOCK_NB):
                        _discard(abandoned, place)
                scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=place.parent))
                stack.enter_context(_locked(scratch))
        except OSError as error:
            raise InputError(f"--out {out} cannot be written: {error}.") from None
        stack.callback(_discard, scratch, place)
        try:
            (scratch / "new").mkdir()
            yield Draft(scratch / "new", place, manifest)
        except Exception as error:
            if full := _full_disk(error, out, scratch):
                raise full from error
            raise


def _full_disk(error: Exception, out: Path | str, scratch: Path) -> OSError | None:
    """The error to report in place of one that a full disk caused, and that names no path.

    Python does not say which file a failed write was for, and OpenVINO and the compiler do not
    even say why it failed. A build writes in two places, so this looks at both.
    """
    if isinstance(error, InputError) or getattr(error, "filename", None):
        return None
    temporary = Path(tempfile.gettempdir())
    places = {str(out): scratch, f"temporary files in {temporary}": temporary}
    full = [name for name, path in places.items() if shutil.disk_usage(path).free < _NEARLY_FULL]
    if isinstance(error, OSError) and error.errno in OUT_OF_SPACE:
        return OSError(error.errno, error.strerror, ", or ".join(full or places))
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), ", or ".join(full)) if full else None


def _obstacle(place: Path, passed: bool) -> str | None:
    """Why `place` may not be replaced, by a release that has or has not `passed`."""
    if place.is_symlink() or (place.exists() and not place.is_dir()):
        return "is not a folder"
    if place.is_mount() or Path.cwd().is_relative_to(place):
        return "is the current folder, one above it or a mount point, which cannot be replaced"
    earlier = Release.open(place).manifest if is_release(place) else None
    files = list_files(place) if earlier else {path.name: path for path in place.glob("*")}
    for name, path in files.items():
        written = earlier.files.get(name) if earlier else None
        if not written and is_litter(path):
            continue
        if not written or not path.is_file() or file_record(path) != written:
            return f"holds {name}, which ldrdeploy did not write and will not delete"
    return "holds a release that passed" if earlier and earlier.passed and not passed else None


def _discard(scratch: Path, place: Path) -> None:
    if (scratch / "earlier").exists() and (scratch / "new").exists() and not place.exists():
        (scratch / "earlier").rename(place)
    shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    """A lock on the folder itself leaves no file behind, and ends with its process."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)


def _warning(manifest: Manifest) -> str:
    if manifest.stage != "release":
        return f"Written by `ldrdeploy {manifest.stage}`. Nothing here has been through a gate.\n"
    outcome = "failed" if manifest.verdict.status == Status.FAIL else "was not shown to pass"
    problems = "".join(f"- {one.subject}: {one.message}\n" for one in manifest.verdict.problems)
    return f"This release {outcome} its gates. Do not ship it.\n\n{problems}"
