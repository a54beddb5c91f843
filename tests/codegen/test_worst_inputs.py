"""Sums in 16 bits, with weights at their limits and just beyond, on the inputs that are worst."""

import numpy as np
import pytest

from ldrdeploy.graph import arithmetic, int16_sums, ops
from tests.codegen import harness
from tests.codegen.sketch import Sketch
from tests.codegen.test_against_reference import compare

NAMES = ["sse4", "avx2", "neon", "armv7"]


def at_the_limit(random, bounds, size, excess):
    """Eight filters whose first bound's groups are all full: positive, negative and mixed ones.

    With `excess`, one group of one filter is too large by that much.
    """
    first = bounds[0]
    limit = int16_sums.SIGNED_LIMIT if first.signed else int16_sums.UNSIGNED_LIMIT
    filters = np.zeros((8, size), int)
    for number, weights in enumerate(filters):
        for group in (group[group >= 0] for group in first.groups):
            total = min(limit + excess * (number == 1), 127 * len(group))
            sizes = np.diff(np.arange(len(group) + 1) * total // len(group))
            signs = random.choice([-1, 1], len(group)) if number > 1 else (1, -1)[number]
            weights[group] = sizes * signs
    return filters


def dense(sketch, words, signed, excess):
    """Each pixel is the worst input of one filter, or its opposite."""
    channels = sketch.pick(16, 24, 56)
    bound = int16_sums.dense_bound(int16_sums.tensor_runs(channels, (1, 1)), words, signed)
    filters = at_the_limit(sketch.random, [bound], channels, excess)
    worst = 255 * np.concatenate([filters > 0, filters < 0]).T[:, None]
    return sketch.conv(sketch.stored(worst), 8, whole=filters[..., None, None], quantized=False)


def depthwise(sketch, bounds, excess, zero_point=None, **options):
    """The input repeats each filter's worst window and its opposite, in odd and in even rows."""
    filters = at_the_limit(sketch.random, bounds, 9, excess).reshape(8, 1, 3, 3)
    windows = 255 * np.concatenate([filters[:, 0] > 0, filters[:, 0] < 0], axis=2)
    source = sketch.stored(np.tile(windows, (1, 2, 2)), zero_point)
    return sketch.conv(source, 8, (3, 3), groups=8, pads=(1,) * 4, whole=filters, **options)


@pytest.mark.parametrize("name", NAMES)
def test_no_input_overflows_a_group(name, tmp_path):
    signed = bool(harness.INSTRUCTION_SETS[name][1].flip)
    sketch = Sketch([NAMES.index(name), 2])
    conv = ops.Conv(np.zeros((8, 1, 3, 3), np.float32), np.zeros(8, np.float32), groups=8)
    taps = [[int16_sums.tap_bound(9, count)] for count in (1, 2, 3)]
    columns = [int16_sums.column_bounds(conv, count) for count in (3, 1)]
    for excess in (0, 1):
        for words in int16_sums.GROUP_WORDS:
            sketch.check(f"{words} words + {excess}", dense(sketch, words, signed, excess))
        for bounds in taps if signed else columns:
            sketch.check(f"taps + {excess}", depthwise(sketch, bounds, excess, quantized=False))
    compare(sketch, name, tmp_path, threads=(1,))


@pytest.mark.parametrize("name", ["neon", "armv7"])
def test_sums_saturate_at_16_bits_only_where_the_bytes_stay_the_same(name, tmp_path):
    sketch = Sketch([NAMES.index(name), 3])
    bounds = [int16_sums.tap_bound(9, 2)]
    nodes = [depthwise(sketch, bounds, 0, zero_point, shift=0) for zero_point in (128, 0)]
    for node in nodes:
        node.conv.integer.step[:] = node.quantization.scale / 64
        sketch.check("saturating", node)

    def saturates(node):
        terms = arithmetic.integer_terms(sketch.graph(), node)
        bias = terms.bias + 128 * node.conv.integer.weight.sum((1, 2, 3))
        return arithmetic.may_saturate(terms, bias)

    assert list(map(saturates, nodes)) == [True, False]
    compare(sketch, name, tmp_path, threads=(1,))
