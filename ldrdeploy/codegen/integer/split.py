"""The input of a 1x1 convolution, for instruction sets that multiply in 16 bits.

Splitting bytes into even and odd int16 lanes once for each row spares every tile from doing so.
"""

from ldrdeploy.codegen.integer.sources import Cells
from ldrdeploy.codegen.isa.x86 import SPLIT_BYTES, split_activations
from ldrdeploy.codegen.kernel import Kernel
from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tir import Index, Pointer
from ldrdeploy.graph import Node, ops


class SplitCells(Cells):
    """Each word's even bytes, and `SPLIT_BYTES` further on its odd ones."""

    by_row = True

    def __init__(self, kernel: Kernel, node: Node, conv: ops.Conv) -> None:
        super().__init__(kernel, node, conv)
        self.copy = kernel.allocate(2 * self.tensor.layout.row_bytes)

    def fetch(self, y: Index) -> None:
        for offset in self.kernel.builder.loop(0, self.tensor.layout.row_bytes, SPLIT_BYTES):
            cells = (self.tensor.row(y) + offset).load("uint8", SPLIT_BYTES)
            for number, half in enumerate(split_activations(cells)):
                (self.copy + offset * 2 + SPLIT_BYTES * number).store(half)

    def word(self, y: Index, x: Index, row: Index, column: int, depth: Index) -> Pointer:
        cell = self.tensor.layout.column(x - x % CELL) + depth // 2 * 2 * CELL * CELL
        return self.copy + cell * 2 + depth % 2 * CELL * CELL + x % CELL * CELL
