"""The plain style: one upright page of text near the middle of a tidy desk."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import paint

FRAME_SIZE = (448, 336)


def draw(rng: Generator, with_document: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """A frame, and its page's corners if it has a page."""
    frame, corners = _desk(rng), None
    if with_document:
        page = _page(rng)
        corners = _place(rng, paint.size_of(page))
        paint.paste(frame, page, corners)
    light = rng.uniform(0.65, 1.05) * (1 + 0.07 * paint.noise(rng, FRAME_SIZE, (3, 3)))
    frame = paint.shade(frame, light, rng.normal(1, 0.04, 3).tolist())
    return cv2.GaussianBlur(frame, (5, 5), rng.uniform(0.3, 1.2)), corners


def _desk(rng: Generator) -> np.ndarray:
    desk = paint.canvas(FRAME_SIZE, paint.colour(rng, 25, 190, paint.pick(rng, (5, 25))))
    along, across = int(rng.integers(2, 8)), int(rng.integers(30, 160))
    cells = paint.pick(rng, ((along, across), (across, along), (across, across)))
    desk = paint.shade(desk, 1 + rng.uniform(0, 0.12) * paint.noise(rng, FRAME_SIZE, cells))
    for _ in range(paint.pick(rng, (0, 0, 1, 3))):
        start, end = map(paint.pixel, rng.uniform(-0.1, 1.1, (2, 2)) * FRAME_SIZE)
        if rng.random() < 0.6:
            cv2.line(desk, start, end, paint.colour(rng), int(rng.integers(1, 10)), cv2.LINE_AA)
        else:
            cv2.circle(desk, start, int(rng.integers(8, 50)), paint.colour(rng), -1, cv2.LINE_AA)
    return desk


def _page(rng: Generator) -> np.ndarray:
    width, height = paint.pick(rng, ((210, 297), (210, 297), (210, 297), (280, 177)))
    page = paint.canvas((width, height), paint.colour(rng, 205, 255, 5))
    ink, margin, top = paint.colour(rng, 0, 110, 8), int(rng.integers(12, 28)), 32
    title = paint.pick(rng, ("INVOICE", "REPORT", "MINUTES", "RECEIPT", "SUMMARY", "NOTES"))
    cv2.putText(page, title, (margin, top), cv2.FONT_HERSHEY_SIMPLEX, 0.6, ink, 2, cv2.LINE_AA)
    top += 10
    while top < height - 34:
        length = int((width - 2 * margin) * min(1, rng.uniform(0.2, 3)))
        if top < height - 90 and rng.random() < 0.05:
            page[top : top + 45, margin : margin + length] = paint.picture(rng, (length, 45))
            top += 45
        else:
            page[top : top + 2, margin : margin + length][rng.random((2, length)) < 0.55] = ink
        top += paint.pick(rng, (5, 5, 6, 12))
    return page


def _place(rng: Generator, page_size: Size) -> np.ndarray:
    """Corners of a page that is turned a little, and seen from in front and above."""
    turn, tilt = rng.normal(0, 0.18), rng.uniform(0, 0.65)
    centred = paint.outline(page_size) - np.divide(page_size, 2)
    flat = centred / max(page_size) @ paint.rotation(turn)
    depth = 1 + flat @ (rng.normal(0, 0.08), -0.55 * np.sin(tilt))
    seen = flat * (1, np.cos(tilt)) / depth[:, None] * FRAME_SIZE[1] * rng.uniform(0.6, 0.92)
    return (seen + rng.normal(0.5, 0.05, 2) * FRAME_SIZE).astype(np.float32)
