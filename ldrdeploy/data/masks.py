"""Document masks: read from images, drawn from outlines, and fitted with a quadrilateral."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from ldrdeploy import geometry
from ldrdeploy.data.fitting import fit_sides
from ldrdeploy.data.images import open_image
from ldrdeploy.geometry import Points, Size

Mask = NDArray[np.bool_]

_VOID = 255
"""Pascal VOC's class for the pixels along an object's edge, which belong to no class."""
_CLASSES = 32


def read_mask(path: Path) -> Mask:
    """Read a mask, in which every pixel that is neither black nor transparent is the document.

    The file may hold 0 and 255, class numbers, or colours.
    """
    with open_image(path) as image:
        lossy = image.format == "JPEG"
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode in ("L", "P") and not lossy and _has_void(image.histogram()):
            classes = np.asarray(image)
            return (classes > 0) & (classes < _VOID)
        if image.has_transparency_data:
            layer = image.convert("RGBA")
            image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), layer)
            alpha = layer.getchannel("A")
            if not image.convert("RGB").getbbox() and alpha.getextrema() == (0, 255):
                image = alpha
        grey = image.mode != "P" and len(image.getbands()) == 1
        bands = [image] if grey else image.convert("RGB").split()
        levels = np.maximum.reduce([np.asarray(band) for band in bands])
    # Masks with bright values are thresholded at half, to ignore soft edges and JPEG ringing. In a
    # mask of small class numbers, every class above 0 counts.
    top = levels.max()
    return levels > (top / 2 if top > 100 or lossy or levels.dtype.kind == "f" else 0)


def _has_void(counts: list[int]) -> bool:
    """Whether a histogram fits Pascal VOC: background, small class numbers, and a little void."""
    return bool(
        counts[0]
        and 0 < counts[_VOID] < sum(counts[1:_CLASSES])
        and not any(counts[_CLASSES:_VOID])
    )


def resize_mask(mask: Mask, size: Size) -> Mask:
    """Resize a mask. A pixel is set if the document covers at least half of it."""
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


def fit_mask(mask: NDArray[np.floating] | Mask, least_area: float = 0.002) -> Points | None:
    """The corners of the largest region above 0.5, in fractions and ordered by position.

    None if it covers less than `least_area` of the frame, and so is noise.
    """
    inside = (mask > 0.5).astype(np.uint8)
    contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < least_area * mask.size:
        return None
    pixels = largest.reshape(-1, 2).astype(int)
    extent = (pixels[:, None] + geometry.UNIT_SQUARE).reshape(-1, 2)
    corners = fit_sides(extent, _crossings(mask, pixels), slack=1.0)
    return None if corners is None else corners / mask.shape[::-1]


def _crossings(mask: NDArray[np.floating] | Mask, pixels: NDArray[np.integer]) -> Points:
    """The sub-pixel points by a contour where the mask crosses 0.5. The frame's edge has none."""
    found = []
    for step in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        x, y = np.clip(pixels + step, 0, np.subtract(mask.shape[::-1], 1)).T
        here, there = mask[pixels[:, 1], pixels[:, 0]].astype(float), mask[y, x].astype(float)
        falls = there <= 0.5
        share = (here[falls] - 0.5) / (here[falls] - there[falls])
        found.append(pixels[falls] + 0.5 + share[:, None] * step)
    return np.concatenate(found)
