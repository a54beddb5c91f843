"""Element-wise functions from additions, multiplications and divisions, so no libm is needed."""

import math
from collections.abc import Callable, Sequence

from ldrdeploy.codegen.tir import Value
from ldrdeploy.graph import ops

ROUNDER = 1.5 * 2**23
"""Adding it rounds a small float to the nearest even integer, which lands in the low bits."""

_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_MANTISSA_BITS = 23
_ONE = 127 << _MANTISSA_BITS
_SQRT_HALF = 0x3F3504F3


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The highest power's coefficient comes first."""
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _exp(x: Value) -> Value:
    """Compute 2**n * exp(rest). The input is clipped so that the result is a normal float."""
    x = x.clip(-87.0, 88.0)
    rounded = x * (1 / math.log(2)) + ROUNDER
    n = rounded - ROUNDER
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    series = _polynomial(rest, [1 / math.factorial(power) for power in range(6, -1, -1)])
    return series * ((rounded.view("int32") << _MANTISSA_BITS) + _ONE).view("float32")


def _log(x: Value) -> Value:
    """n * ln 2 + 2 * atanh((m - 1) / (m + 1)), for x = m * 2**n with m near 1."""
    bits = x.view("int32")
    n = (bits - _SQRT_HALF) >> _MANTISSA_BITS
    mantissa = (bits - (n << _MANTISSA_BITS)).view("float32")
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = _polynomial(ratio * ratio, [2 / power for power in (9, 7, 5, 3, 1)])
    return (x.like(0.0) < x).select(n.cast("float32") * math.log(2) + ratio * series, -math.inf)


def _erf(x: Value) -> Value:
    """Formula 7.1.26 of Abramowitz and Stegun."""
    t = x.like(1.0) / (_abs(x) * 0.3275911 + 1.0)
    series = _polynomial(t, [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592])
    size = x.like(1.0) - series * t * _exp(_neg(x * x))
    return (x < 0.0).select(_neg(size), size)


def _abs(x: Value) -> Value:
    return (x.view("int32") & 0x7FFFFFFF).view("float32")


def _neg(x: Value) -> Value:
    return x * -1.0


UNARY: dict[ops.UnaryKind, Callable[[Value], Value]] = {
    "abs": _abs,
    "sqrt": lambda x: x.builder.intrinsic("sqrt", "float32", x.lanes, x),
    "exp": _exp,
    "log": _log,
    "erf": _erf,
    "tanh": lambda x: x.like(1.0) - x.like(2.0) / (_exp(x + x) + 1.0),
    "sigmoid": lambda x: x.like(1.0) / (_exp(_neg(x)) + 1.0),
    "silu": lambda x: x / (_exp(_neg(x)) + 1.0),
    "hard_swish": lambda x: x * (x + 3.0).clip(0.0, 6.0) * (1 / 6),
    "gelu": lambda x: x * (_erf(x * math.sqrt(0.5)) + 1.0) * 0.5,
}
BINARY: dict[ops.BinaryKind, Callable[[Value, Value], Value]] = {
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "min": Value.minimum,
    "max": Value.maximum,
}
