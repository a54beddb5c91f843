"""Every graph that comes out keeps within what its target can express, and is accurate."""

from functools import cache

import numpy as np
import pytest

from ldrdeploy.graph import arithmetic, ops, reference
from ldrdeploy.quantize import Calibration, Constraints
from tests.quantize import networks
from tests.quantize.networks import CORE_ML, NATIVE, OPENVINO, TARGETS, WEIGHTS_ONLY

MODELS = ("localizer", "segmenter", "assorted")
each_model = pytest.mark.parametrize("model", MODELS)


@cache
def calibrated(model):
    graph = getattr(networks, model)()
    return Calibration(graph, networks.frames(graph, 40))


@cache
def quantized(model, constraints):
    return calibrated(model).quantize(constraints)


def integer_layers(graph):
    return [node for node in graph.nodes if isinstance(node.op, ops.Conv) and node.op.integer]


@each_model
@pytest.mark.parametrize("target", TARGETS)
def test_errors_are_small_beside_the_differences_between_frames(model, target):
    source = calibrated(model).source
    name = next(iter(source.outputs))
    outputs = [reference.outputs(source, rgb)[name] for rgb in networks.frames(source, 12, 5)]
    error = networks.error(quantized(model, TARGETS[target]), source, 12, TARGETS[target])
    allowed = 0.1 if TARGETS[target].activations == "per_tensor" else 0.05
    assert 0 < error < allowed * np.std(outputs, axis=0).mean()


@each_model
def test_the_rearranged_float_graph_is_the_same_function(model):
    assert networks.error(calibrated(model).graph, calibrated(model).source, 4) < 1e-5


@pytest.mark.parametrize("target", TARGETS)
def test_every_convolution_but_the_head_is_integer(target):
    graph = quantized("localizer", TARGETS[target])
    floats = [n.name for n in graph.nodes if isinstance(n.op, ops.Conv) and not n.op.integer]
    assert floats == ["corners", "scores"]
    assert graph["last"].quantization is None


@each_model
@pytest.mark.parametrize("constraints", [NATIVE, OPENVINO, CORE_ML])
def test_real_weights_are_the_integers_and_ranges_keep_to_the_activation(model, constraints):
    graph = quantized(model, constraints)
    for node in integer_layers(graph):
        conv, scale = node.op, graph[node.inputs[0]].quantization.scale
        columns = scale.reshape(conv.groups, -1).repeat(len(conv.bias) // conv.groups, 0)
        real = conv.integer.weight * (conv.integer.step[:, None] / columns)[..., None, None]
        np.testing.assert_allclose(conv.weight, real, rtol=1e-5)
        np.testing.assert_allclose(conv.bias, conv.integer.bias * conv.integer.step, rtol=1e-5)
        assert conv.integer.weight.min() >= -127
        if quantization := node.quantization:
            ends = quantization.scale * (np.array([[0], [255]]) - quantization.zero_point)
            assert conv.low * 1.01 <= ends.min() and ends.max() <= conv.high * 1.01


@each_model
def test_our_arithmetic_expresses_every_step_exactly(model):
    graph = quantized(model, NATIVE)
    for node in integer_layers(graph):
        terms, step = arithmetic.integer_terms(graph, node), node.op.integer.step
        if node.quantization:
            implied = terms.multiplier * node.quantization.scale / 2.0 ** (15 + terms.shift)
            np.testing.assert_allclose(implied, step, rtol=1e-5)
            assert terms.multiplier.min() >= arithmetic.MIN_MULTIPLIER
        for residual in node.inputs[1:]:
            scale = graph[residual].quantization.scale
            np.testing.assert_allclose(terms.residual_weight * step, scale, rtol=1e-5)


@each_model
def test_no_pair_of_products_can_saturate_sixteen_bits(model):
    def worst_pair(graph):
        worst = 0
        for node in integer_layers(graph):
            weight = node.op.integer.weight.astype(int)
            if weight.shape[1] % 2 == 0:
                worst = max(worst, np.abs(weight[:, 0::2] + weight[:, 1::2]).max())
            elif not node.op.depthwise:
                worst = max(worst, 2 * np.abs(weight).max())
        return 255 * worst

    assert worst_pair(quantized(model, OPENVINO)) < 2**15 < worst_pair(quantized(model, NATIVE))


@each_model
def test_core_ml_gets_one_symmetric_half_precision_scale_per_tensor(model):
    graph = quantized(model, CORE_ML)
    for node in graph.nodes[1:]:
        if quantization := node.quantization:
            assert set(quantization.scale) == {np.float16(quantization.scale[0])}
            assert set(quantization.zero_point) in ({0}, {128})
    for node in integer_layers(graph):
        source = graph[node.inputs[0]]
        unit = 1 / 256 if source is graph.input else source.quantization.scale[0]
        scale = node.op.integer.step / unit
        np.testing.assert_allclose(scale.astype(np.float16), scale, rtol=1e-6)
        assert scale.min() >= np.finfo(np.float16).smallest_normal


def test_weights_only_leaves_tensors_and_biases_in_float():
    graph = quantized("localizer", WEIGHTS_ONLY)
    assert not any(node.quantization for node in graph.nodes)
    assert not any(node.op.integer.bias.any() for node in integer_layers(graph))


def test_float_weights_leave_the_graph_as_it_is():
    assert quantized("localizer", Constraints(weights="float")) is calibrated("localizer").source


def test_operators_that_only_move_values_keep_their_bytes():
    graph = quantized("segmenter", NATIVE)
    tensors = reference.run(graph, networks.frames(graph, 1, 7)[0])
    for name in ("pool", "spread", "larger", "part", "joined"):
        node = graph[name]
        moved = reference.compute(node.op, [tensors[n] * 1.0 for n in node.inputs], node.shape)
        assert tensors[name].dtype == np.uint8
        np.testing.assert_array_equal(tensors[name], moved)


def test_the_image_is_quantized_on_its_own_grid_with_a_whole_mean():
    source = networks.localizer(mean=(127.5, 116.28, 103.53))
    graph = Calibration(source, networks.frames(source, 16)).quantize(NATIVE)
    quantization = graph.input.quantization
    assert list(quantization.scale) == [1, 1, 1]
    assert tuple(quantization.zero_point) == graph.input.op.mean == (128, 116, 104)
    assert graph["stem"].inputs == ("image",)
    assert networks.error(graph, source) < 2 * networks.error(
        quantized("localizer", NATIVE), calibrated("localizer").source
    )


def test_the_same_frames_give_the_same_integers():
    source = calibrated("localizer").source
    again = Calibration(source, iter(networks.frames(source, 40))).quantize(NATIVE)
    for first, second in zip(
        *map(integer_layers, (again, quantized("localizer", NATIVE))), strict=True
    ):
        np.testing.assert_array_equal(first.op.integer.weight, second.op.integer.weight)
        np.testing.assert_array_equal(first.op.integer.bias, second.op.integer.bias)
