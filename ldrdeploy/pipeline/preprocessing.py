"""Trying other model flags on labelled frames, and naming those that score better."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.data import Frame
from ldrdeploy.gates.orientation import LabelStart, gate_corner_order, paired
from ldrdeploy.gates.predictions import Predictions, predict
from ldrdeploy.gates.statistics import mean_over_clips
from ldrdeploy.gates.verdict import Status
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import ImportedModel
from ldrdeploy.importer.options import NORMALIZATIONS, ModelOptions
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.inputs import spread

_TRIAL_FRAMES = 48
_SURE = 0.99
WORTHWHILE = 0.005
"""The least gain for which other flags are named, and so the least loss for which any are tried."""
_PLAIN = 0.1
"""A gain that is named even where the frames are too few to be sure of it."""


def preprocessing_advice(model: ImportedModel, evaluation: Evaluation, start: LabelStart) -> str:
    """A sentence naming the flags that score best; empty if those in use are as good."""
    chosen = spread(evaluation.dataset, _TRIAL_FRAMES)
    frames, scorer = list(evaluation.frames(chosen)), evaluation.scorer
    truth, clips, stated = scorer.truth[chosen], scorer.clips[chosen], model.options
    candidates = [stated, replace(stated, bgr=not stated.bgr)] + [
        replace(stated, normalize=name, mean=None, std=None, bgr=bgr)
        for name in NORMALIZATIONS
        for bgr in (stated.bgr, not stated.bgr)
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {o: pool.submit(_run, model.adapted(o), frames) for o in dict.fromkeys(candidates)}
    trials = {options: run.result() for options, run in runs.items()}
    scores = {options: _scores(truth, trial) for options, trial in trials.items()}
    best = max(scores, key=lambda options: scores[options].mean())
    gains = scores[best] - scores[stated]
    # Counting the frames that gain keeps one lost document from hiding a steady difference.
    wins = mean_over_clips(np.sign(gains), np.arange(len(chosen)), _SURE)
    if gains.mean() < (WORTHWHILE if wins.at_least(0) == Status.PASS else _PLAIN):
        return ""
    advice = (
        f"The preprocessing looks wrong: on {len(chosen)} frames the model scores "
        f"{scores[stated].mean():.3f} as it is, and {scores[best].mean():.3f} with "
        f"{_flags(best, stated)}."
    )
    if scorer.masks:
        return advice
    order = gate_corner_order(truth, trials[best].documents, clips, stated.corner_order, start)
    return " ".join([advice, *(check.message for check in order.problems)])


def _run(graph: Graph, frames: list[Frame]) -> Predictions:
    runner = FloatRunner(graph)
    return Predictions.of(predict(frame, runner(frame.rgb), graph.class_heads) for frame in frames)


def _scores(truth: geometry.Points, trial: Predictions) -> NDArray[np.float64]:
    """In whatever order the corners come, which may be wrong as well."""
    if np.isnan(trial.mask_iou).all():
        return geometry.jaccard(truth, paired(truth, trial.documents))
    return trial.mask_iou


def _flags(best: ModelOptions, stated: ModelOptions) -> str:
    own = best.mean or best.std
    flags = "the same --mean and --std" if own else f"--normalize {best.normalize}"
    if (stated.mean or stated.std) and not own:
        flags += " in place of --mean and --std"
    return flags + (" --bgr" if best.bgr else " --rgb" if stated.bgr else "")
