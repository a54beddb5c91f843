"""Kernels that turn a camera frame into the model's input, a line at a time.

    two rows of a plane --sample--> a line of Y, U, V or RGB --convert--> RGB --turn--> input

Lines follow the frame's rows, so only frames that lie on their side need `turn`. No size is built
in: targets/native/sampling.h plans each frame, and calls these.
"""

from typing import Any

from ldrdeploy.kernels.frames.colour import convert
from ldrdeploy.kernels.frames.picking import PICKERS, Picker
from ldrdeploy.kernels.frames.sampling import sample
from ldrdeploy.kernels.frames.turning import turn
from ldrdeploy.kernels.tir import Builder

__all__ = ["PICKERS", "Picker", "frame_functions"]


def frame_functions(picker: Picker, index_type: str) -> dict[str, Any]:
    """TIR functions by name, in the order of `struct frame_kernels`."""
    isa = picker.isa
    functions = {
        "sample_rows_first": sample(Builder(index_type), picker, rows_first=True),
        "sample_columns_first": sample(Builder(index_type), picker, rows_first=False),
        "convert_planar": convert(Builder(index_type), isa, paired=False),
        "convert_paired": convert(Builder(index_type), isa, paired=True),
        "turn": turn(Builder(index_type), isa),
    }
    return {f"frame_{isa.name}_{name}": function for name, function in functions.items()}
