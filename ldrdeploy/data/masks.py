"""Document masks: read from images, drawn from outlines, and fitted with a quadrilateral."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from ldrdeploy import geometry
from ldrdeploy.data.images import read_image
from ldrdeploy.geometry import Points, Size

Mask = NDArray[np.bool_]


def read_mask(path: Path) -> Mask:
    return read_image(path).max(-1) > 127


def resize_mask(mask: Mask, size: Size) -> Mask:
    """The pixels that the document covers at least half of."""
    return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5


def draw_mask(outline: ArrayLike | None, size: Size) -> Mask:
    """The pixels whose centres lie in a polygon, given in fractions of width and height."""
    width, height = size
    if outline is None:
        return np.zeros((height, width), bool)
    polygon = shapely.Polygon(np.reshape(outline, (-1, 2)) * size)
    return shapely.contains_xy(polygon, np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5)


def mask_iou(truth: Mask, prediction: Mask) -> float:
    """Intersection over union. Two empty masks agree, and score 1."""
    union = np.count_nonzero(truth | prediction)
    return float(np.count_nonzero(truth & prediction) / union) if union else 1.0


def fit_mask(mask: NDArray[np.floating] | Mask) -> Points | None:
    """The quadrilateral round a mask's largest region, in fractions and ordered by position."""
    contours, _ = cv2.findContours((mask > 0.5).astype(np.uint8), cv2.RETR_EXTERNAL, 1)
    if not contours:
        return None
    box = cv2.boxPoints(cv2.minAreaRect(max(contours, key=cv2.contourArea)))
    return geometry.order_by_position(box + 0.5) / mask.shape[::-1]
