"""`evaluate`: the accuracy of a model, or of a release's artifacts, on any frames."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from pydantic import BaseModel

from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import is_release
from ldrdeploy.core.subject import FLOAT, Subject
from ldrdeploy.gates.accuracy import advice_for
from ldrdeploy.gates.release import judge_float
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import ModelOptions
from ldrdeploy.measure import models
from ldrdeploy.measure.accuracy import Evaluation, frames_that_may_gate
from ldrdeploy.measure.diagnosis import diagnose
from ldrdeploy.pipeline import inputs
from ldrdeploy.pipeline.inputs import AnyPath
from ldrdeploy.records.accuracy import Accuracy, Refinement
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.release import Release
from ldrdeploy.report.frame_table import write_frame_table
from ldrdeploy.targets import chosen_targets


class Scores(BaseModel, frozen=True):
    frames: int
    jaccard: float
    """The float model's mean on the frames with a document; for a mask model, its IoU."""
    accuracy: list[Accuracy]
    """The float model's, and then each artifact's."""
    refinements: dict[Subject, Refinement]
    notes: list[str]


def evaluate(
    model: AnyPath,
    *,
    data: AnyPath | None = None,
    no_labels: bool = False,
    labels_by_position: bool = False,
    targets: Sequence[str] = (),
    model_options: ModelOptions | None = None,
    resize: str | None = None,
    limits: Limits = Limits(),
    csv: AnyPath | None = None,
    no_cache: bool = False,
) -> Scores:
    """Score an ONNX file or a release, and gate nothing. Each keyword is the flag of that name."""
    inputs.check_extra_file(csv, None, (model, data))
    if is_release(model):
        release = Release.open(model)
        release.require_options(model_options or ModelOptions(), resize)
        built = [target for target in chosen_targets(targets) if release.files(target)]
        dataset = frames_that_may_gate(release, inputs.read_data(data, no_labels))
        evaluation = Evaluation.of(release, dataset, Cache(not no_cache), limits)
        chosen = [
            evaluation.reference,
            *models.on_host(models.artifacts(release, built), not no_labels),
        ]
        notes = [
            f"{model} holds no {one} artifact to score." for one in targets if one not in built
        ]
        if no_labels:
            notes.append("There are no labels, so the float model's own output served as truth.")
    elif no_labels:
        raise InputError("--no-labels would score the model against itself; evaluate a release.")
    else:
        dataset = inputs.read_data(data, no_labels)
        imported, manifest = inputs.read_model(model, model_options, "optimize", resize)
        chosen = [models.Model(FLOAT, (), lambda: nullcontext(FloatRunner(imported.graph)))]
        threshold = limits.jaccard_threshold
        evaluation = Evaluation(dataset, manifest, chosen[0], Cache(enabled=False), threshold)
        diagnosis = diagnose(imported, evaluation, labels_by_position)
        verdict = judge_float(evaluation.accuracy(chosen)[0], diagnosis, limits)
        # These checks' messages say what to change.
        advice = [one.message for one in verdict.problems if one.gate in ("corner-order", "class")]
        notes = list(filter(None, [advice_for(diagnosis), *advice, *verdict.caveats]))
    records = evaluation.accuracy(chosen)
    if csv:
        write_frame_table(Path(csv), evaluation.scored(chosen))
    jaccard = records[0].jaccard.value if records[0].documents else math.nan
    notes = [*dataset.notes, *notes]
    return Scores(
        frames=len(dataset),
        jaccard=jaccard,
        accuracy=records,
        refinements=evaluation.refinements(chosen),
        notes=notes,
    )
