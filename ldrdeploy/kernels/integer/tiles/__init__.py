"""Ways to hold a tile of pixels by channels in registers while terms are added to it."""

from ldrdeploy.kernels.integer.tiles.contract import Term, Tile
from ldrdeploy.kernels.integer.tiles.matrix import MatrixTile
from ldrdeploy.kernels.integer.tiles.pair import PairTile
from ldrdeploy.kernels.integer.tiles.pixel import PixelTile, SplitTile

__all__ = ["MatrixTile", "PairTile", "PixelTile", "SplitTile", "Term", "Tile"]
