"""Each method on its own does what it is there for."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.graph import Node, Quantization, Shape, ops, reference
from ldrdeploy.quantize.analysis.gradients import backpropagate, random_direction
from ldrdeploy.quantize.analysis.int8_parts import int8_parts
from ldrdeploy.quantize.analysis.probe import FrameStore
from ldrdeploy.quantize.analysis.ranges import choose_range
from ldrdeploy.quantize.analysis.sensitivity import Covariances
from ldrdeploy.quantize.analysis.statistics import Peaks, Range, measure
from ldrdeploy.quantize.rewrites import duplication
from ldrdeploy.quantize.rewrites.rotation import Spectrum
from ldrdeploy.quantize.rounding.bias_correction import BiasCorrection
from ldrdeploy.quantize.rounding.gptq import Rounder, WeightLimits
from tests.quantize import networks

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize("model", [networks.localizer, networks.segmenter, networks.assorted])
def test_gradients_agree_with_finite_differences(model):
    graph, random = model(), np.random.default_rng(0)
    direction = random_direction(graph, random)

    def run(moved=None, change=0):
        values = {
            "image": reference.read_image(graph.input, networks.frames(graph, 1)[0]).astype(float)
        }
        for node in graph.nodes[1:]:
            value = reference.compute(node.op, [values[name] for name in node.inputs], node.shape)
            values[node.name] = value + change if node.name == moved else value
        return values, sum(np.vdot(direction[name], values[name]) for name in direction)

    values, _ = run()
    gradients = list(backpropagate(graph, values, direction))
    assert len(gradients) == len(graph.nodes) - 1
    for node, gradient in gradients:
        # In proportion to the values, so that zeros that tie in a maximum stay tied.
        change = 1e-7 * random.normal(size=node.shape) * values[node.name]
        slope = (run(node.name, change)[1] - run(node.name, -change)[1]) / 2
        tolerance = 1e-3 * np.linalg.norm(gradient * change)
        assert np.vdot(gradient, change) == pytest.approx(slope, abs=tolerance), node.name


def test_moments_give_the_variance_of_what_a_layer_computes():
    graph = networks.localizer()
    images = networks.frames(graph, 8)
    _, moments = measure(graph, int8_parts(graph), FrameStore(images, 32, 32))
    tensors = [reference.run(graph, rgb) for rgb in images]
    for node in map(graph.__getitem__, ("stem", "a.filter", "c.project")):
        linear = replace(node.op, low=-np.inf, high=np.inf)
        sums = [reference.compute(linear, [t[node.inputs[0]]], node.shape) for t in tensors]
        rows = linear.weight.reshape(moments[node.name].mean.shape)
        variance = np.vecdot(rows @ moments[node.name].covariance, rows).ravel()
        np.testing.assert_allclose(variance, np.var(sums, axis=(0, 2, 3)), rtol=1e-3)


@settings(max_examples=15)
@given(seeds, st.sampled_from([9, 40, 150]))
def test_compensated_rounding_beats_nearest_on_correlated_inputs(seed, size):
    random = np.random.default_rng(seed)
    mixing = random.normal(size=(size, size)) * 0.5 ** np.arange(size)
    covariance, weight = (mixing @ mixing.T)[None], random.uniform(-100, 100, (1, 64, size))
    whole, _ = Rounder(covariance, WeightLimits()).best_of(weight, np.ones((1, 1, 64)))

    def error(rounded):
        return np.square((weight - rounded) @ mixing).sum()

    assert (whole == np.rint(whole)).all()
    assert error(whole) < 0.5 * error(np.rint(weight))


def test_the_step_that_fits_a_row_exactly_is_found():
    weight = np.array([[[3.0, -6, 9], [4, 8, -20]]])
    steps = np.array([2.5, 3, 4]).reshape(3, 1, 1).repeat(2, 2)
    whole, best = Rounder(np.eye(3)[None], WeightLimits()).best_of(weight, steps)
    assert best.tolist() == [[1, 2]]
    assert whole.tolist() == [[[1, -2, 3], [1, 2, -5]]]


@settings(max_examples=15)
@given(seeds)
def test_the_new_basis_reaches_the_error_that_it_promises_and_lowers_it(seed):
    random, shape = np.random.default_rng(seed), Covariances(12)
    value, gradient = (
        np.tensordot(random.normal(size=(12, 12)) * 0.7 ** np.arange(12), noise, 1)
        for noise in random.normal(size=(2, 12, 40, 40))
    )
    shape.add(value, gradient, 1)

    def error(forward):
        backward = np.linalg.inv(forward).T
        spread, effect = forward @ shape.spread @ forward.T, backward @ shape.effect @ backward.T
        return spread.diagonal() @ effect.diagonal()

    before = error(np.eye(12))
    spectrum = Spectrum([shape], before)
    assert error(spectrum.transform(0)) < min(0.8 * before, 1.2 * spectrum.errors(0).sum())


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=20), st.integers(0, 64))
def test_copies_go_to_the_most_sensitive_channels(errors, spare):
    errors = np.array(errors)
    counts = duplication.count_copies(errors, spare)
    assert counts.min() >= 1 and counts.sum() == len(errors) + spare
    assert (counts[:, None] >= counts)[errors[:, None] > errors * 1.001 + 1e-300].all()


def test_two_copies_of_a_channel_halve_its_rounding_error():
    build = networks.Builder()
    graph = build.with_head(
        build.conv("reader", build.conv("narrow", "image", 2, networks.LINEAR), 4)
    )
    rgb = networks.frames(graph, 1)[0]

    def error(channels):
        ends = np.full(len(channels), 12.75)
        copied = duplication.copy_channels(
            graph, {"narrow": channels}, {"narrow": Range(-ends, ends)}
        )
        quantization = Quantization(np.float32(ends / 127.5), np.full(len(channels), 128, np.uint8))
        copied = copied.replacing([replace(copied["narrow"], quantization=quantization)])
        return np.std(reference.run(copied, rgb)["reader"] - reference.run(graph, rgb)["reader"])

    assert error(np.array([0, 0, 1, 1])) == pytest.approx(error(np.array([0, 1])) / 2, rel=0.1)


def test_a_rarely_active_channel_gets_more_room_than_a_busy_one():
    random, peaks = np.random.default_rng(0), Peaks(2, 64)
    for _ in range(64):
        tensor = np.zeros((2, 14, 14), np.float32)
        tensor[0], tensor[:, 0, 0] = 0.1, random.uniform(1, 2)
        peaks.add(tensor)
    node = Node("n", ops.Clip(0, 6), ("source",), Shape(2, 14, 14))
    chosen = choose_range(node, peaks, np.ones(2))
    assert not chosen.low.any()
    assert 1.9 < chosen.high[0] < 0.9 * chosen.high[1] < 6


def test_an_error_that_every_frame_shares_is_taken_out(localizer):
    store = FrameStore(networks.frames(localizer, 64), 32, 32)
    shifted = networks.edited(localizer, "last", bias=localizer["last"].op.bias + np.float32(0.05))
    corrected = BiasCorrection(localizer, store)(shifted)
    assert networks.error(corrected, localizer) < 0.4 * networks.error(shifted, localizer)
