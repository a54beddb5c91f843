"""Checks that a saved package is what its variant's name promises."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from ldrdeploy.targets.ios import mlpackage
from ldrdeploy.targets.ios.coreml import coremltools
from ldrdeploy.targets.ios.lowering import INTEGER_LAYERS
from ldrdeploy.targets.ios.profiles import VARIANTS

_OUTPUTS = (["corners"], ["corners", "scores"], ["mask"])


def faults(package: Path, variant: str) -> Iterator[str]:
    """Describe each fault of a package, as the rest of a sentence that starts with its name."""
    try:
        specification = mlpackage.read_specification(package)
        program = mlpackage.read_program(package)
    except (OSError, DecodeError, RuntimeError, ValueError) as error:
        yield f"cannot be read: {error}"
        return

    promised = VARIANTS[variant]
    if specification.specificationVersion > coremltools.target[f"iOS{promised.needs_ios}"].value:
        yield f"needs a later iOS than {promised.needs_ios}"
    inputs = [feature.type.WhichOneof("Type") for feature in specification.description.input]
    if inputs != ["imageType"]:
        yield "does not take one image"
    if (outputs := [output.name for output in program.outputs]) not in _OUTPUTS:
        yield f"returns {', '.join(outputs)} in place of corners or a mask"

    integer = [conv for conv in program.find_ops(op_type="conv") if _has_int8_weights(conv)]
    recorded = specification.description.metadata.userDefined.get(INTEGER_LAYERS)
    if str(len(integer)) != recorded:
        yield f"has {len(integer)} INT8 convolutions in place of {recorded}"
    if promised.constraints.activations != "float" and not all(map(_reads_int8, integer)):
        yield "has INT8 convolutions that read float activations"


def _has_int8_weights(conv: Any) -> bool:
    return bool(conv.weight.op.op_type == "constexpr_affine_dequantize")


def _reads_int8(conv: Any) -> bool:
    """Whether a convolution reads quantized activations.

    The image counts as quantized. If its mean differs by channel, its integers are held in float16.
    """
    maker = conv.x.op.x.op if conv.x.op.op_type == "cast" else conv.x.op
    return bool((maker and maker.op_type == "dequantize") or conv.x.shape[1] == 3)
