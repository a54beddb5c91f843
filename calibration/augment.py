"""Data augmentation. A *view* is a stored frame with a random warp, colour change and blur."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import paint

TURNED_SHARE = 0.25
_WHOLE = paint.outline((1, 1))


def augment(
    rng: Generator, rgb: np.ndarray, corners: np.ndarray, size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 RGB view of `size`, and where `corners`, which are fractions, lie in it.

    Nothing is mirrored: mirrored print would teach the wrong corner order.
    """
    warp = _reframing(rng)
    in_pixels = _to_pixels(size) @ warp @ np.linalg.inv(_to_pixels(paint.size_of(rgb)))
    view = cv2.warpPerspective(rgb, in_pixels, size, borderMode=cv2.BORDER_REPLICATE)
    return _refocus(rng, _recolour(rng, view)), cv2.perspectiveTransform(corners[None], warp)[0]


def _reframing(rng: Generator) -> np.ndarray:
    """Zoom, shift, tilt and turn, as a homography between fractions."""
    zoom = 1 - 0.2 * rng.random(2) ** 2
    shift = (1.02 - zoom) * rng.uniform(-0.5, 0.5, 2)
    seen = (_WHOLE - 0.5) * zoom + 0.5 + shift + rng.normal(0, 0.015, (4, 2))
    turns = rng.integers(1, 4) * (rng.random() < TURNED_SHARE)
    return cv2.getPerspectiveTransform(np.roll(seen, turns, 0).astype(np.float32), _WHOLE)


def _to_pixels(size: Size) -> np.ndarray:
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])


def _recolour(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    same, grey = np.eye(3), np.full((3, 3), 1 / 3)
    hue = rng.uniform(-0.4, 0.4) * (np.roll(same, 1, 0) - np.roll(same, -1, 0))
    gain = rng.uniform(0.8, 1.2) * rng.uniform(0.92, 1.08, (3, 1))
    rgb = cv2.transform(rgb, gain * (grey + (same - grey + hue) * rng.uniform(0.3, 1.3)))
    light = 128 * rng.uniform(0.92, 1.08, (3, 3, 1)) * rng.uniform(0.97, 1.03, (3, 3, 3))
    rgb = cv2.multiply(rgb, cv2.resize(light.astype(np.uint8), paint.size_of(rgb)), scale=1 / 128)
    tones = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.4, 0.4))
    haze = 0.25 * rng.random() ** 4
    return cv2.LUT(rgb, (255 * (tones + haze * (0.7 - tones))).round().astype(np.uint8))


def _refocus(rng: Generator, rgb: np.ndarray) -> np.ndarray:
    """Blur or sharpen, and add a sensor's noise."""
    blur, noise = rng.uniform(-0.9, 0.6), 0.1 * rng.random() ** 3
    rgb = cv2.addWeighted(rgb, 1 - blur, cv2.blur(rgb, (3, 3)), blur, 0)
    grain = np.frombuffer(rng.bytes(rgb.size), np.uint8).reshape(rgb.shape)
    return cv2.addWeighted(rgb, 1, grain, noise, -127.5 * noise)
