"""What becomes of a convolution's sums: bytes, floats, or a share of a mean."""

from ldrdeploy.kernels.floats.evaluator import Evaluator
from ldrdeploy.kernels.floats.points import Point, Points, cells
from ldrdeploy.kernels.floats.storage import per_channel
from ldrdeploy.kernels.integer.weights import Weights
from ldrdeploy.kernels.layout import CELL, round_up
from ldrdeploy.kernels.plan import Step
from ldrdeploy.kernels.tir import Index, Pointer, Value, shuffle


class Sink:
    """Takes the sums of up to four pixels at a time: for each, a vector of channels."""

    def __init__(self, weights: Weights, step: Step) -> None:
        self.weights, self.kernel, self.node = weights, weights.kernel, weights.node
        self.step = step

    def open(self, channel: Index, count: int) -> None:
        """Called before the first row of these channels."""

    def close(self, channel: Index, count: int) -> None:
        """Called after their last row."""

    def write(self, corner: Point, sums: list[Value]) -> None:
        for residual in self.node.inputs[1:]:
            sums = self._with_residual(residual, corner, sums)
        self._finish(corner, sums)

    def _finish(self, corner: Point, sums: list[Value]) -> None:
        raise NotImplementedError

    def _with_residual(self, name: str, corner: Point, sums: list[Value]) -> list[Value]:
        count = sums[0].lanes
        address = self.kernel.tensors[name].at(corner.y, corner.x, corner.channel)
        stored = address.load(self.kernel.isa.stored, CELL * count).cast("int16")
        pairs = (self.weights.residual_weights + corner.channel * 4).load("int16", 2 * count)
        factors = shuffle([pairs], _pixel_lanes(count, 0, 2)).cast("int32")
        return [
            total + shuffle([stored], _pixel_lanes(count, pixel, CELL)).cast("int32") * factors
            for pixel, total in enumerate(sums)
        ]


class Bytes(Sink):
    """`ldrdeploy.graph.arithmetic.requantize`, whose two narrowings interleave pixels to cells."""

    def _finish(self, corner: Point, sums: list[Value]) -> None:
        isa, shift = self.kernel.isa, self.weights.integer.shift
        multipliers = (self.weights.multipliers + corner.channel * 4).load(
            "int16", 2 * sums[0].lanes
        )
        a, b, c, d = (sums * CELL)[:CELL]
        halves = [isa.scale16(isa.narrow32(*pair, shift), multipliers) for pair in ((a, b), (c, d))]
        stored = isa.narrow16(*halves).view("uint8") ^ (0x80 ^ isa.flip)
        self.kernel.tensors[self.node.name].at(corner.y, corner.x, corner.channel).store(stored)


class Floats(Sink):
    """Scales the sums, and hands them to the element-wise nodes that end the step."""

    def _finish(self, corner: Point, sums: list[Value]) -> None:
        lanes, count = sums[0].lanes, self._existing(corner.channel, sums[0].lanes)
        pixels = self.kernel.tensors[self.step.result.name].layout.cell_pixels
        order = [
            min(pixel, len(sums) - 1) * lanes + first + channel
            for first in range(0, count, CELL)
            for pixel in range(pixels)
            for channel in range(CELL)
        ]
        points = cells(self.node.shape, corner, count, pixels)
        self._evaluator(shuffle(sums, order), points).write(corner, count)

    def _existing(self, channel: Index, count: int) -> int:
        """How many of these channels the tensor has room for."""
        return min(count, round_up(self.node.shape.channels, CELL) - int(channel.bounds[1]))

    def _evaluator(self, sums: Value, points: Points) -> Evaluator:
        steps = per_channel(self.kernel, (self.node, "step"), self.weights.integer.step, points)
        real = (sums.cast("float32") * steps).clip(self.weights.conv.low, self.weights.conv.high)
        return Evaluator(self.kernel, self.step, {self.node.name: real})


class Mean(Floats):
    """Adds up the pixels in reading order, so that the convolution's result is never stored."""

    def open(self, channel: Index, count: int) -> None:
        zero = self.kernel.builder.constant(0.0, "float32", self._existing(channel, count))
        self._total(channel).store(zero)

    def close(self, channel: Index, count: int) -> None:
        total = self._total(channel).load("float32", self._existing(channel, count))
        self._total(channel).store(total / float(self.node.shape.height * self.node.shape.width))

    def _finish(self, corner: Point, sums: list[Value]) -> None:
        count = self._existing(corner.channel, sums[0].lanes)
        total = self._total(corner.channel).load("float32", count)
        for pixel, pixel_sums in enumerate(sums):
            points = cells(self.node.shape, corner.moved(2, corner.x + pixel), count, 1)
            evaluator = self._evaluator(pixel_sums.part(0, count), points)
            total += evaluator.read(self.step.result.inputs[0], points)
        self._total(corner.channel).store(total)

    def _total(self, channel: Index) -> Pointer:
        return self.kernel.tensors[self.step.result.name].at(Index(), Index(), channel)


def _pixel_lanes(channels: int, pixel: int, pixels: int) -> list[int]:
    """Where one pixel's channels are in a vector of [channel // 4][pixels][4]."""
    return [(at // CELL * pixels + pixel) * CELL + at % CELL for at in range(channels)]
