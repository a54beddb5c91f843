"""Which nodes Core ML computes in float32. All others use float16, as the Neural Engine does."""

import math

import numpy as np

from ldrdeploy.graph import Graph, Node, ops

_HEAD_ELEMENTS = 4096
"""A node counts as part of the head only if no input has more elements than this.

Nodes with larger inputs stay in float16, on the Neural Engine.
"""
_LARGEST_HALF = float(np.finfo(np.float16).max)
_HEADROOM = 8
"""How many times larger than on the trial images a tensor can get before it overflows."""
_ELEMENTWISE = (ops.Unary, ops.Binary, ops.Clip)


def large_tensors(graph: Graph) -> set[str]:
    """The tensors whose values may overflow float16."""
    from ldrdeploy.quantize.analysis.probe import Probe

    large = {
        node.name
        for node in graph.nodes
        if node.quantization and node.quantization.scale.max() * 255 > _LARGEST_HALF
    }
    probe = Probe(graph, (node.name for node in graph.nodes if not node.quantization))
    for image in _trial_images(*graph.input.shape[1:]):
        for name, values in probe(image).items():
            headroom = 1 if isinstance(graph[name].op, ops.Constant) else _HEADROOM
            if np.abs(values).max() > _LARGEST_HALF / headroom:
                large.add(name)
    return large


def float32_nodes(graph: Graph, large: set[str], pixel_scale: float) -> set[str]:
    """The nodes to compute in float32: the head, the normalisations, and any that may overflow."""

    def has_large_weights(node: Node) -> bool:
        if not isinstance(node.op, ops.Conv):
            return False
        gain = pixel_scale if node.inputs[0] == graph.input.name else 1
        largest = max(np.abs(node.op.weight).max() / gain, np.abs(node.op.bias).max())
        return bool(largest > _LARGEST_HALF)

    overflowing = {
        node.name
        for node in graph.nodes
        if large.intersection((node.name, *node.inputs)) or has_large_weights(node)
    }
    return _head(graph) | _normalisations(graph) | overflowing


def _trial_images(height: int, width: int) -> list[np.ndarray]:
    """Extremes of brightness, colour and contrast: flat, in coarse patches, and as noise."""
    random, shape = np.random.default_rng(0), (height, width, 3)
    rows, columns = np.arange(height)[:, None] * 8 // height, np.arange(width) * 8 // width
    patches = random.integers(0, 2, (8, 8, 3))[rows, columns]
    images = np.zeros(shape), np.ones(shape), patches, random.integers(0, 2, shape)
    return [(image * 255).astype(np.uint8) for image in images]


def _head(graph: Graph) -> set[str]:
    """The float nodes at the end that read only small tensors.

    In float16, a corner could only lie on a grid with a spacing of 1/2048 of the image.
    """
    head: set[str] = set()
    for node in reversed(graph.nodes[1:]):
        small = all(math.prod(graph[name].shape) <= _HEAD_ELEMENTS for name in node.inputs)
        integer = node.quantization or (isinstance(node.op, ops.Conv) and node.op.integer)
        if small and not integer and all(r.name in head for r in graph.readers(node.name)):
            head.add(node.name)
    return head


def _normalisations(graph: Graph) -> set[str]:
    """The nodes of each normalisation layer, from squaring the input to dividing by the result.

    In float16 a square overflows from 256 on, and a small variance or epsilon rounds to zero.

    x * x -> Reduce -> + epsilon -> Sqrt -> x / that
    """
    found: set[str] = set()
    statistics: set[str] = set()
    for node in graph.nodes:
        sources = [graph[name] for name in node.inputs]
        if isinstance(node.op, ops.Reduce | ops.Pool) and _is_square(sources[0]):
            found.add(sources[0].name)
            statistics.add(node.name)
        elif isinstance(node.op, (*_ELEMENTWISE, ops.Reduce, ops.Reshape, ops.Transpose)):
            sizes = [math.prod(source.shape) for source in sources if source.name in statistics]
            if sizes:
                (statistics if math.prod(node.shape) <= max(sizes) else found).add(node.name)
    # A variance may also be written as mean(x * x) - mean(x) ** 2, which needs an exact mean.
    for node in reversed(graph.nodes):
        if node.name in statistics and isinstance(node.op, _ELEMENTWISE):
            statistics.update(
                name
                for name in node.inputs
                if graph[name].shape == node.shape
                and isinstance(graph[name].op, (*_ELEMENTWISE, ops.Reduce))
            )
    return found | statistics


def _is_square(node: Node) -> bool:
    return node.op == ops.Binary("mul") and node.inputs[0] == node.inputs[1]
