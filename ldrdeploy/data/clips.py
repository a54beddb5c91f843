"""Which numbered images are frames of one video, where the labels do not say."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ldrdeploy import geometry
from ldrdeploy.data.dataset import Sample

_NUMBERED = re.compile(r"(.*?)[-_ .]*(\d+)")
_VIDEO_NAME = re.compile(r"frame|clip|video|background\d\d_", re.IGNORECASE)
_MANY_SERIES = 8
"""With this many, taking a series of photos for a video costs the statistics little."""


def series(name: str) -> tuple[str, int] | None:
    """`desk/frame_0012.jpg` is number 12 of `desk/frame`."""
    path = PurePosixPath(name)
    match = _NUMBERED.fullmatch(path.stem)
    return (f"{path.parent}/{match[1]}".removeprefix("./"), int(match[2])) if match else None


def assign_clips(samples: Sequence[Sample]) -> list[Sample]:
    """Fill in each empty `clip`.

    A numbered series is a clip if its document moves smoothly, if it is one of several and is
    named like video frames, or if it is one of many. Any other image stands alone.
    """
    numbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, sample in enumerate(samples):
        if not sample.clip and (place := series(sample.name)):
            numbered[place[0]].append((place[1], index))
    corners = geometry.stack([sample.corners for sample in samples])
    shuffled = corners[np.random.default_rng(0).permutation(len(corners))]
    chance = _median_step(shuffled)
    clips: dict[int, str] = {}
    for name, members in numbered.items():
        indices = [index for _, index in sorted(members)]
        named = len(numbered) > 1 and _VIDEO_NAME.search(PurePosixPath(name).name)
        if named or len(numbered) >= _MANY_SERIES or _median_step(corners[indices]) < chance / 2:
            clips.update(dict.fromkeys(indices, f"{name}*"))
    return [
        replace(sample, clip=sample.clip or clips.get(index, sample.name))
        for index, sample in enumerate(samples)
    ]


def _median_step(corners: geometry.Points) -> float:
    """How far the corners usually move from one frame to the next; NaN if that is never seen."""
    steps = np.linalg.norm(np.diff(corners, axis=0), axis=-1).mean(-1)
    steps = steps[~np.isnan(steps)]
    return float(np.median(steps)) if len(steps) else np.nan
