"""Chooses how many of each layer's products our kernels may add in 16 bits.

Longer groups (see `ldrdeploy.graph.int16_sums`) are faster on CPUs without a dot-product
instruction, but their weights must be smaller integers, which round more coarsely. Each layer takes
the bounds that minimise its share of the time plus its share of the error. So a large layer that
the outputs hardly depend on gets long groups, and a small, sensitive one gets short groups.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from ldrdeploy.graph import Graph, Node, arithmetic, int16_sums, ops
from ldrdeploy.graph.int16_sums import Bound
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.sensitivity import LayerErrors

_log = logging.getLogger(__name__)

_ERROR_FOR_TIME = 1.0
"""The share by which the squared error may grow, for each share of the time that this saves."""

# Times are in multiply-adds of the fastest dense kernels, and averaged over NEON and AVX2.
_DENSE_TIMES = {(4, 4): 1.0, (4, 2): 1.1, (4, 1): 1.3, (2, 2): 1.18, (2, 1): 1.38, (1, 0): 1.8}
"""The time of a multiply-add, by the words in a group on NEON and on x86."""
_COLUMN_TIMES = (0.0, 0.3, 0.6)
"""What x86 adds to a depthwise multiply-add with groups of all columns, of one, and with none."""
_WIDENING_TIME = 1.0
"""What NEON adds to a depthwise output for each group of taps that it widens."""
_BIAS_TIME = 0.5
"""What adding a bias in 16 bits saves for each output, in multiply-adds."""
_MOST_TAPS = 5
"""The longest group of taps that is tried."""
_HEADROOM = 0.97
"""Rounding moves the sums a little, so their range is planned to fill only this much of 16 bits."""


class _Option(NamedTuple):
    time: float
    bounds: tuple[Bound, ...]
    finest: Floats | float = 0.0
    """A further lower limit on each output channel's step."""


def allowances(graph: Graph, errors: LayerErrors) -> dict[str, float]:
    """For each layer, by what factor the error of its weights may grow for each unit of time that
    its multiply-adds save."""
    work = sum(graph[name].multiply_adds for name in errors.weights)
    total = errors.total(graph)
    return {
        name: _ERROR_FOR_TIME * graph[name].multiply_adds / work * total / max(error, total * 1e-6)
        for name, error in errors.weights.items()
    }


def choose_bounds(
    node: Node, source: Node, weight: Floats, finest: Floats, allowance: float
) -> tuple[tuple[Bound, ...], Floats]:
    """The best bounds for a layer, and each output channel's finest step within them.

    `weight` has the input's scales folded in, and `finest` is the step without any bounds.
    """
    filters = weight.reshape(len(finest), -1)

    def steps(option: _Option) -> Floats:
        usages = [bound.usage(filters) for bound in option.bounds]
        return np.max([np.maximum(finest, option.finest), *usages], axis=0)

    def cost(option: _Option) -> float:
        growth = np.mean((steps(option) / finest) ** 2)
        return float(growth + allowance * option.time)

    best = min(_options(node, source, filters), key=cost)
    sizes = [bound.groups.shape[1] for bound in best.bounds]
    _log.debug("%s adds groups of %s products in 16 bits.", node.name, sizes)
    return best.bounds, steps(best)


def _options(node: Node, source: Node, filters: Floats) -> list[_Option]:
    conv, reads_image = node.conv, isinstance(source.op, ops.Input)
    if conv.depthwise and not reads_image:
        return _depthwise_options(node, source, filters)
    if conv.groups > 1:
        return [_Option(0, ())]
    channels = source.shape.channels
    runs = (
        int16_sums.image_runs(conv)
        if reads_image
        else int16_sums.tensor_runs(channels, conv.kernel)
    )
    bounds = {
        sizes: tuple(
            int16_sums.dense_bound(runs, words, signed)
            for words, signed in zip(sizes, (True, False), strict=True)
            if words
        )
        for sizes in _DENSE_TIMES
    }
    options = [_Option(time, bounds[sizes]) for sizes, time in _DENSE_TIMES.items()]
    return _with_late_bias(options, _BIAS_TIME / filters.shape[1], node, source, filters)


def _depthwise_options(node: Node, source: Node, filters: Floats) -> list[_Option]:
    conv, taps = node.conv, filters.shape[1]
    counts = range(-(-taps // _MOST_TAPS), -(-taps // 2) + 1)
    neon = [_Option(_WIDENING_TIME * n / taps, (int16_sums.tap_bound(taps, n),)) for n in counts]
    # With a late bias, one or two groups are never widened at all.
    saved = _BIAS_TIME / taps + (neon[0].time if counts[0] <= 2 else 0)
    neon[:1] = _with_late_bias(neon[:1], saved, node, source, filters)
    x86 = *(int16_sums.column_bounds(conv, columns) for columns in (conv.kernel[1], 1)), ()
    return [
        _Option(option.time + time, option.bounds + bounds, option.finest)
        for option in neon
        for time, bounds in zip(_COLUMN_TIMES, x86, strict=True)
    ]


def _with_late_bias(
    options: list[_Option], saved: float, node: Node, source: Node, filters: Floats
) -> list[_Option]:
    """Each option as it is, and with steps so coarse that the bias can be added in 16 bits."""
    if not node.quantization or len(node.inputs) > 1:
        return options
    finest = _step_within_int16(node, source, filters)
    return options + [_Option(time - saved, bounds, finest) for time, bounds, _ in options]


def _step_within_int16(node: Node, source: Node, filters: Floats) -> Floats:
    """The finest step at which the output's whole range is reached by sums of 16 bits.

    See `arithmetic.may_saturate`.
    """
    inputs, outputs = arithmetic.stored_as(source), arithmetic.stored_as(node)
    offsets = (128.0 - inputs.zero_point).repeat(math.prod(node.conv.kernel))
    grouped = filters.reshape(node.conv.groups, -1, filters.shape[1])
    products = np.vecdot(grouped, offsets.reshape(len(grouped), 1, -1))
    at_mid_grey = node.conv.bias + products.ravel()
    middle = (128.0 - outputs.zero_point) * outputs.scale
    reach = np.abs(middle - at_mid_grey) + 128 * outputs.scale
    return np.asarray(reach / (_HEADROOM * arithmetic.MAX_INT16))
