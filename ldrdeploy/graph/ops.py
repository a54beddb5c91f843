"""The operators of the canonical graph.

Every tensor has three axes, (channels, height, width), and no batch. A vector is (n, 1, 1), so a
dense layer is a 1x1 convolution. The output shape is stored on the node, so an operator has no
attribute that the shape already determines, such as the target size of a resize.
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

    The rest of the normalisation, and any swap to BGR, are folded into the layers that read the
    input. In a quantized graph the scale is 1, and the mean is an integer equal to the zero point.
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

    `weight` is (outputs, inputs / groups, height, width). If `integer` is set, the inputs are
    quantized, and `weight` and `bias` hold the dequantized values of the integers. The range of a
    quantized output then lies within [low, high], so saturating to uint8 also does the clipping.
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

    `depth` is the inner dimension of the product. An input that is `transposed` has its height and
    width swapped first. An input with a single channel is broadcast over the other's channels. The
    product is always computed in float.
    """

    depth: int
    transposed: tuple[bool, bool] = (False, False)


@dataclass(frozen=True)
class Pool:
    """Pooling over a sliding window. Padded positions count towards neither maximum nor mean."""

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
    """An element-wise operation. Axes of length 1 are broadcast, in either input."""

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
    """Gives the input the node's shape, keeping the values in row-major order."""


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
