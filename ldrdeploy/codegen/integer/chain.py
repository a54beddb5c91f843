"""Runs a fused kernel's convolutions on a band of rows at a time, linked by ring buffers.

input rows      expanded ring     depthwise ring    output rows
..........  ->  ==========    ->  ==========    ->  ..........
                ==========        ==========
                ==========  the two oldest rows are those that the last band left
                ==========
"""

from collections.abc import Sequence

from ldrdeploy.codegen.integer import sinks
from ldrdeploy.codegen.integer.dense import Dense
from ldrdeploy.codegen.integer.depthwise_dots import DotDepthwise
from ldrdeploy.codegen.integer.depthwise_taps import TapDepthwise
from ldrdeploy.codegen.integer.image import ImageInput
from ldrdeploy.codegen.integer.inputs import CellInput, ConvInput
from ldrdeploy.codegen.integer.weights import Weights
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import Layout, Tensor, round_up
from ldrdeploy.codegen.plan import FusedKernel, kinds
from ldrdeploy.codegen.tir import Index, Register
from ldrdeploy.graph import Node, ops

Convolution = Dense | DotDepthwise | TapDepthwise

_LARGEST_RINGS = 96 * 1024
_BAND_CYCLES = 100
_BYTES_A_CYCLE = 32
"""The estimated bandwidth of the second-level cache."""


def write_integer_kernel(kernel: KernelWriter, fused: FusedKernel) -> None:
    graph, builder = kernel.graph, kernel.builder
    nodes = [node for node in fused.nodes if graph.is_integer(node)]
    band = _choose_band(kernel, nodes)
    convolutions = _convolutions(kernel, fused, nodes, _rows_held(nodes, band))
    last = convolutions[-1]
    if isinstance(last, Dense) and isinstance(last.sink, sinks.Mean):
        return last.average(last.sink)

    height, unit = nodes[-1].shape.height, last.rows_at_once
    begin, end = (rows * unit for rows in kernel.share(round_up(height, unit) // unit))
    end = end.minimum(height)
    if band >= height and len(convolutions) == 1:
        return last.rows(begin.minimum(end), end)

    done = [Register(row.value(builder)) for row in _rows_read(nodes, begin, stop=False)]
    for y in builder.loop(begin.minimum(end), end, band):
        stops = _rows_read(nodes, (y + band).minimum(end), stop=True)
        for convolution, register, stop in zip(convolutions, done, stops, strict=True):
            convolution.rows(Index.of(register.get()), stop)
            register.set(stop.value(builder))


def _convolutions(
    kernel: KernelWriter, fused: FusedKernel, nodes: Sequence[Node], held: Sequence[int]
) -> list[Convolution]:
    convolutions: list[Convolution] = []
    for node, rows in zip(nodes, held, strict=True):
        if node is not nodes[-1]:
            layout, height = Layout.of(node), node.shape.height + 1  # Rows come in pairs.
            start = kernel.allocate(min(rows, height) * layout.row_bytes)
            kernel.tensors[node.name] = Tensor(start, layout, rows if rows < height else 0)
        weights = Weights(kernel, node)
        real = sinks.Mean if kinds.is_global_mean(fused.result) else sinks.FloatSink
        sink = (sinks.ByteSink if node.quantization else real)(weights, fused)
        if kinds.is_depthwise(kernel.graph, node):
            kind = (
                TapDepthwise if kernel.isa.flip and not kernel.isa.has_dot_product else DotDepthwise
            )
            convolutions.append(kind(weights, CellInput(kernel, node, weights.conv), sink))
        else:
            convolutions.append(Dense(weights, _source(kernel, node), sink))
    return convolutions


def _source(kernel: KernelWriter, node: Node) -> ConvInput:
    if kinds.reads_image(kernel.graph, node):
        return ImageInput(kernel, node, node.conv)
    return CellInput(kernel, node, node.conv)


def _rows_read(nodes: Sequence[Node], row: Index, stop: bool) -> list[Index]:
    """For each node, the first row that the output `row` needs, or with `stop` the end."""
    rows = [row]
    for node, reader in zip(nodes[-2::-1], nodes[:0:-1], strict=True):
        conv = reader.conv
        row = row * conv.strides[0] - conv.pads[0] + (_overlap(conv) if stop else 0)
        rows.append(row := row.maximum(0).minimum(node.shape.height))
    return rows[::-1]


def _rows_held(nodes: Sequence[Node], band: int) -> list[int]:
    rows = [band]
    for reader in nodes[:0:-1]:
        rows.append(rows[-1] * reader.conv.strides[0] + max(_overlap(reader.conv), 0))
    return rows[::-1]


def _overlap(conv: ops.Conv) -> int:
    """The input rows that one output row shares with the next."""
    return (conv.kernel[0] - 1) * conv.dilations[0] + 1 - conv.strides[0]


def _choose_band(kernel: KernelWriter, nodes: Sequence[Node]) -> int:
    """Choose the band's height. Short bands fit the L1 cache; tall ones reload the weights less."""
    cache, height = kernel.isa.costs.cache_bytes, nodes[-1].shape.height
    weights = sum(node.op.weight.size for node in nodes if isinstance(node.op, ops.Conv))
    touched = [kernel.graph[nodes[0].inputs[0]], *nodes]
    layouts = [Layout.of(node) for node in touched]

    def cycles(band: int) -> float:
        held = _rows_held(touched, band)
        sizes = [min(n * of.row_bytes, of.bytes) for n, of in zip(held, layouts, strict=True)]
        if band > 2 and sum(sizes[1:-1]) > _LARGEST_RINGS:
            return float("inf")
        bands = -(-height // band)
        missed = bands * weights if sum(sizes) + weights > cache else 0
        missed += 2 * sum(layout.bytes for layout in layouts[:-1]) if sum(sizes) > cache else 0
        return bands * _BAND_CYCLES + missed / _BYTES_A_CYCLE

    return min(range(2, height + 2, 2), key=cycles)
