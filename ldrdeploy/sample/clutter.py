"""Things beside and on top of a document: pens, cables, mugs, keyboards and hands."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.sample import lettering, paint, textures
from ldrdeploy.sample.paint import Colour, between, pick, spread


@dataclass
class Desk:
    """A frame on which things are put down, all lit from one side."""

    rng: Generator
    frame: np.ndarray
    light: np.ndarray
    """How far the shadow of a thing one unit high falls, in pixels across and down."""

    def shadow(self, points: np.ndarray, height: float, depth: float, thickness: int = 0) -> None:
        window, inside = paint.around(
            self.frame, points + self.light * height, thickness + 2 * height + 2
        )
        if window.size:
            cover = paint.soften(
                paint.stencil(paint.size_of(window), inside, thickness), height + 1
            )
            window[:] = paint.shade(window, 1 - depth * cover)

    def solid(self, points: np.ndarray, fill: Colour, height: float, thickness: int = 0) -> None:
        """A rounded body with its shadow: a polygon, or a line of some `thickness`."""
        self.shadow(points, height, self.rng.uniform(0.1, 0.5), thickness)
        window, inside = paint.around(self.frame, points, thickness + 2)
        if window.size:
            size = paint.size_of(window)
            cover = paint.stencil(size, inside, thickness)
            bulge = paint.soften(cover, thickness / 2 or min(size) / 5)
            gain = 0.55 + 0.45 * bulge + 0.07 * paint.noise(self.rng, size, (5, 5))
            paint.coat(window, cover, paint.shade(paint.canvas(size, fill), gain))

    def slab(self, face: np.ndarray, at: np.ndarray, scale: float, height: float) -> None:
        """A flat thing with `face` on top, turned any way."""
        size = paint.size_of(face)
        turn = pick(self.rng, (self.rng.normal(0, 0.25), self.rng.uniform(0, 2 * np.pi)))
        corners = (paint.outline(size) - np.divide(size, 2)) * scale @ paint.rotation(turn) + at
        self.shadow(corners, height, self.rng.uniform(0.1, 0.5))
        paint.paste(self.frame, face, corners, between(self.rng, 0, 3 * height))

    def pen(self, at: np.ndarray) -> None:
        line = paint.curve(self.rng, at, self.rng.uniform(50, 170), 0)
        thickness = between(self.rng, 4, 17)
        self.solid(line[[0, -1]], self._paint(), 3, thickness)
        self.solid(line[[0, between(self.rng, 6, 20)]], self._paint(), 1, thickness + 1)

    def cable(self, at: np.ndarray) -> None:
        line = paint.curve(self.rng, at, self.rng.uniform(200, 700), self.rng.uniform(0.3, 1.6))
        self.solid(line, self._paint(), 3, between(self.rng, 2, 7))

    def trinket(self, at: np.ndarray) -> None:
        """A mouse, a coin, a fruit or a clip."""
        radii = spread(self.rng, 6, 36) * self.rng.uniform(0.6, 1.4, 2)
        outline = paint.oval(at, radii, self.rng.uniform(0, np.pi))[:: pick(self.rng, (1, 1, 5, 7))]
        self.solid(outline, self._paint(), radii.min() / 3)

    def mug(self, at: np.ndarray) -> None:
        radius, glaze = self.rng.uniform(20, 48), self._paint()
        self.solid(paint.curve(self.rng, at, 3 * radius, 0)[[24, -1]], glaze, 5, int(radius / 3))
        self.solid(np.stack([at, at + self.rng.normal(0, 14, 2)]), glaze, 12, int(2 * radius))
        self.solid(
            paint.oval(at, (0.85 * radius, 0.8 * radius)), paint.colour(self.rng, 20, 170, 12), 1
        )

    def keyboard(self, at: np.ndarray) -> None:
        rng, keys = self.rng, self._paint()
        key = paint.canvas((24, 24), pick(rng, (tuple(np.multiply(keys, 0.5)), self._paint())))
        case = tuple(key[0, 0].tolist())
        key[2:-2, 2:-2] = keys
        lettering.headline(rng, key[5:14, 5:15], paint.colour(rng, 60, 220, 0), "capitals")
        face = np.tile(key, (between(rng, 4, 7), pick(rng, (4, 15, 20)), 1))
        rest = pick(rng, (8, 90))
        face = cv2.copyMakeBorder(face, 8, rest, 8, 8, cv2.BORDER_CONSTANT, value=case)
        self.slab(face, at, spread(rng, 0.6, 2), 5)

    def device(self, at: np.ndarray) -> None:
        """A phone, a screen, a wallet or a box."""
        size = between(self.rng, 30, 110), between(self.rng, 60, 220)
        face = paint.canvas(size, self._paint())
        face[5:-5, 4:-4] = textures.surface(self.rng, (size[0] - 8, size[1] - 10), self._paint())
        self.slab(face, at, self.rng.uniform(0.6, 1.4), 4)

    def packet(self, at: np.ndarray) -> None:
        """A ruler, a wrapper or a pad of labels: small, bright and printed."""
        size = between(self.rng, 50, 200), between(self.rng, 14, 50)
        face = pick(self.rng, (textures.photograph, textures.surface))(self.rng, size)
        lettering.headline(self.rng, paint.part(face, 0.1, 0.2, 0.8, 0.8), self._paint())
        self.slab(face, at, self.rng.uniform(0.5, 1.3), 2)

    def hand(self, tip: np.ndarray, outward: np.ndarray, girth: float, fingers: int) -> None:
        """Fingers that reach `tip` from the unit direction `outward`, and the arm behind them."""
        skin, side = textures.skin(self.rng), outward @ paint.rotation(np.pi / 2)
        wrist = tip + outward * girth * 5 + side * girth * self.rng.normal(0, 0.8)
        self.solid(np.stack([wrist, wrist + outward * 400]), skin, 8, int(girth * 3.4))
        for finger in range(fingers):
            offset = side * girth * (finger - (fingers - 1) / 2)
            end = tip + 1.1 * offset + outward * girth * self.rng.uniform(0, 0.8) * (finger > 0)
            knuckle = (end + wrist) / 2 + side * girth * self.rng.normal(0, 0.25)
            self.solid(np.stack([end, knuckle, wrist + 0.7 * offset]), skin, 4, int(girth))
            nail = paint.oval(end, (0.35 * girth, 0.27 * girth), np.arctan2(*outward[::-1]))
            self.solid(nail, tuple(np.minimum(np.multiply(skin, (1.1, 1.12, 1.2)), 255)), 0)

    def _paint(self) -> Colour:
        """Most made things are black, white or one strong colour."""
        shades = ((5, 50, 4), (5, 50, 4), (190, 255, 5), (60, 200, 70), (60, 200, 70), (60, 190, 8))
        return paint.colour(self.rng, *pick(self.rng, shades))
