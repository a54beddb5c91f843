"""How each ONNX operator is written in the canonical graph."""

from ldrdeploy.importer.operators import (
    attention,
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
    **attention.OPERATORS,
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
