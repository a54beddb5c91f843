"""The pixel loops of targets/native/rectify.c, which makes the image one small tile at a time.

    planes --copy or convert--> a patch of RGB, just large enough for the tile
    homography --project--> a tile of positions in the patch --interpolate--> a tile of samples
    samples --accumulate, average--> pixels, if each has several --copy--> the caller's image

Each cell of a tile is 32 bits, and holds first a position and then the sample from there:

    position   | offset in the patch (16 bits) | 256ths to the right | 256ths down |
    sample     | first channel | second | third | unused |
"""

from collections.abc import Callable, Iterator
from typing import Any

from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.isa.contract import Picker, halves
from ldrdeploy.codegen.tir import Builder, Index, Pointer, Register, Value, concatenate, shuffle

WARP_TILE = 64
"""The most samples along a side of a tile. The sum of that many bytes fits in 16 bits."""
WARP_PATCH = 128
"""The most pixels along a side of a patch. A tile fits at any angle, and an offset in 16 bits."""
WARP_STEPS = 256
"""Positions are rounded to this many steps between two pixels."""
CONSTANTS = {"WARP_TILE": WARP_TILE, "WARP_PATCH": WARP_PATCH, "WARP_STEPS": WARP_STEPS}
"""Numbers that the C code shares with these kernels. Each becomes an enumerator of its name."""

_TILE_ROW_BYTES = 4 * WARP_TILE
_PATCH_ROW_BYTES = 3 * WARP_PATCH
_BLACK = (WARP_PATCH + 1) * _PATCH_ROW_BYTES
"""The offset of a black pixel below the patch, which stands for all that is outside the frame."""


def functions(new_builder: Callable[[], Builder], picker: Picker) -> dict[str, Any]:
    """TIR functions by their names in `struct frame_kernels`."""
    isa = picker.isa
    return {
        "warp_pick": _pick(new_builder()),
        "warp_double_planar": _double(new_builder(), isa, pixel_stride=1),
        "warp_double_paired": _double(new_builder(), isa, pixel_stride=2),
        "warp_copy_3_to_3": _copy(new_builder(), isa, 3, 3),
        "warp_copy_4_to_3": _copy(new_builder(), isa, 4, 3),
        "warp_copy_4_to_4": _copy(new_builder(), isa, 4, 4),
        "warp_project": _project(new_builder(), isa),
        "warp_interpolate": _interpolate(new_builder(), isa),
        "warp_accumulate": _accumulate(new_builder()),
        "warp_average": _average(new_builder(), isa),
    }


def _pick(builder: Builder) -> Any:
    """Copy one channel of a row, a byte at a time. It suits any stride, and the end of a row."""
    row, line = builder.pointer_parameter("row"), builder.pointer_parameter("line", True)
    names = "first", "count", "shift", "last", "pixel_stride", "line_stride"
    first, count, shift, last, pixel_stride, line_stride = map(builder.integer_parameter, names)
    for x in builder.loop(0, count):
        column = Index.of((first + x).value(builder) >> shift.value(builder)).minimum(last)
        byte = _step(row, column, pixel_stride).load("uint8")
        _step(line, x, line_stride).store(byte)
    return builder.function()


def _double(builder: Builder, isa: InstructionSet, pixel_stride: int) -> Any:
    """Repeat each sample of a row of chroma, in the whole vectors that `convert` reads."""
    row, line = builder.pointer_parameter("row"), builder.pointer_parameter("line", True)
    lanes = isa.vector_bytes // 2
    for x in builder.loop(0, builder.integer_parameter("pixels"), lanes):
        samples = (row + x // 2 * pixel_stride).load("uint8", lanes // 2 * pixel_stride)
        (line + x).store(shuffle([samples], [at // 2 * pixel_stride for at in range(lanes)]))
    return builder.function()


def _copy(builder: Builder, isa: InstructionSet, source_bytes: int, target_bytes: int) -> Any:
    """Copy exactly a rectangle of pixels. A fourth byte is dropped, or written as opaque alpha."""
    source, target = builder.pointer_parameter("source"), builder.pointer_parameter("target", True)
    names = "source_stride", "target_stride", "width", "height", "swaps"
    source_stride, target_stride, width, height, swaps = map(builder.integer_parameter, names)
    for order, rows in (((0, 1, 2, 3), swaps * -1 + 1), ((2, 1, 0, 3), swaps)):
        for y in builder.loop(0, Index.of(rows.value(builder) * height.value(builder))):
            source_row, target_row = (
                _step(source, y, source_stride),
                _step(target, y, target_stride),
            )
            for x, count in _vectors_then_rest(builder, width, isa.lanes):
                pixels = (source_row + x * source_bytes).load("uint8", count * source_bytes)
                if target_bytes == 4:
                    pixels = (pixels.view("int32") | -(1 << 24)).view("uint8")
                picks = [
                    pixel * source_bytes + channel
                    for pixel in range(count)
                    for channel in order[:target_bytes]
                ]
                (target_row + x * target_bytes).store(shuffle([pixels], picks))
    return builder.function()


def _project(builder: Builder, isa: InstructionSet) -> Any:
    """Write each cell's position. `matrix` maps its (column, row, 1) to steps in the patch.

    The patch ends only where no sample lies beyond it, or where the frame does. So a position that
    is over half a pixel beyond its outermost pixels is outside the frame.
    """
    matrix, tile = builder.pointer_parameter("matrix"), builder.pointer_parameter("tile", True)
    names = "width", "height", "patch_width", "patch_height"
    width, height, *patch_size = map(builder.integer_parameter, names)
    lanes = isa.lanes

    def floats(number: Index) -> Value:
        return number.value(builder).cast("int32").cast("float32").broadcast(lanes)

    terms = [(matrix + 4 * number).load("float32").broadcast(lanes) for number in range(9)]
    ends = [floats((side - 1) * WARP_STEPS) for side in patch_size]
    ramp = builder.vector([Index(lane) for lane in range(lanes)]).cast("float32")
    for row in builder.loop(0, height):
        starts = [terms[at + 1] * floats(row) + terms[at + 2] for at in (0, 3, 6)]
        columns = Register(ramp)
        for column in builder.loop(0, width, lanes):
            across = columns.get()
            columns.set(across + lanes)
            *scaled, depth = (terms[3 * axis] * across + starts[axis] for axis in range(3))
            inverse = depth.like(1) / depth
            exact = [value * inverse for value in scaled]
            # In this order, even the NaN of a lane beyond the tile's width ends up in the patch.
            raised = [(value.like(0) < value).select(value, 0) for value in exact]
            held = [value.minimum(end) for value, end in zip(raised, ends, strict=True)]
            gap_x, gap_y = (one - other for one, other in zip(exact, held, strict=True))
            is_inside = (gap_x * gap_x).maximum(gap_y * gap_y) < (WARP_STEPS / 2) ** 2
            x, y = ((value + 0.5).cast("int32") for value in held)
            offset = (x >> 8) * 3 + (y >> 8) * _PATCH_ROW_BYTES
            position = offset | (x & 0xFF) << 16 | y << 24
            (tile + row * _TILE_ROW_BYTES + column * 4).store(is_inside.select(position, _BLACK))
    return builder.function()


def _interpolate(builder: Builder, isa: InstructionSet) -> Any:
    """Replace each position by the bilinear blend of the four pixels around it.

    This loop leaves the memory bus idle, so it also prefetches the part of the caller's `image`
    that the tile will be copied to.
    """
    patch, tile = builder.pointer_parameter("patch"), builder.pointer_parameter("tile", True)
    image = builder.pointer_parameter("image")
    width, height, image_stride = map(builder.integer_parameter, ("width", "height", "stride"))
    lanes = isa.lanes

    def blend(first: Value, second: Value, weights: Value) -> Value:
        return first + isa.scale16(second - first, weights)

    for row in builder.loop(0, height):
        for column in builder.loop(0, width, lanes):
            cells = tile + row * _TILE_ROW_BYTES + column * 4
            (_step(image, row, image_stride) + column * 4).prefetch(level=2)
            pixels = [patch + Index.of((cells + 4 * at).load("uint16")) for at in range(lanes)]
            positions = cells.load("uint8", 4 * lanes)
            right, down = (_weights(positions, byte) for byte in (2, 3))
            above = _neighbours(pixels)
            below = _neighbours([pixel + _PATCH_ROW_BYTES for pixel in pixels])
            # Each byte is blended in a 16-bit lane: first the even bytes, and then the odd ones.
            even, odd = (
                blend(blend(top_left, top_right, right), blend(left, last, right), down)
                for top_left, top_right, left, last in zip(*map(halves, above + below), strict=True)
            )
            cells.store(even | odd << 8)
    return builder.function()


def _weights(positions: Value, byte: int) -> Value:
    """One byte of each position as a weight in 32768ths, in both of its 16-bit lanes."""
    repeated = shuffle([positions], [at // 4 * 4 + byte for at in range(positions.lanes)])
    return (repeated.view("int16") >> 1) & 0x7F80


def _neighbours(pixels: list[Pointer]) -> list[Value]:
    """The pixels at these addresses, and those to their right, each in 32 bits of a vector.

    One load of 8 bytes brings both. The loads are shared between two vectors in such a way that
    sorting them moves nothing from one 16 bytes to another.
    """
    lanes = len(pixels)
    loads = [pixel.load("uint64") for pixel in pixels]
    vectors = [
        concatenate([load for at, load in enumerate(loads) if at // 2 % 2 == half])
        for half in (0, 1)
    ]
    low_words = [at // 2 % 2 * lanes + at // 4 * 4 + at % 2 * 2 for at in range(lanes)]
    return [
        shuffle([(vector >> bits).view("uint32") for vector in vectors], low_words)
        for bits in (0, 24)
    ]


def _accumulate(builder: Builder) -> Any:
    """Add some rows of samples to one row of totals. Column n belongs to pixel `owners[n]`."""
    samples, owners = map(builder.pointer_parameter, ("samples", "owners"))
    totals = builder.pointer_parameter("totals", True)
    width, rows = map(builder.integer_parameter, ("width", "rows"))
    count = 4
    for column in builder.loop(0, width, count):
        sums = Register(builder.constant(0, "uint16", 4 * count))
        for row in builder.loop(0, rows):
            cells = (samples + row * _TILE_ROW_BYTES + column * 4).load("uint8", 4 * count)
            sums.set(sums.get() + cells.cast("uint16"))
        columns = sums.get()
        for at in range(count):
            total = totals + Index.of((owners + column + at).load("uint8")) * 16
            total.store(total.load("int32", 4) + columns.part(4 * at, 4).cast("int32"))
    return builder.function()


def _average(builder: Builder, isa: InstructionSet) -> Any:
    """Divide a row of totals by the number of samples in each, into a row of a tile."""
    totals, pixels = builder.pointer_parameter("totals"), builder.pointer_parameter("pixels", True)
    width, samples = map(builder.integer_parameter, ("width", "samples"))
    count = samples.value(builder).cast("int32").cast("float32")
    share = (count.like(1) / count).broadcast(isa.lanes)
    for at in builder.loop(0, width * 4, isa.lanes):
        mean = (totals + at * 4).load("int32", isa.lanes).cast("float32") * share
        (pixels + at).store((mean + 0.5).cast("int32").cast("uint8"))
    return builder.function()


def _vectors_then_rest(builder: Builder, width: Index, lanes: int) -> Iterator[tuple[Index, int]]:
    """Cut a row into (start, length): whole vectors, and then single pixels."""
    whole = width // lanes * lanes
    for x in builder.loop(0, whole, lanes):
        yield x, lanes
    for x in builder.loop(whole, width):
        yield x, 1


def _step(start: Pointer, count: Index, stride: Index) -> Pointer:
    return start + Index.of(count.value(start.builder) * stride.value(start.builder))
