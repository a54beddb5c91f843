"""A strip of RGB lines, as many as a vector has 32-bit lanes, to as many columns. In C it is

    void turn(const uint8_t *strip, uint8_t *columns, int32_t line_bytes, int32_t row_bytes,
              int32_t pixels);

It works on whole square blocks, in which each pixel is widened to one lane.
"""

from typing import Any

from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.tir import Builder, Index, Value, shuffle


def turn(builder: Builder, isa: InstructionSet) -> Any:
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
    """Swap the two blocks off the diagonal of every square of 2, 4, 8 ... lanes."""
    side, rows = len(rows), list(rows)
    for size in (1 << bit for bit in range(side.bit_length() - 1)):
        upper = [lane - size + side if lane & size else lane for lane in range(side)]
        lower = [lane + size for lane in upper]
        for y in (y for y in range(side) if not y & size):
            pair = rows[y], rows[y + size]
            rows[y], rows[y + size] = shuffle(pair, upper), shuffle(pair, lower)
    return rows
