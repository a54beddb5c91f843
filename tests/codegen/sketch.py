"""Random graphs that try many cases at once: each case is a branch that ends in `scores`."""

import math

import numpy as np

from ldrdeploy.graph import Graph, Node, Quantization, Shape, arithmetic, ops, reference

SIDES = (21, 53)


class Sketch:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        mean = self.random.integers(0, 256, 3).astype(np.uint8)
        form = Quantization(np.ones(3, np.float32), mean)
        self.image = Node("image", ops.Input(tuple(map(float, mean))), (), Shape(3, *SIDES), form)
        self.nodes = [self.image]
        self.cases = {}

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def form(self, channels):
        scale = self.random.uniform(0.01, 0.04, channels).astype(np.float32)
        return Quantization(scale, self.random.integers(0, 256, channels).astype(np.uint8))

    def add(self, op, inputs, shape=None, form=None):
        names = tuple(node.name for node in inputs)
        shape = Shape(*(shape or inputs[0].shape))
        self.nodes.append(Node(f"n{len(self.nodes)}", op, names, shape, form))
        return self.nodes[-1]

    def constant(self, shape):
        return self.add(ops.Constant(self.random.normal(size=shape).astype(np.float32)), [], shape)

    def tensor(self, channels=None, height=None, width=None, quantized=True):
        """Random values in a stored tensor of the given or a random shape."""
        height, width = height or self.between(1, 9), width or self.between(1, 19)
        shape = (channels or self.between(1, 40), height, width)
        form = self.form(shape[0]) if quantized else None
        return self.add(ops.Clip(), [self.constant(shape)], shape, form)

    def stored(self, values, zero_point=None):
        """A tensor that holds exactly these bytes."""
        form = self.form(len(values))
        if zero_point is not None:
            form.zero_point[:] = zero_point
        real = (values - form.zero_point[:, None, None].astype(int)) * form.scale[:, None, None]
        constant = self.add(ops.Constant(real.astype(np.float32)), [], values.shape)
        return self.add(ops.Clip(), [constant], form=form)

    def window(self, source, kernel, strides, dilations=(1, 1), pads=None):
        """Padding, random unless given, and the output size that it leads to."""
        spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
        pads = list(pads or (self.between(0, span - 1) for span in spans * 2))
        size = []
        for axis, (span, stride) in enumerate(zip(spans, strides, strict=True)):
            room = source.shape[axis + 1] + pads[axis] + pads[axis + 2]
            pads[axis + 2] += max(span - room, 0)
            size.append((max(room, span) - span) // stride + 1)
        return tuple(pads), size

    def conv(
        self,
        source,
        channels,
        kernel=(1, 1),
        strides=(1, 1),
        dilations=(1, 1),
        *,
        groups=1,
        pads=None,
        integer=True,
        quantized=True,
        residual=False,
        extreme=False,
        whole=None,
        shift=None,
    ):
        pads, size = self.window(source, kernel, strides, dilations, pads)
        inputs = [source, self.tensor(channels, *size)] if residual is True else [source]
        inputs += [residual] if isinstance(residual, Node) else []
        if whole is None:
            # Smaller weights let kernels add more products in 16 bits.
            largest = 127 if extreme else self.pick(127, 63, 51, 31, 16)
            filters = (channels, source.shape[0] // groups, *kernel)
            whole = self.random.integers(-largest, largest + 1, filters)
            whole = np.where(whole < 0, -largest, largest) if extreme else whole
        spread = round(47 * np.abs(whole).max() * math.sqrt(whole[0].size))
        form = self.form(channels) if quantized else None
        step = self.random.uniform(0.5, 2, channels).astype(np.float32) / np.float32(spread)
        if shift is None:
            shift = self.between(0, 1) + max(0, round(math.log2(spread)) - 13)
        if form and integer:
            residual_scale = inputs[1].quantization.scale if residual else None
            step, scale = arithmetic.representable(step, form.scale, shift, residual_scale)
            form = Quantization(scale, form.zero_point)
        bias = self.random.integers(-spread, spread, channels).astype(np.int32)
        integers = ops.IntegerWeights(whole.astype(np.int8), bias, step, shift) if integer else None
        weight = (whole * step[:, None, None, None] * 40).astype(np.float32)
        limits = (-math.inf, math.inf) if form else self.pick((0.0, 1.5), (-math.inf, math.inf))
        bias = (bias * step).astype(np.float32)
        op = ops.Conv(weight, bias, strides, pads, dilations, groups, *limits, integers)
        return self.add(op, inputs, (channels, *size), form)

    def check(self, name, node):
        self.cases[f"{name} {len(self.cases)} {tuple(node.shape)}"] = node

    def graph(self):
        flat = [
            self.add(ops.Reshape(), [node], (math.prod(node.shape), 1, 1))
            for node in self.cases.values()
        ]
        scores = self.add(ops.Concat(0), flat, (sum(node.shape[0] for node in flat), 1, 1))
        corners = self.constant((8, 1, 1))
        return Graph(tuple(self.nodes), {"corners": corners.name, "scores": scores.name})

    def frame(self):
        return self.random.integers(0, 256, (*SIDES, 3), np.uint8)

    def by_case(self, scores):
        ends = np.cumsum([math.prod(node.shape) for node in self.cases.values()])
        return dict(zip(self.cases, np.split(scores, ends[:-1]), strict=True))

    def expected(self, graph, frame):
        return self.by_case(reference.outputs(graph, frame)["scores"])
