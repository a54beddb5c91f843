"""Makes generated scenes more like photographs, whose edges are never quite straight or clean."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Points, homography, transform
from ldrdeploy.sample import paint

_UNIT_SQUARE = np.array([[0, 0], [0, 1], [1, 1], [1, 0]], float)


def curl(rng: Generator, rgb: np.ndarray, corners: Points, depth: float) -> np.ndarray:
    """Bend the document's sides by about `depth` of its diagonal. Its corners stay in place."""
    height, width = rgb.shape[:2]
    pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    on_page = cv2.perspectiveTransform(pixels + 0.5, homography(corners, _UNIT_SQUARE))
    right, down = on_page.clip(-0.15, 1.15).transpose(2, 0, 1)
    reach = depth * np.linalg.norm(corners[2] - corners[0])

    def waves(along: np.ndarray) -> np.ndarray:
        heights = rng.normal(0, reach * np.array([1, 0.35, 0.15, 0.08])).tolist()
        return sum(size * np.sin((at + 1) * np.pi * along) for at, size in enumerate(heights))

    for along, across, corner in ((down, right, 3), (right, down, 1)):
        direction = corners[corner] - corners[0]
        bend = waves(along) * (1 - across) + waves(along) * across
        pixels += bend[..., None] * (direction / np.linalg.norm(direction)).astype(np.float32)
    return cv2.remap(rgb, pixels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def wear_corners(rng: Generator, rgb: np.ndarray, corners: Points) -> None:
    """Paint the background over the tips of the corners, as if they were rounded or folded."""
    size = rng.uniform(0.01, 0.035) * np.linalg.norm(corners[2] - corners[0])
    for number, corner in enumerate(corners):
        sides = corners[[number - 1, (number + 1) % 4]] - corner
        first, second = sides / np.linalg.norm(sides, axis=1, keepdims=True)
        beyond = corner - 4 * (first + second)
        x, y = beyond.clip(0, np.subtract(paint.size_of(rgb), 1)).astype(int)
        tip = [beyond, corner + size * first - second, corner + size * second - first]
        points = np.round(16 * (np.array(tip) - 0.5)).astype(np.int32)
        cv2.fillConvexPoly(rgb, points, rgb[y, x].tolist(), cv2.LINE_AA, 4)


def print_border(rng: Generator, rgb: np.ndarray, corners: Points) -> None:
    """Rule lines close to some of the sides, as on a certificate or a form with narrow margins."""
    margins = rng.uniform(0.02, 0.07) * rng.uniform(0.8, 1.2, 2)
    border = transform(homography(_UNIT_SQUARE, corners), np.abs(_UNIT_SQUARE - margins))
    points = np.round(16 * (border - 0.5)).astype(int).tolist()
    ink, thickness = paint.colour(rng, 10, 120, 20), paint.pick(rng, (1, 1, 2, 3))
    for side in np.flatnonzero(rng.random(4) < paint.pick(rng, (0.5, 1))):
        cv2.line(rgb, points[side - 1], points[side], ink, thickness, cv2.LINE_AA, 4)


def leave_only_colour(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    """Take nearly all contrast out of the luma, and strengthen the colours."""
    gains = rng.uniform(0, 0.06), *[rng.uniform(1, 2.5)] * 2
    planes = 128 + (cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb) - np.float32(128)) * np.float32(gains)
    return cv2.cvtColor(planes.clip(0, 255).round().astype(np.uint8), cv2.COLOR_YCrCb2RGB)


def add_noise(rng: Generator, rgb: np.ndarray, deviation: float) -> np.ndarray:
    """A sensor's noise, the same in all three channels."""
    noise = rng.standard_normal(rgb.shape[:2], np.float32)[..., None] * np.float32(deviation)
    return (rgb + noise + np.float32(0.5)).clip(0, 255).astype(np.uint8)


def photograph(rng: Generator, rgb: np.ndarray, corners: Points) -> tuple[np.ndarray, Points]:
    """A scene with some of the above, and perhaps enlarged, sharpened and compressed."""
    if rng.random() < 0.2:
        wear_corners(rng, rgb, corners)
    if rng.random() < 0.12:
        print_border(rng, rgb, corners)
    if rng.random() < 0.06:
        rgb = leave_only_colour(rng, rgb)
    if depth := paint.pick(rng, (0, 0, 0, 0, 0, 0.002, 0.002, 0.006, 0.012)):
        rgb = curl(rng, rgb, corners, depth)
    scale = paint.pick(rng, (1, 1, 1, 1.5, 2, 3))
    size = np.multiply(paint.size_of(rgb), scale).astype(int)
    rgb = cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_CUBIC)
    if rng.random() < 0.3:
        amount, blurred = rng.uniform(0.3, 1.2), cv2.GaussianBlur(rgb, (0, 0), 1.2 * scale)
        rgb = cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0)
    if rng.random() < 0.8:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))]
        noisy = add_noise(rng, rgb, rng.uniform(0.5, 4))
        rgb = cv2.imdecode(cv2.imencode(".jpg", noisy[..., ::-1], quality)[1], cv2.IMREAD_COLOR_RGB)
    return rgb, np.float64(corners) * scale
