"""What an app does with a located document. The core computes it, as it does for every package."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from ldrdeploy.codegen.library.camera import Pixels
from ldrdeploy.codegen.library.core import load_core
from ldrdeploy.core import document
from ldrdeploy.core.errors import InputError
from ldrdeploy.geometry import Points, Size
from ldrdeploy.locate.images import LONGEST_SIDE, AnyImage, as_frame, read_pixels


@dataclass(frozen=True, eq=False)
class Document(document.Document):
    """One frame's result. Where `present` is false, the corners mean nothing."""

    _: KW_ONLY
    certainty: Sequence[float] = (0.0, 0.0, 0.0, 0.0)
    """How sure refinement is of the left, bottom, right and top side, from 0 to 1.

    It is 0 where the model's side was kept.
    """
    frame_size: Size | None = None
    """The width and height of the frame, from which the true proportions are estimated."""
    steady: bool = False
    """Whether a `Tracker` has seen the document hold still, so that it is time to capture."""
    tracked_class: tuple[int, float] | None = None
    """A tracker's class index and confidence, in a frame where it overrules the model."""

    @property
    def class_index(self) -> int:
        """The first head's choice: 0 is "no document". Without a head, 1 if there are corners."""
        return self.tracked_class[0] if self.tracked_class else super().class_index

    @property
    def confidence(self) -> float:
        """The probability that there is a document, of whichever class."""
        if self.tracked_class:
            return self.tracked_class[1]
        if not self.class_heads:
            return float(self.present)
        return load_core().confidence(self.scores[: self.class_heads[0]])

    @property
    def angle(self) -> float:
        """How far the document is turned clockwise from upright, in degrees from 0 up to 360."""
        return load_core().angle(self.corners)

    @property
    def orientation(self) -> int:
        """`angle` to the nearest of 0, 90, 180 and 270."""
        return load_core().orientation(self.corners)

    @property
    def rectified_size(self) -> Size:
        """A size with the document's true proportions, at which rectifying loses no detail.

        Without a `frame_size` or convex corners, it is the longer of each two opposite sides.
        """
        if self.frame_size and self._is_convex:
            return self._true_size(self.frame_size, 0.0)
        return load_core().outline_size(self.corners)

    def distance_to(self, guide: ArrayLike) -> float:
        """The sum of the squared distances from each corner to the guide's, in pixels squared."""
        return load_core().distance(self.corners, guide)

    def homography(self, size: Size | None = None) -> Points | None:
        """The matrix from the frame's (x, y, 1) to an upright image of `size`, with w = 1 at tl.

        None if the corners are not convex, as those of no flat document could be.
        """
        return load_core().homography(self.corners, size or self.rectified_size)

    def rectify(self, frame: AnyImage, size: Size | None = None, *, margin: float = 0.0) -> Pixels:
        """The document cut out of its frame, flat and upright. What lay outside is black.

        `frame` is anything that a locator takes. An array keeps its channels, and all else gives
        RGB. `margin` adds that share of the document's width and height on each side, within
        `size` if one is given. The default size has the document's true proportions.
        """
        if not self._is_convex:
            raise InputError("These corners are not convex, so they cannot be rectified.")
        if size is not None and not all(1 <= side <= LONGEST_SIDE for side in size):
            raise InputError(f"The size is {size}; each side can be from 1 to {LONGEST_SIDE}.")
        if not -0.5 < margin < math.inf:
            raise InputError(f"The margin is {margin}; it is a share of each side, above -0.5.")
        pixels = read_pixels(frame)
        size = size or self._true_size((pixels.shape[1], pixels.shape[0]), margin)
        rgb = self._warp(pixels, size, margin)
        if pixels.ndim == 2:
            return np.ascontiguousarray(rgb[..., 0])
        if pixels.shape[2] == 4:
            return np.dstack([rgb, self._warp(pixels[..., 3], size, margin)[..., 0]])
        return rgb

    @property
    def _is_convex(self) -> bool:
        return self.homography((1, 1)) is not None

    def _true_size(self, frame_size: Size, margin: float) -> Size:
        allowed = min(frame_size[0], LONGEST_SIDE), min(frame_size[1], LONGEST_SIDE)
        return load_core().rectified_size(self.corners, allowed, margin)

    def _warp(self, pixels: Pixels, size: Size, margin: float) -> Pixels:
        frame, scale = as_frame(pixels)
        return load_core().rectify(frame, np.reshape(self.corners, (4, 2)) / scale, size, margin)
