"""The pixel loops of targets/native/rectify.c."""

from collections.abc import Callable
from typing import Any

from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.tir import Builder

CONSTANTS: dict[str, int] = {}
"""Numbers that the C code shares with these kernels. Each becomes an enumerator of its name."""


def functions(new_builder: Callable[[], Builder], picker: Picker) -> dict[str, Any]:
    """TIR functions by their names in `struct frame_kernels`."""
    return {}
