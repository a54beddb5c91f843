"""The drawing primitives of every scene: random colours, noise fields and shapes."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import UNIT_SQUARE, Size

Option = TypeVar("Option")
Colour = tuple[float, ...]


def pick(rng: Generator, options: Sequence[Option]) -> Option:
    """One of `options`; repeat an option to make it likelier."""
    return options[int(rng.integers(len(options)))]


def between(rng: Generator, low: float, high: float) -> int:
    """A whole number from `low` up to `high`."""
    return int(rng.uniform(low, high))


def spread(rng: Generator, low: float, high: float) -> float:
    """A log-uniform random number between two positive bounds."""
    return low * (high / low) ** rng.random()


def rotation(angle: float) -> np.ndarray:
    """`points @ rotation(angle)` turns rows of x, y clockwise on the screen."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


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


def shade(image: np.ndarray, gain: np.ndarray, cast: Sequence[float] | None = None) -> np.ndarray:
    """`image` times an (H, W) gain and a gain per channel."""
    gains = cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB)
    if cast:
        cv2.multiply(gains, np.array([*cast, 0.0]), gains)
    return cv2.multiply(image, gains, dtype=cv2.CV_8U)


def coat(image: np.ndarray, cover: np.ndarray, fill: Colour | np.ndarray) -> None:
    """Blend a colour or an image over `image`, with the (H, W) opacity `cover`."""
    if image.size:
        top = fill if isinstance(fill, np.ndarray) else canvas(size_of(image), fill)
        image[:] = cv2.blendLinear(top, image, cover, 1 - cover)


def part(image: np.ndarray, left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """A view of at least one pixel, between fractions of the width and height."""
    width, height = size_of(image)
    x, y = min(int(left * width), width - 1), min(int(top * height), height - 1)
    return image[y : max(int(bottom * height), y + 1), x : max(int(right * width), x + 1)]


def around(image: np.ndarray, points: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Crop `image` to `points` and a margin.

    Returns the crop, maybe empty, and the points in it.
    """
    left, top = np.maximum(np.floor(points.min(0) - margin).astype(int), 0)
    right, bottom = np.maximum(np.ceil(points.max(0) + margin).astype(int), 0)
    return image[top:bottom, left:right], points - (left, top)


def stencil(size: Size, points: np.ndarray, thickness: int = 0) -> np.ndarray:
    """The (H, W) opacity of a polygon or, given a `thickness`, of a line through the points."""
    cover = np.zeros((size[1], size[0]), np.uint8)
    sixteenths = [np.round((points - 0.5) * 16).astype(np.int32)]
    if thickness:
        cv2.polylines(cover, sixteenths, False, 255, thickness, cv2.LINE_AA, 4)
    else:
        cv2.fillPoly(cover, sixteenths, 255, cv2.LINE_AA, 4)
    return cover * np.float32(1 / 255)


def soften(cover: np.ndarray, radius: float) -> np.ndarray:
    side = 2 * int(radius / 2) + 1
    return cv2.blur(cv2.blur(cover, (side, side)), (side, side))


def curve(rng: Generator, start: np.ndarray, length: float, bend: float) -> np.ndarray:
    """Points of a line that wanders through `start`, turning by about `bend` radians."""
    heading = rng.uniform(0, 2 * np.pi) + bend * noise(rng, (1, 48), (1, 6))[:, 0]
    path = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1), 0) * length / 48
    return path - path[24] + start


def oval(centre: np.ndarray, radii: np.ndarray | Sequence[float], angle: float = 0) -> np.ndarray:
    steps = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return (np.stack([np.cos(steps), np.sin(steps)], 1) * radii) @ rotation(angle) + centre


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
    return (UNIT_SQUARE * size).astype(np.float32)


def paste(frame: np.ndarray, sheet: np.ndarray, corners: np.ndarray, radius: int = 0) -> None:
    """Draw `sheet` in perspective onto `corners`. `radius` rounds them, in the sheet's pixels.

    Corners are measured from the frame's edge, so a pixel's centre lies at a half.
    """
    window, inside = around(frame, corners, 1)
    if not window.size:
        return
    target = (inside - 0.5).astype(np.float32)
    warp = cv2.getPerspectiveTransform(outline(size_of(sheet)) - 0.5, target)
    cover = cv2.warpPerspective(_rounded(size_of(sheet), radius), warp, size_of(window))
    warped = cv2.warpPerspective(sheet, warp, size_of(window), borderMode=cv2.BORDER_REPLICATE)
    coat(window, cover, warped)


def _rounded(size: Size, radius: int) -> np.ndarray:
    cover = np.ones((size[1], size[0]), np.float32)
    if radius:
        inward = np.arange(radius, 0, -1) - 0.5
        corner = np.clip(radius + 0.5 - np.hypot(inward[:, None], inward), 0, 1)
        for flipped in (cover, cover[::-1], cover[:, ::-1], cover[::-1, ::-1]):
            flipped[:radius, :radius] = corner
    return cover
