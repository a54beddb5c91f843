"""What a figure is about."""

import re
from dataclasses import dataclass
from typing import Any, Literal

Entry = Literal["model", "camera", "refined"]
"""How an artifact is called: with pixels at the model's size, with a whole camera frame, or with a
whole frame whose corners it then refines."""

_STORED = re.compile(r"([^/]*?)(?:/([^ ]*))?(?: (camera|refined))?(?: on (.*))?", re.DOTALL)


@dataclass(frozen=True)
class Subject:
    """One way of running one model. Records and reports spell it "android/int8 on adb:SERIAL"."""

    target: str
    variant: str = ""
    entry: Entry = "model"
    device: str = ""
    """Empty for the host that built the release."""

    def __str__(self) -> str:
        name = f"{self.target}/{self.variant}" if self.variant else self.target
        name += "" if self.entry == "model" else f" {self.entry}"
        return f"{name} on {self.device}" if self.device else name

    @classmethod
    def parse(cls, stored: object) -> "Subject":
        if isinstance(stored, cls):
            return stored
        if not (isinstance(stored, str) and (match := _STORED.fullmatch(stored))):
            raise ValueError(f"{stored!r} names no artifact")
        entry: Any = match[3] or "model"
        return cls(match[1], match[2] or "", entry, match[4] or "")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core import core_schema

        as_text = core_schema.plain_serializer_function_ser_schema(str)
        return core_schema.no_info_plain_validator_function(cls.parse, serialization=as_text)


FLOAT = Subject("float")
"""The float model, which every artifact is compared with."""
ONNX_INT8 = Subject("onnx", "int8")
