"""Warnings that a calibration set is small, mostly duplicates, or unlike the evaluation frames."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from ldrdeploy.data.likeness import sign
from ldrdeploy.data.repeats import same_pictures
from ldrdeploy.graph import Graph
from ldrdeploy.quantize.analysis.int8_parts import int8_parts
from ldrdeploy.quantize.analysis.probe import Floats, Image, Probe
from ldrdeploy.quantize.passes import Calibration, one_thread

_ENOUGH_FRAMES = 32
_COMPARED_FRAMES = 64
_UNLIKE_SHARE = 0.6
_RIDGE = 0.05


@one_thread
def calibration_warnings(calibration: Calibration, evaluation: Iterable[Image] = ()) -> list[str]:
    """A sentence for each reason to think that other frames would calibrate better."""
    frames, warnings = calibration.frames, []
    if len(frames) < _ENOUGH_FRAMES:
        warnings.append(
            f"The calibration set is small ({len(frames)} of the {_ENOUGH_FRAMES} frames that it "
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
    return np.unique(same_pictures([sign(rgb) for rgb in frames])).tolist()


def _appearance(graph: Graph, frames: Iterable[Image]) -> Floats:
    """A row per frame: the mean of every channel that gets quantized."""
    probe = Probe(graph, [graph.input.name, *int8_parts(graph).tensors])
    return np.array(
        [np.concatenate([t.mean((1, 2)) for t in probe(rgb).values()]) for rgb in frames]
    )


def _unfamiliar(known: Floats, others: Floats) -> float:
    """The share of `others` that `known` explains worse than nine in ten of its own rows."""
    spread = np.sqrt(known.var(0) + 0.01 * known.var(0).mean() + 1e-30)
    known, others = known / spread, others / spread
    own = [_unexplained(np.delete(known, row, 0), known[[row]]) for row in range(len(known))]
    return float(np.mean(_unexplained(known, others) > np.quantile(own, 0.9)))


def _unexplained(known: Floats, rows: Floats) -> Floats:
    """The squared residual of each of `rows` after a ridge regression on the rows of `known`."""
    known, rows = known - known.mean(0), rows - known.mean(0)
    gram, overlaps = known @ known.T, known @ rows.T
    ridge = (_RIDGE * gram.diagonal().mean() + 1e-6) * np.eye(len(known))
    explained = (overlaps * np.linalg.solve(gram + ridge, overlaps)).sum(0)
    return np.square(rows).sum(1) - explained
