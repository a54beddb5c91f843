"""The model as the ONNX files that peers read. Which form is the fastest differs between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnxsim
from numpy.typing import NDArray
from onnx import TensorProto, helper

from benchmarks import peer_quantizers
from benchmarks.workload import Workload
from ldrdeploy.graph import Graph, export
from ldrdeploy.importer import ModelOptions

Feed = Callable[[NDArray[np.uint8]], NDArray[np.generic]]


@dataclass(frozen=True)
class Form:
    """A float ONNX file that takes one normalised frame."""

    name: str
    path: Path
    options: ModelOptions
    frames: peer_quantizers.Frames

    def feed(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        return peer_quantizers.source_inputs(self.path, [rgb], self.options)[0]

    def feed_pixels(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        """The pruned form's input as NHWC."""
        return rgb[None] - np.array(self.options.pixel_statistics()[0], np.float32)

    @cached_property
    def expected(self) -> list[list[NDArray[np.float32]]]:
        """Each frame's outputs."""
        session = export.open_session(onnx.load(self.path))
        return [session.run(None, {self.input_name: self.feed(rgb)}) for rgb in self.frames]

    @cached_property
    def qdq(self) -> Path:
        out = self.path.with_suffix(".qdq.onnx")
        return peer_quantizers.onnxruntime_float_head(self.path, self.frames, out, self.options)

    @cached_property
    def nncf(self) -> Path:
        out = self.path.with_suffix(".xml")
        return peer_quantizers.nncf_default(self.path, self.frames, out, self.options)

    @cached_property
    def qdq_of_bytes(self) -> tuple[Path, Feed]:
        """`qdq` less its first QuantizeLinear, taking uint8 NHWC; and how to make that input."""
        model = onnx.load(self.qdq)
        graph, out = model.graph, self.path.with_suffix(".bytes.onnx")
        (first,) = (node for node in graph.node if self.input_name in node.input)
        constants = {tensor.name: tensor for tensor in graph.initializer}
        scale, zero = (onnx.numpy_helper.to_array(constants[name]) for name in first.input[1:])
        first.CopyFrom(helper.make_node("Transpose", ["bytes"], first.output, perm=[0, 3, 1, 2]))
        shape = [1, *self.frames[0].shape]
        graph.input[0].CopyFrom(helper.make_tensor_value_info("bytes", TensorProto.UINT8, shape))
        onnx.save(model, out)

        def feed(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
            real = self.feed_pixels(rgb)
            return (np.rint(real / scale) + zero).clip(0, 255).astype(np.uint8)

        return out, feed

    @cached_property
    def input_name(self) -> str:
        return peer_quantizers.input_layout(self.path)[0]


def exported(work: Workload) -> Form:
    """The user's file, with its input's size fixed."""
    model, (_, _, channels_first) = (
        onnx.load(work.source),
        peer_quantizers.input_layout(work.source),
    )
    width, height = work.size
    shape = (1, 3, height, width) if channels_first else (1, height, width, 3)
    for axis, length in zip(model.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        axis.dim_value = length
    return _save("as exported", model, work.options, work)


def pruned(work: Workload) -> Form:
    """The graph that we compile, so that peers too are spared what import removes."""
    mean = tuple(np.divide(work.graph.input.op.mean, 255))
    options = ModelOptions(mean=mean, std=(1 / 255,))
    return _save("pruned", float_input_model(work.graph), options, work)


def float_input_model(canonical: Graph) -> onnx.ModelProto:
    """A float graph as an ONNX model that takes one NCHW image, less the graph's mean."""
    model, image = export.to_onnx(canonical), canonical.input
    graph, real = model.graph, export.tensor_name(image.name)
    del graph.node[: 1 + [node.output[0] for node in graph.node].index(real)]
    for node in graph.node:
        node.input[:] = [real if name == export.INPUT_NAME else name for name in node.input]
    shape = [1, *image.shape]
    graph.input[0].CopyFrom(helper.make_tensor_value_info(real, TensorProto.FLOAT, shape))
    return onnxsim.simplify(model)[0]


def _save(name: str, model: onnx.ModelProto, options: ModelOptions, work: Workload) -> Form:
    onnx.save(model, path := work.folder / f"{name}.onnx")
    return Form(name, path, options, work.peer_frames)
