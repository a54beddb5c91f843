"""Removes nodes that do not change the result."""

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import selected
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.movement import reshape

_HIDDEN = -30000.0


def reuse_twin(draft: DraftGraph, node: Node) -> Node | None:
    """Common subexpression elimination: reuse a node with the same operator and inputs."""
    for source in draft.sources(node)[:1]:
        for other in draft.readers(source):
            alike = other is not node and (other.inputs, other.shape) == (node.inputs, node.shape)
            if alike and (other.op == node.op or _select_alike(draft, node, other)):
                return other
    return None


def _select_alike(draft: DraftGraph, first: Node, second: Node) -> bool:
    these, those = selected(draft, first), selected(draft, second)
    return these is not None and those is not None and np.array_equal(these, those)


def skip_reshapes(draft: DraftGraph, node: Node) -> Node | None:
    """Given: Reshape -> Reshape.  Result: one Reshape, or none."""
    if isinstance(node.op, ops.Reshape) and isinstance(
        (first := draft.sources(node)[0]).op, ops.Reshape
    ):
        return reshape(draft, draft.sources(first)[0], node.shape)
    return None


def soften_mask(draft: DraftGraph, node: Node) -> Node | None:
    """Replace minus infinity or the lowest float32 in an attention mask by a value in float16.

    Given:   (scores + mask of 0 and -inf) -> Softmax
    Result:  (scores + mask of 0 and -30000) -> Softmax
    """
    if not isinstance(node.op, ops.Softmax):
        return None
    if (total := draft.sources(node)[0]).op != ops.Binary("add"):
        return None
    scores, mask = draft.sources(total)
    if not isinstance(mask.op, ops.Constant) or mask.op.value.min() >= _HIDDEN:
        return None
    if mask.op.value.max(node.op.axis).min() < _HIDDEN / 2:
        return None  # Some query sees no key, so the mask's exact values matter.
    softer = draft.constant(np.maximum(mask.op.value, _HIDDEN))
    return draft.add(node.op, [draft.add(total.op, [scores, softer], total.shape)], node.shape)


def drop_shift_before_softmax(draft: DraftGraph, node: Node) -> Node | None:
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
