"""The cost model that picks a dense convolution's tiles for an instruction set."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ldrdeploy.codegen.integer.tiles import MatrixTile, PairTile, PixelTile, SplitTile, Tile
from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.isa.arm import I8mm
from ldrdeploy.codegen.layout import CELL, round_up

MOST_UNROLLED_TERMS = 9
_MOST_VECTORS = 6
_MOST_PIXELS = 32
_LOOP_DOTS = 4
"""A turn of a loop takes about as long as this many dot products."""


class Problem(NamedTuple):
    channels: int
    width: int
    terms: int
    split: bool = False


class Band(NamedTuple):
    """`tiles` like `tile` side by side across the channels, from channel `first`."""

    first: int
    tiles: int
    tile: Tile


@cache
def choose_tiles(isa: InstructionSet, problem: Problem, panel: int = 0) -> list[Band]:
    """Whole tiles of the best size, then one or two for the channels that are left.

    Weights lie in panels of `panel` channels; without one, the panels will follow the tiles.
    """

    def cycles(tile: Tile) -> float:
        straddles = panel % tile.channels and tile.channels % panel
        return _row_cycles(tile, problem) * (1.05 if straddles else 1)

    def plans() -> Iterator[list[Band]]:
        for size in range(isa.lanes, (_MOST_VECTORS + 1) * isa.lanes, isa.lanes):
            count = problem.channels // size
            rest = round_up(problem.channels % size, min(isa.lanes, 2 * CELL))
            for half in sorted({0, rest % isa.lanes}):
                parts = [(0, count, size), (count * size, 1, rest - half)]
                parts += [(count * size + rest - half, 1, half)]
                options = [(at, n, _fitting(isa, c, problem)) for at, n, c in parts if n and c]
                if all(tiles for _, _, tiles in options):
                    yield [Band(at, n, min(tiles, key=cycles)) for at, n, tiles in options]

    return min(plans(), key=lambda bands: sum(band.tiles * cycles(band.tile) for band in bands))


def _fitting(isa: InstructionSet, channels: int, problem: Problem) -> list[Tile]:
    kinds: list[type[Tile]] = [SplitTile if problem.split else PixelTile]
    kinds += [PairTile] if isa.lanes == 2 * channels == 16 else []
    kinds += [MatrixTile] if isinstance(isa, I8mm) else []
    sizes = sorted({min(problem.width, pixels) for pixels in range(CELL, _MOST_PIXELS + 1, CELL)})
    tiles = (kind(isa, pixels, channels) for kind in kinds for pixels in sizes)
    return [tile for tile in tiles if tile.registers <= isa.registers]


def _row_cycles(tile: Tile, problem: Problem) -> float:
    isa, terms = tile.isa, problem.terms
    whole, rest = divmod(problem.width, tile.pixels)
    loop = _LOOP_DOTS * isa.costs.dot
    if terms > MOST_UNROLLED_TERMS:
        overhead = loop * (1 + terms / 8)
        last = replace(tile, pixels=rest).cycles(terms, False) + overhead if rest else 0
        return whole * (tile.cycles(terms, False) + overhead) + last + 2 * overhead
    # Unrolled tiles overlap, so a narrow last one has no latency to wait for.
    weights_stay = tile.registers + (terms + 1) * len(tile.vectors) <= isa.registers
    bulk = 1 + tile.pixels / 1000  # Among equals, the smallest is the least likely to spill.
    return problem.width / tile.pixels * tile.cycles(terms, weights_stay) * bulk + 2 * loop
