"""Keeps the calibration frames apart from the frames of the accuracy check."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.dataset import Dataset
from ldrdeploy.data.likeness import Likeness, Signature
from ldrdeploy.data.repeats import HOW_TO_STATE_CLIPS, Groups, find_repeats, join_alike


def split(dataset: Dataset, limit: int = 256, share: float = 0.25) -> tuple[Dataset, Dataset]:
    """Return (calibration, evaluation), which have no clip and no frame in common.

    A `share` of the clips, spread over the classes, is used for calibration, and gives at most
    `limit` frames. The choice depends on the frames' content, and not on their names or order.
    """
    dataset = find_repeats(dataset)
    keys, by_clip = dataset.keys(), defaultdict(list)
    for index, sample in enumerate(dataset):
        by_clip[sample.clip].append(index)
    groups = list(by_clip.values())
    if len(groups) < 2:
        guessed = not dataset[0].stated_clip and dataset[0].position is None
        raise DataError(
            f"All frames belong to one clip ({dataset[0].clip}), which cannot be used both for "
            "calibration and for the accuracy check. Pass frames of other scenes as --calibration; "
            "they need no labels."
            + (f" The frames look like one video. {HOW_TO_STATE_CLIPS}." if guessed else "")
        )
    groups.sort(key=lambda group: min((dataset[i].class_name, keys[i]) for i in group))
    count = min(limit, max(1, round(len(groups) * share)), len(groups) - 1)
    chosen = [groups[int((step + 0.5) * len(groups) / count)] for step in range(count)]
    in_turn = zip_longest(*(sorted(group, key=keys.__getitem__) for group in chosen))
    calibration = [index for index in chain.from_iterable(in_turn) if index is not None]
    evaluation = set(range(len(dataset))).difference(calibration)
    return dataset.subset(sorted(calibration[:limit])), dataset.subset(sorted(evaluation))


@dataclass(frozen=True)
class Traces:
    """The hashes and signatures by which calibration frames and their clips are recognised."""

    keys: Sequence[str]
    """Hashes of the files."""
    signatures: Sequence[Signature] = ()
    clips: Sequence[str] = ()
    """For each signature, a hash of the name of its stated clip, or "" where none was stated."""

    @classmethod
    def of(cls, dataset: Dataset) -> "Traces":
        samples = find_repeats(dataset).samples
        signatures = [sample.signature for sample in samples if sample.signature]
        names = [sample.stated_clip.encode(errors="replace") for sample in samples]
        clips = [hashlib.sha256(name).hexdigest()[:16] if name else "" for name in names]
        return cls(dataset.keys(), signatures, clips)

    def save(self, path: Path) -> None:
        """Write all but the keys, which are in a release's manifest."""
        layouts, details = zip(*self.signatures, strict=True)
        np.savez_compressed(path, layouts=layouts, details=details, clips=self.clips)

    @classmethod
    def load(cls, keys: Sequence[str], path: Path) -> "Traces":
        with np.load(path) as saved:
            signatures = list(map(Signature, saved["layouts"], saved["details"]))
            return cls(keys, signatures, saved["clips"].tolist())


def held_out(dataset: Dataset, calibration: Traces, what: str = "--calibration") -> Dataset:
    """Remove from `dataset` every clip that shares a frame or a scene with the calibration frames.

    A note says how many frames were left out. `what` names the calibration frames in it.
    """
    dataset = find_repeats(dataset)
    own = Traces.of(dataset)
    files = {key.partition("#")[0] for key in calibration.keys}
    names = set(calibration.clips) - {""}
    certain = {
        sample.clip
        for sample, key, name in zip(dataset, own.keys, own.clips, strict=True)
        if key.partition("#")[0] in files or name in names
    }
    guessed = _look_alike(dataset, own, calibration) - certain
    kept = dataset.subset(
        index
        for index, sample in enumerate(dataset)
        if sample.clip not in certain and sample.clip not in guessed
    )
    if len(kept) == len(dataset):
        return dataset
    advice = ""
    if guessed:
        advice = (
            f" The clip {min(guessed)} was recognised by what its frames show. "
            f"{HOW_TO_STATE_CLIPS}, in label files for both sets."
        )
    if not kept:
        raise DataError(
            f"Every frame of --data belongs to a clip that {what} has frames of, and a clip "
            "that was used for calibration may never gate a release. "
            f"Use other frames for one of the two.{advice}"
        )
    count = len(dataset) - len(kept)
    note = f"{count} frames were left out, since {what} has frames of their clips.{advice}"
    return replace(kept, notes=(*kept.notes, note))


def _look_alike(dataset: Dataset, own: Traces, calibration: Traces) -> set[str]:
    """The clips of `dataset` in which some frame looks like a calibration frame."""
    count, others = len(dataset), len(calibration.signatures)
    if not others:
        return set()
    signatures, groups = [*own.signatures, *calibration.signatures], Groups(count + others)
    groups.join_equal([*(sample.clip for sample in dataset), *[-1] * others])
    calibrated = np.arange(count + others) >= count
    stated = np.array([bool(name) for name in (*own.clips, *calibration.clips)])

    def join(least: Likeness, chosen: np.ndarray) -> None:
        """Compare the chosen frames with the calibration's.

        Evaluation clips never join each other.
        """
        indices = np.flatnonzero(chosen)
        if len(set(calibrated[indices])) < 2:
            return
        local = Groups(len(indices))
        local.join_equal(groups[index] for index in indices.tolist())

        def sides() -> np.ndarray:
            return (local.firsts() == local.firsts()[-1]).astype(int)

        for first, second in join_alike([signatures[i] for i in indices], local, least, sides):
            groups.join(indices[first], indices[second])

    # As within one set, two clips that the labels both state count as separate scenes unless they
    # share a picture.
    join(Likeness.SAME_PICTURE, np.ones(count + others, bool))
    join(Likeness.SAME_SCENE, ~stated | calibrated)
    join(Likeness.SAME_SCENE, stated != calibrated)
    return {sample.clip for index, sample in enumerate(dataset) if groups[index] == groups[count]}
