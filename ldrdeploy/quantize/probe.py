"""A graph's inner tensors, from ONNX Runtime."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from ldrdeploy.graph import Graph, export
from ldrdeploy.quantize.frames import Image

Tensor = NDArray[np.float32]
"""(channels, height, width)."""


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
        batches = self._session.run(self._outputs, {export.INPUT_NAME: rgb[None]})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}
