"""Finds the frames that repeat each other, and that therefore count as one observation.

A **picture** is a frame together with all its copies. A **clip** is all the frames of one scene:
those that the labels or a video file group together, and those that look like the same scene a
moment apart.

Comparing every pair would take time quadratic in the frames. Here each frame is compared only with
the few whose layout is nearest to its own, and with the frame before it.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from ldrdeploy.core.progress import track
from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.images import as_rgb, open_image
from ldrdeploy.data.labels import Notes
from ldrdeploy.data.likeness import COPY_TOLERANCE, SIDE, Likeness, Signature, compare, sign
from ldrdeploy.data.stream import frames, read_ahead, worker_count

Pair = tuple[int, int]
Numbers = NDArray[np.intp]

_NEIGHBOURS = 3
_TRIES = 8
"""Two groups count as different once this many of their most similar pairs of frames differ."""
_LEAST_CORRELATION = 0.7
"""Frames whose layouts correlate less than this are not compared."""
_LEAF, _TREES = 512, 3
"""The neighbour search uses `_TREES` random projection trees, with up to `_LEAF` frames a leaf."""
HOW_TO_STATE_CLIPS = "If they are separate scenes, give each its own value in a `clip` column"


class Groups:
    """Items 0 to `count` - 1, each in a group of its own until groups are joined."""

    def __init__(self, count: int) -> None:
        from scipy.cluster.hierarchy import DisjointSet

        self._count, self._sets = count, DisjointSet(range(count))

    def __getitem__(self, item: int) -> int:
        return int(self._sets[item])

    def join(self, first: int, second: int) -> bool:
        """Returns whether the two were in different groups."""
        return bool(self._sets.merge(first, second))

    def join_equal(self, traits: Iterable[Hashable | None]) -> None:
        """Join the items whose traits are equal. None equals nothing."""
        first: dict[Hashable, int] = {}
        for item, trait in enumerate(traits):
            if trait is not None:
                self.join(first.setdefault(trait, item), item)

    def firsts(self) -> Numbers:
        """For each item, the first item of its group."""
        first: dict[int, int] = {}
        return np.array([first.setdefault(self[item], item) for item in range(self._count)], int)


def same_pictures(signatures: Sequence[Signature]) -> Numbers:
    """For each frame, the first frame that shows the same picture."""
    groups = Groups(len(signatures))
    groups.join_equal(hash(one.layout.tobytes() + one.detail.tobytes()) for one in signatures)
    join_alike(signatures, groups, Likeness.SAME_PICTURE, groups.firsts)
    return groups.firsts()


def join_alike(
    signatures: Sequence[Signature], groups: Groups, least: Likeness, sides: Callable[[], Numbers]
) -> list[Pair]:
    """Join the groups of frames whose likeness reaches `least`, and return the matching pairs.

    Only frames with different numbers in `sides()` are compared. It is called again after each
    round, because a frame's nearest neighbours outside its group change as the group grows.
    """
    layouts = np.array([one.layout.ravel() for one in signatures], np.float32)
    copies = least == Likeness.SAME_PICTURE
    if not copies:  # A scene may have become lighter or darker.
        layouts -= layouts.mean(1, keepdims=True)
        layouts /= np.linalg.norm(layouts, axis=1, keepdims=True) + 1

    def may_match(first: int, second: int) -> bool:
        differences = np.abs(signatures[first].layout.astype(int) - signatures[second].layout)
        close = bool(differences.max() <= COPY_TOLERANCE)
        return close or (not copies and layouts[first] @ layouts[second] >= _LEAST_CORRELATION)

    joined: list[Pair] = []
    tried: set[Pair] = set()
    while True:
        before, tries, side = len(joined), Counter[frozenset[int]](), sides()
        in_order = [(i - 1, i) for i in range(1, len(side)) if side[i - 1] != side[i]]
        for pair in (*_nearest_pairs(layouts, side), *in_order):
            between = frozenset(groups[frame] for frame in pair)
            if len(between) == 1:
                continue
            tries[between] += 1
            if pair in tried or tries[between] > _TRIES:
                continue
            tried.add(pair)
            if may_match(*pair) and compare(signatures[pair[0]], signatures[pair[1]]) >= least:
                groups.join(*pair)
                joined.append(pair)
        if len(joined) == before:
            return joined


def _nearest_pairs(layouts: NDArray[np.float32], sides: Numbers) -> list[Pair]:
    """Each frame with its nearest neighbours on other sides, the nearest pairs first."""
    count, random = len(layouts), np.random.default_rng(0)
    found: dict[Pair, float] = {}
    for _ in range(_TREES if count > _LEAF else 1):
        for leaf in _leaves(layouts, np.arange(count), random):
            points = layouts[leaf] - layouts[leaf].mean(0)
            squares = np.square(points).sum(1)
            distances = squares[:, None] + squares - 2 * points @ points.T
            distances[sides[leaf, None] == sides[leaf]] = np.inf
            nearest = distances.argsort(1, kind="stable")[:, :_NEIGHBOURS]
            for row, column in np.ndindex(nearest.shape):
                if (distance := distances[row, nearest[row, column]]) < np.inf:
                    first, second = sorted((int(leaf[row]), int(leaf[nearest[row, column]])))
                    found[first, second] = distance
    # Each tree proposes neighbours, of which a frame keeps the nearest few.
    kept, uses = [], Counter[int]()
    for pair in sorted(found, key=found.__getitem__):
        if min(uses[pair[0]], uses[pair[1]]) < _NEIGHBOURS:
            kept.append(pair)
            uses.update(pair)
    return kept


def _leaves(
    layouts: NDArray[np.float32], members: Numbers, random: np.random.Generator
) -> Iterator[Numbers]:
    """Halve `members` along random directions until they are few (a random projection tree)."""
    if len(members) <= _LEAF:
        yield members
        return
    start, end = layouts[random.choice(members, 2, replace=False)]
    ordered = members[np.argsort(layouts[members] @ (end - start), kind="stable")]
    for half in np.array_split(ordered, 2):
        yield from _leaves(layouts, half, random)


def assign_clips(samples: Sequence[Sample]) -> list[Sample]:
    """Give each frame without a stated clip a clip of its own.

    `find_repeats` may join them later.
    """
    return [replace(sample, clip=sample.clip or sample.name) for sample in samples]


def clip_name(written: str) -> str:
    """Normalise a clip's name, so that case, spacing and Unicode form make no difference."""
    return " ".join(unicodedata.normalize("NFKC", written).casefold().split())


def stated_clip(sample: Sample) -> str:
    """The clip that the labels of a freshly read sample state, or "" if they state none."""
    file = sample.name if sample.position is None else sample.name.rpartition("#")[0]
    return "" if sample.clip == file else clip_name(sample.clip)


def find_repeats(dataset: Dataset) -> Dataset:
    """Look at every frame, and fill in each sample's `picture`, `clip` and `signature`.

    Clips that the labels state are trusted to be separate scenes, unless they share a picture.
    """
    if all(sample.signature for sample in dataset):
        return dataset
    signatures, stated = _signatures(dataset), [stated_clip(sample) for sample in dataset]
    pictures, clips, notes = same_pictures(signatures), Groups(len(dataset)), Notes()
    clips.join_equal(sample.clip for sample in dataset)
    spellings: dict[str, str] = {}
    for sample, name in zip(dataset, stated, strict=True):
        if name and spellings.setdefault(name, sample.clip) != sample.clip:
            finding = "Clip names that differ only in case, spacing or Unicode form are one clip"
            notes.add(finding, sample.name)
    clips.join_equal(name or None for name in stated)

    for index, first in enumerate(pictures):
        if first != index:
            clips.join(first, index)
            case = f"{dataset[index].name} repeats {dataset[first].name}"
            notes.add("Frames that show the same picture count once", case)

    def sides() -> np.ndarray:
        return np.where(list(map(bool, stated)), -1, clips.firsts())

    for pair in join_alike(signatures, clips, Likeness.SAME_SCENE, sides):
        finding = f"Frames that look like one video were taken for one clip. {HOW_TO_STATE_CLIPS}"
        notes.add(finding, " and ".join(dataset[index].name for index in pair))

    samples = tuple(
        replace(
            sample,
            clip=dataset[clip].clip,
            picture=dataset[picture].name,
            stated_clip=name,
            signature=signature,
        )
        for sample, clip, picture, name, signature in zip(
            dataset, clips.firsts(), pictures, stated, signatures, strict=True
        )
    )
    return replace(dataset, samples=samples, notes=(*dataset.notes, *notes.sentences()))


def _signatures(dataset: Dataset) -> list[Signature]:
    """Each frame's signature. Files with equal contents are decoded only once."""
    keys = dataset.keys()
    distinct = dataset.subset({key: index for index, key in enumerate(keys)}.values())
    images = [sample for sample in distinct if sample.position is None]
    videos = distinct.subset(i for i, sample in enumerate(distinct) if sample.position is not None)
    workers = worker_count(sample.size for sample in dataset)
    with ThreadPoolExecutor(workers) as pool:
        started = chain(
            (pool.submit(_sign_image, sample) for sample in images),
            (pool.submit(sign, frame.rgb) for frame in frames(videos, None)),
        )
        signed = track(read_ahead(started, 2 * workers), "Looking for repeats", len(distinct))
        by_key = {one.key: found for one, found in zip([*images, *videos], signed, strict=True)}
    return [by_key[key] for key in keys]


def _sign_image(sample: Sample) -> Signature:
    with open_image(sample.path) as image:
        image.draft("RGB", (2 * SIDE, 2 * SIDE))  # A JPEG decodes far sooner at a smaller size.
        ImageOps.exif_transpose(image, in_place=True)
        return sign(as_rgb(image))
