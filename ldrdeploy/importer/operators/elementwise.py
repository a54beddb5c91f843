"""Activations and element-wise maths, in terms of the few that every target has."""

import functools
import math

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import ops
from ldrdeploy.importer.operators.algebra import add, binary, clip, div, mul, sub, unary
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.views import Value, View

_MAX_POWER = 8


def _unary(kind: ops.UnaryKind) -> Translation:
    return lambda call: unary(kind, call.data)


def _combined(kind: ops.BinaryKind, call: Call) -> View:
    operands = call.operands
    if len(operands) == 2:
        return binary(kind, *operands)
    result = next(value for value in operands if isinstance(value, View))
    del operands[[value is result for value in operands].index(True)]
    return functools.reduce(functools.partial(binary, kind), operands, result)


def _clip(call: Call) -> View:
    low, high = (
        float(np.asarray(call.setting(name, position, default)).item())
        for name, position, default in (("min", 1, -math.inf), ("max", 2, math.inf))
    )
    # Exporters write the largest float for "no bound".
    return clip(call.data, low if low > -1e38 else -math.inf, high if high < 1e38 else math.inf)


def _leaky(view: View, slope: Value | float) -> View:
    if not isinstance(slope, View) and np.all(np.asarray(slope) <= 1):
        return binary("max", view, mul(view, slope))
    return add(clip(view, 0), mul(clip(view, high=0), slope))


def _elu(view: View, alpha: float) -> View:
    return add(clip(view, 0), mul(sub(unary("exp", clip(view, high=0)), 1), alpha))


def _softplus(view: View) -> View:
    """max(x, 0) + log(1 + exp(-|x|)), which cannot overflow."""
    return add(clip(view, 0), unary("log", add(unary("exp", mul(unary("abs", view), -1)), 1)))


def _gelu(call: Call) -> View:
    x = call.data
    if call.attribute("approximate") == "tanh":
        cubic = mul(x, add(mul(mul(x, x), 0.044715), 1))
        return mul(x, unary("sigmoid", mul(cubic, math.sqrt(8 / math.pi))))
    return unary("gelu", x)


def _power(call: Call) -> View:
    exponents = np.unique(call.weights(1))
    halves = 2 * abs(exponent := float(exponents[0]))
    if len(exponents) > 1 or not halves.is_integer() or not 0 < halves <= 2 * _MAX_POWER:
        raise ModelError(f"its exponent must be one multiple of 0.5, up to {_MAX_POWER}.")
    factors = [call.data] * int(halves // 2) + ([unary("sqrt", call.data)] if halves % 2 else [])
    power = functools.reduce(mul, factors)
    return power if exponent > 0 else div(1, power)


OPERATORS: dict[str, Translation] = {
    "Abs": _unary("abs"),
    "Add": functools.partial(_combined, "add"),
    "Clip": _clip,
    "Div": functools.partial(_combined, "div"),
    "Elu": lambda call: _elu(call.data, call.attribute("alpha", 1.0)),
    "Erf": _unary("erf"),
    "Exp": _unary("exp"),
    "Gelu": _gelu,
    "HardSigmoid": lambda call: clip(
        add(mul(call.data, call.attribute("alpha", 0.2)), call.attribute("beta", 0.5)), 0, 1
    ),
    "HardSwish": _unary("hard_swish"),
    "LeakyRelu": lambda call: _leaky(call.data, call.attribute("alpha", 0.01)),
    "Log": _unary("log"),
    "Max": functools.partial(_combined, "max"),
    "Mean": lambda call: div(_combined("add", call), len(call.operands)),
    "Min": functools.partial(_combined, "min"),
    "Mish": lambda call: mul(call.data, unary("tanh", _softplus(call.data))),
    "Mul": functools.partial(_combined, "mul"),
    "Neg": lambda call: mul(call.data, -1),
    "Pow": _power,
    "PRelu": lambda call: _leaky(call.data, call.operands[1]),
    "Reciprocal": lambda call: div(1, call.data),
    "Relu": lambda call: clip(call.data, 0),
    "Selu": lambda call: mul(
        _elu(call.data, call.attribute("alpha", 1.6732632)), call.attribute("gamma", 1.050701)
    ),
    "Sigmoid": _unary("sigmoid"),
    "Softplus": lambda call: _softplus(call.data),
    "Softsign": lambda call: div(call.data, add(unary("abs", call.data), 1)),
    "Sqrt": _unary("sqrt"),
    "Sub": functools.partial(_combined, "sub"),
    "Sum": functools.partial(_combined, "add"),
    "Swish": lambda call: mul(
        call.data, unary("sigmoid", mul(call.data, call.attribute("alpha", 1.0)))
    ),
    "Tanh": _unary("tanh"),
}
