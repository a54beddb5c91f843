"""Operators that only move values. They add no node."""

import math

import numpy as np
from onnx import TensorProto

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.limits import check_tensor
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.views import Array, Movement, Value, View


def moved(value: Value, movement: Movement) -> Value:
    """Rearrange a tensor, whether it is computed or constant."""
    return value.moved(movement) if isinstance(value, View) else movement(value)


def reshaped(view: View, shape: list[int] | tuple[int, ...]) -> View:
    return view.moved(lambda table: table.reshape(shape))


def transposed(view: View, order: list[int] | tuple[int, ...] | None) -> View:
    return view.moved(lambda table: table.transpose(order))


def expanded(view: View, shape: tuple[int, ...]) -> View:
    check_tensor(shape)
    return view if view.shape == shape else view.moved(lambda table: np.broadcast_to(table, shape))


def sliced(view: View, ranges: dict[int, slice]) -> View:
    index = tuple(ranges.get(axis, slice(None)) for axis in range(view.ndim))
    return view.moved(lambda table: table[index])


def flattened(view: View, axis: int) -> View:
    return reshaped(view, (math.prod(view.shape[:axis]), -1))


def _reshape(call: Call) -> View:
    shape = call.setting("shape", 1, [])
    if call.attribute("allowzero"):
        return reshaped(call.data, shape)
    return reshaped(call.data, [n or call.data.shape[axis] for axis, n in enumerate(shape)])


def _squeeze(call: Call) -> View:
    axes = call.setting("axes", 1)
    return call.data.moved(lambda table: table.squeeze(tuple(axes) if axes else None))


def _slice(call: Call) -> View:
    starts, ends = call.setting("starts", 1), call.setting("ends", 2)
    axes = call.setting("axes", 3, range(len(starts)))
    ranges = map(slice, starts, ends, call.setting("steps", 4, [1] * len(starts)))
    return sliced(call.data, {a % call.data.ndim: r for a, r in zip(axes, ranges, strict=True)})


def _split(call: Call) -> list[View]:
    axis, count = call.attribute("axis", 0) % call.data.ndim, len(call.node.output)
    widths = call.setting("split", 1, [-(-call.data.shape[axis] // count)] * count)
    return [
        sliced(call.data, {axis: slice(end - width, end)})
        for width, end in zip(widths, np.cumsum(widths), strict=True)
    ]


def _split_to_sequence(call: Call) -> View:
    """A sequence of equal parts is a tensor with one more axis, in front."""
    axis, widths = call.attribute("axis", 0), call.setting("split", 1)
    if widths is None and not call.attribute("keepdims", 1):
        return call.data.moved(lambda table: np.moveaxis(table, axis, 0))
    count = len(widths) if isinstance(widths, list) else call.data.shape[axis] / (widths or 1)
    if np.ptp(widths or 1) or count % 1:
        raise ModelError("its parts differ in size. Export it with optimize=True.")
    return call.data.moved(lambda table: np.stack(np.split(table, int(count), axis)))


def _gather(call: Call) -> View:
    indices, axis = call.weights(1), call.attribute("axis", 0) % call.data.ndim
    check_tensor((*call.data.shape[:axis], *indices.shape, *call.data.shape[axis + 1 :]))
    return call.data.moved(lambda table: np.asarray(table.take(indices, axis)))


def _gather_nd(call: Call) -> View:
    """How PyTorch writes indexing by a list."""
    if call.attribute("batch_dims"):
        raise ModelError("it has batch_dims. Index with index_select instead.")
    index = tuple(np.moveaxis(call.weights(1), -1, 0))
    check_tensor((*index[0].shape, *call.data.shape[len(index) :]))
    return call.data.moved(lambda table: np.asarray(table[index]))


def _gather_elements(call: Call) -> View:
    indices = call.weights(1)
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[call.attribute("axis", 0)] = indices
    return call.data.moved(lambda table: table[tuple(index)])


def _tile(call: Call) -> View:
    repeats = call.weights(1).tolist()
    check_tensor([n * times for n, times in zip(call.data.shape, repeats, strict=True)])
    return call.data.moved(lambda table: np.tile(table, repeats))


def _depth_to_space(call: Call) -> View:
    batch, _, height, width = call.data.shape
    block = call.attribute("blocksize")
    if call.attribute("mode", "DCR") == "DCR":
        depth, order = (block, block, -1), (0, 3, 4, 1, 5, 2)
    else:
        depth, order = (-1, block, block), (0, 1, 4, 2, 5, 3)
    blocks = transposed(reshaped(call.data, (batch, *depth, height, width)), order)
    return reshaped(blocks, (batch, -1, height * block, width * block))


def _space_to_depth(call: Call) -> View:
    batch, channels, height, width = call.data.shape
    block = call.attribute("blocksize")
    rows, columns = height // block, width // block
    blocks = reshaped(call.data, (batch, channels, rows, block, columns, block))
    return reshaped(transposed(blocks, (0, 3, 5, 1, 2, 4)), (batch, -1, rows, columns))


def _dropout(call: Call) -> View:
    if call.setting("training_mode", 2) and call.setting("ratio", 1, 0.5):
        raise ModelError("it is in training mode. Call model.eval() before exporting.")
    return call.data


def _cast(call: Call) -> View:
    if (target := call.attribute("to")) != TensorProto.FLOAT:
        raise ModelError(f"it converts to {TensorProto.DataType.Name(target)}, and not to float.")
    return call.data


OPERATORS: dict[str, Translation] = {
    "Cast": _cast,
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Expand": lambda call: expanded(
        call.data, np.broadcast_shapes(call.data.shape, tuple(call.weights(1)))
    ),
    "Flatten": lambda call: flattened(call.data, call.attribute("axis", 1)),
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Identity": lambda call: call.data,
    "Reshape": _reshape,
    "SequenceAt": lambda call: call.data.moved(lambda table: table[call.weights(1).item()]),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": lambda call: transposed(call.data, call.attribute("perm")),
    "Unsqueeze": lambda call: call.data.moved(
        lambda table: np.expand_dims(table, call.setting("axes", 1))
    ),
}
