"""One ONNX node with its inputs, read the same way in every opset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import onnx

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.views import Array, Value, View


@dataclass(frozen=True)
class Call:
    node: onnx.NodeProto
    inputs: Sequence[Value | None]
    opset: int

    @property
    def data(self) -> View:
        """The first input."""
        if not isinstance(self.inputs[0], View):
            raise ModelError("its first input is a constant, which only arithmetic allows.")
        return self.inputs[0]

    @property
    def operands(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def constant(self, position: int) -> Array | None:
        """An optional input that must not depend on the image."""
        value = self.inputs[position] if position < len(self.inputs) else None
        if isinstance(value, View):
            raise ModelError(f"its input {position} depends on the image, and must be constant.")
        return value if value is not None and value.size else None

    def weights(self, position: int) -> Array:
        """A constant input that must be there."""
        if (value := self.constant(position)) is None:
            raise ModelError(f"its input {position} is missing.")
        return value

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """A parameter that older opsets give as an attribute, and newer ones as an input."""
        value = self.constant(position)
        return self.attribute(name, default) if value is None else value.tolist()


Translation = Callable[[Call], View | list[View]]
