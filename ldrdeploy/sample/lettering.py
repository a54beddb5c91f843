"""Draws print and handwriting. Body text is cut from a few pre-rendered blocks, the *galleys*."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.sample import paint
from ldrdeploy.sample.paint import Colour, between, pick

_FONTS = (
    cv2.FONT_HERSHEY_SIMPLEX,
    cv2.FONT_HERSHEY_DUPLEX,
    cv2.FONT_HERSHEY_COMPLEX,
    cv2.FONT_HERSHEY_TRIPLEX | cv2.FONT_ITALIC,
)
_LETTERS = np.array(list("eeeeeetttttaaaaooooiiiinnnnsssrrrhhhddllcumwfgypbvk"))
_GALLEY_SIZE, _GALLEY_PITCH = (2400, 720), 24


def words(rng: Generator, count: int, kind: str = "prose") -> str:
    """Made-up text of `count` characters: "prose", "capitals" or "figures"."""
    letters = rng.choice(list("0123456789.") if kind == "figures" else _LETTERS, count)
    letters[3::3][rng.random(len(letters[3::3])) < 0.5] = " "
    text = "".join(letters)
    return text.upper() if kind == "capitals" else text.capitalize()


def headline(rng: Generator, area: np.ndarray, ink: Colour, kind: str | None = None) -> None:
    """One line of lettering that fills `area`."""
    width, height = paint.size_of(area)
    count = int(np.clip(width / height * rng.uniform(1.3, 2.2), 2, 48))
    text = words(rng, count, kind or pick(rng, ("prose", "prose", "capitals")))
    font, weight = pick(rng, _FONTS), pick(rng, (1, 2, 2, 3))
    (length, ascent), descent = cv2.getTextSize(text, font, 0.8, weight)
    cover = np.zeros((ascent + descent, length), np.uint8)
    cv2.putText(cover, text, (0, ascent), font, 0.8, 255, weight, cv2.LINE_AA)
    paint.coat(area, cv2.resize(cover, (width, height)) * np.float32(1 / 255), ink)


def text(
    rng: Generator, area: np.ndarray, ink: Colour, pitch: int, ragged: float, face: int
) -> None:
    """Fill `area` with lines, `pitch` pixels apart. `ragged` is how much a line can fall short."""
    width, height = paint.size_of(area)
    lines, galley = max(1, height // pitch), _galley(face % 6, pitch)
    rows = np.arange(min(height, lines * pitch)) + between(rng, 0, 30) * pitch
    start = between(rng, 0, max(1, galley.shape[1] - width))
    cover = galley[:, start : start + width].take(rows, 0, mode="wrap")
    ends = width * (1 - ragged * rng.random(lines))
    ends[-1] *= rng.uniform(0.2, 1) if lines > 1 else 1
    for line, end in enumerate(ends):
        cover[line * pitch : (line + 1) * pitch, int(end) :] = 0
    paint.coat(area[: len(cover), : cover.shape[1]], cover, ink)


def scribble(rng: Generator, area: np.ndarray, ink: Colour) -> None:
    """A line of joined handwriting across `area`."""
    width, height = paint.size_of(area)
    count = max(8, 14 * width // height)
    phase = np.cumsum(rng.uniform(0.5, 1.6, count))
    rise = np.sin(phase) * rng.uniform(0.05, 0.3, count) - (rng.random(count) < 0.05) * 0.3
    across = np.linspace(0, width, count) + np.cos(phase) * height * 0.15
    points = np.stack([across, (0.6 + rise) * height], 1).astype(np.int32)
    strokes = np.split(points, np.flatnonzero(rng.random(count) < 0.04))
    cv2.polylines(area, [word[2:] for word in strokes if len(word) > 3], False, ink, 1, cv2.LINE_AA)


def barcode(rng: Generator, area: np.ndarray, ink: Colour) -> None:
    """Bars, or a square code where `area` is about square."""
    width, height = paint.size_of(area)
    cells = (1, 60) if width > 1.6 * height else (17, 17)
    bars = (rng.random(cells) < 0.5).astype(np.float32)
    paint.coat(area, cv2.resize(bars, (width, height), interpolation=cv2.INTER_NEAREST), ink)


@cache
def _galley(face: int, pitch: int) -> np.ndarray:
    """The ink opacity of thirty lines of text.

    Even-numbered faces keep the aliasing of fine print.
    """
    width, height = _GALLEY_SIZE
    size = width * pitch // _GALLEY_PITCH, height * pitch // _GALLEY_PITCH
    method = cv2.INTER_AREA if face % 2 else cv2.INTER_LINEAR
    return cv2.resize(_typeset(face // 2), size, interpolation=method) * np.float32(1 / 255)


@cache
def _typeset(font: int) -> np.ndarray:
    rng, galley = np.random.default_rng(font), np.zeros(_GALLEY_SIZE[::-1], np.uint8)
    scale, weight = ((0.62, 1), (0.75, 1), (0.7, 2))[font]
    for baseline in range(18, len(galley), _GALLEY_PITCH):
        cv2.putText(galley, words(rng, 330), (0, baseline), _FONTS[font], scale, 255, weight)
    return galley
