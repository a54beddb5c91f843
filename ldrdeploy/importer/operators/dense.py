"""Matrix products. One with a constant becomes a dense layer, and any other a MatMul node."""

import math

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import dense
from ldrdeploy.importer.movement import reshape
from ldrdeploy.importer.operators.algebra import add, mul, reduce
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.layout import expanded, moved, transposed
from ldrdeploy.importer.views import Array, Movement, Value, View, arrange, lengths


def contract(view: View, axis: int, matrix: Array) -> View:
    """Replace `axis` by its product with `matrix` (inputs, outputs)."""
    inputs, outputs = matrix.shape
    shape = (*view.shape[:axis], outputs, *view.shape[axis + 1 :])
    layout = view.layout(alone=[axis])
    if view.table.size == inputs == math.prod(view.node.shape):
        # The input is a flattened map. Reorder the weights to suit the node's own order, so that
        # its values need not be moved at run time.
        weight = np.zeros_like(matrix)
        np.add.at(weight, view.table.ravel(), matrix)
        source = reshape(view.draft, view.node, (inputs, 1, 1))
        return view.like(dense(view.draft, source, weight.T), [[axis], [], []], shape)
    if layout[0] != [axis]:
        if outputs == 1:
            weights = matrix.reshape(-1, *[1] * (view.ndim - 1 - axis))
            return reduce("sum", mul(view, weights), [axis])
        others = [other for group in layout for other in group if other != axis]
        layout = [[axis], others[:-1], others[-1:]]
    return view.like(dense(view.draft, view.as_node(layout), matrix.T), layout, shape)


def product(left: Value, right: Value) -> View:
    """numpy's `matmul`. At least one side depends on the image."""
    if right.ndim == 1:
        return product(left, moved(right, lambda x: x[:, None])).moved(lambda x: x[..., 0])
    if left.ndim == 1:
        return product(moved(left, lambda x: x[None]), right).moved(lambda x: x[..., 0, :])
    if left.shape[-1] != right.shape[-2]:
        raise ValueError(f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    rank = max(left.ndim, right.ndim)
    left, right = (moved(side, _with_rank(rank)) for side in (left, right))
    if isinstance(left, View) and not isinstance(right, View) and _is_matrix(right):
        return contract(left, rank - 1, right.reshape(right.shape[-2:]))
    if isinstance(right, View) and not isinstance(left, View) and _is_matrix(left):
        return contract(right, rank - 2, left.reshape(left.shape[-2:]).T)
    if _runs_along_channels(right, rank - 1) and not _runs_along_channels(left, rank - 2):
        # Compute the transposed product, which keeps the features as channels for the next layer.
        return _batched(moved(right, swap_last), moved(left, swap_last)).moved(swap_last)
    return _batched(left, right)


def swap_last(array: Array) -> Array:
    return array.mT


def _with_rank(rank: int) -> Movement:
    return lambda array: array.reshape((1,) * (rank - array.ndim) + array.shape)


def _is_matrix(values: Value) -> bool:
    return math.prod(values.shape[:-2]) == 1


def _runs_along_channels(value: Value, axis: int) -> bool:
    """Whether a step along `axis` leads to another channel of the node that holds `value`."""
    return isinstance(value, View) and value.span(axis) >= math.prod(value.node.shape[1:])


def _batched(left: Value, right: Value) -> View:
    """A MatMul node. All the leading axes become its channels."""
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    rows, columns = len(batch), len(batch) + 1
    guide = max((x for x in (left, right) if isinstance(x, View)), key=lambda x: x.table.size)
    spread = expanded(guide, (*batch, *guide.shape[-2:]))
    leading = sorted(range(rows), key=lambda axis: -spread.span(axis))
    plain, flipped = [leading, [rows], [columns]], [leading, [columns], [rows]]

    def factor(value: Value) -> tuple[Node, bool]:
        """One input as a node in its existing axis order, and whether that order is transposed."""
        shape = value.shape if _is_matrix(value) else (*batch, *value.shape[-2:])
        if not isinstance(value, View):
            values = np.array(arrange(np.broadcast_to(value, shape), plain), np.float32, order="C")
            return guide.draft.add(ops.Constant(values), [], values.shape), False
        flip = value.span(rows) < value.span(columns)
        if 1 in shape[-2:]:
            flip = value.node.shape[1:] == (shape[-1], shape[-2])
        return expanded(value, shape).as_node(flipped if flip else plain), flip

    (first, flip_first), (second, flip_second) = factor(left), factor(right)
    op = ops.MatMul(left.shape[-1], (flip_first, flip_second))
    shape = (*batch, left.shape[-2], right.shape[-1])
    return guide.like(guide.draft.add(op, [first, second], lengths(shape, plain)), plain, shape)


def _gemm(call: Call) -> View:
    left, right, *biases = call.operands
    if call.attribute("transA"):
        left = transposed(left, None) if isinstance(left, View) else left.T
    if call.attribute("transB"):
        right = transposed(right, None) if isinstance(right, View) else right.T
    result = mul(product(left, right), call.attribute("alpha", 1.0))
    for bias in biases:
        beta = call.attribute("beta", 1.0)
        result = add(result, mul(bias, beta) if isinstance(bias, View) else bias * beta)
    return result


OPERATORS: dict[str, Translation] = {"Gemm": _gemm, "MatMul": lambda call: product(*call.operands)}
