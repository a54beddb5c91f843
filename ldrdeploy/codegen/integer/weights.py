"""The tables of an integer convolution, in the order in which kernels read them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ldrdeploy.codegen.integer.inputs import ConvInput
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, padded
from ldrdeploy.codegen.tir import Pointer
from ldrdeploy.graph import Node, arithmetic

_CHANNEL_GRANULE = 16


class Weights:
    """Per-channel tables give each channel four bytes, so all are read at `channel * 4`."""

    def __init__(self, kernel: KernelWriter, node: Node) -> None:
        assert node.conv.integer is not None
        self.kernel, self.node, self.conv, self.integer = kernel, node, node.conv, node.conv.integer

    @cached_property
    def bias(self) -> Pointer:
        """The int32 biases, corrected for instruction sets that store signed activations."""

        def pack() -> NDArray[np.int32]:
            total = self.integer.weight.sum(axis=(1, 2, 3), dtype=np.int64)
            if self._terms.residual_weight is not None:
                total += self._terms.residual_weight
            return (self._terms.bias + self.kernel.isa.flip * total).astype(np.int32)

        return self._table("bias", pack)

    @cached_property
    def multipliers(self) -> Pointer:
        return self._table("multipliers", lambda: self._for_pixel_pairs(self._terms.multiplier))

    @cached_property
    def residual_weights(self) -> Pointer:
        return self._table("residual", lambda: self._for_pixel_pairs(self._terms.residual_weight))

    def panels(self, source: ConvInput, panel: int) -> Pointer:
        """int8 [output // panel][term][output % panel][4]."""

        def pack() -> NDArray[np.int8]:
            words = padded(source.arrange(self._ungrouped()), 0, panel)
            return words.reshape(len(words) // panel, panel, -1, CELL).transpose(0, 2, 1, 3)

        return self.kernel.table((self.node, "panels"), pack)

    def doubled(self, source: ConvInput, first: int) -> Pointer:
        """int8 [term][8 outputs from `first`][2][4], for a `PairTile`."""

        def pack() -> NDArray[np.int8]:
            words = padded(source.arrange(self._ungrouped())[first:], 0, 8)
            return words.repeat(2, axis=0).transpose(1, 0, 2)

        return self.kernel.table((self.node, "doubled"), pack)

    def column(self, kernel_rows: tuple[int, ...], kernel_column: int) -> Pointer:
        """int8 [channel][4]: four rows of a depthwise kernel's column, 0 for rows beyond it."""

        def pack() -> NDArray[np.int8]:
            taps = self.integer.weight[:, 0, :, kernel_column]
            exists = [0 <= row < taps.shape[1] for row in kernel_rows]
            return taps.take(kernel_rows, axis=1, mode="clip") * np.array(exists, np.int8)

        return self._table((kernel_rows, kernel_column), pack)

    @cached_property
    def _terms(self) -> arithmetic.IntegerTerms:
        return arithmetic.integer_terms(self.kernel.graph, self.node)

    def _table(self, name: Hashable, pack: Callable[[], NDArray[Any]]) -> Pointer:
        return self.kernel.table((self.node, name), lambda: padded(pack(), 0, _CHANNEL_GRANULE))

    def _for_pixel_pairs(self, values: NDArray[np.int16] | None) -> NDArray[np.int16]:
        """int16 [channel // 4][2][4], to match two pixels' sums once they are narrowed."""
        assert values is not None
        return np.tile(padded(values, 0, CELL).reshape(-1, CELL), 2).reshape(-1, 2)

    def _ungrouped(self) -> NDArray[np.int8]:
        """The weights as [output][row][column][input], with the groups as a block diagonal."""
        weight = self.integer.weight
        blocks = np.split(weight.reshape(len(weight), -1), self.conv.groups)
        dense = block_diag(*blocks).reshape(len(weight), -1, *self.conv.kernel)
        return dense.transpose(0, 2, 3, 1)
