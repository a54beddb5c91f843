"""Stores the calibration frames, and runs a graph on them to read its inner tensors."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from ldrdeploy.core.errors import DataError
from ldrdeploy.core.tasks import checkpoint
from ldrdeploy.graph import Graph, export

Image = NDArray[np.uint8]
"""(height, width, 3) at the model's input size."""
Floats = NDArray[np.floating]
Tensor = NDArray[np.float32]
"""(channels, height, width)."""


class FrameStore:
    """Keeps any number of frames in an unnamed temporary file, which disappears with the store."""

    def __init__(self, frames: Iterable[Image], height: int, width: int) -> None:
        self._shape = (height, width, 3)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # Closing the buffer would write what it holds, which fails again on a full disk.
        weakref.finalize(self, self._file.raw.close)
        self._count = 0
        for frame in frames:
            if frame.shape != self._shape or frame.dtype != np.uint8:
                raise DataError(
                    f"Calibration frame {self._count + 1} is {frame.dtype} {frame.shape}; "
                    f"the model takes uint8 {self._shape}."
                )
            checkpoint()
            self._file.write(frame.tobytes())
            self._count += 1
        if not self._count:
            raise DataError("There are no frames to calibrate on.")
        self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Image:
        size = int(np.prod(self._shape))
        pixels = os.pread(self._file.fileno(), size, index * size)
        return np.frombuffer(pixels, np.uint8).reshape(self._shape)

    def __iter__(self) -> Iterator[Image]:
        return map(self.__getitem__, range(self._count))

    def spread(self, limit: int) -> list[int]:
        """The indices of at most `limit` evenly spaced frames."""
        count = min(limit, self._count)
        return [place * self._count // count for place in range(count)]

    def sample(self, limit: int) -> list[Image]:
        return [self[index] for index in self.spread(limit)]


class Probe:
    """Gives the real values of the named nodes for one frame."""

    def __init__(self, graph: Graph, names: Iterable[str]) -> None:
        self._names = list(dict.fromkeys(names))
        self._outputs = [export.tensor_name(name) for name in self._names]
        model = export.to_onnx(graph)
        model.graph.output.extend(
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self._outputs
        )
        # Fusing a quantized graph would hand it to kernels that saturate on some processors.
        quantized = any(node.quantization for node in graph.nodes)
        self._session = export.open_session(model, optimize=not quantized)

    def __call__(self, rgb: Image) -> dict[str, Tensor]:
        checkpoint()
        batches = self._session.run(self._outputs, {export.INPUT_NAME: rgb[None]})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}
