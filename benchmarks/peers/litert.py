"""LiteRT with XNNPACK on one thread, on a file that its own calibrator quantizes."""

import numpy as np
from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from benchmarks.peers import tflite
from benchmarks.peers.forms import Form
from benchmarks.timing import Contender
from ldrdeploy.graph import Graph


def quantize(graph: Graph, form: Form) -> bytes:
    """Full INT8 with per-channel weights, as the converter of TensorFlow does it."""
    model = tflite.write(graph)  # The calibrator does not keep it alive.
    calibrator = CalibrationWrapper(model, [], [])
    calibrator.Prepare()
    for rgb in form.frames:
        calibrator.FeedTensor([form.feed_pixels(rgb)])
    int8, int32, float32 = (np.dtype(kind).num for kind in (np.int8, np.int32, np.float32))
    return calibrator.QuantizeModel(int8, float32, True, int8, int32, False, False)


def load(model: bytes, form: Form) -> Contender:
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    (image,), outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def infer(rgb: NDArray[np.uint8]) -> list[NDArray[np.floating]]:
        batch = form.feed_pixels(rgb)
        scale, zero = image["quantization"]
        if scale:
            batch = (np.rint(batch / scale) + zero).clip(-128, 127).astype(np.int8)
        interpreter.set_tensor(image["index"], batch)
        interpreter.invoke()
        tensors = (interpreter.get_tensor(output["index"]) for output in outputs)
        return [one.transpose(0, 3, 1, 2) if one.ndim == 4 else one for one in tensors]

    return Contender(interpreter.invoke, infer)
