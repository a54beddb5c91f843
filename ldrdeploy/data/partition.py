"""Keeping the frames that calibrate apart from the frames that gate."""

from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from ldrdeploy.data.clips import series
from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.errors import DataError


def split(dataset: Dataset, limit: int = 256, share: float = 0.25) -> tuple[Dataset, Dataset]:
    """Return (calibration, evaluation), which have no clip and no frame in common.

    `share` of the clips calibrate, spread over the classes, and give at most `limit` frames. The
    choice follows from the frames' content, and not from their names or order.
    """
    keys = dataset.keys()
    groups = _independent_groups(dataset, keys)
    if len(groups) < 2:
        raise DataError(
            f"All frames belong to one clip ({dataset[0].clip}), which cannot both calibrate and "
            "gate. Pass frames of other scenes as --calibration; they need no labels."
        )
    groups.sort(key=lambda group: min((dataset[i].class_name, keys[i]) for i in group))
    count = min(limit, max(1, round(len(groups) * share)), len(groups) - 1)
    chosen = [groups[int((step + 0.5) * len(groups) / count)] for step in range(count)]
    in_turn = zip_longest(*(sorted(group, key=keys.__getitem__) for group in chosen))
    calibration = [index for index in chain.from_iterable(in_turn) if index is not None]
    evaluation = set(range(len(dataset))).difference(calibration)
    return dataset.subset(sorted(calibration[:limit])), dataset.subset(sorted(evaluation))


def held_out(dataset: Dataset, calibration: Dataset) -> Dataset:
    """`dataset` less every clip that `calibration`, which was read separately, has a frame of."""
    used = {*calibration.keys(), *map(_origin, calibration)}
    keys = dataset.keys()

    def calibrates(index: int) -> bool:
        sample = dataset[index]
        return keys[index] in used or (sample.clip != sample.name and _origin(sample) in used)

    groups = _independent_groups(dataset, keys)
    return dataset.subset(sorted(chain(*(g for g in groups if not any(map(calibrates, g))))))


def _origin(sample: Sample) -> str | Path:
    """The video, or the numbered series on disk, that a frame comes from."""
    if sample.position is not None:
        return sample.key.partition("#")[0]
    place = series(sample.path.name)
    return sample.path.resolve().parent / place[0] if place else sample.path.resolve()


def _independent_groups(dataset: Dataset, keys: list[str]) -> list[list[int]]:
    """The indices of each clip. Clips that hold copies of one frame count as one."""
    from scipy.sparse import coo_array, csgraph

    first: dict[tuple[str, str], int] = {}
    links = [
        (index, first.setdefault(trait, index))
        for index, sample in enumerate(dataset)
        for trait in (("clip", sample.clip), ("key", keys[index]))
    ]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), (len(dataset), len(dataset)))
    groups = defaultdict(list)
    for index, component in enumerate(csgraph.connected_components(graph, directed=False)[1]):
        groups[component].append(index)
    return list(groups.values())
