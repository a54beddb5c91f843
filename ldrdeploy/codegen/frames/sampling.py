"""One resized line from two rows of a plane, with the filter of data/resize.py. In C it is

    void sample(const uint8_t *above, const uint8_t *below, uint8_t *line, const uint8_t *chunks,
                const int32_t *starts, int32_t count, int32_t advance, int32_t weight,
                const uint8_t *next_above, const uint8_t *next_below);

A chunk is as many neighbouring results as have their taps within one window of the row:

    row      . . a b . . . . c d . . . . e f . .       the window begins at starts[n]
    chunk    offsets: a b c d e f ... | weights: ab cd ef ...      a vector each

It stores a whole half vector, of which the next chunk overwrites all but `advance` bytes.
"""

from typing import Any

from ldrdeploy.codegen.abi import CACHE_LINE
from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.tir import Builder, Index, Value


def sample(builder: Builder, picker: Picker, rows_first: bool) -> Any:
    """Weights are in 32768ths.

    A sideways frame blends columns first, as they are its upright rows.
    """
    rows = builder.pointer_parameter("above"), builder.pointer_parameter("below")
    line = builder.pointer_parameter("line", writable=True)
    chunks, starts = builder.pointer_parameter("chunks"), builder.pointer_parameter("starts")
    count, advance, weight = map(builder.integer_parameter, ("count", "advance", "weight"))
    next_rows = builder.pointer_parameter("next_above"), builder.pointer_parameter("next_below")
    size = picker.isa.vector_bytes
    down = weight.value(builder).cast("int16").broadcast(size // 2)

    def blend(first: Value, second: Value, weights: Value) -> Value:
        return first + picker.isa.scale16(second - first, weights)

    for number in builder.loop(0, count):
        start, chunk = Index.of((starts + number * 4).load("int32")), chunks + number * 2 * size
        offsets, across = chunk.load("uint8", size), (chunk + size).load("int16", size // 2)
        above, below = (picker.pairs(row + start, offsets) for row in rows)
        if rows_first:
            result = blend(blend(above[0], below[0], down), blend(above[1], below[1], down), across)
        else:
            result = blend(blend(*above, across), blend(*below, across), down)
        (line + Index.of(number.value(builder) * advance.value(builder))).store(
            result.cast("uint8")
        )
        # The hardware prefetches along a row, but cannot predict the jump to the next one.
        for row in next_rows:
            for offset in range(0, picker.window_bytes, CACHE_LINE):
                (row + start + offset).prefetch(level=1)
    return builder.function()
