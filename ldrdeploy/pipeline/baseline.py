"""A new release against an earlier one: accuracy on the same frames, and size."""

from pathlib import Path

from ldrdeploy.errors import InputError
from ldrdeploy.gates.accuracy import MIN_FRAMES, gate_regression
from ldrdeploy.gates.limits import Limits
from ldrdeploy.gates.scoring import Scorer
from ldrdeploy.gates.size import gate_size
from ldrdeploy.gates.verdict import Check, Status, Verdict
from ldrdeploy.pipeline.cache import Cache
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.folder import Release
from ldrdeploy.pipeline.subjects import float_subject, release_subjects


def open_baseline(path: Path | str, kind: str, targets: list[str]) -> Release:
    baseline = Release.open(path)
    if (other := baseline.manifest.model.kind) != kind:
        raise InputError(f"--baseline {path} returns {other} and this model {kind}: they differ.")
    shared = [target for target in targets if target in baseline.manifest.targets]
    if not shared:
        raise InputError(f"--baseline {path} has none of the targets {', '.join(targets)}.")
    for target in shared:
        baseline.artifact(target)
    return baseline


def compare_sizes(release: Release, baseline: Release, limits: Limits) -> Verdict:
    verdict = Verdict()
    for target in sorted(release.manifest.targets.keys() & baseline.manifest.targets.keys()):
        verdict += gate_size(target, release.size(target), baseline.size(target), limits)
    return verdict


def compare_accuracy(
    release: Release, baseline: Release, evaluation: Evaluation, limits: Limits, cache: Cache
) -> Verdict:
    """On the frames that calibrated neither, each release reading them in its own way."""
    if not evaluation.dataset.labelled:
        return Verdict(caveats=("Without labels, accuracy was not compared with the baseline's.",))
    dataset = baseline.held_out(evaluation.dataset)
    if len(dataset) < MIN_FRAMES:
        message = f"Only {len(dataset)} frames calibrated neither this release nor the baseline."
        check = Check(
            gate="max-regression", subject="data", status=Status.UNDECIDED, message=message
        )
        return Verdict(checks=(check,))
    kept = set(dataset)
    indices = [index for index, sample in enumerate(evaluation.dataset) if sample in kept]
    scorer = Scorer(dataset, evaluation.scorer.reference.subset(indices), evaluation.model.size)
    before = baseline.manifest
    earlier = Evaluation(
        dataset, before.model, before.resize, float_subject(baseline.folder), cache
    )
    ours = {subject.name: subject for subject in release_subjects(release)}
    theirs = [
        subject
        for subject in release_subjects(baseline, release.manifest.targets)
        if subject.name in ours
    ]
    missing = ours.keys() - {subject.name for subject in theirs}
    verdict = Verdict(caveats=tuple(f"The baseline has no {name}." for name in sorted(missing)))
    for subject, old in zip(theirs, earlier.run(theirs), strict=True):
        (new,) = evaluation.run([ours[subject.name]])
        loss = scorer.loss(old.predictions, new.predictions.subset(indices))
        verdict += gate_regression(subject.name, loss, limits)
    return verdict
