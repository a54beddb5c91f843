"""Nodes that compute nothing new."""

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.movement import reshape


def reuse_twin(draft: Draft, node: Node) -> Node | None:
    """Of nodes that do the same to the same inputs, keep the oldest."""
    for source in draft.sources(node)[:1]:
        for other in draft.readers(source):
            same = (other.op, other.inputs, other.shape) == (node.op, node.inputs, node.shape)
            if same and int(other.name) < int(node.name):
                return other
    return None


def skip_reshapes(draft: Draft, node: Node) -> Node | None:
    """Given: Reshape -> Reshape.  Result: one Reshape, or none."""
    if isinstance(node.op, ops.Reshape) and isinstance(
        (first := draft.sources(node)[0]).op, ops.Reshape
    ):
        return reshape(draft, draft.sources(first)[0], node.shape)
    return None


def drop_shift_before_softmax(draft: Draft, node: Node) -> Node | None:
    """Softmax ignores a term that is the same all along its axis.

    Given:   (x[C, 1, W] + shift[C, 1, 1]) -> Softmax over W
    Result:  x -> Softmax over W
    """
    if not isinstance(node.op, ops.Softmax):
        return None
    if (total := draft.sources(node)[0]).op == ops.Binary("add"):
        shift, scores = sorted(draft.sources(total), key=lambda term: term.shape == node.shape)
        if scores.shape == node.shape and shift.shape[node.op.axis] == 1 < node.shape[node.op.axis]:
            return draft.add(node.op, [scores], node.shape)
    return None
