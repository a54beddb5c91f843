"""The images, videos and masks in a folder."""

import os
import re
import unicodedata
from functools import cached_property
from pathlib import Path

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.text import encodable
from ldrdeploy.data.images import IMAGE_SUFFIXES
from ldrdeploy.data.video import VIDEO_SUFFIXES

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES

_LABEL_FOLDER = re.compile(
    r"((train|val|valid|test)[-_ ])?(labels?|annotations?|masks?|gt)|ground[-_ ]?truth"
    r"|segmentationclass",
    re.I,
)
_MASK_SUFFIX = re.compile(r"[-_. ](mask|gt|seg)$", re.I)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_SECOND_MASKS = "SegmentationObject"
"""Pascal VOC's layout, which CVAT exports, repeats the masks here with a colour for each object."""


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
        # A set that has its own images/ is whole, whatever the folders above it are called.
        is_whole = (folder / "images").is_dir() and folder not in homes
        return cls(homes[0].parent if homes and not is_whole else folder)

    @cached_property
    def files(self) -> list[Path]:
        return walk(self.root)

    @cached_property
    def media(self) -> list[Path]:
        return [
            file
            for file in self.files
            if is_media(file.name) and _SECOND_MASKS not in self._parts(file)
        ]

    @cached_property
    def stems(self) -> set[str]:
        return {fold(file.stem) for file in self.media}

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
        stems = {fold(file.stem) for file in self.media if file not in named}
        return named if any(fold(masked_stem(file)) in stems for file in named) else set()

    def name(self, path: Path) -> str:
        """What to call a file in reports."""
        return encodable("/".join(self._parts(path)))

    def _parts(self, path: Path) -> tuple[str, ...]:
        depth = len(self.root.parts)
        if path.parts[:depth] == self.root.parts:
            return path.parts[depth:]
        return path.parts[-2:]


def fold(name: str) -> str:
    """macOS and Windows take names that differ in case, or in how accents are encoded, as one."""
    return unicodedata.normalize("NFC", name).casefold()
