"""`evaluate`: the accuracy of a model, or of a release's artifacts, on any frames."""

import math
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import is_release
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.pipeline import inputs
from ldrdeploy.pipeline.diagnosis import judge_float
from ldrdeploy.pipeline.evaluation import Evaluation, Subject
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.pipeline.source import read_source
from ldrdeploy.pipeline.subjects import float_subject, release_subjects
from ldrdeploy.records.accuracy import FLOAT, Accuracy
from ldrdeploy.records.release import FLOAT_ONNX, Release
from ldrdeploy.report.frame_table import write_frame_table

_ADVICE = ("preprocessing", "corner-order", "class")
"""The checks of the float model whose messages say what to change."""


class Scores(BaseModel, frozen=True):
    frames: int
    jaccard: float
    """The float model's mean on the frames with a document; for a mask model, its IoU."""
    accuracy: list[Accuracy]
    """The float model's, and then each artifact's."""
    notes: list[str]


_Setup = tuple[Evaluation, list[Subject], list[str]]
"""The frames, the subjects to score on them, and what the user should know."""


def evaluate(model: Path | str, **flags: Any) -> Scores:
    """Score an ONNX file or a release, and gate nothing. `flags` are the fields of `Settings`."""
    settings = Settings(**flags)
    settings.check_csv(model)
    set_up = _set_up_release if is_release(model) else _set_up_model
    evaluation, subjects, notes = set_up(Path(model), settings)
    records = evaluation.accuracy(subjects)
    if settings.csv:
        write_frame_table(Path(settings.csv), evaluation.scored(subjects))
    first = records[0]
    jaccard = first.jaccard.value if first.documents else math.nan
    return Scores(frames=first.frames, jaccard=jaccard, accuracy=records, notes=notes)


def _set_up_model(path: Path, settings: Settings) -> _Setup:
    if settings.no_labels:
        raise InputError("--no-labels would score the model against itself; evaluate a release.")
    dataset, source = inputs.read_data(settings), read_source(path, settings, "optimize")
    cache, reference = Cache(False), Subject(FLOAT, (), lambda: FloatRunner(source.graph))
    model, threshold = source.manifest.model, settings.limits.jaccard_threshold
    evaluation = Evaluation(dataset, model, settings.resize_method, reference, cache, threshold)
    _, verdict, notes = judge_float(source.imported, evaluation, settings, cache)
    advice = [check.message for check in verdict.problems if check.gate in _ADVICE]
    return evaluation, [reference], [*dataset.notes, *notes, *advice, *verdict.caveats]


def _set_up_release(path: Path, settings: Settings) -> _Setup:
    release = Release.open(path)
    release.require_options(settings.model_options, settings.resize)
    absent = [target for target in settings.targets if not release.files(target)]
    notes = [f"{path} holds no {target} artifact to score." for target in absent]
    manifest, dataset = release.manifest, release.held_out(inputs.read_data(settings))
    if not dataset.labelled:
        notes.append("There are no labels, so the float model's own output served as truth.")
    release.checked(FLOAT_ONNX)
    reference, cache = float_subject(release.folder), Cache(not settings.no_cache)
    built = [target for target in settings.chosen_targets if release.files(target)]
    threshold = settings.limits.jaccard_threshold
    evaluation = Evaluation(dataset, manifest.model, manifest.resize, reference, cache, threshold)
    return evaluation, [reference, *release_subjects(release, built)], [*dataset.notes, *notes]
