"""Paper documents, upright: articles, letters, forms, magazines, notes and receipts."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import lettering, paint, textures
from ldrdeploy.sample.paint import Colour, between, part, pick

_PAPER_SIZES = (*[(280, 396)] * 6, (290, 376), (290, 376), (260, 400), (396, 280))


@dataclass
class _Press:
    """Lays out blocks down a column in one style.

    Each block takes its room from the top of `area`.
    """

    rng: Generator
    ink: Colour
    pitch: int
    ragged: float
    face: int

    def flow(self, area: np.ndarray, blocks: tuple[str, ...]) -> None:
        while len(area) > 2 * self.pitch:
            block = pick(self.rng, blocks)
            lines = {"heading": (1.2, 2), "paragraph": (2, 14), "gap": (1, 6)}.get(block, (3, 20))
            height = int(self.rng.uniform(*lines) * self.pitch)
            if block != "gap":
                getattr(self, block)(area[:height])
            area = area[height + between(self.rng, 0, 1.5 * self.pitch) :]

    def paragraph(self, area: np.ndarray, ragged: float = 0) -> None:
        lettering.text(self.rng, area, self.ink, self.pitch, ragged or self.ragged, self.face)

    def heading(self, area: np.ndarray) -> None:
        lettering.headline(self.rng, part(area, 0, 0, self.rng.uniform(0.15, 0.7), 1), self.ink)

    def items(self, area: np.ndarray) -> None:
        self.paragraph(part(area, self.rng.uniform(0, 0.1), 0, 0.8, 1), 0.7)
        if self.rng.random() < 0.5:
            self.paragraph(part(area, 0.86, 0, 1, 1), 0.1)

    def table(self, area: np.ndarray) -> None:
        rng, pitch = self.rng, self.pitch + between(self.rng, 1, 9)
        if rng.random() < 0.5:
            area[: pick(rng, (pitch, pitch, len(area)))] = paint.colour(rng, 110, 235, 16)
        edges = [0, *np.sort(rng.uniform(0.15, 0.95, between(rng, 1, 5))), 1]
        rule, boxed = pick(rng, (self.ink, paint.colour(rng, 90, 200, 5))), rng.random() < 0.7
        for left, right in pairwise(edges):
            cells = part(area, left, 0, right, 1)
            if left == 0 or rng.random() < 0.6:
                for top in range(1, len(area) - self.pitch, pitch):
                    self.paragraph(cells[top : top + self.pitch], 0.8)
            if boxed:
                cells[:, 0] = cells[:, -1] = rule
        area[::pitch] = area[-1] = rule

    def picture(self, area: np.ndarray) -> None:
        split = pick(self.rng, (1, 1, self.rng.uniform(0.3, 0.7)))
        window = part(area, 1 - split, 0, 1, 1)
        window[:] = textures.photograph(self.rng, paint.size_of(window))
        if split < 1:
            self.paragraph(part(area, 0, 0, 0.97 - split, 1))

    def drawing(self, area: np.ndarray) -> None:
        size = np.array(paint.size_of(area))
        for _ in range(between(self.rng, 3, 12)):
            start, end = self.rng.uniform(0.1, 0.9, (2, 2)) * size
            if self.rng.random() < 0.5:
                cv2.rectangle(area, paint.pixel(start), paint.pixel(end), self.ink)
            else:
                line = paint.curve(self.rng, start, size.min(), 1).astype(np.int32)
                cv2.polylines(area, [line], False, self.ink, 1, cv2.LINE_AA)


def page(rng: Generator) -> np.ndarray:
    """A printed page: a header, one to three columns that may end early, and a footer."""
    sheet = blank(rng, pick(rng, _PAPER_SIZES))
    press, side = _press(rng), rng.uniform(0.04, 0.17)
    body = part(sheet, side, rng.uniform(0.035, 0.12), 1 - side, rng.uniform(0.86, 0.95))
    kind = pick(rng, ("article", "article", "letter", "form", "magazine"))
    if kind == "magazine":
        _bleed(rng, sheet)
    if rng.random() < 0.85:
        body = _head(rng, body, press)
    blocks = {
        "article": (*["paragraph"] * 7, "heading", "heading", "items", "table", "drawing"),
        "letter": ("paragraph", "paragraph", "paragraph", "items", "gap"),
        "form": ("table", "table", "table", "items", "heading", "paragraph"),
        "magazine": ("paragraph", "paragraph", "paragraph", "heading", "picture"),
    }[kind]
    columns = pick(rng, {"article": (1, 2), "magazine": (1, 2, 3, 3)}.get(kind, (1,)))
    for column in range(columns):
        end = min(1, rng.uniform(0.35, 1.7)) if column == columns - 1 else 1
        press.flow(
            part(body, column / columns, 0, (column + 1.03) / columns - 0.03, end)[:, :-3], blocks
        )
    if kind == "letter" and end < 0.85:
        left = pick(rng, (0, 0.6))
        lettering.scribble(rng, part(body, left, end, left + 0.3, end + 0.08), press.ink)
    if rng.random() < 0.6:
        left, right = pick(rng, ((0.47, 0.53), (0.85, 0.9), (side, 1 - side)))
        press.paragraph(part(sheet, left, 0.95, right, 0.97))
    return sheet


def cover(rng: Generator) -> np.ndarray:
    """A magazine, book or leaflet, printed out to its edges."""
    size = pick(rng, _PAPER_SIZES)
    sheet = paint.canvas(size, paint.colour(rng, 20, 240, 50))
    inset = pick(rng, (0, 0, 0.06, 0.2))
    window = part(sheet, inset, pick(rng, (inset, 0.25)), 1 - inset, 1 - inset)
    window[:] = pick(rng, (textures.photograph, textures.photograph, textures.portrait))(
        rng, paint.size_of(window)
    )
    ink = pick(rng, (paint.colour(rng, 225, 255, 25), paint.colour(rng, 0, 60, 40)))
    lettering.headline(
        rng, part(sheet, 0.06, 0.03, rng.uniform(0.6, 0.95), rng.uniform(0.12, 0.22)), ink
    )
    for top in rng.uniform(0.25, 0.88, between(rng, 0, 5)):
        left = pick(rng, (0.06, 0.06, 0.55))
        lettering.text(rng, part(sheet, left, top, left + 0.4, top + 0.1), ink, 13, 0.5, 5)
    return sheet


def note(rng: Generator) -> np.ndarray:
    """Handwriting on plain, ruled or squared paper."""
    sheet, pitch = blank(rng, pick(rng, (*_PAPER_SIZES, (260, 260)))), between(rng, 12, 26)
    rule, ink = paint.colour(rng, 160, 215, 12), paint.colour(rng, 10, 100, 22)
    ruling = between(rng, 0, 3)
    if ruling:
        sheet[2 * pitch :: pitch] = rule
        sheet[:, pitch :: pitch if ruling == 2 else 1000] = rule
    for top in range(pitch, int((len(sheet) - pitch) * rng.uniform(0.4, 1)), pitch):
        line = part(sheet[top : top + pitch], rng.uniform(0.08, 0.12), 0, rng.uniform(0.4, 0.97), 1)
        lettering.scribble(rng, line, ink)
    return sheet


def receipt(rng: Generator) -> np.ndarray:
    sheet, press = blank(rng, (150, between(rng, 200, 480))), _press(rng)
    press.pitch = between(rng, 7, 12)
    lettering.headline(rng, part(sheet[14 : between(rng, 28, 44)], 0.2, 0, 0.8, 1), press.ink)
    press.paragraph(part(sheet[46:72], 0.25, 0, 0.78, 1), 0.2)
    press.flow(sheet[80:-50, 9:-9], ("items", "items", "items", "heading"))
    if rng.random() < 0.5:
        lettering.barcode(rng, sheet[-46:-20, 25:-25], press.ink)
    return sheet


def blank(rng: Generator, size: Size) -> np.ndarray:
    tinted = rng.random() < 0.12
    return paint.canvas(size, paint.colour(rng, 205, 250, 20 if tinted else 3))


def _press(rng: Generator) -> _Press:
    ink = paint.colour(rng, 0, pick(rng, (40, 70, 140)), 5)
    pitch = pick(rng, (4, 5, 5, 6, 6, 7, 8, 10))
    return _Press(rng, ink, pitch, pick(rng, (0, 0, 0.12, 0.25)), between(rng, 0, 6))


def _head(rng: Generator, body: np.ndarray, press: _Press) -> np.ndarray:
    """Print a title, perhaps a logo and an address, and return the room below them."""
    width, height = rng.uniform(0.25, 0.95), between(rng, 7, 24)
    left = pick(rng, (0, (1 - width) / 2))
    ink = pick(rng, (press.ink, press.ink, paint.colour(rng, 30, 130, 60)))
    if rng.random() < 0.12:
        body[: height + 3], ink = ink, paint.colour(rng, 225, 255, 3)
    lettering.headline(rng, part(body[:height], left, 0, left + width, 1), ink)
    if left + width < 0.8 and rng.random() < 0.5:
        logo = part(body[: between(rng, 14, 34)], 0.85, 0, 1, 1)
        logo[:] = textures.photograph(rng, paint.size_of(logo))
    body = body[height + between(rng, 2, 16) :]
    if rng.random() < 0.3:
        body[0] = press.ink
    for _ in range(between(rng, 0, 3)):
        left, height = pick(rng, (0, 0, 0.3, 0.6)), between(rng, 1, 5) * press.pitch
        press.paragraph(part(body[2 : 2 + height], left, 0, left + 0.4, 1), 0.5)
        body = body[height + between(rng, 3, 18) :]
    return body


def _bleed(rng: Generator, sheet: np.ndarray) -> None:
    """Run a picture or a band of colour off the edge of the page."""
    depth = pick(rng, (rng.uniform(0.03, 0.12), rng.uniform(0.15, 0.5)))
    top, bottom, side = (0, 0, 1, depth), (0, 1 - depth, 1, 1), (1 - depth, 0, 1, 1)
    band = part(sheet, *pick(rng, (top, top, top, bottom, side, (0, 0, depth, 1))))
    if rng.random() < 0.35:
        band[:] = textures.photograph(rng, paint.size_of(band))
    elif rng.random() < 0.5:
        band[:] = paint.colour(rng, 40, 230, 45)
