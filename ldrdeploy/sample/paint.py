"""Random colours, noise fields and shapes: the strokes that every scene is made of."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

Option = TypeVar("Option")
Colour = tuple[float, ...]
Size = tuple[int, int]
"""Width and height, in pixels."""


def pick(rng: Generator, options: Sequence[Option]) -> Option:
    """One of `options`; repeat an option to make it likelier."""
    return options[rng.integers(len(options))]


def size_of(image: np.ndarray) -> Size:
    return image.shape[1], image.shape[0]


def colour(rng: Generator, darkest: float = 0, lightest: float = 255, tint: float = 40) -> Colour:
    """A grey between two levels, with each channel then moved by about `tint`."""
    return tuple(np.clip(rng.uniform(darkest, lightest) + rng.normal(0, tint, 3), 0, 255).tolist())


def canvas(size: Size, fill: Colour) -> np.ndarray:
    image = np.empty((size[1], size[0], 3), np.uint8)
    return cv2.rectangle(image, (0, 0), size, fill, cv2.FILLED)


def noise(rng: Generator, size: Size, cells: Size) -> np.ndarray:
    """A smooth (H, W) field of about unit variance, with `cells` bumps across and down."""
    coarse = rng.standard_normal((cells[1], cells[0]), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def shade(image: np.ndarray, gain: np.ndarray, cast: Sequence[float] = (1, 1, 1)) -> np.ndarray:
    """`image` times an (H, W) gain and a gain per channel."""
    gains = cv2.merge([gain * np.float32(channel) for channel in cast])
    return cv2.multiply(image, gains, dtype=cv2.CV_8U)


def picture(rng: Generator, size: Size) -> np.ndarray:
    """Blotches of colour at several scales, which pass for a small photograph."""
    field = np.empty((48, 48, 3), np.float32)
    field[:] = colour(rng, 40, 200, 30)
    for cells, tint in ((3, 22), (8, 10), (24, 4)):
        coarse = rng.normal(0, 25, (cells, cells, 1)) + rng.normal(0, tint, (cells, cells, 3))
        field += cv2.resize(coarse.astype(np.float32), (48, 48), interpolation=cv2.INTER_CUBIC)
    return cv2.resize(np.clip(field, 0, 255).astype(np.uint8), size)


def pixel(point: np.ndarray) -> tuple[int, int]:
    return int(point[0]), int(point[1])


def outline(size: Size) -> np.ndarray:
    """An image's own corners: top-left, bottom-left, bottom-right, top-right."""
    width, height = size
    return np.array([[0, 0], [0, height], [width, height], [width, 0]], np.float32)


def paste(frame: np.ndarray, sheet: np.ndarray, corners: np.ndarray, radius: int = 0) -> None:
    """Draw `sheet` in perspective, its outline on `corners` and rounded by `radius` of its pixels.

    Corners are measured from the frame's edge, so a pixel's centre lies at a half.
    """
    left, top = np.maximum(np.floor(corners.min(0)).astype(int) - 1, 0)
    right, bottom = np.maximum(np.ceil(corners.max(0)).astype(int) + 1, 0)
    window = frame[top:bottom, left:right]
    if not window.size:
        return
    target = (corners - (left, top) - 0.5).astype(np.float32)
    warp = cv2.getPerspectiveTransform(outline(size_of(sheet)) - 0.5, target)
    cover = cv2.warpPerspective(_rounded(size_of(sheet), radius), warp, size_of(window))
    warped = cv2.warpPerspective(sheet, warp, size_of(window), borderMode=cv2.BORDER_REPLICATE)
    window[:] = cv2.blendLinear(warped, window, cover, 1 - cover)


def _rounded(size: Size, radius: int) -> np.ndarray:
    cover = np.ones((size[1], size[0]), np.float32)
    if radius:
        inward = np.arange(radius, 0, -1) - 0.5
        corner = np.clip(radius + 0.5 - np.hypot(inward[:, None], inward), 0, 1)
        for flipped in (cover, cover[::-1], cover[:, ::-1], cover[::-1, ::-1]):
            flipped[:radius, :radius] = corner
    return cover
