"""A source model as the public quantizers leave it, for comparisons of accuracy and of speed.

    python -m benchmarks.peer_quantizers MODEL.onnx FRAMES_FOLDER OUT_FOLDER

Every function takes the path of a float ONNX file and uint8 frames at its input size. The files
that they write take the source's own float input, which `source_inputs` makes.
"""

import logging
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from ldrdeploy.data import frames, load_dataset
from ldrdeploy.importer.options import ModelOptions

Frames = Sequence[NDArray[np.uint8]]

_HEAD_OPERATORS = ("Gemm", "MatMul", "GlobalAveragePool", "ReduceMean", "Softmax", "Sigmoid")
_BODY_OPERATORS = ["Conv", "ConvTranspose", "Add", "Clip", "Relu", "MaxPool"]


@cache
def input_layout(model: Path) -> tuple[str, tuple[int, int], bool]:
    """The input's name, its (width, height), and whether its channels come first."""
    graph = onnx.load(model).graph
    _, *axes = (axis.dim_value for axis in graph.input[0].type.tensor_type.shape.dim)
    channels_first = axes[0] == 3
    height, width = axes[1:] if channels_first else axes[:2]
    return graph.input[0].name, (width, height), channels_first


def source_inputs(
    model: Path, images: Frames, options: ModelOptions | None = None
) -> list[NDArray[np.float32]]:
    """Each frame as a normalised batch of one, in the model's layout."""
    options = options or ModelOptions()
    mean, std = (np.array(values, np.float32) for values in options.pixel_statistics())
    order = (2, 0, 1) if input_layout(model)[2] else (0, 1, 2)
    return [
        np.ascontiguousarray(
            ((rgb[..., :: -1 if options.bgr else 1] - mean) / std).transpose(order)
        )[None]
        for rgb in images
    ]


def onnxruntime_float_head(
    model: Path, images: Frames, out: Path, options: ModelOptions | None = None
) -> Path:
    """Write ONNX Runtime's QDQ file: per-channel weights, uint8 activations, and a float head."""
    import ldrdeploy.graph.runtime  # noqa: F401 (imports ONNX Runtime with its telemetry off)

    # isort: split
    from onnxruntime import quantization

    name = input_layout(model)[0]
    feeds = ({name: batch} for batch in source_inputs(model, images, options))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, NDArray[np.float32]] | None:
            return next(feeds, None)

    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder, "prepared.onnx")
        quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
        quantization.quantize_static(
            prepared,
            out,
            Reader(),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=_BODY_OPERATORS,
            nodes_to_exclude=_head(onnx.load(prepared).graph),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
    return out


def nncf_default(
    model: Path, images: Frames, out: Path, options: ModelOptions | None = None
) -> Path:
    """Write the OpenVINO IR (`out` ends in .xml) that `nncf.quantize` gives with its defaults."""
    from ldrdeploy.targets.openvino.runtime import openvino  # isort: skip

    import nncf

    nncf.disable_logging()
    inputs = source_inputs(model, images, options)
    source = openvino.Core().read_model(model)
    source.reshape(list(inputs[0].shape))
    quantized = nncf.quantize(source, nncf.Dataset(inputs), subset_size=len(inputs))
    openvino.save_model(quantized, out, compress_to_fp16=False)
    return out


def _head(graph: onnx.GraphProto) -> list[str]:
    """The nodes after the last convolution's block, from the first operator of a head onwards."""
    feeds_convolution: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type.startswith("Conv") or feeds_convolution.intersection(node.output):
            feeds_convolution.update(node.input)
    names, tensors = [], set[str]()
    for node in graph.node:
        starts = node.op_type in _HEAD_OPERATORS and feeds_convolution.isdisjoint(node.output)
        if starts or tensors.intersection(node.input):
            names.append(node.name)
            tensors.update(node.output)
    return names


if __name__ == "__main__":
    source_file, frames_folder, out_folder = map(Path, sys.argv[1:])
    dataset = load_dataset(frames_folder, labelled=False)
    pictures = [frame.rgb for frame in frames(dataset, input_layout(source_file)[1])]
    out_folder.mkdir(parents=True, exist_ok=True)
    print(onnxruntime_float_head(source_file, pictures, out_folder / "onnxruntime.onnx"))
    print(nncf_default(source_file, pictures, out_folder / "nncf.xml"))
