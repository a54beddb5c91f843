"""Checking the model flags against the labels, and naming other flags that score better."""

import os
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.core.tasks import Tasks
from ldrdeploy.data import Frame
from ldrdeploy.geometry import paired
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import ImportedModel
from ldrdeploy.importer.options import CORNER_UNITS, NORMALIZATIONS, ModelOptions
from ldrdeploy.importer.units import as_fractions, conversion
from ldrdeploy.measure.accuracy import Evaluation
from ldrdeploy.records.accuracy import Diagnosis, LabelStart
from ldrdeploy.records.verdict import Status
from ldrdeploy.scoring.orientation import orientation
from ldrdeploy.scoring.predictions import Predictions, predict
from ldrdeploy.scoring.statistics import Selection

_TRIAL_FRAMES = 48
_MASKS_COMBINED = 2
"""How many other channels of a mask model are tried with every preprocessing."""
_SURE = 0.99
_WORTHWHILE = 0.005
"""The least gain for which other flags are named, and so the least loss for which any are tried."""
_PLAIN = 0.1
"""A gain that is named even where the frames are too few to be sure of it."""


def diagnose(model: ImportedModel, evaluation: Evaluation, labels_by_position: bool) -> Diagnosis:
    dataset, scorer, found = evaluation.dataset, evaluation.scorer, Diagnosis()
    if not (dataset.labelled and scorer.documents.count):
        return found
    start: LabelStart = "own" if dataset.own_corners else "anywhere"
    start = "ignored" if labels_by_position else "position" if dataset.by_position else start
    if scorer.documents.mean(scorer.scores(scorer.reference)).value <= 1 - _WORTHWHILE:
        key = ("diagnose", evaluation.key, model.options, start)
        found = evaluation.cache.value(key, Diagnosis, partial(_advise, model, evaluation, start))
    if scorer.truth.masks:
        return found
    truth, corners = scorer.truth.corners, scorer.reference.documents
    order = orientation(truth, corners, scorer.documents, model.options.corner_order, start)
    return found.model_copy(update={"orientation": order})


def _advise(model: ImportedModel, evaluation: Evaluation, start: LabelStart) -> Diagnosis:
    """Name the flags that score best, unless those in use are as good."""
    scorer, stated = evaluation.scorer, model.options
    documents = scorer.documents.indices
    chosen = documents[evaluation.dataset.subset(documents).spread(_TRIAL_FRAMES)].tolist()
    frames, truth = list(evaluation.frames(chosen)), scorer.truth.corners[chosen]
    trials = _trials(model, frames, truth)
    scores = {options: _scores(truth, trial) for options, trial in trials.items()}
    # Among flags that score about the same, those that change least are the likeliest to be right.
    top = max(one.mean() for one in scores.values())
    tied = [options for options, one in scores.items() if one.mean() > top - _WORTHWHILE]
    best = min(tied, key=lambda one: (_changes(one, stated), -scores[one].mean()))
    gains = scores[best] - scores[stated]
    # Counting the frames that gain keeps one lost document from hiding a steady difference.
    wins = Selection.of(np.arange(len(chosen))).mean(np.sign(gains), _SURE)
    if gains.mean() < (_WORTHWHILE if wins.at_least(0) == Status.PASS else _PLAIN):
        return Diagnosis()
    flags = " ".join(_preprocessing_flags(best, stated) + _output_flags(best, stated))
    fault = "preprocessing" if _preprocessing_flags(best, stated) else "reading of the outputs"
    advice = (
        f"The {fault} looks wrong: on {len(chosen)} frames the model scores "
        f"{scores[stated].mean():.3f} as it is, and {scores[best].mean():.3f} with "
        f"{flags}."
    )
    if scorer.truth.masks:
        return Diagnosis(advice=advice, gain=gains.mean())
    clips = Selection.of(scorer.clips[chosen])
    order = orientation(truth, trials[best].documents, clips, stated.corner_order, start)
    return Diagnosis(advice=advice, gain=gains.mean(), advised_orientation=order)


def _changes(options: ModelOptions, stated: ModelOptions) -> int:
    return sum(value != getattr(stated, name) for name, value in vars(options).items())


def _trials(
    model: ImportedModel, frames: list[Frame], truth: geometry.Points
) -> dict[ModelOptions, Predictions]:
    """The stated options, then others. Those are combined, as two flags can be wrong at once."""
    stated = model.options
    masks = [replace(stated, heads=heads) for heads in model.other_masks()]
    trials = _run_all(model, [stated, *masks], frames)
    if len(masks) > _MASKS_COMBINED:
        masks.sort(key=lambda options: -_scores(truth, trials[options]).mean())
    candidates = [
        options for base in (stated, *masks[:_MASKS_COMBINED]) for options in _preprocessings(base)
    ]
    trials |= _run_all(model, [options for options in candidates if options not in trials], frames)
    if stated.corner_units and model.has_corner_units:
        # Other units need no further run: they only move the corners.
        size = model.summary.input_size
        factors, terms = conversion(stated.corner_units, size)
        for options, trial in list(trials.items()):
            given = (trial.corners.reshape(-1, 8) - terms) / factors
            for units in CORNER_UNITS:
                corners = as_fractions(given, units, size).reshape(-1, 4, 2)
                converted = replace(trial, corners=corners)
                trials.setdefault(replace(options, corner_units=units), converted)
    return trials


def _preprocessings(base: ModelOptions) -> list[ModelOptions]:
    return [replace(base, bgr=not base.bgr)] + [
        replace(base, normalize=name, mean=None, std=None, bgr=bgr)
        for name in NORMALIZATIONS
        for bgr in (base.bgr, not base.bgr)
    ]


def _run_all(
    model: ImportedModel, candidates: list[ModelOptions], frames: list[Frame]
) -> dict[ModelOptions, Predictions]:
    with Tasks(os.cpu_count()) as pool:
        runs = {o: pool.submit(_run, model.adapted(o), frames) for o in dict.fromkeys(candidates)}
    return {options: run.result() for options, run in runs.items()}


def _run(graph: Graph, frames: list[Frame]) -> Predictions:
    runner = FloatRunner(graph)
    return Predictions.of(predict(frame, runner(frame.rgb), graph.class_heads) for frame in frames)


def _scores(truth: geometry.Points, trial: Predictions) -> NDArray[np.float64]:
    """In whatever order the corners come, which may be wrong as well."""
    if np.isnan(trial.mask_iou).all():
        return geometry.jaccard(truth, paired(truth, trial.documents))
    return trial.mask_iou


def _preprocessing_flags(best: ModelOptions, stated: ModelOptions) -> list[str]:
    if replace(best, heads=stated.heads, corner_units=stated.corner_units) == stated:
        return []
    own = best.mean or best.std
    flags = ["the same --mean and --std" if own else f"--normalize {best.normalize}"]
    if (stated.mean or stated.std) and not own:
        flags.append("in place of --mean and --std")
    if best.bgr or stated.bgr:
        flags.append("--bgr" if best.bgr else "--rgb")
    return flags


def _output_flags(best: ModelOptions, stated: ModelOptions) -> list[str]:
    if best.heads != stated.heads:
        return [f"--heads {best.heads}"]
    if best.corner_units != stated.corner_units:
        return [f"--corner-units {best.corner_units}"]
    return []
