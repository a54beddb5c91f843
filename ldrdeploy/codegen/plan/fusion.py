"""Groups nodes into fused kernels, each of which stores only its last node's result in full.

[convolution] -> depthwise -> [1x1 convolution]      over rolling rows
anything -> element-wise -> element-wise ...         in registers
convolution -> [element-wise] -> global mean         in registers
"""

from dataclasses import dataclass

from ldrdeploy.codegen.layout import Layout
from ldrdeploy.codegen.plan import kinds
from ldrdeploy.graph import Graph, Node, ops


@dataclass(frozen=True)
class FusedKernel:
    nodes: tuple[Node, ...]
    reads: tuple[str, ...]
    """The stored tensors that it needs."""
    joins: bool = False
    """True for a concatenation whose parts are written in place, so that it needs no code."""

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    @property
    def name(self) -> str:
        first, last = self.nodes[0].name, self.result.name
        return first if first == last else f"{first} .. {last}"


def fuse_nodes(graph: Graph) -> list[FusedKernel]:
    joining = _joining_concatenations(graph)
    groups: list[list[Node]] = []
    group_of: dict[str, list[Node]] = {}
    for node in reversed(graph.nodes[1:]):
        if isinstance(node.op, ops.Constant) and node.name not in graph.outputs.values():
            continue
        reader = graph.only_reader(node.name)
        if reader and node.name not in joining and _fuses(graph, node, group_of[reader.name]):
            group = group_of[reader.name]
        else:
            groups.append(group := [])
        group.insert(0, node)
        group_of[node.name] = group

    fused_kernels = [
        FusedKernel(tuple(group), _reads(graph, group), group[-1].name in joining)
        for group in reversed(groups)
    ]
    if any(graph.input.name in fused.reads for fused in fused_kernels):
        fused_kernels.insert(0, FusedKernel((graph.input,), ()))
    return fused_kernels


def _fuses(graph: Graph, node: Node, group: list[Node]) -> bool:
    """Whether `node` can run inside `group`, which holds its only reader."""
    (reader,) = graph.readers(node.name)
    integers = [member for member in group if graph.is_integer(member)]
    if node.quantization:
        if not (graph.is_integer(node) and reader in integers):
            return False
        if node.name in reader.inputs[1:] or isinstance(group[-1].op, ops.Reduce):
            return False
        if kinds.is_depthwise(graph, node):
            return len(integers) == 1 and kinds.is_pointwise(reader)
        return kinds.is_depthwise(graph, reader)

    if isinstance(node.op, ops.MatMul):
        return False
    if kinds.is_elementwise(node) and isinstance(reader.op, ops.Reduce):
        return True
    path = _path(graph, node, group[-1])
    if graph.is_integer(node):
        # Depthwise kernels write rows in pairs, for which a row-major tensor has no room.
        if integers or (kinds.is_depthwise(graph, node) and Layout.of(group[-1]).row_major):
            return False
        pools = kinds.is_global_mean(path[-1]) and not path[-1].quantization
        if pools and not kinds.is_depthwise(graph, node):
            path.pop()
    elif kinds.is_elementwise(node):
        path = [reader]
    return all(kinds.is_elementwise(later) and later.shape == node.shape for later in path)


def _path(graph: Graph, node: Node, result: Node) -> list[Node]:
    """The nodes after `node`, up to the `result` of its fused kernel."""
    (reader,) = graph.readers(node.name)
    return [reader] if reader is result else [reader, *_path(graph, reader, result)]


def _reads(graph: Graph, group: list[Node]) -> tuple[str, ...]:
    inner = {node.name for node in group}
    names = (
        name
        for node in group
        for name in node.inputs[1 if kinds.reads_image(graph, node) else 0 :]
        if name not in inner and not isinstance(graph[name].op, ops.Constant)
    )
    return tuple(dict.fromkeys(names))


def _joining_concatenations(graph: Graph) -> set[str]:
    joining = set()
    taken = {node.name for node in graph.nodes if isinstance(node.op, ops.Constant)}
    taken.update(graph.outputs.values())
    for node in graph.nodes:
        if node.op != ops.Concat(0):
            continue
        parts = [graph[name] for name in node.inputs]
        free = len(set(node.inputs) - taken) == len(parts)
        aligned = all(Layout.of(part).depth == part.shape.channels for part in parts[:-1])
        floats = not any(member.quantization for member in [node, *parts])
        if free and aligned and (floats or kinds.moves_bytes(graph, node)):
            joining.add(node.name)
            taken.update(node.inputs)
    return joining
