"""How each ONNX operator is written in the canonical graph."""

from ldrdeploy.importer.operators import (
    convolution,
    dense,
    elementwise,
    joining,
    layout,
    pooling,
    reduction,
    resizing,
)
from ldrdeploy.importer.operators.call import Call, Translation

OPERATORS: dict[str, Translation] = {
    **convolution.OPERATORS,
    **dense.OPERATORS,
    **elementwise.OPERATORS,
    **joining.OPERATORS,
    **layout.OPERATORS,
    **pooling.OPERATORS,
    **reduction.OPERATORS,
    **resizing.OPERATORS,
}

__all__ = ["OPERATORS", "Call"]
