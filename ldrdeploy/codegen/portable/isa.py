"""The instruction set of kernels that are printed as C: vectors of 16 bytes, on any CPU."""

from collections.abc import Sequence

from ldrdeploy.codegen.isa.contract import InstructionSet, Picker, halves
from ldrdeploy.codegen.tir import Pointer, Value, concatenate, shuffle, tirx
from ldrdeploy.codegen.tir.value import type_name


class Portable(InstructionSet):
    name = "portable"
    vector_bytes = 16
    registers = 16
    flip = 0

    def pickers(self) -> tuple[Picker, ...]:
        return (PortablePicker(),)

    def dot(self, total: Value, activations: Value, weights: Value) -> Value:
        wide = activations.view("uint8").cast("int32") * weights.view("int8").cast("int32")
        for term in range(4):
            total += shuffle([wide], range(term, wide.lanes, 4))
        return total

    def narrow32(self, vectors: Sequence[Value], shift: int) -> list[Value]:
        return [(pair >> shift).clip(-(2**15), 2**15 - 1).cast("int16") for pair in _pairs(vectors)]

    def narrow16(self, vectors: Sequence[Value]) -> list[Value]:
        return [pair.clip(-128, 127).cast("int8") for pair in _pairs(vectors)]

    def scale16(self, values: Value, multipliers: Value) -> Value:
        return _call("scale16", values, multipliers)


class PortablePicker(Picker):
    isa: InstructionSet = Portable()
    window_bytes = 64

    def pairs(self, window: Pointer, offsets: Value) -> tuple[Value, Value]:
        parts = [(window + start).load("uint8", 16) for start in range(0, 64, 16)]
        return halves(_call("look_up", *parts, offsets))

    def weigh(self, upper: Value, lower: Value, weights: Pointer) -> list[Value]:
        above, below = (
            row.cast("int32") * (weights + offset).load("int16").cast("int32")
            for row, offset in ((upper, 0), (lower, 2))
        )
        total = above + below
        return [total.part(start, 4) for start in range(0, 16, 4)]


def _pairs(vectors: Sequence[Value]) -> list[Value]:
    """Each two neighbours, joined into one vector."""
    return [concatenate(vectors[start : start + 2]) for start in range(0, len(vectors), 2)]


def _call(name: str, *arguments: Value) -> Value:
    """Call a function of targets/portable/vectors.h. It returns the type of its first argument."""
    first = arguments[0]
    kind, operands = type_name(first.dtype, first.lanes), [one.expression for one in arguments]
    return first.builder.once(
        (name, *arguments),
        lambda: tirx.call_pure_extern(kind, f"vector_{name}", *operands),
        first.dtype,
        first.lanes,
    )
