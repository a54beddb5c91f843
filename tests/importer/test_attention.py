"""Attention as exporters write it. `simplified` checks the numbers against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.program import Program
from ldrdeploy.graph import Shape, ops, reference
from ldrdeploy.quantize import Calibration, Constraints
from ldrdeploy.quantize.analysis.gradients import backpropagate
from tests.backends import graphs
from tests.importer.building import STEM, after_stem, kinds, parse, simplified

SHAPES = {
    "flat": [1, 8, 120],
    "packed": [1, 120, 3, 2, 4],
    "joined": [1, 120, 8],
    "as_map": [1, 8, 12, 10],
    **{"first": 0, "second": 1, "third": 2},
}
BLOCK = """
    a = Reshape(x0, flat)
    tokens = Transpose<perm=[0, 2, 1]>(a)
    product = MatMul(tokens, normal_8x24)
    all = Add(product, normal_24)
    b = Reshape(all, packed)
    qkv = Transpose<perm=[2, 0, 3, 1, 4]>(b)
    q = Gather(qkv, first)
    k = Gather(qkv, second)
    v = Gather(qkv, third)
    kt = Transpose<perm=[0, 1, 3, 2]>(k)
    raw = MatMul(q, kt)
    scaled = Mul(raw, positive_1)
    scores = Add(scaled, mask)
    weights = Softmax<axis=-1>(scores)
    mixed = MatMul(weights, v)
    c = Transpose<perm=[0, 2, 1, 3]>(mixed)
    d = Reshape(c, joined)
    e = MatMul(d, normal_8x8)
    f = Transpose<perm=[0, 2, 1]>(e)
    y = Reshape(f, as_map)
"""


def block(mask=0.0):
    return simplified(parse(STEM + BLOCK, mask=mask, **SHAPES))


def test_heads_need_no_transposes_and_the_scale_joins_a_layer():
    expected = "reshape" + " conv reshape" * 3 + " matmul softmax matmul reshape conv reshape"
    assert kinds(block())[2:] == expected.split()


def test_the_layers_around_attention_are_integers_and_it_is_one_float_step():
    graph = block()
    quantized = Calibration(graph, graphs.frames(graph)).quantize(Constraints(own_arithmetic=True))
    layers = [node for node in quantized.nodes if isinstance(node.op, ops.Conv)]
    assert [quantized.is_integer(node) for node in layers] == [True] * 5
    products = [node for node in quantized.nodes if isinstance(node.op, ops.MatMul)]
    assert not any(quantized[name].quantization for node in products for name in node.inputs)

    steps = Program(quantized, ARCHITECTURES["aarch64"]).fused_kernels
    (fused,) = (step for step in steps if isinstance(step.result.op, ops.MatMul))
    writers = [step for step in steps if step.result.name in fused.reads]
    assert [isinstance(step.nodes[0].op, ops.Conv) for step in writers] == [True] * 3


@pytest.mark.parametrize("hidden", [-np.inf, float(np.finfo(np.float32).min)])
def test_a_mask_ends_up_within_float16(hidden):
    graph = block(np.where(np.tri(120, dtype=bool), 0, hidden))
    (mask,) = (node.op.value for node in graph.nodes if isinstance(node.op, ops.Constant))
    assert mask.min() == -30000


@pytest.mark.parametrize(
    "body",
    [
        "y = Gelu(x0)",
        "a = Div(x0, root)\n b = Erf(a)\n c = Add(b, one)\n d = Mul(x0, c)\n y = Mul(d, half)",
        "a = Div(x0, root)\n b = Erf(a)\n c = Add(b, one)\n d = Mul(c, half)\n y = Mul(x0, d)",
    ],
)
def test_gelu_is_one_node(body):
    assert after_stem(body, opset=20, root=2**0.5, one=1.0, half=0.5) == ["gelu"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_products_of_any_rank_order_and_broadcast(data):
    """Each side is a constant, or a piece of a map with its axes in any order."""
    batch = data.draw(st.lists(st.integers(1, 3), max_size=2))
    rows, depth, columns = (data.draw(st.integers(1, 4)) for _ in range(3))
    constant = data.draw(st.sampled_from([None, "left", "right"]))
    body, values = "all = Reshape(x0, line)\n", {"line": [-1]}
    for side, matrix in (("left", [rows, depth]), ("right", [depth, columns])):
        own = batch[data.draw(st.integers(0, len(batch))) :]
        shape = [*(data.draw(st.sampled_from([1, length])) for length in own), *matrix]
        if side == constant:
            values[side] = np.random.default_rng(0).normal(size=shape)
            continue
        order, start = data.draw(st.permutations(range(len(shape)))), data.draw(st.integers(0, 99))
        values[f"{side}_from"], values[f"{side}_to"] = [start], [start + int(np.prod(shape))]
        values[f"{side}_shape"] = np.take(shape, np.argsort(order))
        body += f"""{side}_cut = Slice(all, {side}_from, {side}_to)
                    {side}_stored = Reshape({side}_cut, {side}_shape)
                    {side} = Transpose<perm={list(order)}>({side}_stored)\n"""
    assert after_stem(body + "y = MatMul(left, right)", **values)


@pytest.mark.parametrize("transposed", list(np.ndindex(2, 2)))
@pytest.mark.parametrize("left_channels", [1, 3])
def test_the_gradient_of_a_product(transposed, left_channels):
    sketch = graphs.Sketch()
    factors = sketch.constant(left_channels, 4, 4), sketch.constant(3, 4, 4)
    product = sketch.add(ops.MatMul(4, transposed), *factors, shape=(3, 4, 4))
    graph, direction = sketch.graph(product), sketch.random.normal(size=product.shape)
    values = reference.run(graph, graphs.frames(graph)[0])
    gradients = dict(backpropagate(graph, values, {product.name: direction}))
    for factor in factors:
        change = sketch.random.normal(size=factor.shape)
        inputs = [change if other is factor else values[other.name] for other in factors]
        effect = (reference.compute(product.op, inputs, Shape(3, 4, 4)) * direction).sum()
        assert (gradients[factor] * change).sum() == pytest.approx(effect, rel=1e-4)
