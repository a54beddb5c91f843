"""A graph while it is being built and rewritten."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ldrdeploy.graph import Graph, Node, Shape, ops
from ldrdeploy.importer.limits import check_tensor


class DraftGraph:
    """A mutable graph that tracks each node's readers.

    Nodes are numbered, so no name from the model's file can reach generated code.
    """

    def __init__(self, image: Shape) -> None:
        self.outputs: dict[str, str] = {}
        self._nodes: dict[str, Node] = {}
        self._readers: dict[str, list[str]] = defaultdict(list)
        self._numbers = itertools.count()
        self.input = self.add(ops.Input(), [], image)

    def __contains__(self, name: str) -> bool:
        return name in self._nodes

    def __getitem__(self, name: str) -> Node:
        return self._nodes[name]

    def add(self, op: ops.Op, inputs: Sequence[Node], shape: Sequence[int]) -> Node:
        check_tensor(shape)
        names = tuple(source.name for source in inputs)
        node = Node(str(next(self._numbers)), op, names, Shape(*map(int, shape)))
        self._nodes[node.name] = node
        for name in names:
            self._readers[name].append(node.name)
        return node

    def constant(self, value: ArrayLike) -> Node:
        """A three-axis constant, shrunk along the axes on which it does not vary."""
        values = np.asarray(value, np.float32)
        for axis in range(3):
            if (values == (first := values.take([0], axis))).all():
                values = first
        return self.add(ops.Constant(values), [], values.shape)

    def include(self, graph: Graph, source: Node) -> dict[str, Node]:
        """Copy `graph` into this one, with `source` as its input, and return its outputs."""
        copies = {graph.input.name: source}
        for node in graph.nodes[1:]:
            copies[node.name] = self.add(node.op, [copies[n] for n in node.inputs], node.shape)
        return {public: copies[name] for public, name in graph.outputs.items()}

    def sources(self, node: Node) -> list[Node]:
        return [self._nodes[name] for name in self._nodes[node.name].inputs]

    def readers(self, node: Node) -> list[Node]:
        return [self._nodes[name] for name in self._readers[node.name]]

    def is_output(self, node: Node) -> bool:
        return node.name in self.outputs.values()

    def is_read_once(self, node: Node) -> bool:
        return len(self._readers[node.name]) == 1 and not self.is_output(node)

    def substitute(self, old: Node, new: Node) -> None:
        """Make everything that needs `old` use `new`, and drop what is then unused."""

        def renamed(name: str) -> str:
            return new.name if name == old.name else name

        for reader in self.readers(old):
            self._nodes[reader.name] = replace(reader, inputs=tuple(map(renamed, reader.inputs)))
        self._readers[new.name] += self._readers.pop(old.name)
        self.outputs = {public: renamed(name) for public, name in self.outputs.items()}
        self.input = new if old.name == self.input.name else self.input
        self._drop_unused([old.name])

    def ordered(self) -> list[Node]:
        """The nodes in execution order, depth first. Nodes that no output needs are dropped."""
        self._drop_unused(list(self._nodes))
        done = {self.input.name: self.input}
        pending = list(self.outputs.values())[::-1]
        while pending:
            node = self._nodes[pending[-1]]
            if missing := [name for name in node.inputs if name not in done]:
                pending += missing[::-1]
            else:
                done[pending.pop()] = node
        return list(done.values())

    def finish(self, class_heads: tuple[int, ...] = ()) -> Graph:
        """The graph, with nodes numbered by kind: `conv_1`, `conv_2`, `add_1`."""
        nodes, names = [], {}
        counts: Counter[str] = Counter()
        for node in self.ordered():
            counts[kind := kind_of(node.op)] += 1
            names[node.name] = f"{kind}_{counts[kind]}"
            inputs = tuple(names[name] for name in node.inputs)
            nodes.append(replace(node, name=names[node.name], inputs=inputs))
        outputs = {public: names[name] for public, name in self.outputs.items()}
        return Graph(tuple(nodes), outputs, class_heads)

    def _drop_unused(self, names: list[str]) -> None:
        while names:
            name = names.pop()
            needed = self._readers[name] or name in (self.input.name, *self.outputs.values())
            if name in self._nodes and not needed:
                for source in self._nodes.pop(name).inputs:
                    self._readers[source].remove(name)
                    names.append(source)


def kind_of(op: ops.Op) -> str:
    """A lower-case word for what an operator does."""
    match op:
        case ops.Conv(depthwise=True):
            return "depthwise"
        case ops.Unary() | ops.Binary():
            return op.kind
        case ops.Pool() | ops.Reduce():
            return f"{type(op).__name__.lower()}_{op.kind}"
        case ops.DepthToSpace():
            return "depth_to_space"
    return type(op).__name__.lower()
