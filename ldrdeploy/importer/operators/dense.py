"""Products with a constant matrix."""

import math

import numpy as np

from ldrdeploy.errors import ModelError
from ldrdeploy.importer.channels import dense
from ldrdeploy.importer.movement import reshape
from ldrdeploy.importer.operators.algebra import add, mul, reduce
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.layout import transposed
from ldrdeploy.importer.views import Array, View


def contract(view: View, axis: int, matrix: Array) -> View:
    """Replace `axis` by its product with `matrix` (inputs, outputs)."""
    inputs, outputs = matrix.shape
    shape = (*view.shape[:axis], outputs, *view.shape[axis + 1 :])
    layout = view.layout(alone=[axis])
    if view.table.size == inputs == math.prod(view.node.shape):
        # However a map was flattened, reordering the weights saves reordering its values.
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


def _product(left: View | Array, right: View | Array) -> View:
    if isinstance(left, View) and not isinstance(right, View) and _is_matrix(right):
        if right.ndim == 1:
            return _product(left, right[:, None]).moved(lambda table: table[..., 0])
        return contract(left, left.ndim - 1, right.reshape(right.shape[-2:]))
    if isinstance(right, View) and not isinstance(left, View) and left.ndim == 2 <= right.ndim:
        return contract(right, right.ndim - 2, left.T)
    raise ModelError("one side must be a constant matrix; attention cannot be compiled.")


def _is_matrix(values: Array) -> bool:
    return math.prod(values.shape[:-2]) == 1


def _gemm(call: Call) -> View:
    left, right, *biases = call.operands
    if call.attribute("transA"):
        left = transposed(left, None) if isinstance(left, View) else left.T
    if call.attribute("transB"):
        right = transposed(right, None) if isinstance(right, View) else right.T
    result = mul(_product(left, right), call.attribute("alpha", 1.0))
    for bias in biases:
        beta = call.attribute("beta", 1.0)
        result = add(result, mul(bias, beta) if isinstance(bias, View) else bias * beta)
    return result


OPERATORS: dict[str, Translation] = {"Gemm": _gemm, "MatMul": lambda call: _product(*call.operands)}
