"""Warnings that a calibration set is small, mostly duplicates, or unlike the evaluation frames."""

from collections.abc import Iterable
from itertools import islice

import cv2
import numpy as np

from ldrdeploy.graph import Graph
from ldrdeploy.quantize.calibration import Calibration
from ldrdeploy.quantize.frames import Image
from ldrdeploy.quantize.plan import make_plan
from ldrdeploy.quantize.probe import Probe
from ldrdeploy.quantize.statistics import Floats

ENOUGH_FRAMES = 32
_COMPARED_FRAMES = 64
_THUMBNAIL = (16, 16)
_SAME_PICTURE = 2.0
"""The most by which the thumbnails of near-duplicates differ, in RMS grey levels."""
_UNLIKE_SHARE = 0.5


def calibration_warnings(calibration: Calibration, evaluation: Iterable[Image] = ()) -> list[str]:
    """A sentence for each reason to think that other frames would calibrate better."""
    frames, warnings = calibration.frames, []
    if len(frames) < ENOUGH_FRAMES:
        warnings.append(
            f"The calibration set is small ({len(frames)} of the {ENOUGH_FRAMES} frames that it "
            "should have at least), so INT8 may clip what it did not see. Pass more frames as "
            "--calibration; they need no labels."
        )
    distinct = _distinct(frames)
    if len(distinct) < len(frames) / 2:
        warnings.append(
            f"The calibration set is mostly duplicates: its {len(frames)} frames show only "
            f"{len(distinct)} different picture{'s' * (len(distinct) > 1)}. Pass frames of other "
            "scenes as --calibration."
        )
    compared = distinct[:: -(-len(distinct) // _COMPARED_FRAMES)]
    known = _appearance(calibration.graph, (frames[index] for index in compared))
    others = _appearance(calibration.graph, islice(evaluation, _COMPARED_FRAMES))
    if len(known) > 2 and others.size and (share := _unfamiliar(known, others)) > _UNLIKE_SHARE:
        warnings.append(
            f"The calibration frames are unlike the evaluation frames: to the model, {share:.0%} "
            "of those look like none of them. Calibrate on frames from the cameras, documents and "
            "backgrounds that the model will meet."
        )
    return warnings


def _distinct(frames: Iterable[Image]) -> list[int]:
    """The indices of the frames that look like no earlier one."""
    kept, thumbnails = [], np.empty((0, np.prod(_THUMBNAIL) * 3), np.float32)
    for index, rgb in enumerate(frames):
        thumbnail = cv2.resize(rgb, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel()
        if not (np.square(thumbnails - thumbnail).mean(1) <= _SAME_PICTURE**2).any():
            kept.append(index)
            thumbnails = np.vstack([thumbnails, thumbnail])
    return kept


def _appearance(graph: Graph, frames: Iterable[Image]) -> Floats:
    """A row per frame: the mean of every channel that gets quantized."""
    probe = Probe(graph, [graph.input.name, *make_plan(graph).tensors])
    return np.array(
        [np.concatenate([t.mean((1, 2)) for t in probe(rgb).values()]) for rgb in frames]
    )


def _unfamiliar(known: Floats, others: Floats) -> float:
    """The share of `others` that lie further from the centre of `known` than nearly all of it."""
    count = len(known)
    variance = known.var(0) + 0.01 * known.var(0).mean() + 1e-30
    offsets = np.square(known - known.mean(0))
    # Each known frame is judged by the mean and variance of the rest, as the others are.
    own = (
        offsets
        * (count / (count - 1)) ** 2
        / ((variance * count - offsets * count / (count - 1)) / (count - 1))
    )
    distances = (np.square(others - known.mean(0)) / variance).mean(1)
    return float(np.mean(distances > np.quantile(own.mean(1), 0.9)))
