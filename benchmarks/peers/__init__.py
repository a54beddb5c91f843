"""Other runtimes, each in every configuration that can be its fastest."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.peers import forms, litert, ncnn, onnxruntime, openvino, tflite
from benchmarks.peers.forms import Form
from benchmarks.timing import Contender, interleave, relative_error
from benchmarks.workload import Workload


class Peer(NamedTuple):
    contender: Contender
    error: float


def load_all(work: Workload, runtime: str = "") -> tuple[dict[str, Peer], dict[str, str]]:
    """The configurations of `runtime`, or of all: those that run, and why the others do not."""
    peers, failures = {}, {}
    for name, form, load in _configurations(work):
        if name.startswith(runtime):
            try:
                contender = load()
                peers[name] = Peer(contender, _error(contender, form))
            except Exception as error:  # Each runtime and each quantizer has its own kinds.
                failures[name] = " ".join(f"{type(error).__name__}: {error}".split())
    return peers, failures


def fastest(work: Workload) -> tuple[str, Contender]:
    peers, _ = load_all(work)
    times = interleave({name: peer.contender.run for name, peer in peers.items()}, rounds=5)
    name = min(times, key=lambda name: np.median(times[name]))
    return name, peers[name].contender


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
        "OpenVINO, default, uint8 input": lambda: openvino.load_for_pixels(pruned.path, pruned),
        "OpenVINO, NNCF INT8": lambda: openvino.load(pruned.nncf, pruned.feed),
        "OpenVINO, NNCF INT8, uint8 input": lambda: openvino.load_for_pixels(pruned.nncf, pruned),
        "OpenVINO, QDQ INT8": lambda: openvino.load(pruned.qdq, pruned.feed),
        "OpenVINO, QDQ INT8, uint8 input": lambda: openvino.load(*pruned.qdq_of_bytes),
        "OpenVINO, QDQ INT8, ppp": lambda: openvino.load_for_pixels(pruned.qdq, pruned),
        "OpenVINO, QDQ INT8, f32": lambda: openvino.load(
            *pruned.qdq_of_bytes, INFERENCE_PRECISION_HINT="f32"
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
