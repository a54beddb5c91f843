"""The pixel loops of targets/native/refine.c, which work on a strip across one side.

A strip has a row for each of STATIONS places along the side. The row holds STRIP_SAMPLES samples
that cross the side, with the model's line in the middle. Y, U and V each have such a strip.

    frame --read_profile--> samples --differentiate--> gradients --trace_edge--> an edge's points
                                           |
                                           +--> votes --search--> the strongest lines

The stations form SEGMENTS equal groups. An edge has to keep its sign only within a segment, since
a page can be lighter than its background at one end and darker at the other.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ldrdeploy.codegen.isa.contract import Picker
from ldrdeploy.codegen.tir import Builder, Index, Pointer, Value, concatenate, shuffle

STATIONS = 32
SEGMENTS = 4
STRIP_SAMPLES = 64
STEEPEST_TILT = 24
"""How far the end of a line may lie from its middle, in samples across the strip."""
TILT_BITS = 6
VOTE_MARGIN = 32
"""The zeros between rows of votes, which a tilted line reads where it leaves the strip."""
PROFILE_SAMPLES = 16
MOST_EDGES = 4
"""The number of edges that are considered for each side."""

CUES = (
    "CONSTANT",
    # Where the edge lies, from the model's side.
    *("NEAR_DISTANCE", "DISTANCE", "SHARE_OF_WIDTH", "TILT", "OUTWARD"),
    # How complete and how straight it is.
    *("SUPPORT", "WEAKEST_END", "SCATTER", "CURLED", "STRENGTH", "RANK"),
    # What lies on either hand of it.
    *("CONTRAST", "LIGHTER_INSIDE", "COLOUR", "SHARPNESS"),
    *("INSIDE_UNLIKE_PAPER", "OUTSIDE_UNLIKE_PAPER", "BUSY_INSIDE", "BUSY_OUTSIDE"),
    *("SHADED_INSIDE", "SHADOW_OUTSIDE"),
    # The other edges of the same side.
    *("RIVAL_OUTSIDE", "RIVAL_INSIDE"),
    # How it goes with the other sides.
    *("NEIGHBOURS_ARRIVE", "NEIGHBOURS_GO_ON", "OTHERS_DISTANCE", "OTHERS_SUPPORT"),
    *("INSIDE_UNLIKE_OTHERS", "OUTSIDE_UNLIKE_OTHERS"),
)
"""What refine.c measures to tell a document's edge from print, shadows and clutter."""

_SEGMENT_STATIONS = STATIONS // SEGMENTS
_TILT_STEP = 4
"""A segment is a quarter of a line, so every fourth tilt is enough for it."""
_SEGMENT_TILTS = 2 * STEEPEST_TILT // _TILT_STEP + 1
_ARC_TILTS = range(-15, 16, 3)
_VOTE_ROW = STRIP_SAMPLES + VOTE_MARGIN
_STRIP = STATIONS * STRIP_SAMPLES
_TRACE_WEIGHTS = (2, 3, 4, 5, 4, 3, 2, 0)
"""How much a peak counts at each of the places around the expected one, which is the fourth."""

CONSTANTS: dict[str, int] = {
    "STATIONS": STATIONS,
    "SEGMENTS": SEGMENTS,
    "SEGMENT_TILTS": _SEGMENT_TILTS,
    "STRIP_SAMPLES": STRIP_SAMPLES,
    "STEEPEST_TILT": STEEPEST_TILT,
    "TILT_BITS": TILT_BITS,
    "VOTE_MARGIN": VOTE_MARGIN,
    "PROFILE_SAMPLES": PROFILE_SAMPLES,
    "MOST_EDGES": MOST_EDGES,
    "CUE_COUNT": len(CUES),
    **{f"CUE_{name}": number for number, name in enumerate(CUES)},
}
"""Numbers that the C code shares with these kernels. Each becomes an enumerator of its name."""


def functions(new_builder: Callable[[], Builder], picker: Picker) -> dict[str, Any]:
    """TIR functions by their names in `struct frame_kernels`."""
    width = min(picker.isa.vector_bytes, STRIP_SAMPLES)
    return {
        "read_profile": read_profile(new_builder(), copies=1),
        "read_chroma_profile": read_profile(new_builder(), copies=2),
        "separate_colour": separate_colour(new_builder(), width // 2),
        "differentiate": differentiate(new_builder(), width // 2),
        "vote": vote(new_builder(), width // 2),
        "sum_segments": sum_segments(new_builder(), width),
        "search_lines": search(new_builder(), width // 2, arcs=False),
        "search_arcs": search(new_builder(), width // 2, arcs=True),
        "sum_profiles": sum_profiles(new_builder()),
        "trace_edge": trace_edge(new_builder()),
    }


def read_profile(builder: Builder, copies: int) -> Any:
    """Copy `count` bytes that lie `step` pixels apart, each `copies` times over."""
    source, row = builder.pointer_parameter("source"), builder.pointer_parameter("row", True)
    pixel_bytes, step, count = map(builder.integer_parameter, ("pixel_bytes", "step", "count"))
    stride = pixel_bytes.value(builder) * step.value(builder)

    def copy(first: Index, samples: int) -> None:
        start = source + Index.of(first.value(builder) * stride)
        for number in range(samples):
            sample = (start + Index.of(stride) * number).load("uint8")
            (row + (first + number) * copies).store(
                sample if copies == 1 else sample.cast("uint16") * 0x0101
            )

    whole = count // 8 * 8
    for first in builder.loop(0, whole, 8):
        copy(first, 8)
    for first in builder.loop(whole, count):
        copy(first, 1)
    return builder.function()


def separate_colour(builder: Builder, lanes: int) -> Any:
    """Turn three strips of R, G and B into Y, U and V, in place."""
    samples = builder.pointer_parameter("samples", True)
    for at in builder.loop(0, _STRIP, lanes):
        strips = [samples + at + channel * _STRIP for channel in range(3)]
        red, green, blue = (strip.load("uint8", lanes).cast("int16") for strip in strips)
        luma = red * 38 + green * 75 + blue * 15 + 64 >> 7
        chroma = [((blue - luma) * 72 >> 7) + 128, ((red - luma) * 91 >> 7) + 128]
        for strip, values in zip(strips, [luma, *chroma], strict=True):
            strip.store(values.clip(0, 255).cast("uint8"))
    return builder.function()


def differentiate(builder: Builder, lanes: int) -> Any:
    """The gradient between each sample and the one before it. A sharp step of 1 gives 3.

    It takes in two samples on either hand, so it means nothing at the very ends of a row.
    """
    samples = builder.pointer_parameter("samples")
    gradients = builder.pointer_parameter("gradients", True)
    for at in builder.loop(0, builder.integer_parameter("channels") * _STRIP, lanes):
        far_before, before, after, far_after = (
            (samples + at + shift).load("uint8", lanes).cast("int16") for shift in (-2, -1, 0, 1)
        )
        (gradients + at * 2).store((after - before << 1) + far_after - far_before)
    return builder.function()


def vote(builder: Builder, lanes: int) -> Any:
    """Compress gradients to -15..15, so that a long faint edge outweighs a few dark letters."""
    gradients, votes = (
        builder.pointer_parameter("gradients"),
        builder.pointer_parameter("votes", True),
    )
    for row in builder.loop(0, 3 * STATIONS):
        for start in range(0, STRIP_SAMPLES, lanes):
            gradient = (gradients + (row * STRIP_SAMPLES + start) * 2).load("int16", lanes)
            size = _magnitude(gradient)
            size = (size >> 1).minimum((size >> 3) + 4).minimum((size >> 5) + 8).minimum(15)
            signed = (gradient < 0).select(size.like(0) - size, size)
            (votes + row * _VOTE_ROW + start).store(signed.cast("int8"))
        for end in (0, 1, STRIP_SAMPLES - 1):
            (votes + row * _VOTE_ROW + end).store(builder.constant(0, "uint8"))
        _clear_margin(votes + row * _VOTE_ROW + STRIP_SAMPLES)
    _clear_margin(votes + -VOTE_MARGIN)
    return builder.function()


def sum_segments(builder: Builder, lanes: int) -> Any:
    """The strength of each short line within one segment, by tilt, segment and place."""
    votes, sums = builder.pointer_parameter("votes"), builder.pointer_parameter("sums", True)
    for number in builder.loop(0, _SEGMENT_TILTS):
        tilt = number * _TILT_STEP - STEEPEST_TILT
        shifts = [_shift(tilt, at - (_SEGMENT_STATIONS - 1) / 2) for at in range(_SEGMENT_STATIONS)]
        for segment in builder.loop(0, SEGMENTS):
            row = sums + (number * SEGMENTS + segment) * _VOTE_ROW
            for start in builder.loop(0, STRIP_SAMPLES, lanes):
                first = votes + segment * (_SEGMENT_STATIONS * _VOTE_ROW) + start
                y, u, v = (
                    _sum_along(first + channel * STATIONS * _VOTE_ROW, shifts, lanes)
                    for channel in range(3)
                )
                (row + start).store(y + (u + v >> 1))
            _clear_margin(row + STRIP_SAMPLES)
    _clear_margin(sums + -VOTE_MARGIN)
    return builder.function()


def search(builder: Builder, lanes: int, arcs: bool) -> Any:
    """For each place across the strip, find the strongest line that lies there on average.

    Each sample of tilt takes `falloff` 1024ths off a line's strength. A result has the strength in
    its high bits, and the tilt plus STEEPEST_TILT in its low TILT_BITS. With `arcs`, the lines are
    bent, so that their ends lie `bow` samples farther on, and fewer tilts are tried.
    """
    sums, lines = builder.pointer_parameter("sums"), builder.pointer_parameter("lines", True)
    falloff = builder.integer_parameter("falloff").value(builder)
    bow = builder.integer_parameter("bow") if arcs else Index()
    tilts = _ARC_TILTS if arcs else range(-STEEPEST_TILT, STEEPEST_TILT + 1)

    def stronger(number: Index, best: list[Value]) -> list[Value]:
        tilt, rows = number * tilts.step + tilts.start, []
        for segment in range(SEGMENTS):
            along = 2 * segment + 1 - SEGMENTS  # In quarters of the way from the middle to an end.
            own_tilt = (tilt * 2 + bow * along + 2 * STEEPEST_TILT + _TILT_STEP).maximum(0)
            nearest = (own_tilt // (2 * _TILT_STEP)).minimum(_SEGMENT_TILTS - 1)
            shift = _shift(tilt * along + bow * (1 if abs(along) > 1 else -1), STATIONS / 8)
            rows.append(sums + (nearest * SEGMENTS + segment) * _VOTE_ROW + shift)
        penalty = _magnitude(tilt.value(builder)) * falloff >> 10 - TILT_BITS
        weight = (penalty.like(1 << TILT_BITS) - penalty).maximum(0).cast("uint16")
        label = (tilt + STEEPEST_TILT).value(builder).cast("uint16")
        results = []
        for start, so_far in zip(starts, best, strict=True):
            parts = [(row + start).load("uint8", lanes).cast("uint16") for row in rows]
            strength = sum(parts[1:], parts[0]) * weight & 0x10000 - (1 << TILT_BITS)
            results.append(so_far.maximum(strength | label))
        return results

    starts = range(0, STRIP_SAMPLES, lanes)
    none = [builder.constant(0, "uint16", lanes)] * len(starts)
    for start, best in zip(starts, builder.fold(len(tilts), none, stronger), strict=True):
        (lines + start * 2).store(best)
    return builder.function()


def sum_profiles(builder: Builder) -> Any:
    """For each segment, add up the samples around a line that crosses each row at `places`.

    The four sums are of Y, U, V and the size of Y's gradient.
    """
    samples, gradients, places = map(builder.pointer_parameter, ("samples", "gradients", "places"))
    profiles = builder.pointer_parameter("profiles", True)

    def add(segment: Index, number: Index, sums: list[Value]) -> list[Value]:
        station = segment * _SEGMENT_STATIONS + number
        place = Index.of((places + station * 4).load("int32"))
        start = station * STRIP_SAMPLES + place - PROFILE_SAMPLES // 2
        rows = [
            (samples + start + channel * _STRIP).load("uint8", PROFILE_SAMPLES).cast("int16")
            for channel in range(3)
        ]
        rows.append(_magnitude((gradients + start * 2).load("int16", PROFILE_SAMPLES)))
        return [total + row for total, row in zip(sums, rows, strict=True)]

    for segment in builder.loop(0, SEGMENTS):
        zeros = [builder.constant(0, "int16", PROFILE_SAMPLES)] * 4
        for number, total in enumerate(
            builder.fold(_SEGMENT_STATIONS, zeros, partial(add, segment))
        ):
            (profiles + (segment * 4 + number) * (2 * PROFILE_SAMPLES)).store(total)
    return builder.function()


def trace_edge(builder: Builder) -> Any:
    """In each row, find the gradient's peak within three samples of `places`.

    `looks` gives each segment's channel and the sign of its edge. A result is two floats: the
    peak's place, which is the centroid of its upper half, and its height, or 0 if there is none.
    """
    gradients, places, looks = map(builder.pointer_parameter, ("gradients", "places", "looks"))
    peaks = builder.pointer_parameter("peaks", True)
    weights, numbers = (
        concatenate([builder.constant(number, "int16") for number in lanes])
        for lanes in (_TRACE_WEIGHTS, range(8))
    )
    for station in builder.loop(0, STATIONS):
        look = looks + station // _SEGMENT_STATIONS * 8
        channel, sign = Index.of(look.load("int32")), (look + 4).load("int32").cast("int16")
        row = gradients + (channel * _STRIP + station * STRIP_SAMPLES) * 2
        first = Index.of((places + station * 4).load("int32")) - 3
        before, here, after = (
            (row + (first + at) * 2).load("int16", 8) * sign for at in (-1, 0, 1)
        )
        heights = (here < before.maximum(after).maximum(1)).select(here.like(0), here * weights)
        best = _across_lanes(Value.maximum, heights << 3 | numbers)

        peak = first + Index.of(best & 7)
        around = (row + (peak - 3) * 2).load("int16", 8) * sign
        height = (row + peak * 2).load("int16") * sign
        upper = (around - (height >> 1)).maximum(0).minimum(height) * weights.minimum(1)
        mass, moment = (_across_lanes(Value.__add__, part) for part in (upper, upper * numbers))
        centroid = moment.cast("float32") / mass.maximum(1).cast("float32")
        (peaks + station * 8).store(
            (peak - 3).value(builder).cast("int32").cast("float32") + centroid
        )
        (peaks + station * 8 + 4).store((best < 8).select(height.like(0), height).cast("float32"))
    return builder.function()


def _shift(tilt: Index, stations: float) -> Index:
    """How far a line has moved across the strip, this many stations from its middle."""
    share = round(256 * stations / (STATIONS / 2))
    return (tilt * share + 128 + 256 * VOTE_MARGIN) // 256 - VOTE_MARGIN


def _sum_along(first: Pointer, shifts: list[Index], lanes: int) -> Value:
    """The size of the sum of consecutive rows of votes, each moved by its shift."""
    rows = [(first + at * _VOTE_ROW + shift).load("int8", lanes) for at, shift in enumerate(shifts)]
    return _magnitude(sum(rows[1:], rows[0])).view("uint8")


def _magnitude(values: Value) -> Value:
    return values.maximum(values.like(0) - values)


def _clear_margin(margin: Pointer) -> None:
    margin.store(margin.builder.constant(0, "uint8", VOTE_MARGIN))


def _across_lanes(combine: Callable[[Value, Value], Value], values: Value) -> Value:
    """Combine eight lanes into a scalar."""

    def fold(partial_results: Value, distance: int) -> Value:
        swapped = shuffle([partial_results], [lane ^ distance for lane in range(8)])
        return combine(partial_results, swapped)

    return reduce(fold, (4, 2, 1), values).part(0, 1)
