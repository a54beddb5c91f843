"""What a model said of each frame, and how that compares with the truth, frame by frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.core.document import Document
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.data import Frame, masks
from ldrdeploy.geometry import Points

Flags = NDArray[np.bool_]


class Prediction(NamedTuple):
    corners: Points
    present: bool
    classes: list[int]
    finite: bool
    mask_iou: float


@dataclass(frozen=True, eq=False)
class Predictions:
    """One model on every frame of a dataset, in order."""

    corners: Points
    """(frames, 4, 2) in fractions, also where no document is seen. A mask's are fitted to it."""
    present: NDArray[np.bool_]
    classes: NDArray[np.int64]
    """(frames, class heads)."""
    finite: NDArray[np.bool_]
    mask_iou: NDArray[np.float64]
    """Against the true mask; NaN for a corner model."""

    @classmethod
    def of(cls, predictions: Iterable[Prediction]) -> "Predictions":
        corners, present, classes, finite, mask_iou = zip(*predictions, strict=True)
        heads = np.array(classes, np.int64)
        return cls(
            np.array(corners), np.array(present), heads, np.array(finite), np.array(mask_iou)
        )

    def __len__(self) -> int:
        return len(self.present)

    @property
    def documents(self) -> Points:
        """The corners, all NaN where no document is seen."""
        return np.where(self.present[:, None, None], self.corners, np.nan)

    def as_corners(self) -> "Predictions":
        """These predictions, to be scored by their corners even if they came from masks."""
        return replace(self, mask_iou=np.full(len(self), np.nan))


def read_document(outputs: Outputs, class_heads: Sequence[int]) -> Document:
    """The document in one frame's outputs, with its corners in fractions of the frame."""
    if "mask" not in outputs:
        return Document.of(outputs, class_heads)
    mask = outputs["mask"]
    fitted = masks.fit_mask(mask) if np.isfinite(mask).all() else None
    return Document(geometry.stack([fitted])[0], mask=mask)


def predict(
    frame: Frame | None,
    outputs: Outputs,
    class_heads: Sequence[int],
    stand_in: Outputs | None = None,
) -> Prediction:
    """Read one frame's outputs. A mask is compared with `stand_in`'s, or else with the label."""
    finite = all(np.isfinite(tensor).all() for tensor in outputs.values())
    found, iou = read_document(outputs, class_heads), np.nan
    if found.mask is not None:
        size = found.mask.shape[1], found.mask.shape[0]
        if stand_in:
            iou = masks.mask_iou(masks.resize_mask(stand_in["mask"] > 0.5, size), found.mask > 0.5)
        elif frame:
            iou = masks.mask_iou(frame.mask(size), found.mask > 0.5)
    present = bool(outputs["present"][0]) if "present" in outputs else found.present
    return Prediction(found.corners, present, found.classes, finite, iou)


class Errors(NamedTuple):
    """One kind of mistake, with an entry for each frame."""

    wrong: Flags
    float_wrong: Flags
    possible: Flags
    """The frames on which this mistake can be made."""
    labelled: bool
    """Whether labels say what is right. Otherwise the float model does, and so never errs."""


class Truth:
    """What is right for each frame: the labels, or without any, the float model's predictions."""

    def __init__(
        self, reference: Predictions, labels: Points | None = None, classes: Sequence[int] = ()
    ) -> None:
        """`labels` are corners in fractions, all NaN for an empty frame. `classes` has the number
        that each label gives as its class, or 0 where it gives none."""
        self.reference, self.labelled = reference, labels is not None
        self.masks = not np.isnan(reference.mask_iou).all()
        self.corners = reference.documents if labels is None else labels
        self.present = np.asarray(~np.isnan(self.corners).all((1, 2)))
        self.stated_classes = np.where(self.present & self.labelled, classes or 0, 0)
        self.classes = reference.classes.copy()
        if self.classes.size:
            known = self.stated_classes > 0
            self.classes[known, 0] = self.stated_classes[known]

    def scores(self, predictions: Predictions) -> NDArray[np.float64]:
        """Each frame's Jaccard index, or its mask's IoU."""
        scores = predictions.mask_iou
        if not self.masks:
            scores = geometry.jaccard(self.corners, predictions.documents)
            # Where the float model's outline folds over, it is no truth to score against.
            folded = self.present & ~geometry.is_convex(self.corners) & (not self.labelled)
            scores[folded] = predictions.present[folded]
        return np.where(predictions.finite, scores, 0)

    def errors(self, ours: Predictions) -> dict[str, Errors]:
        """The mistakes that a mean score can hide, by the name of their check."""
        theirs, present, labelled = self.reference, self.present, self.labelled
        found = {"presence": Errors(~ours.present, ~theirs.present, present, labelled)}
        if not present.all():
            found["false-finds"] = Errors(ours.present, theirs.present, ~present, labelled)
        if self.classes.size:
            wrong, float_wrong = ((one.classes != self.classes).any(1) for one in (ours, theirs))
            known = self.stated_classes > 0
            # Where no label gives the class, a document that the float model misses has none.
            wrong &= known | theirs.present
            all_known = labelled and bool(known[present].all()) and self.classes.shape[1] == 1
            found["class"] = Errors(wrong, float_wrong, present, all_known)
        if not self.masks:
            reordered = geometry.nearest_orders(theirs.corners, ours.corners) != 0
            reordered &= geometry.is_convex(theirs.documents)
            found["corner-order"] = Errors(reordered, np.zeros_like(reordered), present, False)
        return found
