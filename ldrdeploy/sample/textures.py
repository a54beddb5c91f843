"""Draws the surfaces that documents lie on, and the photographs that are printed in them."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import paint
from ldrdeploy.sample.paint import Colour, between, pick, spread


def surface(rng: Generator, size: Size, fill: Colour | None = None) -> np.ndarray:
    """A desk, cloth, floor or wall. Given a `fill`, it has that colour and only a faint texture."""
    if fill:
        return pick(rng, (_smooth, _smooth, _stone))(rng, size, fill)
    kind = pick(rng, (_smooth, _smooth, _wood, _wood, _wood, _stone, _cloth, _tiles, _patterned))
    if kind is _wood and rng.random() < 0.7:
        hue = np.array([1, 0.72, 0.48]) ** rng.uniform(0.3, 1.6)
        return _wood(rng, size, tuple(rng.uniform(60, 240) * hue))
    return kind(rng, size, paint.colour(rng, 10, 235, pick(rng, (4, 12, 25, 50))))


def photograph(rng: Generator, size: Size) -> np.ndarray:
    """Shapes of all sizes that hide one another, which is how edges occur in real photographs."""
    image = paint.picture(rng, (128, 128))
    count = between(rng, 6, 70)
    palette = [paint.colour(rng, 0, 255, pick(rng, (8, 25, 55))) for _ in range(between(rng, 2, 8))]
    radii = np.sort(2.5 / rng.uniform(0.05, 1, count) ** 1.1)[::-1]
    shapes = rng.normal(0, 1, (count, 4, 2)) * radii[:, None, None]
    shapes += rng.uniform(0, 128, (count, 1, 2))
    for index, shape in enumerate(shapes.astype(np.int32)):
        fill = palette[index % len(palette)]
        if index % 3:
            cv2.fillConvexPoly(image, cv2.convexHull(shape), fill, cv2.LINE_AA)
        else:
            cv2.circle(image, paint.pixel(shape[0]), int(radii[index]), fill, -1, cv2.LINE_AA)
    image = cv2.addWeighted(image, 0.75, paint.picture(rng, (128, 128)), 0.25, rng.normal(0, 20))
    image = paint.shade(image, 1 + rng.uniform(0, 0.2) * _fractal(rng, (128, 128), 0.8))
    if rng.random() < 0.4:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 2.5))
    return cv2.resize(image, size)


def portrait(rng: Generator, size: Size) -> np.ndarray:
    """A head and shoulders."""
    image, hair = (
        paint.canvas((64, 80), paint.colour(rng, 150, 255, 12)),
        paint.colour(rng, 0, 110, 8),
    )
    face, width = skin(rng), between(rng, 14, 20)
    cv2.ellipse(image, (32, 84), (34, 22), 0, 0, 360, paint.colour(rng, 0, 200, 25), -1)
    cv2.ellipse(image, (32, 30), (width + 3, between(rng, 20, 32)), 0, 0, 360, hair, -1)
    cv2.rectangle(image, (24, 50), (40, 66), face, -1)
    cv2.ellipse(image, (32, 38), (width, 21), 0, 0, 360, face, -1)
    for start, end in (((22, 33), (27, 33)), ((37, 33), (42, 33)), ((28, 49), (36, 49))):
        cv2.line(image, start, end, hair, 2)
    if rng.random() < 0.4:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.resize(cv2.blur(image, (3, 3)), size)


def skin(rng: Generator) -> Colour:
    return tuple(rng.uniform(90, 245) * np.array([1, 0.76, 0.64]) ** rng.uniform(0.6, 1.5))


def _fractal(rng: Generator, size: Size, roughness: float) -> np.ndarray:
    """Noise at every scale, each finer one `roughness` times as strong."""
    field, strength = paint.noise(rng, (6, 6), (3, 3)), 1.0
    for side in (12, 32, 80, between(rng, 100, 200)):
        strength *= roughness
        finer = strength * rng.standard_normal((side, side), np.float32)
        field = cv2.resize(field, (side, side), interpolation=cv2.INTER_CUBIC) + finer
    return cv2.resize(field / field.std(), size)


def _smooth(rng: Generator, size: Size, fill: Colour) -> np.ndarray:
    gain = 1 + spread(rng, 0.003, 0.05) * _fractal(rng, size, rng.uniform(0.4, 1.2))
    return paint.shade(paint.canvas(size, fill), gain)


def _wood(rng: Generator, size: Size, fill: Colour) -> np.ndarray:
    grain = paint.noise(rng, size, (between(rng, 2, 12), between(rng, 60, 300)))
    rings = np.linspace(0, rng.uniform(20, 160), size[1], dtype=np.float32)[:, None]
    grain += rng.uniform(0, 1.2) * np.sin(
        rings + rng.uniform(1, 7) * paint.noise(rng, size, (3, 5))
    )
    gain = 1 + spread(rng, 0.015, 0.16) * (grain + paint.noise(rng, size, (3, 14)))
    if rng.random() < 0.4:
        plank = between(rng, 25, 140)
        for top in range(0, size[1], plank):
            gain[top : top + plank] *= rng.normal(1, 0.08)
            gain[top : top + 2] *= rng.uniform(0.4, 0.9)
    return paint.shade(paint.canvas(size, fill), gain)


def _stone(rng: Generator, size: Size, fill: Colour) -> np.ndarray:
    """Granite, carpet or concrete; or marble, where the noise is folded into veins."""
    if rng.random() < 0.3:
        field = -3 * np.exp(-np.abs(_fractal(rng, size, 0.45)) * np.float32(rng.uniform(2, 12)))
    else:
        field = _fractal(rng, size, rng.uniform(0.7, 2.5))
    return paint.shade(paint.canvas(size, fill), 1 + spread(rng, 0.02, 0.3) * field)


def _cloth(rng: Generator, size: Size, fill: Colour) -> np.ndarray:
    """Stripes or checks, with a weave and wrinkles."""
    image, thread = paint.canvas(size, fill), paint.colour(rng, 0, 255, 35)
    period, duty = spread(rng, 3, 90), rng.uniform(0.1, 0.6)
    across, down = ((np.arange(side) / period % 1 < duty).astype(np.float32) for side in size)
    paint.coat(image, (across + down[:, None] * between(rng, 0, 2)) * rng.uniform(0, 0.5), thread)
    wrinkles = np.abs(paint.noise(rng, size, (between(rng, 3, 7), between(rng, 4, 12))))
    weave = rng.uniform(0, 0.1) * paint.noise(rng, size, (160, 160))
    return paint.shade(image, 0.9 + rng.uniform(0, 0.25) * wrinkles + weave)


def _tiles(rng: Generator, size: Size, fill: Colour) -> np.ndarray:
    image, joint = _stone(rng, size, fill), paint.colour(rng, 20, 240, 6)
    pitch, width = between(rng, 14, 200), between(rng, 1, 4)
    for offset in range(width):
        image[offset::pitch] = image[:, offset::pitch] = joint
    return image


def _patterned(rng: Generator, size: Size, fill: Colour) -> np.ndarray:
    """A printed cloth, or a whole room behind a document that is held up."""
    repeats = pick(rng, (1, 1, 1, 2, 4, 8))
    motif = photograph(rng, (size[0] // repeats + 1, size[1] // repeats + 1))
    image = np.tile(motif, (repeats, repeats, 1))[: size[1], : size[0]]
    share = rng.uniform(0.3, 1)
    return cv2.addWeighted(image, share, paint.canvas(size, fill), 1 - share, 0)
