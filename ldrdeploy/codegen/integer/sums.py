"""Finished sums, with the pixel and the channel that each lane stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tir import Value, shuffle


class Spot(NamedTuple):
    """Counted from the corner of a tile."""

    pixel: int
    channel: int


@dataclass(frozen=True)
class Sums:
    """Up to four int32 vectors that are narrowed together. Pixels that they lack are junk."""

    vectors: Sequence[Value]
    spots: Sequence[Sequence[Spot]]

    @staticmethod
    def of_pixels(vectors: Sequence[Value], pixel: int = 0, channel: int = 0) -> "Sums":
        """A vector of channels for each of a cell's pixels."""
        channels = range(channel, channel + vectors[0].lanes)
        pixels = range(pixel, pixel + len(vectors))
        return Sums(vectors, [[Spot(p, c) for c in channels] for p in pixels])

    @cached_property
    def cells(self) -> list[Spot]:
        """The first spot of each cell, in stored order."""
        return sorted({Spot(p - p % CELL, c - c % CELL) for p, c in self._lanes})

    def pick(self, spots: Sequence[Spot]) -> Value:
        """The sums at `spots`; a pixel that is lacking repeats the last one."""
        last = max(pixel for pixel, _ in self._lanes)
        return shuffle(self.vectors, [self._lanes[Spot(min(p, last), c)] for p, c in spots])

    @cached_property
    def _lanes(self) -> dict[Spot, int]:
        return {spot: lane for lane, spot in enumerate(spot for row in self.spots for spot in row)}


def spots_of(cells: Sequence[Spot], pixels: int = CELL) -> list[Spot]:
    """All that is in these cells, in stored order."""
    return [Spot(p + i, c + j) for p, c in cells for i in range(pixels) for j in range(CELL)]
