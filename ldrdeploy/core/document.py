"""What an app does with a model's answer.

The Java and Swift APIs define the same, and tests/vectors/documents.json holds all three to it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ldrdeploy import geometry
from ldrdeploy.core.errors import InputError
from ldrdeploy.geometry import Points, Size


@dataclass(frozen=True, eq=False)
class Document:
    """One frame's result. Where `present` is false, the corners mean nothing."""

    corners: Points
    """(4, 2): the document's own tl, bl, br, tr in the frame's pixels, possibly outside it."""
    scores: Sequence[float] = ()
    """The logits of all class heads, one head after the other."""
    class_heads: Sequence[int] = ()
    """The number of logits in each head."""
    mask: NDArray[np.float32] | None = None
    """A mask model's probabilities, at the model's size. The corners are fitted to them."""

    @classmethod
    def of(cls, outputs: Mapping[str, NDArray[Any]], class_heads: Sequence[int]) -> "Document":
        """Read a corner model's raw outputs. The corners stay in fractions of the frame."""
        scores = tuple(map(float, outputs.get("scores", ())))
        return cls(outputs["corners"].reshape(4, 2).astype(float), scores, class_heads)

    @property
    def classes(self) -> list[int]:
        """The class that each head chooses. Among equal scores, the first wins."""
        return [int(logits.argmax()) for logits in self._heads()]

    @property
    def class_index(self) -> int:
        """The first head's choice: 0 is "no document". Without a head, 1 if there are corners."""
        return self.classes[0] if self.class_heads else int(not np.isnan(self.corners).all())

    @property
    def present(self) -> bool:
        return self.class_index != 0

    @property
    def confidence(self) -> float:
        """The probability that there is a document, of whichever class."""
        if not self.class_heads:
            return float(self.present)
        logits = self._heads()[0]
        odds = np.exp(logits - logits.max())
        return float(odds[1:].sum() / odds.sum())

    @property
    def angle(self) -> float:
        """How far the document is turned clockwise from upright, in degrees from 0 up to 360."""
        tl, bl, br, tr = self.corners
        across, down = (tr - tl) + (br - bl), (bl - tl) + (br - tr)
        return (math.degrees(math.atan2(across[1] - down[0], across[0] + down[1])) + 360) % 360

    @property
    def orientation(self) -> int:
        """`angle` to the nearest of 0, 90, 180 and 270."""
        return int((self.angle + 45) // 90) % 4 * 90

    @property
    def rectified_size(self) -> Size:
        """The longer of each two opposite edges, so that rectifying loses no detail."""
        left, bottom, right, top = np.hypot(*(np.roll(self.corners, -1, 0) - self.corners).T)
        return max(1, int(max(top, bottom) + 0.5)), max(1, int(max(left, right) + 0.5))

    def distance_to(self, guide: ArrayLike) -> float:
        """The sum of the squared distances from each corner to the guide's, in pixels squared."""
        return float(((self.corners - np.reshape(guide, (4, 2))) ** 2).sum())

    def homography(self, size: Size | None = None) -> Points | None:
        """The matrix from the frame's (x, y, 1) to an upright image of `size`, with w = 1 at tl.

        None if the corners are not convex, as those of no flat document could be.
        """
        if not geometry.is_convex(self.corners):
            return None
        target = geometry.UNIT_SQUARE * (size or self.rectified_size)
        return geometry.homography(self.corners, target)

    def rectify(self, frame: NDArray[np.uint8], size: Size | None = None) -> NDArray[np.uint8]:
        """The document cut out of its frame, flat and upright. What lay outside is black."""
        matrix = self.homography(size)
        if matrix is None:
            raise InputError("These corners are not convex, so they cannot be rectified.")
        size = size or self.rectified_size
        # OpenCV puts whole numbers at the centres of pixels, and we put them at their corners.
        to_ours = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        warped = cv2.warpPerspective(frame, np.linalg.inv(to_ours) @ matrix @ to_ours, size)
        return np.asarray(warped, np.uint8)

    def _heads(self) -> list[NDArray[np.float64]]:
        """Split the scores into heads. A head of one logit z stands for the pair (0, z)."""
        heads = np.split(np.asarray(self.scores, float), np.cumsum(self.class_heads, dtype=int))
        return [np.append(0.0, head) if len(head) == 1 else head for head in heads[:-1]]
