"""Kernels that turn a camera frame into the model's input, a line at a time.

    planes --resize--> a line of Y, U, V or RGB --convert--> RGB --turn--> input

`bilinear` and `nearest` resize with sampling.py, whose lines follow the frame's rows. The other
methods use filtering.py, whose lines follow its columns. Lines that are not rows of the upright
image need `turn`. No size is built in: sampling.h or filtering.h, in targets/native, plans each
frame and calls these.
"""

from typing import Any

from ldrdeploy.codegen.frames import filtering
from ldrdeploy.codegen.frames.lines import convert, interleave, turn
from ldrdeploy.codegen.frames.sampling import sample
from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.tir import Builder


def frame_functions(picker: Picker, index_type: str, filters: bool) -> dict[str, Any]:
    """TIR functions by their names in `struct frame_kernels`, for filtering or for sampling."""
    isa = picker.isa
    functions = {
        "convert_planar": convert(Builder(index_type), isa, paired=False),
        "turn": turn(Builder(index_type), isa),
    }
    if filters:
        return functions | {
            "sum_rows": filtering.sum_rows(Builder(index_type), picker),
            "sum_short_rows": filtering.sum_short_rows(Builder(index_type)),
            "transpose": filtering.transpose(Builder(index_type), isa),
            "sum_columns": filtering.sum_columns(Builder(index_type)),
            "round_totals": filtering.round_totals(Builder(index_type)),
            "interleave": interleave(Builder(index_type), isa),
        }
    return functions | {
        "sample_rows_first": sample(Builder(index_type), picker, rows_first=True),
        "sample_columns_first": sample(Builder(index_type), picker, rows_first=False),
        "convert_paired": convert(Builder(index_type), isa, paired=True),
    }
