"""The quantizer keeps the bounds that let kernels add products in 16 bits."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.graph import Node, Quantization, Shape, int16_sums, ops
from ldrdeploy.quantize.rounding.bounds import choose_bounds
from ldrdeploy.quantize.rounding.gptq import Rounder, WeightLimits

INT16 = np.iinfo(np.int16)


def layer(random, channels, kernel, kind):
    """A convolution with heavy-tailed weights, and its source."""
    channels = 3 if kind == "image" else channels
    form = Quantization(np.ones(channels, np.float32), np.zeros(channels, np.uint8))
    op = ops.Input() if kind == "image" else ops.Clip()
    source = Node("source", op, (), Shape(channels, 8, 8), form)
    groups, outputs = (channels, channels) if kind == "depthwise" else (1, 5)
    weight = random.standard_t(3, (outputs, channels // groups, *kernel)) + random.normal()
    conv = ops.Conv(weight.astype(np.float32), np.zeros(outputs, np.float32), groups=groups)
    return Node("layer", conv, ("source",), Shape(outputs, 8, 8)), source


def choose(node, source, allowance):
    weight = node.conv.weight.reshape(node.conv.groups, -1, node.conv.weight[0].size).astype(float)
    finest = WeightLimits().finest_step(weight).ravel()
    return weight, *choose_bounds(node, source, weight, finest, finest, allowance)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    channels=st.integers(2, 21),
    kernel=st.tuples(st.integers(1, 4), st.integers(1, 4)),
    kind=st.sampled_from(["dense", "depthwise", "image"]),
    allowance=st.sampled_from([3, 30, 1000]),
)
def test_the_worst_input_of_every_group_fits_16_bits(seed, channels, kernel, kind, allowance):
    random = np.random.default_rng(seed)
    weight, bounds, step = choose(*layer(random, channels, kernel, kind), allowance)
    # Inputs that are strongly correlated make the rounding push large errors from weight to weight.
    mixing = random.normal(0, 50, (len(weight), weight.shape[2], 2))
    rounder = Rounder(mixing @ mixing.mT, WeightLimits(bounds=bounds))
    whole, _ = rounder.best_of(weight, step.reshape(1, len(weight), -1))

    for bound in bounds:
        assert sorted(bound.groups[bound.groups >= 0]) == list(range(weight.shape[2]))
        groups = int16_sums.take(whole, bound.groups)
        least, most = (-128, 127) if bound.signed else (0, 255)
        assert (groups * np.where(groups > 0, most, least)).sum(-1).max() <= INT16.max
        assert (groups * np.where(groups > 0, least, most)).sum(-1).min() >= INT16.min
        assert bound.holds(whole.reshape(-1, weight.shape[2]).astype(np.int8))


def test_a_sensitive_layer_keeps_its_precision_and_another_takes_long_groups():
    node, source = layer(np.random.default_rng(0), 64, (1, 1), "dense")
    (weight, short, fine), (_, long, coarse) = (choose(node, source, n) for n in (1e-3, 1e3))
    assert [bound.groups.shape[1] for bound in short] == [2]
    assert [bound.groups.shape[1] for bound in long] == [8, 8]
    np.testing.assert_allclose(np.abs(weight[0]).max(1) / fine, 127)
    assert (coarse > fine).all()
