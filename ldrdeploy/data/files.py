"""Lists the images, videos and masks in a folder, and finds the file that a label refers to.

A label's path may differ from the file's in case and slashes, or come from another machine.
"""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.text import encodable
from ldrdeploy.data.images import IMAGE_SUFFIXES
from ldrdeploy.data.labels import Label, some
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
_Index = dict[str, list[Path]]
"""Files by name, with and without the extension."""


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
        """The tree in which to look for the images of the labels in `folder`.

        That is the parent of a folder named like `labels/`, and otherwise `folder` itself.
        """
        homes = [f for f in (folder, *folder.parents)[:3] if _LABEL_FOLDER.fullmatch(f.name)]
        # A folder that has its own images/ is a complete set, whatever its parents are called.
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
        """The images named like `masks/a.png` or `a_mask.png`, if any of them matches an image."""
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
    """Normalise case and the encoding of accents, which macOS and Windows ignore in file names."""
    return unicodedata.normalize("NFC", name).casefold()


class Finder:
    """Finds the image of a label.

    The folder is chosen before the file, so a missing val/1.jpg is reported as missing, and is
    never replaced by train/1.jpg.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._indices: dict[tuple[str, Path], _Index] = {}

    def __call__(self, label: Label) -> Path | None:
        for written in label.paths or [label.image]:
            if found := self._find(written.strip().replace("\\", "/"), label):
                return found
        return None

    def _find(self, written: str, label: Label) -> Path | None:
        direct = os.path.normpath(label.file.parent / written)
        if is_media(written) and os.path.isfile(direct):  # noqa: PTH113 (no name makes it raise)
            return Path(direct)
        name = fold(written.rpartition("/")[2])
        is_sidecar = fold(label.file.stem) in (name, name.rpartition(".")[0])
        key = written[: written.rfind("/") + 1], label.file.parent if is_sidecar else label.file
        if key not in self._indices:
            self._indices[key] = self._index(*key)
        found = self._indices[key].get(name, [])
        if len(found) > 1:
            names = some([self._tree.name(file) for file in found])
            raise DataError(f"{label.origin}: {label.image} could be any of {names}.")
        return found[0] if found else None

    def _index(self, written: str, home: Path) -> _Index:
        """Index the files of the folder that best matches the `written` path.

        That is the folder whose path ends most like `written`. In a tie, it is the one whose name
        shares most words with `home`, the place of the label.
        """
        parts = [part for part in fold(written).split("/") if part not in ("", ".")]
        moved = ".." in parts or "://" in written or bool(PureWindowsPath(written).anchor)
        words = _words(self._tree.name(home))
        ranked: dict[tuple[int, int], list[Path]] = defaultdict(list)
        for folder, (own_parts, own_words) in self._folders.items():
            shared = sum(takewhile(bool, map(eq, reversed(own_parts), reversed(parts))))
            depth = max(1, len(own_parts) - len(self._tree.root.parts))
            if moved or shared >= min(depth, len(parts)):
                ranked[shared, len(words & own_words)] += self._files[folder]
        index, uploaded = defaultdict(list), defaultdict(list)
        for file in ranked[max(ranked, default=(0, 0))]:
            index[fold(file.name)].append(file)
            index[fold(file.stem)].append(file)
            # Web tools replace the spaces in an upload's name, and drop its punctuation.
            uploaded[re.sub(r"[^-\w.]", "", fold(file.name).replace(" ", "_"))].append(file)
        return uploaded | index

    @cached_property
    def _files(self) -> dict[Path, list[Path]]:
        files = defaultdict(list)
        for file in self._tree.media:
            if file not in self._tree.masks:
                files[file.parent].append(file)
        return files

    @cached_property
    def _folders(self) -> dict[Path, tuple[list[str], set[str]]]:
        return {
            folder: ([fold(part) for part in folder.parts], _words(self._tree.name(folder)))
            for folder in self._files
        }


def _words(path: str) -> set[str]:
    """The words in a path, by which `instances_val.json` is matched with `val/`."""
    return {*re.split(r"[/.]", fold(path)), *re.split(r"[\W_]", fold(path))} - {""}
