"""Ways to hold a tile of pixels by channels in registers while terms are added to it."""

from ldrdeploy.codegen.integer.tiles.contract import Term, Tile
from ldrdeploy.codegen.integer.tiles.matrix import MatrixTile
from ldrdeploy.codegen.integer.tiles.pair import PairTile
from ldrdeploy.codegen.integer.tiles.pixel import PixelTile, SplitTile

__all__ = ["MatrixTile", "PairTile", "PixelTile", "SplitTile", "Term", "Tile"]
