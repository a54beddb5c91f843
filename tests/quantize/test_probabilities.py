"""A softmax's output and a soft-argmax stay in float, however the exporter wrote them."""

import numpy as np
import pytest

from ldrdeploy.graph import Graph, ops
from ldrdeploy.quantize import Calibration
from ldrdeploy.quantize.analysis.int8_parts import int8_parts
from tests.importer.building import parse, simplified
from tests.quantize import networks
from tests.quantize.networks import OPENVINO, TARGETS

SIDE = 16
_STEPS = np.linspace(0, 1, SIDE)
_GRID = np.stack([axis.ravel() for axis in np.meshgrid(_STEPS, _STEPS)], 1)
CONSTANTS = {
    "grid": _GRID,
    "grid_filter": np.tile(_GRID.T.reshape(2, 1, SIDE, SIDE), (4, 1, 1, 1)),
    "ramp": np.stack([_STEPS, 1 - _STEPS], 1),
    "rows": [1, 4, -1],
    "maps": [1, 4, SIDE, SIDE],
    "last": [-1],
    "tiny": 1e-6,
    "heat_weight": np.random.default_rng(0).normal(0, 0.2, (4, 8, 3, 3)),
}
BACKBONE = """
    stem = Conv <pads = [1, 1, 1, 1]> (image, normal_8x3x3x3, normal_8)
    features = Relu(stem)
    heat = Conv <pads = [1, 1, 1, 1]> (features, heat_weight)
    flat = Reshape(heat, rows)
"""
SOFTMAX = "p = Softmax <axis = -1> (flat)\n"
EXP = "top = ReduceMax(flat, last)\n shifted = Sub(flat, top)\n h = Exp(shifted)\n"
TOTAL = "total = ReduceSum(h, last)\n"
PRODUCT = "y = MatMul(p, grid)"

SOFT_ARGMAXES = {
    "softmax": SOFTMAX + PRODUCT,
    "log softmax": "l = LogSoftmax <axis = -1> (flat)\n p = Exp(l)\n" + PRODUCT,
    "exp over sum": EXP + TOTAL + "p = Div(h, total)\n" + PRODUCT,
    "exp times reciprocal": EXP + TOTAL + "r = Reciprocal(total)\n p = Mul(h, r)\n" + PRODUCT,
    "divided last": EXP + TOTAL + "m = MatMul(h, grid)\n y = Div(m, total)",
    "sigmoid over sum": "h = Sigmoid(flat)\n" + TOTAL + "p = Div(h, total)\n" + PRODUCT,
    "centre of mass": "h = Relu(flat)\n"
    + TOTAL
    + "safe = Add(total, tiny)\n m = MatMul(h, grid)\n y = Div(m, safe)",
    "clamped": SOFTMAX + "q = Clip(p, tiny)\n y = MatMul(q, grid)",
    "convolution": SOFTMAX + "q = Reshape(p, maps)\n y = Conv <group = 4> (q, grid_filter)",
    "marginal": SOFTMAX
    + "q = Reshape(p, maps)\n m = ReduceSum <keepdims = 0> (q, last)\n y = MatMul(m, ramp)",
    "two products": SOFTMAX
    + "q = Reshape(p, maps)\n m = MatMul(q, ramp)\n t = Transpose <perm = [0, 1, 3, 2]> (m)\n"
    + "y = MatMul(t, ramp)",
    "learned offsets": SOFTMAX
    + "o = Tanh(flat)\n w = Mul(p, o)\n m = ReduceSum(w, last)\n y = MatMul(m, normal_1x2)",
}


def imported(tail):
    return simplified(parse(BACKBONE + tail, shape=(1, 3, SIDE, SIDE), **CONSTANTS))


def convolutions(graph):
    return tuple(node.name for node in graph.nodes if isinstance(node.op, ops.Conv))


@pytest.mark.parametrize("form", SOFT_ARGMAXES)
def test_only_the_backbone_of_a_soft_argmax_is_quantized(form):
    graph = imported(SOFT_ARGMAXES[form])
    stem, heat, *_ = convolutions(graph)
    parts = int8_parts(graph)
    assert parts.layers == (stem, heat)
    assert parts.tensors == (graph.input.name, stem)


def test_probabilities_that_are_joined_to_features_stay_in_float():
    graph = imported(
        "p = Softmax <axis = 1> (heat)\n j = Concat <axis = 1> (features, p)\n"
        "c = Conv(j, normal_4x12x1x1)\n r = Relu(c)\n y = Conv(r, normal_2x4x1x1)"
    )
    stem, heat, _, after = convolutions(graph)
    assert int8_parts(graph).layers == (stem, heat, after)


@pytest.mark.parametrize(
    "features",
    [
        "p = Softmax <axis = 1> (features)\n f = Mul(p, features)",
        "f = Elu(heat8)",
        "f = Softplus(heat8)",
        "f = Mish(heat8)",
        "f = LayerNormalization <axis = -1> (features, positive_16)",
        "m = GlobalAveragePool(features)\n g = Sigmoid(m)\n f = Mul(features, g)",
    ],
)
def test_convolutions_behind_attention_and_ordinary_activations_are_quantized(features):
    wide = "heat8 = Conv(features, normal_8x8x1x1)\n"
    graph = imported(f"{wide}{features}\n y = Conv(f, normal_2x8x3x3)")
    assert int8_parts(graph).layers == convolutions(graph)


def test_a_soft_argmax_in_int8_lands_where_the_float_model_s_does():
    build = networks.Builder(side=SIDE)
    heat = build.conv("heat", build.conv("stem", "image", 8, kernel=3), 4, networks.LINEAR)
    flat = build.add("flat", ops.Reshape(), heat, shape=(4, SIDE**2, 1))
    softmax = build.add("softmax", ops.Softmax(1), flat)
    turned = build.add("turned", ops.Transpose((1, 2, 0)), softmax, shape=(SIDE**2, 1, 4))
    grid = ops.Conv(np.float32(_GRID.T[..., None, None]), np.zeros(2, np.float32))
    build.add(
        "corners", ops.Reshape(), build.add("xy", grid, turned, shape=(2, 1, 4)), shape=(8, 1, 1)
    )
    source = Graph(tuple(build.nodes.values()), {"corners": "corners"})
    calibration = Calibration(source, networks.frames(source, 16))
    for constraints in TARGETS.values():
        graph = calibration.quantize(constraints)
        assert graph["heat"].op.integer and not graph["xy"].op.integer
        assert not any(graph[name].quantization for name in ("heat", "softmax", "turned", "xy"))
    assert networks.error(calibration.quantize(OPENVINO), source, 8, OPENVINO) * SIDE < 0.02
