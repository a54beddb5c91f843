"""Finding, among many frames, the pairs that show the same picture or the same scene.

Comparing every pair would take time quadratic in the frames. Here each frame is compared only with
the few whose layout is nearest to its own, and with the frame before it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.data.likeness import COPY_TOLERANCE, Likeness, Signature, compare

Pair = tuple[int, int]
Numbers = NDArray[np.intp]

_NEIGHBOURS = 3
_TRIES = 8
"""Two groups are taken to differ once this many of their most alike pairs of frames do."""
_LEAST_CORRELATION = 0.7
"""Frames whose layouts correlate less than this are not compared."""
_LEAF, _TREES = 512, 3
"""Neighbours are sought within sets of at most `_LEAF` frames, cut out in `_TREES` ways."""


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
    """Join the groups of frames that are at least this alike, and return the pairs that did it.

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
