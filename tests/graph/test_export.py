"""The exported INT8 model in the real ONNX Runtime, under its default settings."""

import platform
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

from ldrdeploy.graph import export
from ldrdeploy.quantize import Constraints
from tests.backends import graphs

PER_TENSOR = Constraints(activations="per_tensor")
RUN_MODELS = """
import sys, numpy
from ldrdeploy.graph.runtime import onnxruntime
for path in sys.argv[2:]:
    session = onnxruntime.InferenceSession(path)
    numpy.save(path + ".npy", session.run(None, {"image": numpy.load(sys.argv[1])})[0])
"""


def bright_block():
    """Large positive weights meet large activations, so pairs of products exceed 16 bits."""
    sketch = graphs.Sketch()
    tensor = sketch.image
    for kernel in ((3, 3), (1, 1), (3, 3), (1, 1)):
        tensor = sketch.conv(tensor, 8, kernel, low=0)
        tensor.op.weight[:] = sketch.random.uniform(0.9, 1, tensor.op.weight.shape)
        tensor.op.weight[:] /= tensor.op.weight[0].size
    return graphs.quantized(sketch.graph(tensor), PER_TENSOR)


def with_signed_weights(model):
    """The same model with int8 weights, as most quantizers write it."""
    model = onnx.load_from_string(model.SerializeToString())
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.UINT8 and tensor.dims:
            signed = (onnx.numpy_helper.to_array(tensor) ^ 0x80).view(np.int8)
            tensor.CopyFrom(onnx.numpy_helper.from_array(signed, tensor.name))
    return model


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"),
    reason="needs qemu-user on an x86-64 host",
)
def test_nothing_saturates_on_a_processor_without_vnni(tmp_path):
    graph = bright_block()
    frames, model = graphs.frames(graph, 1), export.to_onnx(graph)
    np.save(tmp_path / "frames.npy", frames)
    onnx.save(model, tmp_path / "ours")
    onnx.save(with_signed_weights(model), tmp_path / "signed")
    command = [sys.executable, "-c", RUN_MODELS, "frames.npy", "ours", "signed"]
    subprocess.run(["qemu-x86_64", "-cpu", "Haswell", *command], cwd=tmp_path, check=True)

    expected = graphs.expected_outputs(graph, frames[0])["corners"]
    ours, signed = (np.load(tmp_path / f"{name}.npy")[0] for name in ("ours", "signed"))
    np.testing.assert_allclose(ours, expected, rtol=2e-3)
    assert np.abs(signed / expected - 1).min() > 0.1, "this case no longer provokes saturation"


@pytest.mark.parametrize("operator", ["conv", "max pool", "transpose"])
def test_a_float_layer_between_quantized_tensors_keeps_its_weights(operator):
    graph = graphs.quantized(graphs.around(operator), PER_TENSOR)
    layers = [node for node in graph.nodes if graph.is_integer(node)]
    graph = graph.replacing(replace(node, op=replace(node.op, integer=None)) for node in layers)
    runner = export.OnnxRunner(export.to_onnx(graph))
    assert graphs.relative_error(runner, graph)[1] < 2e-5
