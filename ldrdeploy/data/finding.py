"""Which file a label means, whatever the case, the slashes or the machine that it was made on."""

import os
import re
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.files import Tree, fold, is_media
from ldrdeploy.data.labels import Label, some

_Index = dict[str, list[Path]]
"""Files by name, with and without the extension."""


class Finder:
    """Chooses the folder first, so that val/1.jpg is missed, and not replaced by train/1.jpg."""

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
        """Of the folders that end most like `written`, those named most like the label's `home`."""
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
    """A path's folders and stem, and the words in them: `instances_val.json` goes with `val/`."""
    return {*re.split(r"[/.]", fold(path)), *re.split(r"[\W_]", fold(path))} - {""}
