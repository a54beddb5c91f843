"""Turns resized lines into the model's RGB input: colour conversion, and rotation.

Converting after resizing does the work once for each pixel of the model, not of the frame.
"""

from typing import Any

from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.isa.contract import halves
from ldrdeploy.codegen.tir import Builder, Index, Value, shuffle
from ldrdeploy.data.yuv import FRACTION_BITS


def convert(builder: Builder, isa: InstructionSet, paired: bool) -> Any:
    """Convert a line of YUV to RGB. If chroma is `paired`, the line at `u` alternates U and V."""
    ys, us, vs = map(builder.pointer_parameter, "yuv")
    rgb, matrix = builder.pointer_parameter("rgb", True), builder.pointer_parameter("matrix")
    pixels, lanes = builder.integer_parameter("pixels"), isa.vector_bytes // 2
    black, gain, v_red, u_green, v_green, u_blue = (
        (matrix + 2 * number).load("int16").broadcast(lanes) for number in range(6)
    )
    for x in builder.loop(0, pixels, lanes):
        y, u, v = ((line + x).load("uint8", lanes).cast("int16") for line in (ys, us, vs))
        if paired:
            u, v = halves((us + x * 2).load("uint8", 2 * lanes))
        u, v = (u - 128) << 8, (v - 128) << 8
        grey = isa.scale16((y - black) << 7, gain) + (1 << FRACTION_BITS - 1)
        tints = (
            isa.scale16(v, v_red),
            isa.scale16(u, u_green) + isa.scale16(v, v_green),
            isa.scale16(u, u_blue),
        )
        planes = [(grey + tint >> FRACTION_BITS).clip(0, 255).cast("uint8") for tint in tints]
        (rgb + x * 3).store(_interleaved(planes))
    return builder.function()


def interleave(builder: Builder, isa: InstructionSet) -> Any:
    """Has the signature of `convert`, for lines that already hold R, G and B."""
    lines = [builder.pointer_parameter(name) for name in ("red", "green", "blue")]
    rgb, _ = builder.pointer_parameter("rgb", True), builder.pointer_parameter("matrix")
    lanes = isa.vector_bytes // 2
    for x in builder.loop(0, builder.integer_parameter("pixels"), lanes):
        (rgb + x * 3).store(_interleaved([(line + x).load("uint8", lanes) for line in lines]))
    return builder.function()


def _interleaved(planes: list[Value]) -> Value:
    lanes = planes[0].lanes
    return shuffle(planes, [at % 3 * lanes + at // 3 for at in range(3 * lanes)])


def turn(builder: Builder, isa: InstructionSet) -> Any:
    """Transpose a strip of RGB lines, in square blocks with one pixel in each 32-bit lane."""
    strip, columns = builder.pointer_parameter("strip"), builder.pointer_parameter("columns", True)
    line_bytes, row_bytes, pixels = map(builder.integer_parameter, ("line", "row", "pixels"))
    side = isa.lanes
    widen = [at // 4 * 3 + at % 4 for at in range(4 * side)]
    narrow = [at // 3 * 4 + at % 3 for at in range(3 * side)]
    for x in builder.loop(0, pixels, side):
        lines = [(strip + line_bytes * y + x * 3).load("uint8", 4 * side) for y in range(side)]
        block = transposed([shuffle([line], widen).view("int32") for line in lines])
        corner = columns + Index.of(x.value(builder) * row_bytes.value(builder))
        for y, row in enumerate(block):
            (corner + row_bytes * y).store(shuffle([row.view("uint8")], narrow))
    return builder.function()


def transposed(rows: list[Value]) -> list[Value]:
    """Transpose a square by swapping the off-diagonal blocks of every square of 2, 4, 8...

    lanes.
    """
    side, rows = len(rows), list(rows)
    for size in (1 << bit for bit in range(side.bit_length() - 1)):
        upper = [lane - size + side if lane & size else lane for lane in range(side)]
        lower = [lane + size for lane in upper]
        for y in (y for y in range(side) if not y & size):
            pair = rows[y], rows[y + size]
            rows[y], rows[y + size] = shuffle(pair, upper), shuffle(pair, lower)
    return rows
