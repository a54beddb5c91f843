"""Frames in every layout, and what the model must be given for each, worked out in numpy."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from ldrdeploy.codegen.library.camera import Format
from ldrdeploy.data.resize import resize
from ldrdeploy.data.yuv import to_rgb

ROTATIONS = (0, 90, 180, 270)


@dataclass
class Layout:
    format: Format
    width: int
    height: int
    rotation: int
    blocks: list
    """Separate allocations, with no byte to spare."""
    planes: list
    """Block, offset, size, row stride and pixel stride."""
    rounding: int = 1
    """1 if half of an odd side is rounded up for U and V, and 0 if down."""

    def request(self, at_end):
        """As frame_harness.c reads it."""
        sizes = [len(block) for block in self.blocks] + [0] * (3 - len(self.blocks))
        planes = np.ravel(self.planes + [[0] * 5] * (3 - len(self.planes)))
        numbers = [at_end, self.format, self.width, self.height, self.rotation, *sizes, *planes]
        return np.array(numbers, np.int32).tobytes() + b"".join(self.blocks)

    def expected(self, size, method):
        y, x = np.ogrid[: self.height, : self.width]
        if self.format < Format.YUV_FULL:
            order = (2, 1, 0) if self.format in (Format.BGR, Format.BGRA) else (0, 1, 2)
            channels = [self._bytes(0, y, x, channel) for channel in order]
        else:
            columns, rows = (halved(side, self.rounding) for side in (self.width, self.height))
            sample = np.minimum(y // 2, rows - 1), np.minimum(x // 2, columns - 1)
            channels = [self._bytes(0, y, x), *(self._bytes(n, *sample) for n in (1, 2))]
        small = resize(np.rot90(np.dstack(channels), -self.rotation // 90), size, method)
        return small if self.format < Format.YUV_FULL else to_rgb(small, self.format.name)

    def _bytes(self, number, y, x, channel=0):
        block, offset, _, rows, pixels = self.planes[number]
        return np.frombuffer(self.blocks[block], np.uint8)[offset + y * rows + x * pixels + channel]


def halved(side, rounding):
    return max((side + rounding) // 2, 1)


@st.composite
def layouts(draw, rounding=1):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))

    def pick(*choices):
        return choices[random.integers(len(choices))]

    format = pick(*Format, *list(Format)[4:])
    width = int(random.integers(*pick((1, 4), (4, 70), (60, 300), (60, 300), (300, 2500))))
    height = int(random.integers(*pick((1, 4), (4, 130))))
    blocks, planes = [], []

    def add(columns, rows, pixel_bytes, offsets=(0,)):
        """A block that holds a plane at each of `offsets`."""
        pixel_stride = pixel_bytes + max(offsets) + pick(0, 0, 0, 0, 0, 1, 5, 31, 140)
        row_bytes = (columns - 1) * pixel_stride + pixel_bytes
        row_stride = row_bytes + max(offsets) + pick(0, 0, 1, 64)
        size = (rows - 1) * row_stride + row_bytes
        planes.extend([len(blocks), offset, size, row_stride, pixel_stride] for offset in offsets)
        blocks.append(random.bytes(size + max(offsets)))

    if format < Format.YUV_FULL:
        add(width, height, 4 if format in (Format.RGBA, Format.BGRA) else 3)
    else:
        add(width, height, 1)
        for offsets in pick([(0, 1)], [(1, 0)], [(0,), (0,)], [(0,), (0,)], [(0, 2)]):
            add(halved(width, rounding), halved(height, rounding), 1, offsets)
    return Layout(format, width, height, pick(*ROTATIONS), blocks, planes, rounding)
