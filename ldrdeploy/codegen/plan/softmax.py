"""Softmax needs no kernel of its own."""

from dataclasses import replace

from ldrdeploy.graph import Graph, Node, Shape, ops


def spell_out_softmax(graph: Graph) -> Graph:
    """Given:   x -> Softmax
    Result:  e = exp(x - max(x));  e / sum(e)
    """
    return replace(graph, nodes=tuple(part for node in graph.nodes for part in _parts(node)))


def _parts(node: Node) -> list[Node]:
    if not isinstance(node.op, ops.Softmax):
        return [node]
    axes = (node.op.axis,)
    reduced = Shape(*(1 if axis in axes else size for axis, size in enumerate(node.shape)))
    peak = Node(f"{node.name} (max)", ops.Reduce("max", axes), node.inputs, reduced)
    lowered = Node(f"{node.name} (sub)", ops.Binary("sub"), (*node.inputs, peak.name), node.shape)
    powers = Node(f"{node.name} (exp)", ops.Unary("exp"), (lowered.name,), node.shape)
    total = Node(f"{node.name} (sum)", ops.Reduce("sum", axes), (powers.name,), reduced)
    shares = replace(node, op=ops.Binary("div"), inputs=(powers.name, total.name))
    return [peak, lowered, powers, total, shares]
