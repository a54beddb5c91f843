"""What a target can express. Targets state it; the quantizer keeps within it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Constraints:
    """Equal constraints give equal graphs, so targets that share them share one quantization."""

    weights: Literal["int8", "float"] = "int8"
    """With "float" the graph stays as it is, and the target picks the float type."""

    activations: Literal["per_channel", "per_tensor", "float"] = "per_channel"
    """With "float" only weights are rounded: no node is quantized, and each `IntegerWeights`
    takes its input's scale as 1 and has a zero bias, the real one being `Conv.bias`."""

    zero_points: Literal["any", "symmetric"] = "any"
    """With "symmetric" they are 0 for tensors that are never negative, and 128 for others."""

    own_arithmetic: bool = False
    """Steps and scales must be exact in `ldrdeploy.graph.arithmetic`. Weights are also bounded
    as in `ldrdeploy.graph.int16_sums`, where that costs little accuracy."""

    saturating_pairs: bool = False
    """The runtime may add two uint8 x int8 products in 16 bits, as x86 does without VNNI."""

    half_precision_scales: bool = False
    """Scales are stored as float16. A weight's is its step over the scale of its input, for which
    the image counts as having 1 / 256."""
