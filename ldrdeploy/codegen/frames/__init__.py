"""The pixel loops of the core: preparing a frame, refining corners and rectifying.

A camera frame becomes the model's input a line at a time:

    planes --resize--> a line of Y, U, V or RGB --convert--> RGB --turn--> input

`bilinear` and `nearest` resize with sampling.py, whose lines follow the frame's rows. The other
methods use filtering.py, whose lines follow its columns. Lines that are not rows of the upright
image need `turn`. No size is built in: sampling.h or filtering.h, in targets/native, plans each
frame and calls these.
"""

from functools import partial
from typing import Any

from ldrdeploy.codegen.frames import filtering, rectifying, refining
from ldrdeploy.codegen.frames.lines import convert, interleave, turn
from ldrdeploy.codegen.frames.sampling import sample
from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.tir import Builder, Index, Pointer

CONSTANTS = refining.CONSTANTS | rectifying.CONSTANTS


class _DeclaringBuilder(Builder):
    """Gives its function the attribute `c_parameters`, from which C declares it."""

    def __init__(self, index_type: str) -> None:
        super().__init__(index_type)
        self._declarations: list[str] = []

    def pointer_parameter(self, name: str, writable: bool = False) -> Pointer:
        self._declarations.append(f"void *{name}" if writable else f"const void *{name}")
        return super().pointer_parameter(name, writable)

    def integer_parameter(self, name: str) -> Index:
        self._declarations.append(f"int32_t {name}")
        return super().integer_parameter(name)

    def function(self) -> Any:
        return super().function().with_attr("c_parameters", ", ".join(self._declarations))


def signatures(functions: dict[str, Any]) -> dict[str, str]:
    """The C parameter list of each of `frame_functions`."""
    return {name: str(function.attrs["c_parameters"]) for name, function in functions.items()}


def frame_functions(picker: Picker, index_type: str, filters: bool) -> dict[str, Any]:
    """TIR functions by their names in `struct frame_kernels`, for filtering or for sampling."""
    isa, new_builder = picker.isa, partial(_DeclaringBuilder, index_type)
    functions = {
        "convert_planar": convert(new_builder(), isa, paired=False),
        "turn": turn(new_builder(), isa),
        **refining.functions(new_builder, picker),
        **rectifying.functions(new_builder, picker),
    }
    if filters:
        return functions | {
            "sum_rows": filtering.sum_rows(new_builder(), picker),
            "sum_short_rows": filtering.sum_short_rows(new_builder()),
            "transpose": filtering.transpose(new_builder(), isa),
            "sum_columns": filtering.sum_columns(new_builder()),
            "round_totals": filtering.round_totals(new_builder()),
            "interleave": interleave(new_builder(), isa),
        }
    return functions | {
        "sample_rows_first": sample(new_builder(), picker, rows_first=True),
        "sample_columns_first": sample(new_builder(), picker, rows_first=False),
        "convert_paired": convert(new_builder(), isa, paired=True),
    }
