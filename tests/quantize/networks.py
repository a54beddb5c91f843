"""Small float graphs with seeded weights, and what is needed to judge their quantization."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ldrdeploy.graph import Graph, Node, Shape, ops, reference
from ldrdeploy.quantize import Constraints

SIDE = 32
LINEAR, RELU, RELU6 = (-math.inf, math.inf), (0.0, math.inf), (0.0, 6.0)

NATIVE = Constraints(own_arithmetic=True)
OPENVINO = Constraints(saturating_pairs=True)
CORE_ML = Constraints(activations="per_tensor", zero_points="symmetric", half_precision_scales=True)
WEIGHTS_ONLY = Constraints(activations="float", half_precision_scales=True)
TARGETS = {"native": NATIVE, "openvino": OPENVINO, "core ml": CORE_ML, "weights": WEIGHTS_ONLY}


def pictures(count, seed=0, side=SIDE):
    """Smooth patches of colour with some grain."""
    random = np.random.default_rng(seed)
    patches = random.uniform(0, 255, (count, 4, 4, 3))
    smooth = np.array([cv2.resize(patch, (side, side)) for patch in patches])
    return list((smooth + random.normal(0, 8, smooth.shape)).clip(0, 255).astype(np.uint8))


def frames(graph, count, seed=0):
    return pictures(count, seed, graph.input.shape.width)


def error(graph, source, count=24, constraints=NATIVE):
    """The mean distance from the source's first output, on frames that calibration never sees."""
    name = next(iter(source.outputs))
    if not constraints.own_arithmetic:
        for node in graph.nodes:
            graph = (
                edited(graph, node.name, integer=None) if isinstance(node.op, ops.Conv) else graph
            )
    return np.mean(
        [
            np.abs(reference.outputs(graph, rgb)[name] - reference.outputs(source, rgb)[name])
            for rgb in frames(source, count, seed=99)
        ]
    )


def edited(graph, name, **changes):
    return graph.replacing([replace(graph[name], op=replace(graph[name].op, **changes))])


class Builder:
    """Scales each convolution on one picture, as batch norm would."""

    def __init__(self, seed=0, mean=(0.0, 0.0, 0.0), side=SIDE):
        self.random = np.random.default_rng(seed)
        image = Node("image", ops.Input(mean), (), Shape(3, side, side))
        self.nodes = {"image": image}
        self.values = {"image": reference.read_image(image, pictures(1, seed, side)[0])}

    def add(self, name, op, *inputs, shape=None):
        shape = Shape(*(shape or self.nodes[inputs[0]].shape))
        self.nodes[name] = Node(name, op, inputs, shape)
        values = [self.values[source] for source in inputs]
        self.values[name] = reference.compute(op, values, shape).astype(np.float32)
        return name

    def conv(self, name, source, channels, bounds=RELU6, *residual, kernel=1, stride=1, groups=1):
        inputs, side, _ = self.nodes[source].shape
        side, pad = -(-side // stride), kernel // 2
        weight = self.random.normal(size=(channels, inputs // groups, kernel, kernel))
        conv = ops.Conv(weight, np.zeros(channels), (stride, stride), (pad,) * 4, groups=groups)
        sums = reference.compute(conv, [self.values[source]], Shape(channels, side, side))
        spread = sums.std((1, 2))
        gain = 1 / np.maximum(spread, spread.mean()) if side > 1 else np.full(channels, 1 / inputs)
        bias = self.random.uniform(0, 1, channels) - gain * sums.mean((1, 2))
        weight, bias = np.float32(weight * gain[:, None, None, None]), np.float32(bias)
        conv = replace(conv, weight=weight, bias=bias, low=bounds[0], high=bounds[1])
        return self.add(name, conv, source, *residual, shape=(channels, side, side))

    def block(self, name, source, wide, channels, stride=1):
        expanded = self.conv(f"{name}.expand", source, wide)
        filtered = self.conv(f"{name}.filter", expanded, wide, kernel=3, stride=stride, groups=wide)
        residual = [source] * (stride == 1 and self.nodes[source].shape.channels == channels)
        return self.conv(f"{name}.project", filtered, channels, LINEAR, *residual)

    def with_head(self, source):
        shape = (self.nodes[source].shape.channels, 1, 1)
        pooled = self.add("pooled", ops.Reduce("mean", (1, 2)), source, shape=shape)
        for name, channels in (("corners", 8), ("scores", 2)):
            self.conv(name, pooled, channels, LINEAR)
        graph = Graph(tuple(self.nodes.values()), {"corners": "corners", "scores": "scores"}, (2,))
        square = np.float32([0.2, 0.2, 0.2, 0.8, 0.8, 0.8, 0.8, 0.2])
        for name, wanted in (("corners", square), ("scores", np.float32([-3, 3]))):
            bias = graph[name].op.bias + wanted - self.values[name].ravel()
            graph = edited(graph, name, bias=bias)
        return graph


def localizer(seed=0, mean=(0.0, 0.0, 0.0)):
    build = Builder(seed, mean)
    tensor = build.conv("stem", "image", 16, kernel=3, stride=2)
    tensor = build.block("a", tensor, 32, 8, stride=2)
    tensor = build.block("b", tensor, 32, 8)
    tensor = build.block("c", tensor, 48, 12, stride=2)
    tensor = build.block("d", tensor, 48, 12)
    return build.with_head(build.conv("last", tensor, 64))


def segmenter():
    """A U-Net, in which a signed tensor is joined to one that is not."""
    build, half = Builder(side=16), (8, 8, 8)
    skip = build.conv("down", "image", 8, RELU, kernel=3)
    pooled = build.add("pool", ops.Pool("max", (2, 2), (2, 2)), skip, shape=half)
    bottom = build.conv("bottom", pooled, 8, RELU6, kernel=3)
    blocks = build.conv("blocks", bottom, 16, LINEAR)
    spread = build.add("spread", ops.DepthToSpace(2), blocks, shape=(4, 16, 16))
    larger = build.add("larger", ops.Resize("nearest"), bottom, shape=(8, 16, 16))
    part = build.add("part", ops.Slice((2, 0, 0)), larger, shape=(4, 16, 16))
    joined = build.add("joined", ops.Concat(0), skip, spread, part, shape=(16, 16, 16))
    logits = build.conv("logits", build.conv("up", joined, 8, RELU, kernel=3), 1, LINEAR)
    build.add("mask", ops.Unary("sigmoid"), logits)
    return Graph(tuple(build.nodes.values()), {"mask": "mask"})


def assorted():
    """A localizer with a fractional mean, and one of every kind of operator."""
    build = Builder(mean=(123.675, 116.28, 103.53), side=16)
    padded = build.add("pad", ops.Pad((1, 1, 1, 1), "reflect"), "image", shape=(3, 18, 18))
    stem = build.add("silu", ops.Unary("silu"), build.conv("stem", padded, 8, LINEAR, kernel=3))
    pooled = build.add("squeeze", ops.Reduce("max", (1, 2)), stem, shape=(8, 1, 1))
    gate = build.add("gate", ops.Unary("sigmoid"), build.conv("excite", pooled, 8, LINEAR))
    gated = build.add("gated", ops.Binary("mul"), stem, gate)
    small = build.add(
        "mean", ops.Pool("mean", (3, 3), (2, 2), (1, 1, 1, 1)), gated, shape=(8, 9, 9)
    )
    grouped = build.conv("grouped", small, 8, (-1.0, 1.0), kernel=3, groups=2)
    large = build.add("resize", ops.Resize("linear"), grouped, shape=(8, 18, 18))
    merged = build.conv("merged", gated, 8, RELU6, large, kernel=5, groups=8)
    turned = build.add("turned", ops.Transpose((0, 2, 1)), merged)
    clipped = build.add("clip", ops.Clip(0.5, 3.0), build.conv("lifted", turned, 8, (0.25, 4.0)))
    heat = build.add("softmax", ops.Softmax(2), build.conv("heat", clipped, 4, LINEAR))
    peak = build.add("peak", ops.Pool("max", (2, 2), (2, 2)), heat, shape=(4, 9, 9))
    return build.with_head(build.add("flat", ops.Reshape(), peak, shape=(36, 3, 3)))
