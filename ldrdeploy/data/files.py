"""Finding images and videos on disk, from the names that labels give them."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath

from ldrdeploy.data.images import IMAGE_SUFFIXES
from ldrdeploy.data.labels import Label, some
from ldrdeploy.data.video import VIDEO_SUFFIXES
from ldrdeploy.errors import DataError

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES

_LABEL_FOLDER = re.compile(
    r"((train|val|valid|test)[-_ ])?(labels?|annotations?|masks?|gt)|ground[-_ ]?truth"
    r"|segmentationclass",
    re.I,
)
_MASK_SUFFIX = re.compile(r"[-_. ](mask|gt|seg)$", re.I)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def walk(folder: Path) -> list[Path]:
    """Every file below `folder` that is not hidden, with frame_9 before frame_10."""

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename} cannot be read: {error.strerror}.")

    files, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = Path(parent).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SYSTEM_FOLDERS)
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def is_media(name: str) -> bool:
    return f".{name.rpartition('.')[2].lower()}" in MEDIA_SUFFIXES and "." in name


def masked_stem(path: Path) -> str:
    return _MASK_SUFFIX.sub("", path.stem)


class Tree:
    """The files under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def around(cls, folder: Path) -> "Tree":
        """Where the images of the labels in `folder` may be: beside `labels/`, or else inside."""
        homes = [f for f in (folder, *folder.parents)[:3] if _LABEL_FOLDER.fullmatch(f.name)]
        return cls(homes[0].parent if homes else folder)

    @cached_property
    def files(self) -> list[Path]:
        return walk(self.root)

    @cached_property
    def media(self) -> list[Path]:
        return [file for file in self.files if is_media(file.name)]

    @cached_property
    def masks(self) -> set[Path]:
        """Images named as masks are, `masks/a.png` or `a_mask.png`, if any belongs to an image."""
        named = {
            file
            for file in self.media
            if file.suffix.lower() in IMAGE_SUFFIXES
            if masked_stem(file) != file.stem
            or any(map(_LABEL_FOLDER.fullmatch, self._parts(file)[:-1]))
        }
        stems = {_fold(file.stem) for file in self.media if file not in named}
        return named if any(_fold(masked_stem(file)) in stems for file in named) else set()

    def name(self, path: Path) -> str:
        """What to call a file in reports."""
        return "/".join(self._parts(path))

    def find(self, label: Label) -> Path | None:
        """The file that a label means, whatever the case, the slashes or the machine's root."""
        written = label.image.strip().replace("\\", "/")
        direct = os.path.normpath(label.file.parent / written)
        if is_media(written) and os.path.isfile(direct):  # noqa: PTH113 (any name is harmless)
            return Path(direct)
        parts = [part for part in _fold(written).split("/") if part not in ("", ".")]
        if not parts:
            return None
        moved = ".." in parts or "://" in written or bool(PureWindowsPath(written).anchor)
        home = _words(self.name(label.file))
        ranked = defaultdict(list)
        for file in self._by_name.get(parts[-1], ()):
            folders = [_fold(part) for part in self._parts(file)[:-1]]
            shared = sum(takewhile(bool, map(eq, folders[::-1], parts[-2::-1])))
            # Another folder's frame_1.jpg is not this one, unless the whole tree has moved.
            if moved or shared in (len(folders), len(parts) - 1):
                ranked[shared, len(home & _words("/".join(folders)))].append(file)
        best = ranked[max(ranked)] if ranked else []
        if len(best) > 1:
            names = some([self.name(file) for file in best])
            raise DataError(f"{label.origin}: {label.image} could be any of {names}.")
        return best[0] if best else None

    def _parts(self, path: Path) -> tuple[str, ...]:
        depth = len(self.root.parts)
        if path.parts[:depth] == self.root.parts:
            return path.parts[depth:]
        return path.parts[-2:]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in self.media:
            if file not in self.masks:
                index[_fold(file.name)].append(file)
                index[_fold(file.stem)].append(file)
        return index


def _fold(name: str) -> str:
    """macOS and Windows take names that differ in case, or in how accents are encoded, as one."""
    return unicodedata.normalize("NFC", name).casefold()


def _words(path: str) -> set[str]:
    """A path's folders and stem, and the words in them: `instances_val.json` goes with `val/`."""
    return {*re.split(r"[/.]", _fold(path)), *re.split(r"[\W_]", _fold(path))} - {""}
