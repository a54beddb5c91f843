"""Computes a fused kernel's nodes at given points, in registers, from stored tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from ldrdeploy.codegen.floats import maths, movement, windows
from ldrdeploy.codegen.floats.points import (
    Point,
    Points,
    cells,
    dequantize,
    load,
    per_channel,
    quantize,
)
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, Layout, Tensor, round_up
from ldrdeploy.codegen.plan import FusedKernel, kinds
from ldrdeploy.codegen.tir import Index, Value, gather, shuffle
from ldrdeploy.graph import Node, ops


@dataclass(frozen=True)
class Evaluator:
    kernel: KernelWriter
    fused: FusedKernel
    given: Mapping[str, Value] = field(default_factory=dict)
    """Nodes that the caller has already computed, at the points that it will ask for."""

    def write(self, corner: Point, channels: int) -> None:
        """Compute and store the cells of the kernel's result that start at `corner`."""
        kernel, node = self.kernel, self.fused.result
        tensor = kernel.tensors[node.name]
        points = cells(node.shape, corner, channels, tensor.layout.cell_pixels)
        if self._moves_bytes:
            stored = self._compute(node, points)
        else:
            stored = quantize(kernel, node, self.read(node.name, points), points)
        if tensor.layout.row_major:
            _store_by_channel(tensor, corner, stored)
        else:
            tensor.at(corner.y, corner.x, corner.channel).store(stored)

    def read(self, name: str, points: Points) -> Value:
        if name in self.given:
            return self.given[name]
        node = self.kernel.graph[name]
        if node in self.fused.nodes:
            return self._compute(node, points)
        lanes = {point: lane for lane, point in enumerate(dict.fromkeys(points))}
        return shuffle([self._fetch(node, list(lanes))], [lanes[point] for point in points])

    @cached_property
    def _moves_bytes(self) -> bool:
        return kinds.moves_bytes(self.kernel.graph, self.fused.result)

    def _fetch(self, node: Node, points: Points) -> Value:
        if isinstance(node.op, ops.Constant):
            return self._compute(node, points)
        stored = load(self.kernel, node.name, points)
        return stored if self._moves_bytes else dequantize(self.kernel, node, stored, points)

    def _compute(self, node: Node, points: Points) -> Value:
        kernel, op = self.kernel, node.op
        match op:
            case ops.Input():
                return self._pixels(node, op, points)
            case ops.Constant():
                return self._constant(node, op, points)
            case ops.Conv():
                return windows.convolved(kernel, node, op, points, self.read)
            case ops.Pool():
                return windows.pooled(kernel, node, op, points, self.read)
            case ops.Reduce():
                return windows.reduced(kernel, node, op, points, self.read)
            case ops.Unary():
                return maths.UNARY[op.kind](self.read(node.inputs[0], points))
            case ops.Clip():
                return self.read(node.inputs[0], points).clip(op.low, op.high)
            case ops.Binary():
                return maths.BINARY[op.kind](*(self._operand(name, points) for name in node.inputs))
        return movement.moved(kernel, node, points, self.read)

    def _operand(self, name: str, points: Points) -> Value:
        for axis, size in enumerate(self.kernel.graph[name].shape):
            if size == 1:
                points = [point.moved(axis, Index()) for point in points]
        return self.read(name, points)

    def _pixels(self, node: Node, op: ops.Input, points: Points) -> Value:
        image, width = self.kernel.image, node.shape.width
        addresses = [image + (y * width + x) * 3 + channel for channel, y, x in points]
        pixels = gather(addresses, "uint8", exact=True).cast("int32").cast("float32")
        mean = np.array(op.mean, np.float32)
        return pixels - per_channel(self.kernel, node, mean, points)

    def _constant(self, node: Node, op: ops.Constant, points: Points) -> Value:
        channels, _, width = node.shape
        value = op.value.astype(np.float32).reshape(node.shape)
        table = self.kernel.table(node, lambda: value.transpose(1, 2, 0))
        addresses = [table + ((y * width + x) * channels + channel) * 4 for channel, y, x in points]
        return gather(addresses, "float32")


def _store_by_channel(tensor: Tensor, corner: Point, stored: Value) -> None:
    """Write cells into a row-major tensor, which has no room beyond the end of a row."""
    pixels = tensor.layout.cell_pixels
    count = min(pixels, tensor.layout.shape.width - int(corner.x.bounds[1]))
    for channel in range(stored.lanes // pixels):
        first = channel // CELL * CELL * pixels + channel % CELL
        run = shuffle([stored], range(first, first + count * CELL, CELL))
        tensor.at(corner.y, corner.x, corner.channel + channel).store(run)


def write_float_kernel(kernel: KernelWriter, fused: FusedKernel) -> None:
    """Write a kernel that has no integer convolution. It loops over rows, cells and channels."""
    builder, node, evaluator = kernel.builder, fused.result, Evaluator(kernel, fused)
    channels, height, width = node.shape
    pixels = Layout.of(node).cell_pixels
    depth = max(kernel.isa.lanes, 2 * CELL) * (1 if pixels > 1 else 2)
    # When upsampling by 2, writing two cells at a time keeps the input offsets constant.
    doubles = any(isinstance(member.op, ops.Resize | ops.DepthToSpace) for member in fused.nodes)
    padded = any(any(getattr(member.op, "pads", ())) for member in fused.nodes)
    for y in kernel.shared_loop(height):
        for x, count in builder.spans(width, pixels * (1 + doubles), (padded, width - padded)):
            for channel, deep in builder.spans(channels, depth):
                for cell, (first, size) in product(range(0, count, pixels), _powers_of_two(deep)):
                    evaluator.write(Point(channel + first, y, x + cell), size)


def _powers_of_two(channels: int) -> list[tuple[int, int]]:
    """Cover the channels with (first, size) pieces. LLVM only vectorises powers of two well."""
    total = round_up(channels, CELL)
    sizes = [1 << bit for bit in reversed(range(total.bit_length())) if total >> bit & 1]
    return list(zip(accumulate([0, *sizes]), sizes, strict=False))
