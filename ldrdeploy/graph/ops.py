"""The operators of the canonical graph.

Every tensor has three axes, (channels, height, width), and no batch. A vector is (n, 1, 1), so a
dense layer is a 1x1 convolution. An operator holds only what its node's shape does not say.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Axis = Literal[0, 1, 2]
Pads = tuple[int, int, int, int]
"""Top, left, bottom, right."""

UnaryKind = Literal[
    "abs", "sqrt", "exp", "log", "erf", "tanh", "sigmoid", "silu", "hard_swish", "gelu"
]
BinaryKind = Literal["add", "sub", "mul", "div", "min", "max"]


@dataclass(frozen=True)
class Input:
    """The uint8 RGB image. Its value is `pixel - mean`, so zero padding means the mean colour.

    The rest of the normalisation, and a swap to BGR, are folded into what reads it. In a quantized
    graph the scale is 1, and the mean is whole and equal to the zero point.
    """

    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Constant:
    value: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class IntegerWeights:
    """A convolution in integers; `ldrdeploy.graph.arithmetic` defines how it is computed.

    real output = step * (sum(weight * (input - input zero point)) + bias)

    The input's scales are thus folded into `weight`, which lies in [-127, 127].
    """

    weight: NDArray[np.int8]
    bias: NDArray[np.int32]
    step: NDArray[np.float32]
    shift: int = 0


@dataclass(frozen=True, eq=False)
class Conv:
    """clip(convolution + bias + residual, low, high); the residual is an optional second input.

    `weight` is (outputs, inputs / groups, height, width). With `integer`, the inputs are quantized,
    `weight` and `bias` are the real values of the integers, and the range of a quantized output
    lies within [low, high], so that saturation does the clipping.
    """

    weight: NDArray[np.float32]
    bias: NDArray[np.float32]
    strides: tuple[int, int] = (1, 1)
    pads: Pads = (0, 0, 0, 0)
    dilations: tuple[int, int] = (1, 1)
    groups: int = 1
    low: float = -math.inf
    high: float = math.inf
    integer: IntegerWeights | None = None

    @property
    def kernel(self) -> tuple[int, int]:
        return self.weight.shape[2], self.weight.shape[3]

    @property
    def depthwise(self) -> bool:
        return self.groups > 1 and self.weight.shape[:2] == (self.groups, 1)


@dataclass(frozen=True)
class MatMul:
    """For each channel, the product of two matrices: output[c] = left[c] @ right[c].

    `depth` is the length of the sums. An input that is `transposed` has its height and width
    swapped first, and one with a single channel serves all. The product is always in float.
    """

    depth: int
    transposed: tuple[bool, bool] = (False, False)


@dataclass(frozen=True)
class Pool:
    """A sliding window. Padding is left out of the maximum, and out of the mean's count."""

    kind: Literal["max", "mean"]
    kernel: tuple[int, int]
    strides: tuple[int, int]
    pads: Pads = (0, 0, 0, 0)


@dataclass(frozen=True)
class Reduce:
    """Shrinks `axes` to length 1."""

    kind: Literal["mean", "sum", "max", "min"]
    axes: tuple[Axis, ...]


@dataclass(frozen=True)
class Resize:
    """Resamples height and width. `coordinates` and `rounding` have ONNX's meanings."""

    mode: Literal["nearest", "linear"]
    coordinates: Literal["half_pixel", "align_corners", "asymmetric"] = "half_pixel"
    rounding: Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"] = "floor"


@dataclass(frozen=True)
class DepthToSpace:
    """output[c, y * block + i, x * block + j] = input[(i * block + j) * channels + c, y, x]."""

    block: int


@dataclass(frozen=True)
class Unary:
    kind: UnaryKind


@dataclass(frozen=True)
class Binary:
    """Axes of length 1 broadcast, on either side."""

    kind: BinaryKind


@dataclass(frozen=True)
class Clip:
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Softmax:
    axis: Axis


@dataclass(frozen=True)
class Concat:
    axis: Axis


@dataclass(frozen=True)
class Slice:
    """output[i] = input[starts + i * steps], on each axis."""

    starts: tuple[int, int, int]
    steps: tuple[int, int, int] = (1, 1, 1)


@dataclass(frozen=True)
class Pad:
    pads: Pads
    mode: Literal["constant", "edge", "reflect"] = "constant"
    value: float = 0.0


@dataclass(frozen=True)
class Transpose:
    order: tuple[Axis, Axis, Axis]


@dataclass(frozen=True)
class Reshape:
    """The same values in row-major order, in the node's shape."""


Op = (
    Input
    | Constant
    | Conv
    | MatMul
    | Pool
    | Reduce
    | Resize
    | DepthToSpace
    | Unary
    | Binary
    | Clip
    | Softmax
    | Concat
    | Slice
    | Pad
    | Transpose
    | Reshape
)
