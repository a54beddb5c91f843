"""The tables of an integer convolution, in the order in which kernels read them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from ldrdeploy.codegen.integer.inputs import ConvInput
from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, padded
from ldrdeploy.codegen.tir import Index, Pointer, Value
from ldrdeploy.graph import Node, arithmetic, int16_sums

_CHANNEL_GRANULE = 16


class Weights:
    """Per-channel tables give each channel four bytes, so all are read at `channel * 4`."""

    def __init__(self, kernel: KernelWriter, node: Node) -> None:
        assert node.conv.integer is not None
        self.kernel, self.node, self.conv, self.integer = kernel, node, node.conv, node.conv.integer

    def start(self, channel: Index, count: int, repeats: int = 1) -> Value:
        """The first value of the sums of `count` channels, as one vector that has them `repeats`
        times. It is their biases, unless the layer `adds_bias_late`."""

        def pack() -> NDArray[np.int32]:
            bias = padded(self._stored_bias.astype(np.int32), 0, _CHANNEL_GRANULE)
            return np.tile(bias.reshape(-1, count), repeats) if repeats > 1 else bias

        if self.adds_bias_late:
            return self.kernel.builder.constant(0, "int32", count * repeats)
        biases = self.kernel.table((self.node, "bias", repeats), pack)
        return self.kernel.isa.start(biases + channel * 4 * repeats, count * repeats)

    @cached_property
    def adds_bias_late(self) -> bool:
        """Whether the bias is added to the narrowed sums, which takes half as many instructions."""
        plain = self.node.quantization is not None and len(self.node.inputs) == 1
        wanted = plain and self.kernel.isa.adds_bias_late
        return wanted and arithmetic.may_saturate(self._terms, self._stored_bias)

    @cached_property
    def short_bias(self) -> Pointer:
        """The biases as int16, for a layer that `adds_bias_late`."""
        return self._table(
            "short bias", lambda: self._for_pixel_pairs(self._stored_bias.astype(np.int16))
        )

    @cached_property
    def multipliers(self) -> Pointer:
        return self._table("multipliers", lambda: self._for_pixel_pairs(self._terms.multiplier))

    @cached_property
    def residual_weights(self) -> Pointer:
        return self._table("residual", lambda: self._for_pixel_pairs(self._terms.residual_weight))

    def group_words(self, source: ConvInput, isa: InstructionSet) -> int:
        """How many terms of a dense layer the instruction set may add in 16 bits, or 0."""
        for words in () if isa.has_dot_product else int16_sums.GROUP_WORDS:
            if int16_sums.dense_bound(source.runs, words, bool(isa.flip)).holds(self._filters):
                return min(words, source.runs.shape[1])
        return 0

    @cached_property
    def group_columns(self) -> int:
        """How many columns of a depthwise layer x86 may add in 16 bits, or 0."""
        for columns in () if self.kernel.isa.has_dot_product else (self.conv.kernel[1], 1):
            bounds = int16_sums.column_bounds(self.conv, columns)
            if all(bound.holds(self.integer.weight) for bound in bounds):
                return columns
        return 0

    @cached_property
    def tap_groups(self) -> list[list[int]]:
        """A depthwise filter's taps, in as few groups as can each be added in 16 bits."""
        taps = self.integer.weight[0].size
        bounds = (int16_sums.tap_bound(taps, count) for count in range(1, taps + 1))
        bound = next(bound for bound in bounds if bound.holds(self.integer.weight))
        return [group[group >= 0].tolist() for group in bound.groups]

    @cached_property
    def taps(self) -> Pointer:
        """int8 [channel // 4][tap][4], for a depthwise layer."""

        def pack() -> NDArray[np.int8]:
            filters = padded(self.integer.weight.reshape(len(self.integer.weight), -1), 0, 2 * CELL)
            return filters.reshape(len(filters) // CELL, CELL, -1).swapaxes(1, 2)

        return self.kernel.table((self.node, "taps"), pack)

    def panels(self, source: ConvInput, panel: int) -> Pointer:
        """int8 [output // panel][term][output % panel][4]."""

        def pack() -> NDArray[np.int8]:
            words = padded(self._words(source), 0, panel)
            return words.reshape(len(words) // panel, panel, -1, CELL).transpose(0, 2, 1, 3)

        return self.kernel.table((self.node, "panels"), pack)

    def doubled(self, source: ConvInput, first: int) -> Pointer:
        """int8 [term][8 outputs from `first`][2][4], for a `PairTile`."""

        def pack() -> NDArray[np.int8]:
            words = padded(self._words(source)[first:], 0, 8)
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

    @cached_property
    def _stored_bias(self) -> NDArray[np.int64]:
        """The biases, corrected for instruction sets that store signed activations."""
        total = self.integer.weight.sum(axis=(1, 2, 3), dtype=np.int64)
        if self._terms.residual_weight is not None:
            total += self._terms.residual_weight
        return np.asarray(self._terms.bias + self.kernel.isa.flip * total)

    def _table(self, name: Hashable, pack: Callable[[], NDArray[Any]]) -> Pointer:
        return self.kernel.table((self.node, name), lambda: padded(pack(), 0, _CHANNEL_GRANULE))

    def _for_pixel_pairs(self, values: NDArray[np.int16] | None) -> NDArray[np.int16]:
        """int16 [channel // 4][2][4], to match two pixels' sums once they are narrowed."""
        assert values is not None
        return np.tile(padded(values, 0, CELL).reshape(-1, CELL), 2).reshape(-1, 2)

    def _words(self, source: ConvInput) -> NDArray[np.int8]:
        """int8 [output][term][4]."""
        return int16_sums.take(self._filters, source.runs.reshape(-1, CELL))

    @cached_property
    def _filters(self) -> NDArray[np.int8]:
        """Each output's flattened filter over all inputs, with the groups as a block diagonal."""
        weight = self.integer.weight
        return np.asarray(block_diag(*np.split(weight.reshape(len(weight), -1), self.conv.groups)))
