"""The `FILTERS` of data/resize.py, for a strip of 16 result lines at a time.

    rows of a plane --sum_rows--> 16 lines of int32 --transpose--> one vector for each byte of a row
                    --sum_columns--> one vector for each result pixel --round_totals--> bytes

The first pass treats a row as plain bytes, whatever pixels and channels they are. After the
transposition each lane is one of the 16 lines, so the second pass needs no shuffles either, for any
pixel stride. Wide rows are cut into tiles, each of which adds its part to the totals.

targets/native/frame_kernels.h.jinja has the C signatures.
"""

from typing import Any

from ldrdeploy.codegen.frames.lines import transposed
from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.tir import Builder, Index, Register
from ldrdeploy.data.resize import FILTER_BITS

STRIP_LINES = 16
TILE_BYTES = 1024
"""The most bytes of a row that one tile holds."""
LINE_SUMS = TILE_BYTES + STRIP_LINES
"""The length of a line of sums. The padding keeps the lines in different sets of the cache."""
_VECTOR_BYTES = 4 * STRIP_LINES


def sum_rows(builder: Builder, picker: Picker) -> Any:
    """sums[x] = sum(weights[n] * row[n][x]), for rows of at least one vector.

    Rows are taken two at a time, so an odd number of weights must be followed by a zero.
    """
    rows, weights = builder.pointer_parameter("rows"), builder.pointer_parameter("weights")
    sums = builder.pointer_parameter("sums", writable=True)
    row_stride, count, size = map(builder.integer_parameter, ("row_stride", "count", "size"))
    vector, lanes = picker.isa.vector_bytes, picker.isa.lanes
    for start in builder.loop(0, size, vector):
        x = start.minimum(size - vector)  # The last vector overlaps, so as not to leave the row.
        totals = [Register(builder.constant(0, "int32", lanes)) for _ in range(4)]
        for number in builder.loop(0, count, 2):
            upper, lower = (
                (rows + x + _product(builder, row, row_stride)).load("uint8", vector)
                for row in (number, (number + 1).minimum(count - 1))
            )
            products = picker.weigh(upper, lower, weights + number * 2)
            for total, product in zip(totals, products, strict=True):
                total.set(total.get() + product)
        for part, ordered in enumerate(picker.in_order([total.get() for total in totals])):
            (sums + x * 4 + part * vector).store(ordered)
    return builder.function()


def sum_short_rows(builder: Builder) -> Any:
    """The same as `sum_rows`, a byte at a time, for rows that are shorter than a vector."""
    rows, weights = builder.pointer_parameter("rows"), builder.pointer_parameter("weights")
    sums = builder.pointer_parameter("sums", writable=True)
    row_stride, count, size = map(builder.integer_parameter, ("row_stride", "count", "size"))
    for x in builder.loop(0, size):
        total = Register(builder.constant(0, "int32"))
        for number in builder.loop(0, count):
            pixel = (rows + x + _product(builder, number, row_stride)).load("uint8")
            weight = (weights + number * 2).load("int16")
            total.set(total.get() + pixel.cast("int32") * weight.cast("int32"))
        (sums + x * 4).store(total.get())
    return builder.function()


def transpose(builder: Builder, isa: InstructionSet) -> Any:
    """columns[x][line] = lines[line][x], in whole square blocks."""
    lines, columns = builder.pointer_parameter("lines"), builder.pointer_parameter("columns", True)
    size, side = builder.integer_parameter("size"), isa.lanes
    for top in builder.loop(0, STRIP_LINES, side):
        for x in builder.loop(0, size, side):
            block = [lines + ((top + y) * LINE_SUMS + x) * 4 for y in range(side)]
            for offset, column in enumerate(transposed([at.load("int32", side) for at in block])):
                (columns + (x + offset) * _VECTOR_BYTES + top * 4).store(column)
    return builder.function()


def sum_columns(builder: Builder) -> Any:
    """Add to each result's total those of its taps that lie in the tile from `start` to `stop`."""
    columns, spans, weights = map(builder.pointer_parameter, ("columns", "spans", "weights"))
    totals = builder.pointer_parameter("totals", writable=True)
    names = "results", "start", "stop", "pixel_stride"
    results, start, stop, pixel_stride = map(builder.integer_parameter, names)
    for result in builder.loop(0, results):
        first, count, first_weight = (
            Index.of((spans + result * 12 + field * 4).load("int32")) for field in range(3)
        )
        place = totals + result * _VECTOR_BYTES
        total = Register(place.load("int32", STRIP_LINES))
        for x in builder.loop(first.maximum(start), (first + count).minimum(stop)):
            column = columns + _product(builder, x - start, pixel_stride) * _VECTOR_BYTES
            weight = (weights + (first_weight + x - first) * 2).load("int16").cast("int32")
            total.set(total.get() + column.load("int32", STRIP_LINES) * weight)
        place.store(total.get())
    return builder.function()


def round_totals(builder: Builder) -> Any:
    """Each vector of totals becomes 16 bytes of one line of the resized plane."""
    totals, plane = builder.pointer_parameter("totals"), builder.pointer_parameter("plane", True)
    results, line_bytes = map(builder.integer_parameter, ("results", "line_bytes"))
    for result in builder.loop(0, results):
        total = (totals + result * _VECTOR_BYTES).load("int32", STRIP_LINES)
        rounded = (total + (1 << 2 * FILTER_BITS - 1)) >> 2 * FILTER_BITS
        (plane + _product(builder, result, line_bytes)).store(rounded.clip(0, 255).cast("uint8"))
    return builder.function()


def _product(builder: Builder, first: Index, second: Index) -> Index:
    return Index.of(first.value(builder) * second.value(builder))
