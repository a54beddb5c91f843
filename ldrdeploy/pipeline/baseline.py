"""A new release against an earlier one: accuracy on the same frames, and size."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.gates.size import gate_size
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.subjects import float_subject, release_subjects
from ldrdeploy.records.accuracy import Regression
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.release import FLOAT_ONNX, Release
from ldrdeploy.records.verdict import Verdict
from ldrdeploy.scoring.scorer import Scored, Scorer


class Comparison(NamedTuple):
    regressions: dict[str, Regression]
    """By subject."""
    baseline: list[Scored]
    """What the baseline's artifacts said of each frame."""
    notes: tuple[str, ...]


def open_baseline(path: Path | str, kind: str, targets: list[str]) -> Release:
    baseline = Release.open_baseline(path)
    if (other := baseline.manifest.model.kind) != kind:
        raise InputError(f"--baseline {path} returns {other} and this model {kind}: they differ.")
    shared = [target for target in targets if target in baseline.manifest.targets]
    if not shared:
        raise InputError(f"--baseline {path} has none of the targets {', '.join(targets)}.")
    for target in shared:
        baseline.artifact(target)
    baseline.checked(FLOAT_ONNX)
    return baseline


def compare_sizes(release: Release, baseline: Release, limits: Limits) -> Verdict:
    sizes = (
        gate_size(target, release.size(target), baseline.size(target), limits)
        for target in release.manifest.targets
    )
    return sum(sizes, Verdict())


def compare_accuracy(
    release: Release, baseline: Release, evaluation: Evaluation, cache: Cache
) -> Comparison:
    """On the frames that calibrated neither, each release reading them in its own way.

    An artifact that the baseline lacks is compared with the baseline's float model.
    """
    dataset = baseline.held_out(replace(evaluation.dataset, notes=()), "the baseline's calibration")
    kept = set(dataset)
    indices = [index for index, sample in enumerate(evaluation.dataset) if sample in kept]
    scorer = Scorer(dataset, evaluation.scorer.reference.subset(indices), evaluation.model.size)
    before, its_float = baseline.manifest, float_subject(baseline.folder)
    earlier = Evaluation(dataset, before.model, before.resize, its_float, cache)
    ours = release_subjects(release)
    saved = {one.name: one for one in release_subjects(baseline, release.manifest.targets)}
    theirs = [saved.get(subject.name, its_float) for subject in ours]
    found = Comparison({}, [], dataset.notes)
    for subject, new, old in zip(ours, evaluation.run(ours), earlier.run(theirs), strict=True):
        ours_on_kept = new.predictions.subset(indices)
        found.regressions[subject.name] = scorer.regression(old.predictions, ours_on_kept)
        found.baseline.append(Scored(f"baseline of {subject.name}", scorer, old.predictions))
    notes = [
        f"The baseline has no {subject.name}, which was compared with its float model instead."
        for subject in ours
        if subject.name not in saved
    ]
    return found._replace(notes=(*found.notes, *notes))
