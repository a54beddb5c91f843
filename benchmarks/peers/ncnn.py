"""ncnn on one thread. Its wheel has no converter, so the graph is written in its format here.

The INT8 form is what `ncnn2int8` writes: a scale per filter and per input, and requantization
fused into a convolution that only convolutions read.
"""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import ncnn
import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.peers.forms import Form
from benchmarks.timing import Contender
from ldrdeploy.graph import Graph, Node, ops

Layer = tuple[str, dict[int, object], list[ArrayLike]]
"""Its type, its parameters by ncnn's numbers, and its weights."""

_UNARY = {"sigmoid": "Sigmoid", "silu": "Swish", "tanh": "TanH", "gelu": "GELU"}
_UNARY_OPERATIONS = {"abs": 0, "sqrt": 5, "exp": 7, "log": 8}
_ORDERS = ((0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0))
"""Each order of channels, height and width, by its number in a Permute layer."""
_BINARY = ("add", "sub", "mul", "div", "max", "min")
_REDUCTIONS = {"sum": 0, "mean": 3, "max": 4, "min": 5}
_FLOAT_WEIGHTS = [0.0]
_ARRAY = -23300
_LINEAR = (-math.inf, math.inf)


def load(graph: Graph, form: Form, int8: bool = False, bf16: bool = False) -> Contender:
    peaks = _peaks(graph, form) if int8 else {}
    return _load(graph, form, peaks, list(graph.outputs.values()), bf16)


def _peaks(graph: Graph, form: Form) -> dict[str, float]:
    """The largest magnitude of each tensor that a convolution reads."""
    names = [node.inputs[0] for node in graph.nodes if isinstance(node.op, ops.Conv)]
    infer = _load(graph, form, {}, names, bf16=False).infer
    peaks = np.max([[abs(tensor).max() for tensor in infer(rgb)] for rgb in form.frames], axis=0)
    return dict(zip(names, peaks, strict=True))


def _load(
    graph: Graph, form: Form, peaks: Mapping[str, float], outputs: list[str], bf16: bool
) -> Contender:
    net, stem = ncnn.Net(), form.path.with_name("ncnn")
    net.opt.num_threads, net.opt.use_vulkan_compute, net.opt.use_bf16_storage = 1, False, bf16
    blobs = _write(graph, peaks, outputs, stem)
    if net.load_param(f"{stem}.param") or net.load_model(f"{stem}.bin"):
        raise RuntimeError("ncnn refused the model")
    _, height, width = graph.input.shape
    image = ncnn.Mat(width, height, 3)

    def run() -> list[ncnn.Mat]:
        extractor = net.create_extractor()
        extractor.input(0, image)
        return [extractor.extract(name)[1] for name in blobs]

    def infer(rgb: NDArray[np.uint8]) -> list[NDArray[np.floating]]:
        image.numpy()[...] = form.feed(rgb)[0]
        return [np.array(result) for result in run()]

    return Contender(run, infer)


def _write(graph: Graph, peaks: Mapping[str, float], outputs: list[str], stem: Path) -> list[str]:
    """Return the blobs of `outputs`. A blob has one reader, so a Split serves several."""
    lines, weights, blobs = [], [], []
    uses = Counter([*outputs, *(name for node in graph.nodes for name in node.inputs)])
    unread: dict[str, list[str]] = {}

    def add(layer: Layer, inputs: list[str], count: int = 1) -> list[str]:
        kind, parameters, arrays = layer
        tops = [f"blob{len(blobs) + number}" for number in range(count)]
        settings = [f"{key}={value}" for key, value in parameters.items()]
        lines.append(f"{kind} {tops[0]} {len(inputs)} {count} {' '.join(inputs + tops + settings)}")
        weights.extend(np.asarray(array, np.float32).tobytes() for array in arrays)
        blobs.extend(tops)
        return tops

    for node in graph.nodes:
        inputs = [unread[name].pop() for name in node.inputs]
        if isinstance(node.op, ops.Conv):
            tops = add(_convolution(graph, node, node.op, peaks), inputs[:1])
            if inputs[1:]:
                tops = add(("BinaryOp", {}, []), tops + inputs[1:])
                if (node.op.low, node.op.high) != _LINEAR:
                    tops = add(_clip(node.op), tops)
        elif isinstance(node.op, ops.MatMul):
            if node.op.transposed[0]:
                inputs[:1] = add(("Permute", {0: _ORDERS.index((0, 2, 1))}, []), inputs[:1])
            tops = add(("MatMul", {0: int(node.op.transposed[1])}, []), inputs)
        else:
            tops = add(_layer(node), inputs)
        count = uses[node.name]
        unread[node.name] = add(("Split", {}, []), tops, count) if count > 1 else tops
    header = f"7767517\n{len(lines)} {len(blobs)}\n"
    stem.with_suffix(".param").write_text(header + "\n".join(lines) + "\n", encoding="ascii")
    stem.with_suffix(".bin").write_bytes(b"".join(weights))
    return [unread[name].pop() for name in outputs]


def _layer(node: Node) -> Layer:
    channels, height, width = node.shape
    match op := node.op:
        case ops.Input():
            return "Input", {}, []
        case ops.Constant():
            return "MemoryData", {0: width, 1: height, 2: channels}, [op.value]
        case ops.Pool(pads=(0, 0, 0, 0)):
            window = dict(zip((11, 1, 12, 2), op.kernel + op.strides, strict=True))
            return "Pooling", {0: int(op.kind == "mean"), 5: 1, **window}, []
        case ops.Reduce(kind="mean", axes=(1, 2)):
            return "Pooling", {0: 1, 4: 1}, []
        case ops.Reduce():
            axes = ",".join(map(str, (len(op.axes), *op.axes)))
            return "Reduction", {0: _REDUCTIONS[op.kind], 1: 0, _ARRAY - 3: axes, 4: 1, 5: 1}, []
        case ops.Resize():
            mode, corners = 1 + (op.mode == "linear"), int(op.coordinates == "align_corners")
            return "Interp", {0: mode, 3: height, 4: width, 6: corners}, []
        case ops.DepthToSpace():
            return "PixelShuffle", {0: op.block, 1: 1}, []
        case ops.Unary(kind="hard_swish"):
            return "HardSwish", {0: 1 / 6, 1: 0.5}, []
        case ops.Unary() if op.kind in _UNARY:
            return _UNARY[op.kind], {}, []
        case ops.Unary() if op.kind in _UNARY_OPERATIONS:
            return "UnaryOp", {0: _UNARY_OPERATIONS[op.kind]}, []
        case ops.Transpose():
            return "Permute", {0: _ORDERS.index(op.order)}, []
        case ops.Binary():
            return "BinaryOp", {0: _BINARY.index(op.kind)}, []
        case ops.Clip():
            return _clip(op)
        case ops.Softmax():
            return "Softmax", {0: op.axis, 1: 1}, []
        case ops.Concat():
            return "Concat", {0: op.axis}, []
        case ops.Reshape():
            return "Reshape", {0: width, 1: height, 2: channels}, []
    raise NotImplementedError(f"this benchmark cannot write {op} for ncnn")


def _convolution(graph: Graph, node: Node, conv: ops.Conv, peaks: Mapping[str, float]) -> Layer:
    geometry = conv.kernel + conv.dilations + conv.strides + conv.pads
    parameters: dict[int, object] = {0: len(conv.weight), 5: 1, 6: conv.weight.size}
    parameters |= zip((11, 1, 12, 2, 13, 3, 14, 4, 16, 15), geometry, strict=True)
    arrays: list[ArrayLike] = [_FLOAT_WEIGHTS, conv.weight, conv.bias]
    alone, dense = len(node.inputs) == 1, graph[node.inputs[0]].shape[1:] == conv.kernel == (1, 1)
    if alone and (conv.low, conv.high) == (0, math.inf):
        parameters[9] = 1
    elif alone and (conv.low, conv.high) != _LINEAR:
        parameters |= {9: 3, _ARRAY - 10: "2,{},{}".format(*_clip(conv)[1].values())}
    if peaks:
        filters = abs(conv.weight).reshape(conv.groups if conv.groups > 1 else len(conv.weight), -1)
        arrays += [127 / filters.max(axis=1).clip(1e-12), 127 / peaks[node.inputs[0]]]
        takers = [
            isinstance(r.op, ops.Conv) and r.inputs[0] == node.name
            for r in graph.readers(node.name)
        ]
        parameters[8] = 1
        if alone and takers and all(takers) and not dense:
            parameters[8] = 101
            arrays.append(127 / peaks[node.name])
    if conv.groups > 1:
        return "ConvolutionDepthWise", parameters | {7: conv.groups}, arrays
    if dense:
        shared = {key: parameters[key] for key in (0, 8, 9, _ARRAY - 10) if key in parameters}
        return "InnerProduct", shared | {1: 1, 2: conv.weight.size}, arrays
    return "Convolution", parameters, arrays


def _clip(op: ops.Conv | ops.Clip) -> Layer:
    return "Clip", {0: f"{max(op.low, -3e38):e}", 1: f"{min(op.high, 3e38):e}"}, []
