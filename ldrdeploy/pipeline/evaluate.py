"""`evaluate`: the accuracy of a model, or of a release's artifacts, on any frames."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ldrdeploy.errors import InputError
from ldrdeploy.files import is_release
from ldrdeploy.gates.records import FLOAT, Accuracy
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.pipeline import inputs
from ldrdeploy.pipeline.cache import Cache
from ldrdeploy.pipeline.diagnosis import judge_float
from ldrdeploy.pipeline.evaluation import Evaluation, Subject
from ldrdeploy.pipeline.folder import FLOAT_ONNX, Release
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.pipeline.source import read_source
from ldrdeploy.pipeline.subjects import float_subject, release_subjects


class Scores(BaseModel, frozen=True):
    frames: int
    jaccard: float
    """The float model's; for a mask model, its IoU."""
    accuracy: list[Accuracy]
    """The float model's, and then each artifact's."""
    notes: list[str]


def evaluate(model: Path | str, **flags: Any) -> Scores:
    """Score an ONNX file or a release, and gate nothing. `flags` are the fields of `Settings`."""
    settings = Settings(**flags)
    score = _score_release if is_release(model) else _score_model
    records, notes = score(Path(model), settings)
    first = records[0]
    return Scores(frames=first.frames, jaccard=first.jaccard.value, accuracy=records, notes=notes)


def _score_model(path: Path, settings: Settings) -> tuple[list[Accuracy], list[str]]:
    if settings.no_labels:
        raise InputError("--no-labels would score the model against itself; evaluate a release.")
    dataset, source = inputs.read_data(settings), read_source(path, settings, "optimize")
    cache, reference = Cache(False), Subject(FLOAT, (), lambda: FloatRunner(source.graph))
    evaluation = Evaluation(dataset, source.manifest.model, settings.resize, reference, cache)
    record, verdict, notes = judge_float(source.imported, evaluation, settings, cache)
    advice = [c.message for c in verdict.problems if c.gate in ("preprocessing", "corner-order")]
    return [record], [*dataset.notes, *notes, *advice, *verdict.caveats]


def _score_release(path: Path, settings: Settings) -> tuple[list[Accuracy], list[str]]:
    release, data = Release.open(path), inputs.read_data(settings)
    manifest, dataset = release.manifest, release.held_out(data)
    release.require_options(settings.model_options)
    if settings.resize not in (Settings.resize, manifest.resize):
        raise InputError(f"{path} was made for --resize {manifest.resize}, and is scored with it.")
    notes = [*data.notes, *inputs.left_out(data, dataset, "the release's calibration")]
    if not dataset.labelled:
        notes.append("There are no labels, so the float model's own output served as truth.")
    release.checked(FLOAT_ONNX)
    reference, cache = float_subject(release.folder), Cache(not settings.no_cache)
    built = [target for target in settings.chosen_targets if release.files(target)]
    evaluation = Evaluation(dataset, manifest.model, manifest.resize, reference, cache)
    return evaluation.accuracy([reference, *release_subjects(release, built)]), notes
