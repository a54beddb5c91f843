"""From predictions to accuracy records, paired frame by frame with the float model's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.core.outputs import Provenance
from ldrdeploy.core.subject import FLOAT, Subject
from ldrdeploy.data import Dataset
from ldrdeploy.geometry import Points, Size, paired
from ldrdeploy.records.accuracy import (
    NO_DOCUMENT,
    Accuracy,
    ClassScore,
    Figure,
    Frames,
    Mistakes,
    Regression,
    WorstClass,
)
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.verdict import FrameScore, Quad
from ldrdeploy.scoring.predictions import Errors, Flags, Predictions, Truth
from ldrdeploy.scoring.statistics import CONFIDENCE, Selection

Numbers = NDArray[np.float64]

_FALSE_ALARMS = 0.01
"""The chance that one kind of mistake looks more frequent than it is, over all classes."""
_WORST_FRAMES = 6


class Scorer:
    """Scores models on `dataset`. Without labels, the float model's predictions are the truth.

    Means are taken over the frames that have a document. An empty frame can only be right or
    wrong, and would hide the documents' errors if it were counted among them.
    """

    def __init__(
        self,
        dataset: Dataset,
        reference: Predictions,
        size: Size,
        threshold: float = Limits.jaccard_threshold,
    ) -> None:
        self.dataset, self.reference, self.size = dataset, reference, size
        self.threshold = threshold
        self.frame_sizes = np.array([sample.size for sample in dataset])[:, None]
        labels = geometry.stack([sample.corners for sample in dataset]) / self.frame_sizes
        classes = [sample.class_index or 0 for sample in dataset]
        self.truth = Truth(reference, labels if dataset.labelled else None, classes)
        self.present, self.scores = self.truth.present, self.truth.scores
        self.clips = np.unique([sample.clip for sample in dataset], return_inverse=True)[1]
        pictures = [sample.picture or sample.name for sample in dataset]
        self.documents = Selection.of(self.clips, pictures, self.present)
        self.empty = Selection.of(self.clips, pictures, ~self.present)
        names = np.array([sample.class_name or "document" for sample in dataset])
        self.classes = {
            str(name): self.documents.where(names == name)
            for name in np.unique(names[self.present])
        }

    def drifts(self, predictions: Predictions) -> Numbers:
        """Each frame's drift; NaN where the float model sees no document."""
        corners, reference = predictions.corners, self.reference.documents
        if self.truth.masks:  # A mask has no first corner.
            corners = paired(reference, corners)
        return np.linalg.norm((corners - reference) * self.size, axis=-1).mean(-1)

    def corner_errors(self, predictions: Predictions) -> Numbers:
        """Each frame's mean distance from the true corners, as a share of the document's diagonal.

        Each corner is paired with the nearest true one, since corner order has its own check. The
        result is NaN where there is no document, or none was found.
        """
        truth, found = (
            self.truth.corners * self.frame_sizes,
            predictions.documents * self.frame_sizes,
        )
        distances = np.linalg.norm(paired(truth, found) - truth, axis=-1).mean(-1)
        diagonals = np.linalg.norm(truth[:, 2:] - truth[:, :2], axis=-1).mean(-1)
        return distances / np.maximum(diagonals, 1)

    def jitter(self, corners: Points) -> float | None:
        """The median movement of the error between neighbouring frames of a clip, in pixels.

        `corners` are in fractions. It is None without labels, or where no clip has two frames.
        """
        truth = self.truth.corners
        errors = (paired(truth, corners) - truth) * self.frame_sizes
        steps = np.linalg.norm(np.diff(errors, axis=0), axis=-1).mean(-1)
        steps = steps[(np.diff(self.clips) == 0) & np.isfinite(steps)]
        return float(np.median(steps)) if self.dataset.labelled and len(steps) else None

    def regression(self, baseline: Predictions, candidate: Predictions) -> Regression:
        """What `candidate` loses against `baseline`."""
        pair, documents = _Comparison(self, candidate, baseline), self.documents
        return Regression(
            **documents.mean(pair.drops).model_dump(),
            documents=documents.count,
            clips=documents.clip_count,
            baseline_jaccard=documents.mean(pair.scores + pair.drops).value,
            baseline_missed=(self.present & ~baseline.present).sum(),
            jaccard=documents.mean(pair.scores).value,
            missed=(self.present & ~candidate.present).sum(),
            worst_class=pair.worst_class(pair.drops, low_is_bad=False),
            worst=pair.worst(pair.drops, documents),
        )

    def accuracy(
        self, subject: Subject, predictions: Predictions, provenance: Provenance, engine: str
    ) -> Accuracy:
        pair, documents = _Comparison(self, predictions, self.reference), self.documents
        drifts, is_float = self.drifts(predictions), subject == FLOAT
        missed, false = self.present & ~predictions.present, ~self.present & predictions.present

        def summary(name: str, chosen: Selection) -> ClassScore:
            moved = drifts[chosen.where(np.isfinite(drifts)).indices]
            return ClassScore(
                name=name,
                frames=len(chosen.indices),
                jaccard=chosen.mean(pair.scores).value,
                drop=chosen.mean(pair.drops),
                drift_mean=moved.mean() if len(moved) else None,
                drift_p99=np.percentile(moved, 99) if len(moved) else None,
                missed=missed[chosen.indices].sum(),
                false=false[chosen.indices].sum(),
            )

        groups = [*self.classes.items(), (NO_DOCUMENT, self.empty)]
        rows = [summary(name, chosen) for name, chosen in groups if chosen.count]
        everything = Selection.of(self.clips)
        return Accuracy(
            **summary("", documents).model_dump(exclude={"name", "frames", "jaccard", "false"}),
            subject=subject,
            provenance=provenance,
            engine=engine,
            metric="mask IoU" if self.truth.masks else "Jaccard",
            labelled=self.dataset.labelled,
            frames=len(self.dataset),
            clips=everything.clip_count,
            documents=documents.count,
            document_clips=documents.clip_count,
            empty=self.empty.count,
            jaccard=documents.mean(pair.scores).within(0, 1),
            jitter=self.jitter(predictions.documents),
            false=false.sum(),
            can_reject=self.truth.masks or bool(predictions.classes.size),
            not_finite=(~predictions.finite).sum(),
            mistakes={
                gate: pair.mistakes(gate, one)
                for gate, one in self.truth.errors(predictions).items()
            },
            threshold=self.threshold,
            figures=dict(self._figures(pair)) if self.dataset.labelled else {},
            lost=documents.where(self.reference.present).rate(missed),
            classes=rows if len(rows) > 1 else [],
            worst_class=pair.worst_class(pair.scores if is_float else pair.drops, is_float),
            worst=list(pair.worst(-pair.scores if is_float else pair.drops, documents)),
            broken=pair.examples(~predictions.finite, everything),
        )

    def _figures(self, pair: "_Comparison") -> Iterator[tuple[str, Figure]]:
        """The figures against the labels. One that no frame can test is left out."""
        predictions, found = pair.predictions, self.documents.where(pair.predictions.present)
        succeeded = pair.scores >= self.threshold
        if measured := self.documents.rate(succeeded):
            worst = pair.worst(-pair.scores, self.documents.where(~succeeded))
            yield (
                "success_rate",
                Figure(measured=measured, frames=self.documents.count, worst=worst),
            )
        errors = self.corner_errors(predictions)
        placed = found.where(np.isfinite(errors))
        for name, share in (("corner_error", 0.5), ("corner_error_p90", 0.9)):
            if measured := placed.quantile(errors, share):
                worst = pair.worst(errors, placed)
                yield name, Figure(measured=measured, frames=placed.count, worst=worst)
        rates: list[tuple[str, Flags, Selection, Sequence[str]]] = [
            ("miss_rate", ~predictions.present, self.documents, ()),
            ("false_finds", predictions.present, self.empty, ()),
        ]
        if predictions.classes.size:
            given, stated = predictions.classes[:, 0], self.truth.stated_classes
            confusions = _class_remarks(given[:, None], stated[:, None])
            rates += [("wrong_classes", given != stated, found.where(stated > 0), confusions)]
        for name, wrong, chosen, remarks in rates:
            if measured := chosen.rate(wrong):
                worst = pair.examples(wrong, chosen, remarks)
                yield name, Figure(measured=measured, frames=chosen.count, worst=worst)


class Scored(NamedTuple):
    """What one subject said of each frame, with the scorer that holds the truth for it."""

    name: str
    scorer: Scorer
    predictions: Predictions


class _Comparison:
    """One model's predictions beside those of the model that it is compared with."""

    def __init__(self, scorer: Scorer, predictions: Predictions, other: Predictions) -> None:
        self.scorer, self.predictions, self.other = scorer, predictions, other
        self.scores = scorer.scores(predictions)
        self.drops = scorer.scores(other) - self.scores

    def worst(self, badness: Numbers, among: Selection, remarks: Sequence[str] = ()) -> Frames:
        """The worst few frames, with each picture at most once."""
        dataset, chosen = self.scorer.dataset, dict[str, int]()
        for index in among.indices[np.argsort(-badness[among.indices], kind="stable")]:
            if len(chosen) == _WORST_FRAMES:
                break
            chosen.setdefault(dataset[index].picture or dataset[index].name, index)
        found, compared = self.predictions.documents, self.other.documents
        return tuple(
            FrameScore(
                name=dataset[index].name,
                size=dataset[index].size,
                jaccard=self.scores[index],
                drop=self.drops[index],
                truth=_quad(self.scorer.truth.corners[index]),
                predicted=_quad(found[index]),
                compared=None if self.other is self.predictions else _quad(compared[index]),
                remark=remarks[index] if remarks else "",
            )
            for index in chosen.values()
        )

    def examples(self, flags: Flags, among: Selection, remarks: Sequence[str] = ()) -> Frames:
        return self.worst(self.drops, among.where(flags), remarks)

    def worst_class(self, values: Numbers, low_is_bad: bool) -> WorstClass | None:
        classes = self.scorer.classes
        if len(classes) < 2:
            return None
        confidence = 1 - (1 - CONFIDENCE) / len(classes)
        badness = -values if low_is_bad else values
        bounds = {name: one.mean(badness, confidence).low for name, one in classes.items()}
        known = {name: bound for name, bound in bounds.items() if bound is not None}
        if not known:
            return None
        name = max(known, key=known.__getitem__)
        measured = classes[name].mean(values, confidence)
        return WorstClass(name=name, measured=measured, worst=self.worst(badness, classes[name]))

    def mistakes(self, gate: str, errors: Errors) -> Mistakes:
        """Count one kind of mistake, over all frames that allow it and within each class."""
        scorer, (wrong, float_wrong, _, labelled) = self.scorer, errors
        excess = wrong.astype(float) - float_wrong
        chances = scorer.empty if gate == "false-finds" else scorer.documents
        groups = [("", chances)]
        if chances is scorer.documents and len(scorer.classes) > 1:
            groups += scorer.classes.items()
        given, right = self.predictions.classes, scorer.truth.classes
        remarks = _class_remarks(given, right) if gate == "class" else ()
        confidence = 1 - _FALSE_ALARMS / len(groups)
        rates = {name: chosen.mean(excess, confidence) for name, chosen in groups}
        among = max(rates, key=lambda name: max(rates[name].low or 0, 0))
        return Mistakes(
            frames=wrong[chances.indices].sum(),
            float_frames=float_wrong[chances.indices].sum(),
            excess=rates[among],
            among=among,
            labelled=labelled,
            observed=rates[""].value,
            chances=chances.count,
            worst=self.examples(wrong & ~float_wrong, dict(groups)[among], remarks),
        )


def _class_remarks(given: NDArray[np.int64], right: NDArray[np.int64]) -> list[str]:
    return [
        f"class {'/'.join(map(str, ours))}, not {'/'.join(map(str, theirs))}"
        for ours, theirs in zip(given.tolist(), right.tolist(), strict=True)
    ]


def _quad(corners: Points) -> Quad | None:
    return corners.round(5).tolist() if np.isfinite(corners).all() else None
