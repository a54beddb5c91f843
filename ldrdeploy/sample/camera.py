"""Where a hand-held camera sees a document, and what light and lens then do to the frame."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import paint
from ldrdeploy.sample.paint import pick, spread


def place(rng: Generator, sheet: Size, frame: Size) -> np.ndarray:
    """The corners of a sheet that is turned any way, in perspective, and sometimes cut off."""
    turn = pick(rng, (*[0] * 8, 1, 2, 3)) * np.pi / 2 + rng.normal(0, pick(rng, (0.05, 0.15, 0.3)))
    if rng.random() < 0.05:
        turn = rng.uniform(0, 2 * np.pi)
    flat = (paint.outline(sheet) - np.divide(sheet, 2)) / max(sheet) @ paint.rotation(turn)
    pitch, yaw = pick(rng, (rng.normal(0.1, 0.15), rng.uniform(0, 0.85))), rng.normal(0, 0.16)
    depth = 1 + flat @ (np.sin(yaw), -np.sin(pitch)) / rng.uniform(1.1, 2.6)
    seen = (
        flat * (np.cos(yaw), np.cos(pitch)) / depth[:, None] @ paint.rotation(rng.normal(0, 0.07))
    )

    seen -= (seen.min(0) + seen.max(0)) / 2
    seen *= (frame / np.ptp(seen, axis=0)).min() * rng.uniform(0.36, 0.98)
    slack = frame - np.ptp(seen, axis=0)
    centre = np.divide(frame, 2) + slack * rng.triangular(-0.5, 0, 0.5, 2)
    if rng.random() < 0.12:
        axis = slack.argmin()
        beyond = slack[axis] / 2 + np.ptp(seen[:, axis]) * rng.uniform(0.02, 0.16)
        centre[axis] = frame[axis] / 2 + pick(rng, (-1, 1)) * beyond
    return (seen + centre).astype(np.float32)


def slant(rng: Generator, texture: np.ndarray, frame: Size) -> np.ndarray:
    """A square `texture` that lies flat, seen at any angle and continued as its mirror image."""
    turn = pick(rng, (0, np.pi / 2, rng.uniform(0, np.pi))) + rng.normal(0, 0.15)
    seen = (paint.outline(frame) - np.divide(frame, 2)) * spread(rng, 0.4, 1)
    seen[[0, 3], 0] *= rng.uniform(1, 1.4)
    source = (seen @ paint.rotation(turn) + len(texture) / 2).astype(np.float32)
    warp = cv2.getPerspectiveTransform(source, paint.outline(frame))
    return cv2.warpPerspective(texture, warp, frame, borderMode=cv2.BORDER_REFLECT)


def expose(rng: Generator, frame: np.ndarray) -> np.ndarray:
    """Uneven and coloured light, cast shadows, glare, and blur from focus or movement."""
    size = paint.size_of(frame)
    small = size[0] // 4, size[1] // 4
    light = rng.uniform(0.7, 1.1) * (1 + spread(rng, 0.02, 0.14) * paint.noise(rng, small, (3, 3)))
    if rng.random() < 0.35:
        shape = paint.oval(rng.uniform(0, 1, 2) * small, rng.uniform(10, 70, 2), rng.uniform(0, 3))
        cover = paint.stencil(small, shape[:: pick(rng, (1, 6))] + rng.normal(0, 3, 2))
        light *= 1 - rng.uniform(0.1, 0.55) * paint.soften(cover, spread(rng, 1, 16))
    cast = np.exp(rng.normal(0, 0.06) * np.array([1, 0, -1.2]) + rng.normal(0, 0.03, 3))
    frame = paint.shade(frame, cv2.resize(light, size), (cast / cast.max() ** 0.7).tolist())
    if rng.random() < 0.25:
        spot = paint.oval(
            rng.uniform(0.1, 0.9, 2) * small, rng.uniform(4, 22, 2), rng.uniform(0, 3)
        )
        glare = paint.soften(paint.stencil(small, spot), rng.uniform(6, 24)) * rng.uniform(0.2, 0.9)
        paint.coat(frame, cv2.resize(glare, size), paint.colour(rng, 240, 255, 4))
    if rng.random() < 0.15:
        streak = paint.stencil((9, 9), paint.curve(rng, np.full(2, 4.5), rng.uniform(2, 8), 0), 1)
        streak += streak[::-1, ::-1].copy()  # A symmetric streak leaves the corners in place.
        return cv2.filter2D(frame, -1, streak / streak.sum())
    return cv2.GaussianBlur(frame, (7, 7), pick(rng, (0.2, 0.2, spread(rng, 0.4, 1.6))))
