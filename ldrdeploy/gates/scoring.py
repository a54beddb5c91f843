"""From predictions to accuracy records, paired frame by frame with the float model's."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.data import Dataset
from ldrdeploy.gates.orientation import nearest_orders, paired
from ldrdeploy.gates.predictions import Predictions
from ldrdeploy.gates.records import FLOAT, Accuracy, ClassScore, FrameScore, Mistakes, Quad
from ldrdeploy.gates.statistics import mean_over_clips
from ldrdeploy.gates.verdict import Interval
from ldrdeploy.geometry import Points, Size
from ldrdeploy.targets.contract import Provenance

Flags = NDArray[np.bool_]

_FALSE_ALARMS = 0.01
"""The chance that one kind of mistake looks more frequent than it is, over all classes."""
_WORST_FRAMES = 6


class Scorer:
    """Scores models on `dataset`. Without labels, the float model's predictions are the truth."""

    def __init__(self, dataset: Dataset, reference: Predictions, size: Size) -> None:
        self.dataset, self.reference, self.size = dataset, reference, size
        self.masks = not np.isnan(reference.mask_iou).all()
        self.clips = np.unique([sample.clip for sample in dataset], return_inverse=True)[1]
        self.truth = reference.documents
        if dataset.labelled:
            sizes = np.array([sample.size for sample in dataset])[:, None]
            self.truth = geometry.stack([sample.corners for sample in dataset]) / sizes
        self.present = np.asarray(~np.isnan(self.truth).all((1, 2)))
        self.float_scores = self.scores(reference)

    def scores(self, predictions: Predictions) -> NDArray[np.float64]:
        """Each frame's Jaccard index, or its mask's IoU."""
        if self.masks:
            return predictions.mask_iou
        scores = geometry.jaccard(self.truth, predictions.documents)
        if not self.dataset.labelled:
            # Where the float model's outline folds over, it is no truth to score against.
            folded = self.present & ~geometry.is_convex(self.truth)
            scores[folded] = predictions.present[folded]
        return np.where(predictions.finite, scores, 0)

    def loss(self, baseline: Predictions, candidate: Predictions) -> Interval:
        """The mean score that `candidate` loses against `baseline`."""
        return mean_over_clips(self.scores(baseline) - self.scores(candidate), self.clips)

    def accuracy(
        self, subject: str, predictions: Predictions, provenance: Provenance, engine: str
    ) -> Accuracy:
        scores = self.scores(predictions)
        drops = self.float_scores - scores
        drifts = self._drifts(predictions)

        def summary(name: str, chosen: Flags) -> ClassScore:
            moved = drifts[chosen & np.isfinite(drifts)]
            return ClassScore(
                name=name,
                frames=chosen.sum(),
                jaccard=scores[chosen].mean(),
                drop=mean_over_clips(drops[chosen], self.clips[chosen]),
                drift_mean=moved.mean() if len(moved) else None,
                drift_p99=np.percentile(moved, 99) if len(moved) else None,
                missed=(chosen & self.present & ~predictions.present).sum(),
                false=(chosen & ~self.present & predictions.present).sum(),
            )

        overall, *classes = (summary(name, chosen) for name, chosen in self._groups())
        ranked = np.argsort(scores if subject == FLOAT else -drops, kind="stable")
        return Accuracy(
            **overall.model_dump(exclude={"name", "jaccard"}),
            subject=subject,
            provenance=provenance,
            engine=engine,
            metric="mask IoU" if self.masks else "Jaccard",
            labelled=self.dataset.labelled,
            clips=self.clips.max() + 1,
            jaccard=mean_over_clips(scores, self.clips).within(0, 1),
            not_finite=(~predictions.finite).sum(),
            mistakes=dict(self._mistakes(predictions)),
            classes=classes,
            worst=[
                FrameScore(
                    name=self.dataset[index].name,
                    size=self.dataset[index].size,
                    jaccard=scores[index],
                    drop=drops[index],
                    truth=_quad(self.truth[index]),
                    predicted=_quad(predictions.documents[index]),
                )
                for index in ranked[:_WORST_FRAMES]
            ],
        )

    def _groups(self) -> list[tuple[str, Flags]]:
        """All frames, under no name, and then each class's if there are several."""
        names = np.array(
            [
                sample.class_name or ("document" if present else "no document")
                for sample, present in zip(self.dataset, self.present, strict=True)
            ]
        )
        classes = [(str(name), names == name) for name in np.unique(names)]
        return [("", np.ones(len(names), bool)), *(classes if len(classes) > 1 else [])]

    def _drifts(self, predictions: Predictions) -> NDArray[np.float64]:
        corners, reference = predictions.corners, self.reference.documents
        if self.masks:  # A mask has no first corner.
            corners = paired(reference, corners)
        return np.linalg.norm((corners - reference) * self.size, axis=-1).mean(-1)

    def _mistakes(self, predictions: Predictions) -> Iterator[tuple[str, Mistakes]]:
        reference, labelled = self.reference, self.dataset.labelled
        wrong, float_wrong = (one.present != self.present for one in (predictions, reference))
        yield "presence", self._compare(wrong, float_wrong, labelled)
        if reference.classes.size:
            given = [-1 if s.class_index is None else s.class_index for s in self.dataset]
            known = labelled & (np.array(given) >= 0)
            truth = reference.classes.copy()
            truth[known, 0] = np.array(given)[known]
            wrong, float_wrong = ((one.classes != truth).any(1) for one in (predictions, reference))
            all_labelled = bool(known.all()) and truth.shape[1] == 1
            yield "class", self._compare(wrong, float_wrong, all_labelled)
        if not self.masks:
            reordered = nearest_orders(reference.corners, predictions.corners) != 0
            reordered &= geometry.is_convex(reference.documents)
            yield "corner-order", self._compare(reordered, np.zeros_like(reordered), False)

    def _compare(self, wrong: Flags, float_wrong: Flags, labelled: bool) -> Mistakes:
        excess, groups = wrong.astype(float) - float_wrong, self._groups()
        confidence = 1 - _FALSE_ALARMS / len(groups)
        rates = {
            name: mean_over_clips(excess[chosen], self.clips[chosen], confidence)
            for name, chosen in groups
        }
        among = max(rates, key=lambda name: max(rates[name].low or 0, 0))
        return Mistakes(
            frames=wrong.sum(),
            float_frames=float_wrong.sum(),
            excess=rates[among],
            among=among,
            labelled=labelled,
        )


def _quad(corners: Points) -> Quad | None:
    return corners.round(5).tolist() if np.isfinite(corners).all() else None
