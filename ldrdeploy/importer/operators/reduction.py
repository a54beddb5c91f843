"""Reductions, softmax and the normalisation layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import ops
from ldrdeploy.importer.operators.algebra import add, div, mul, reduce, sub, unary
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.layout import flattened, reshaped
from ldrdeploy.importer.views import Array, View

Reduction = Callable[[View, Sequence[int]], View]


def _reducing(reduction: Reduction) -> Translation:
    def translate(call: Call) -> View:
        axes = call.setting("axes", 1)
        if not axes:
            axes = [] if call.attribute("noop_with_empty_axes") else range(call.data.ndim)
        result = reduction(call.data, axes)
        if call.attribute("keepdims", 1):
            return result
        return result.moved(lambda table: table.squeeze(tuple(axes)))

    return translate


def _sum_of_squares(view: View, axes: Sequence[int]) -> View:
    return reduce("sum", mul(view, view), axes)


def _along_axis(function: Callable[[View, int], View]) -> Translation:
    """Before opset 13, softmax spans all axes from `axis` on."""

    def translate(call: Call) -> View:
        view = call.data
        axis = call.attribute("axis", 1 if call.opset < 13 else -1) % view.ndim
        if call.opset >= 13 or axis == view.ndim - 1:
            return function(view, axis)
        return reshaped(function(flattened(view, axis), 1), view.shape)

    return translate


def softmax(view: View, axis: int) -> View:
    layout = view.layout(alone=[axis])
    source = view.as_node(layout)
    node = view.draft.add(ops.Softmax(cast(Any, layout.index([axis]))), [source], source.shape)
    return view.like(node, layout, view.shape)


def _log_softmax(view: View, axis: int) -> View:
    shifted = sub(view, reduce("max", view, [axis]))
    return sub(shifted, unary("log", reduce("sum", unary("exp", shifted), [axis])))


def _batch_normalization(call: Call) -> View:
    if call.attribute("training_mode"):
        raise ModelError("it is in training mode. Call model.eval() before exporting.")
    gain, bias, mean, variance = (_per_channel(call, n).astype(np.float64) for n in (1, 2, 3, 4))
    scale = gain / np.sqrt(variance + call.attribute("epsilon", 1e-5))
    return add(mul(call.data, scale), bias - mean * scale)


def _standardized(call: Call, view: View, axes: Sequence[int]) -> View:
    return _over_root_mean_square(call, sub(view, reduce("mean", view, axes)), axes)


def _over_root_mean_square(call: Call, view: View, axes: Sequence[int]) -> View:
    squares = reduce("mean", mul(view, view), axes)
    return mul(view, div(1, unary("sqrt", add(squares, call.attribute("epsilon", 1e-5)))))


def _layer_normalization(call: Call) -> View:
    scaled = mul(_standardized(call, call.data, _axes_from(call)), call.weights(1))
    return scaled if call.constant(2) is None else add(scaled, call.weights(2))


def _rms_normalization(call: Call) -> View:
    return mul(_over_root_mean_square(call, call.data, _axes_from(call)), call.weights(1))


def _axes_from(call: Call) -> range:
    return range(call.attribute("axis", -1) % call.data.ndim, call.data.ndim)


def _group_normalization(call: Call) -> View:
    """Instance normalisation has a group for each channel."""
    batch, channels, *space = call.data.shape
    groups = reshaped(call.data, (batch, call.attribute("num_groups", channels), -1, *space))
    standard = reshaped(_standardized(call, groups, range(2, groups.ndim)), call.data.shape)
    return add(mul(standard, _per_channel(call, 1)), _per_channel(call, 2))


def _per_channel(call: Call, position: int) -> Array:
    values = call.weights(position)
    return values.repeat(call.data.shape[1] // values.size).reshape(-1, *[1] * (call.data.ndim - 2))


OPERATORS: dict[str, Translation] = {
    "BatchNormalization": _batch_normalization,
    "GlobalAveragePool": lambda call: reduce("mean", call.data, range(2, call.data.ndim)),
    "GlobalMaxPool": lambda call: reduce("max", call.data, range(2, call.data.ndim)),
    "GroupNormalization": _group_normalization,
    "InstanceNormalization": _group_normalization,
    "LayerNormalization": _layer_normalization,
    "LogSoftmax": _along_axis(_log_softmax),
    "ReduceL1": _reducing(lambda view, axes: reduce("sum", unary("abs", view), axes)),
    "ReduceL2": _reducing(lambda view, axes: unary("sqrt", _sum_of_squares(view, axes))),
    "ReduceMax": _reducing(partial(reduce, "max")),
    "ReduceMean": _reducing(partial(reduce, "mean")),
    "ReduceMin": _reducing(partial(reduce, "min")),
    "ReduceSum": _reducing(partial(reduce, "sum")),
    "ReduceSumSquare": _reducing(_sum_of_squares),
    "RMSNormalization": _rms_normalization,
    "Softmax": _along_axis(softmax),
}
