"""What a model said of each frame, reduced to the few numbers that gates need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy import geometry
from ldrdeploy.core.document import Document
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.data import Frame, masks
from ldrdeploy.geometry import Points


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

    def subset(self, indices: Sequence[int]) -> "Predictions":
        return Predictions(**{name: array[list(indices)] for name, array in vars(self).items()})


def predict(
    frame: Frame, outputs: Outputs, class_heads: Sequence[int], stand_in: Outputs | None = None
) -> Prediction:
    """Read one frame's outputs. For an unlabelled mask, `stand_in` has the float model's."""
    finite = all(np.isfinite(tensor).all() for tensor in outputs.values())
    if "mask" in outputs:
        mask = outputs["mask"] > 0.5
        truth = stand_in["mask"] > 0.5 if stand_in else frame.mask((mask.shape[1], mask.shape[0]))
        fitted = masks.fit_mask(outputs["mask"]) if finite else None
        quad = geometry.stack([fitted])[0]
        return Prediction(quad, fitted is not None, [], finite, masks.mask_iou(truth, mask))
    found = Document.of(outputs, class_heads)
    return Prediction(found.corners, found.present, found.classes, finite, np.nan)
