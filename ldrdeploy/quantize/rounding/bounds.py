"""Chooses how many of each layer's products our kernels may add in 16 bits.

Longer groups (see `ldrdeploy.graph.int16_sums`) are faster on CPUs without a dot-product
instruction, but their weights must be smaller integers, which round more coarsely. Each layer takes
the bounds that minimise its share of the time plus its share of the error. So a large layer that
the outputs hardly depend on gets long groups, and a small, sensitive one gets short groups.
"""

import logging
import math
from collections.abc import Collection
from itertools import product
from typing import NamedTuple

import numpy as np

from ldrdeploy.graph import Graph, Node, arithmetic, int16_sums, ops
from ldrdeploy.graph.int16_sums import Bound
from ldrdeploy.quantize.analysis.probe import Floats
from ldrdeploy.quantize.analysis.sensitivity import LayerErrors

_log = logging.getLogger(__name__)

_ERROR_FOR_TIME = 1.0
"""The share by which the squared error may grow, for each share of the time that this saves."""

# Times are in multiply-adds of the fastest dense kernels. NEON counts for more than x86, since the
# CPUs that have nothing better are the slowest.
_NEON_TIMES = {4: 0.0, 2: 0.15, 1: 0.45}
"""What NEON adds to a dense multiply-add, by the words in a group."""
_X86_TIMES = {4: 0.0, 2: 0.1, 1: 0.3, 0: 0.55}
"""The same for x86, where 0 stands for no bound at all."""
_COLUMN_TIMES = (0.0, 0.3, 0.6)
"""What x86 adds to a depthwise multiply-add with groups of all columns, of one, and with none."""
_WIDENING_TIME = 2.0
"""What NEON adds to a depthwise output for each group of taps that it widens."""
_BIAS_TIME = 0.6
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


def allowances(
    graph: Graph, errors: LayerErrors, float_layers: Collection[str]
) -> dict[str, float]:
    """How far each layer's weights may trade error for speed.

    If a choice of bounds saves 0.1 of the time of a multiply-add, and the layer's allowance is 20,
    the error of its weights may grow by 2 times what it is without bounds.
    """
    work = sum(graph[name].multiply_adds for name in errors.weights)
    total = errors.total(graph, float_layers)
    return {
        name: _ERROR_FOR_TIME * graph[name].multiply_adds / work / max(error / total, 1e-6)
        for name, error in errors.weights.items()
        if total
    }


def choose_bounds(
    node: Node, source: Node, weight: Floats, finest: Floats, usual: Floats, allowance: float
) -> tuple[tuple[Bound, ...], Floats]:
    """The best bounds for a layer, and each output channel's finest step within them.

    `weight` has the input's scales folded in. Without any bounds, its weights would allow the step
    `finest`, and the layer would take the step `usual`.
    """
    filters = weight.reshape(len(finest), -1)

    def steps(option: _Option) -> Floats:
        usages = [bound.usage(filters) for bound in option.bounds]
        return np.max([np.maximum(finest, option.finest), *usages], axis=0)

    def cost(option: _Option) -> float:
        growth = np.mean(np.maximum(steps(option) / usual, 1) ** 2)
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
    options = [
        _Option(
            _NEON_TIMES[neon] + _X86_TIMES[x86],
            (int16_sums.dense_bound(runs, neon, signed=True),)
            + ((int16_sums.dense_bound(runs, x86, signed=False),) if x86 else ()),
        )
        for neon, x86 in product(_NEON_TIMES, _X86_TIMES)
    ]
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
