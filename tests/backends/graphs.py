"""Small graphs around each operator, and a plain quantizer that can make any mix of precisions."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Graph, Node, Quantization, Shape, ops, reference
from ldrdeploy.quantize import Calibration

WIDTH, HEIGHT = 16, 12


class Sketch:
    """A graph under construction."""

    def __init__(self, seed=0, mean=(0, 0, 0), size=(WIDTH, HEIGHT)):
        self.random = np.random.default_rng(seed)
        self.nodes = [Node("image", ops.Input(mean), (), Shape(3, size[1], size[0]))]
        self.image = self.nodes[0]

    def add(self, op, *inputs, shape=None):
        names = tuple(node.name for node in inputs)
        self.nodes.append(Node(f"n{len(self.nodes)}", op, names, Shape(*shape or inputs[0].shape)))
        return self.nodes[-1]

    def conv(self, source, channels, kernel=(1, 1), *residual, **options):
        groups = options.get("groups", 1)
        weight = self.random.normal(size=(channels, source.shape.channels // groups, *kernel))
        weight /= np.sqrt(weight[0].size) * (100 if source is self.image else 1)
        bias = self.random.normal(0.3, 0.3, channels)
        conv = ops.Conv(weight.astype(np.float32), bias.astype(np.float32), **options)
        size = [
            (source.shape[1 + axis] + conv.pads[axis] + conv.pads[2 + axis] - reach - 1) // stride
            + 1
            for axis, stride in enumerate(conv.strides)
            for reach in [conv.dilations[axis] * (kernel[axis] - 1)]
        ]
        return self.add(conv, source, *residual, shape=(channels, *size))

    def constant(self, *shape):
        value = self.random.uniform(0.5, 2, shape).astype(np.float32)
        return self.add(ops.Constant(value), shape=shape)

    def graph(self, result):
        return Graph(tuple(self.nodes), {"corners": result.name})


def _simple(op, shape=None):
    return lambda sketch, x: sketch.add(op, x, shape=shape)


def _of_positive(kind):
    return lambda s, x: s.add(ops.Unary(kind), s.add(ops.Clip(0.5), x))


def _binary(kind):
    return lambda s, x: s.add(ops.Binary(kind), x, s.add(ops.Clip(1.0), s.conv(x, 8)))


def _squeeze_excite(s, x):
    pooled = s.add(ops.Reduce("mean", (1, 2)), x, shape=(8, 1, 1))
    return s.add(
        ops.Binary("mul"), s.add(ops.Unary("sigmoid"), s.conv(pooled, 8)), x, shape=x.shape
    )


def _product(left, right):
    def build(s, x):
        other = s.add(
            ops.Reshape(), s.conv(x, 8), shape=(8, 12, 16) if left != right else (8, 16, 12)
        )
        side, depth = (16, 12) if left else (12, 16)
        return s.add(ops.MatMul(depth, (left, right)), x, other, shape=(8, side, side))

    return build


def _tempered(s, x):
    """The scores are as wide as there are heads, so a scale on the wrong axis would still fit."""
    other = s.add(ops.Slice((0, 0, 0)), x, shape=(8, 8, 16))
    scores = s.add(ops.MatMul(16, (False, True)), x, other, shape=(8, 12, 8))
    return s.add(ops.Softmax(2), s.add(ops.Binary("mul"), scores, s.constant(8, 1, 1)))


def _attention(s, x):
    """Two heads, between a layer normalisation and a residual."""
    mean = ops.Reduce("mean", (0,))
    centred = s.add(ops.Binary("sub"), x, s.add(mean, x, shape=(1, 12, 16)))
    variance = s.add(mean, s.add(ops.Binary("mul"), centred, centred), shape=(1, 12, 16))
    spread = s.add(ops.Unary("sqrt"), s.add(ops.Binary("add"), variance, s.constant(1, 1, 1)))
    normal = s.add(ops.Binary("div"), centred, spread)
    q, k, v = (s.add(ops.Reshape(), s.conv(normal, 8), shape=(2, 4, 192)) for _ in range(3))
    scores = s.add(ops.MatMul(4, (True, False)), q, k, shape=(2, 192, 192))
    mixed = s.add(ops.MatMul(192, (False, True)), v, s.add(ops.Softmax(2), scores))
    return s.conv(s.add(ops.Reshape(), mixed, shape=x.shape), 8, (1, 1), x)


_UNARY = "abs exp erf tanh sigmoid silu hard_swish gelu".split()  # noqa: SIM905
OPERATORS = {
    "conv": lambda s, x: s.conv(x, 5, (3, 2), strides=(2, 1), pads=(1, 0, 2, 1), low=0, high=6),
    "dilated depthwise": lambda s, x: s.conv(
        x, 8, (5, 5), groups=8, dilations=(2, 2), pads=(4, 4, 4, 4), low=0
    ),
    "grouped": lambda s, x: s.conv(x, 12, (3, 3), groups=2, pads=(1, 1, 1, 1), low=0, high=1.5),
    "residual": lambda s, x: s.conv(s.conv(x, 24, low=0, high=6), 8, (1, 1), x),
    "residual of its input": lambda s, x: s.conv(x, 8, (3, 3), x, pads=(1, 1, 1, 1), low=0),
    "max pool": _simple(ops.Pool("max", (3, 2), (2, 2), (1, 0, 1, 1)), (8, 6, 8)),
    "mean pool": _simple(ops.Pool("mean", (3, 3), (2, 1), (0, 1, 1, 1)), (8, 6, 16)),
    "mean": _simple(ops.Reduce("mean", (1, 2)), (8, 1, 1)),
    "sum": _simple(ops.Reduce("sum", (0,)), (1, 12, 16)),
    "max": _simple(ops.Reduce("max", (1,)), (8, 1, 16)),
    "min": _simple(ops.Reduce("min", (0, 2)), (1, 12, 1)),
    "nearest x2": _simple(ops.Resize("nearest", "asymmetric"), (8, 24, 32)),
    "nearest half-pixel x2": _simple(ops.Resize("nearest", "half_pixel"), (8, 24, 32)),
    "nearest ceil": _simple(ops.Resize("nearest", "asymmetric", "ceil"), (8, 17, 10)),
    "nearest ties": _simple(ops.Resize("nearest", "half_pixel", "round_prefer_floor"), (8, 6, 8)),
    "linear x2": _simple(ops.Resize("linear"), (8, 24, 48)),
    "linear aligned x2": _simple(ops.Resize("linear", "align_corners"), (8, 24, 32)),
    "linear asymmetric": _simple(ops.Resize("linear", "asymmetric"), (8, 24, 32)),
    "linear shrinking": _simple(ops.Resize("linear"), (8, 5, 21)),
    "linear to one row": _simple(ops.Resize("linear"), (8, 1, 4)),
    "depth to space": _simple(ops.DepthToSpace(2), (2, 24, 32)),
    **{kind: _simple(ops.Unary(kind)) for kind in _UNARY},
    **{kind: _of_positive(kind) for kind in ("sqrt", "log")},
    **{f"binary {kind}": _binary(kind) for kind in ("add", "sub", "mul", "div", "min", "max")},
    "reciprocal": lambda s, x: s.add(
        ops.Binary("div"),
        s.add(ops.Constant(np.ones((1, 1, 1), np.float32)), shape=(1, 1, 1)),
        s.add(ops.Unary("exp"), x),
        shape=x.shape,
    ),
    "constant map": lambda s, x: s.add(ops.Binary("mul"), x, s.constant(1, 12, 16)),
    "squeeze-excite": _squeeze_excite,
    **{f"product {a} {b}": _product(a, b) for a in (False, True) for b in (False, True)},
    "product with a shared constant": lambda s, x: s.add(
        ops.MatMul(12), s.constant(1, 5, 12), x, shape=(8, 5, 16)
    ),
    "attention": _attention,
    "product with a temperature for each head": _tempered,
    "clip": _simple(ops.Clip(-0.5, 1.25)),
    **{f"softmax {axis}": _simple(ops.Softmax(axis)) for axis in range(3)},
    "concat": lambda s, x: s.add(
        ops.Concat(0), x, s.conv(x, 3, low=0), s.constant(1, 12, 16), shape=(12, 12, 16)
    ),
    "concat rows": lambda s, x: s.add(ops.Concat(1), x, s.conv(x, 8), shape=(8, 24, 16)),
    "slice": _simple(ops.Slice((1, 2, 0), (2, 1, 3)), (4, 7, 6)),
    **{
        f"pad {mode}": _simple(ops.Pad((1, 2, 0, 3), mode, 0.75), (8, 13, 21))
        for mode in ("constant", "edge", "reflect")
    },
    "transpose": _simple(ops.Transpose((2, 0, 1)), (16, 8, 12)),
    "reshape": _simple(ops.Reshape(), (4, 48, 8)),
}


def around(operator, seed=0, mean=(0, 0, 0)):
    """image -> padded convolution -> the operator -> convolution."""
    sketch = Sketch(seed, mean)
    stem = sketch.conv(sketch.image, 8, (3, 3), pads=(1, 1, 1, 1))
    return sketch.graph(sketch.conv(OPERATORS[operator](sketch, stem), 4))


def localizer(class_heads=(2,), seed=0):
    """A corner model in miniature, whose outputs follow every pixel."""
    sketch = Sketch(seed, size=(32, 24))
    padded = {"pads": (1, 1, 1, 1), "low": 0, "high": 6}
    x = sketch.conv(sketch.conv(sketch.image, 16, (3, 3), strides=(2, 2), **padded), 8)
    for _ in range(2):
        wide = sketch.conv(sketch.conv(x, 48, low=0, high=6), 48, (3, 3), groups=48, **padded)
        x = sketch.conv(wide, 8, (1, 1), x)
    features = sketch.conv(x, 64, low=0, high=6)
    pooled = sketch.add(ops.Reduce("mean", (1, 2)), features, shape=(64, 1, 1))
    outputs = {"corners": sketch.conv(pooled, 8).name}
    if class_heads:
        outputs["scores"] = sketch.conv(pooled, sum(class_heads)).name
    return Graph(tuple(sketch.nodes), outputs, class_heads)


def segmenter():
    """A U-Net in miniature."""
    sketch = Sketch(mean=(124, 116, 104), size=(32, 24))
    padded = {"pads": (1, 1, 1, 1), "low": 0}
    skip = sketch.conv(sketch.image, 8, (3, 3), **padded)
    x = sketch.add(ops.Pool("max", (2, 2), (2, 2)), skip, shape=(8, 12, 16))
    x = sketch.conv(sketch.conv(x, 16, (3, 3), **padded), 32)
    x = sketch.add(ops.DepthToSpace(2), x, shape=(8, 24, 32))
    x = sketch.conv(sketch.add(ops.Concat(0), skip, x, shape=(16, 24, 32)), 8, (3, 3), **padded)
    mask = sketch.add(ops.Unary("sigmoid"), sketch.conv(x, 1))
    return Graph(tuple(sketch.nodes), {"mask": mask.name})


def calibrated(graph, target, packaging):
    """Each of a target's variants, from the project's quantizer."""
    calibration = Calibration(graph, list(frames(graph, 8)))
    return {name: calibration.quantize(wish) for name, wish in target.variants(packaging).items()}


def frames(graph, count=4, seed=0):
    _, height, width = graph.input.shape
    return np.random.default_rng(seed).integers(0, 256, (count, height, width, 3), np.uint8)


def quantized(graph, constraints, in_float=()):
    """Min-max ranges on every tensor but the outputs and those named."""
    if constraints.weights == "float":
        return graph
    runs = [reference.run(graph, frame) for frame in frames(graph)]
    nodes = {}
    for node in graph.nodes:
        stays = node.name in (*in_float, *graph.outputs.values())
        if constraints.activations != "float" and not stays:
            values = np.stack([run[node.name] for run in runs])
            node = replace(node, quantization=_form(node, values, constraints))
        if isinstance(node.op, ops.Conv):
            forms = [nodes[name].quantization for name in node.inputs]
            if all(forms) or constraints.activations == "float":
                node = replace(node, op=_rounded(node.op, forms[0], constraints))
        nodes[node.name] = node
    return graph.replacing(nodes.values())


def expected_outputs(graph, frame):
    """The reference, rounding each convolution once from its real value, as these runtimes do."""
    convs = [node for node in graph.nodes if isinstance(node.op, ops.Conv)]
    real = graph.replacing(replace(node, op=replace(node.op, integer=None)) for node in convs)
    return reference.outputs(real, frame)


def relative_error(runner, graph):
    """The largest and the mean difference from the reference, over the outputs' spread."""
    pairs = [(runner(frame), expected_outputs(graph, frame)) for frame in frames(graph)]
    actual, expected = (
        np.concatenate([pair[side][name].ravel() for pair in pairs for name in graph.outputs])
        for side in (0, 1)
    )
    errors = np.abs(actual - expected) / np.ptp(expected)
    return errors.max(), errors.mean()


def files(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def _form(node, values, constraints):
    if isinstance(node.op, ops.Input):
        return Quantization(np.ones(3, np.float32), np.array(node.op.mean, np.uint8))
    low = np.minimum(values.min(axis=(0, 2, 3)), 0)
    high = np.maximum(values.max(axis=(0, 2, 3)), 0.01)
    if constraints.activations == "per_channel":
        scale = (high - low) / 255
        return Quantization(scale, np.rint(-low / scale).astype(np.uint8))
    zero_point = 128 if low.any() else 0
    scale = np.float16(max(high.max(), -low.min()) / (255 - zero_point))
    return Quantization(np.full_like(low, scale), np.full(len(low), zero_point, np.uint8))


def _rounded(conv, source, constraints):
    inputs = source.scale if source else np.ones(conv.groups * conv.weight.shape[1], np.float32)
    scales = inputs.reshape(conv.groups, -1, 1, 1).repeat(len(conv.weight) // conv.groups, axis=0)
    folded = conv.weight * scales
    step = np.abs(folded).max(axis=(1, 2, 3)) / (64 if constraints.saturating_pairs else 127)
    weight = np.rint(folded / step[:, None, None, None])
    bias = np.rint(conv.bias / step) if source else np.zeros_like(step)
    return replace(
        conv,
        weight=weight * step[:, None, None, None] / scales,
        bias=bias * step if source else conv.bias,
        integer=ops.IntegerWeights(weight.astype(np.int8), bias.astype(np.int32), step),
    )
