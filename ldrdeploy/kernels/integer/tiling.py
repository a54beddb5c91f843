"""The cost model that picks a dense convolution's tiles for an instruction set."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ldrdeploy.kernels.integer.tiles import CellTile, MatrixTile, PixelTile, Tile
from ldrdeploy.kernels.isa import InstructionSet
from ldrdeploy.kernels.isa.arm import I8mm
from ldrdeploy.kernels.layout import CELL, round_up

MOST_UNROLLED_TERMS = 9
_MOST_VECTORS = 6
_MOST_PIXELS = 32


class Band(NamedTuple):
    """`count` tiles side by side across the channels, from channel `first`."""

    first: int
    count: int
    tile: Tile


@cache
def choose_tiles(isa: InstructionSet, channels: int, width: int, terms: int) -> list[Band]:
    """Whole tiles of the best size, then one for the channels that are left."""

    def cycles(tile: Tile) -> float:
        return _row_cycles(tile, width, terms)

    def plans() -> Iterator[list[Band]]:
        for size in range(isa.lanes, (_MOST_VECTORS + 1) * isa.lanes, isa.lanes):
            count, rest = divmod(channels, size)
            parts = [(0, count, size), (count * size, 1, round_up(rest, min(isa.lanes, 2 * CELL)))]
            options = [(at, n, _fitting(isa, deep, width)) for at, n, deep in parts if n and deep]
            if all(tiles for _, _, tiles in options):
                yield [Band(at, n, min(tiles, key=cycles)) for at, n, tiles in options]

    return min(plans(), key=lambda bands: sum(band.count * cycles(band.tile) for band in bands))


def _fitting(isa: InstructionSet, channels: int, width: int) -> list[Tile]:
    kinds: list[type[Tile]] = [PixelTile]
    kinds += [CellTile] if isa.lanes == CELL * CELL else []
    kinds += [MatrixTile] if isinstance(isa, I8mm) else []
    sizes = sorted({min(width, pixels) for pixels in range(CELL, _MOST_PIXELS + 1, CELL)})
    tiles = (kind(isa, pixels, channels) for kind in kinds for pixels in sizes)
    return [tile for tile in tiles if tile.registers <= isa.registers]


def _row_cycles(tile: Tile, width: int, terms: int) -> float:
    isa, vectors = tile.isa, len(tile.vectors)
    whole, rest = divmod(width, tile.pixels)
    held = (terms + 1) * (tile.quads if isinstance(tile, CellTile) else vectors)
    weights_stay = terms <= MOST_UNROLLED_TERMS and tile.registers + held <= isa.registers
    overhead = 4 * isa.costs.dot * (1 if terms <= MOST_UNROLLED_TERMS else 1 + terms / 8)
    total = whole * (tile.cycles(terms, weights_stay) + overhead)
    if rest:
        total += replace(tile, pixels=rest).cycles(terms, weights_stay) + overhead
    return total + 2 * overhead
