"""Other runtimes, each in every configuration that can be its fastest."""

import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout

from benchmarks import older_cpu
from benchmarks.peers import forms, litert, ncnn, onnxruntime, openvino, tflite
from benchmarks.peers.field import WRONG, Field
from benchmarks.peers.forms import Form
from benchmarks.timing import Contender, interleave, relative_error
from benchmarks.workload import Workload


def load_all(work: Workload, runtime: str = "") -> Field:
    """The configurations of `runtime`, or of all, each checked against its float model."""
    field = Field()
    for name, form, load in _configurations(work):
        if name.startswith(runtime):
            try:
                with redirect_stdout(sys.stderr):
                    contender = load()
                older_cpu.check_held(contender.run)
                field.errors[name], field.contenders[name] = _error(contender, form), contender
            except Exception as error:  # Each runtime and each quantizer has its own kinds.
                field.failures[name] = " ".join(f"{type(error).__name__}: {error}".split())
    return field


def fastest(work: Workload) -> tuple[str, Contender]:
    field = load_all(work)
    name = field.ranked(interleave(field.calls, rounds=5))[0]
    return name, field.contenders[name]


def checked_litert_model(work: Workload) -> bytes:
    """An INT8 .tflite file of the pruned graph, which is first run on this host to check it."""
    form = forms.pruned(work)
    model = litert.quantize(work.graph, form)
    if _error(litert.load(model, form), form) >= WRONG:
        print("**LiteRT's INT8 file does not match the float model.**\n")
    return model


def _configurations(work: Workload) -> Iterator[tuple[str, Form, Callable[[], Contender]]]:
    graph, source, pruned = work.graph, forms.exported(work), forms.pruned(work)
    as_exported = {
        "OpenVINO, default": lambda: openvino.load(source.path, source.feed),
        "OpenVINO, NNCF INT8": lambda: openvino.load(source.nncf, source.feed),
        "OpenVINO, QDQ INT8": lambda: openvino.load(source.qdq, source.feed),
        "ONNX Runtime, QDQ INT8": lambda: onnxruntime.load(source.qdq, source.feed),
    }
    on_pruned = {
        "OpenVINO, fp32": lambda: openvino.load(
            pruned.path, pruned.feed, INFERENCE_PRECISION_HINT="f32"
        ),
        "OpenVINO, default": lambda: openvino.load(pruned.path, pruned.feed),
        "OpenVINO, default, uint8 preprocessing": lambda: openvino.load_for_pixels(
            pruned.path, pruned
        ),
        "OpenVINO, NNCF INT8": lambda: openvino.load(pruned.nncf, pruned.feed),
        "OpenVINO, NNCF INT8, uint8 preprocessing": lambda: openvino.load_for_pixels(
            pruned.nncf, pruned
        ),
        "OpenVINO, QDQ INT8": lambda: openvino.load(pruned.qdq, pruned.feed),
        "OpenVINO, QDQ INT8, uint8 input": lambda: openvino.load(*pruned.qdq_of_bytes),
        "OpenVINO, QDQ INT8, uint8 preprocessing": lambda: openvino.load_for_pixels(
            pruned.qdq, pruned
        ),
        "ONNX Runtime, fp32": lambda: onnxruntime.load(pruned.path, pruned.feed),
        "ONNX Runtime, QDQ INT8, uint8 input": lambda: onnxruntime.load(*pruned.qdq_of_bytes),
        "LiteRT, fp32": lambda: litert.load(tflite.write(graph), pruned),
        "LiteRT, INT8, int8 input": lambda: litert.load(litert.quantize(graph, pruned), pruned),
        "ncnn, fp32": lambda: ncnn.load(graph, pruned),
        "ncnn, bf16": lambda: ncnn.load(graph, pruned, bf16=True),
        "ncnn, INT8": lambda: ncnn.load(graph, pruned, int8=True),
    }
    for form, loaders in ((pruned, on_pruned), (source, as_exported)):
        for name, load in loaders.items():
            yield f"{name}, {form.name}", form, load


def _error(contender: Contender, form: Form) -> float:
    """Of the first output; a constant class score would have no spread to compare with."""
    found = [contender.infer(rgb)[0] for rgb in form.frames]
    return relative_error(found, [outputs[0] for outputs in form.expected])
