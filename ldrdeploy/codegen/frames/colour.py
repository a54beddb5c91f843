"""A line of Y, U and V to interleaved RGB, in whole vectors. In C it is

    void convert(const uint8_t *y, const uint8_t *u, const uint8_t *v, uint8_t *rgb,
                 const int16_t *matrix, int32_t pixels);

Converting after resizing does the work once for each pixel of the model, not of the frame.
"""

from typing import Any

from ldrdeploy.codegen.frames.picking import halves
from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.tir import Builder, Value, shuffle
from ldrdeploy.data.yuv import FRACTION_BITS


def convert(builder: Builder, isa: InstructionSet, paired: bool) -> Any:
    """Where chroma is `paired`, the line at `u` holds U and V by turns."""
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
