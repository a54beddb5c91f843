import numpy as np

from ldrdeploy.graph import Graph, Node, Quantization, Shape, arithmetic, ops

RGB = np.random.default_rng(0).integers(0, 256, (9, 8, 3), np.uint8)


def quantized_block(seed=0, *, per_channel=True, shift=0):
    """A padded convolution, a depthwise one with a residual, then a float head."""
    random = np.random.default_rng(seed)
    image = Quantization(np.ones(3, np.float32), np.array([120, 110, 100], np.uint8))
    nodes = [Node("image", ops.Input((120.0, 110.0, 100.0)), (), Shape(3, 9, 8), image)]

    def layer(name, groups, residual):
        source, count = nodes[-1].quantization, 8 if per_channel else 1
        weight = random.integers(-127, 128, (8, len(source.scale) // groups, 3, 3), np.int8)
        wished = random.uniform(0.04, 0.08, count).repeat(8 // count)
        finest = random.uniform(2e-4, 4e-4, 8) / weight[0].size ** 0.5 * 3
        step, scale = arithmetic.representable(
            finest, wished, shift, source.scale if residual else None
        )
        bias = random.integers(-2000, 2000, 8, np.int32)
        inputs = source.scale.reshape(groups, -1).repeat(8 // groups, axis=0)
        conv = ops.Conv(
            weight * (step[:, None] / inputs)[:, :, None, None],
            (bias * step).astype(np.float32),
            pads=(1, 1, 1, 1),
            groups=groups,
            integer=ops.IntegerWeights(weight, bias, step, shift),
        )
        zero_point = random.integers(100, 150, count, np.uint8).repeat(8 // count)
        sources = (nodes[-1].name,) * (1 + residual)
        nodes.append(Node(name, conv, sources, Shape(8, 9, 8), Quantization(scale, zero_point)))

    layer("stem", 1, False)
    layer("block", 8, True)
    nodes.append(Node("pooled", ops.Reduce("mean", (1, 2)), ("block",), Shape(8, 1, 1)))
    return Graph(tuple(nodes), {"corners": "pooled"})
