"""Run-length masks, which COCO and CVAT write for documents that were painted or auto-segmented.

The runs alternate between background and document, and start with the background.
"""

from collections.abc import Sequence

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.images import MAX_PIXELS
from ldrdeploy.data.labels import Shape
from ldrdeploy.data.masks import Mask, fit_mask
from ldrdeploy.geometry import Size


def decode(runs: Sequence[int], size: Size, origin: str) -> Mask:
    """The (height, width) mask of runs that go along its rows."""
    width, height = size
    if not 0 < sum(runs) == width * height <= MAX_PIXELS or min(runs) < 0:
        raise DataError(f"{origin} is a run-length mask whose runs do not fill its stated size.")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def fitted(mask: Mask, kind: str, origin: str) -> Shape:
    """The corners of the document in a mask of the whole image, in pixels."""
    corners = fit_mask(np.ascontiguousarray(mask), least_area=0)
    if corners is None:
        raise DataError(f"{origin} is a run-length mask that covers nothing.")
    return Shape(corners * mask.shape[::-1], kind)


def from_coco_text(text: str) -> list[int]:
    """The runs in COCO's compressed form.

    A character, less 48, holds five bits of a signed number, lowest first, and a sixth bit that
    says whether more follow. From the fourth on, a number is added to the run two before it.
    """
    runs: list[int] = []
    value = shift = 0
    for character in text:
        bits = ord(character) - 48
        value |= (bits & 0b11111) << shift
        shift += 5
        if not bits & 0b100000:
            if bits & 0b10000:
                value -= 1 << shift
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return runs
