"""Keeping only the outputs that inference reads, under their public names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ldrdeploy.graph import Node, Shape, ops, reference
from ldrdeploy.importer.channels import dense, join, select
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.heads import Part
from ldrdeploy.importer.options import Head
from ldrdeploy.importer.passes import LOCAL, simplify
from ldrdeploy.importer.views import Array

_SIGMOID = ops.Unary("sigmoid")
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Kept:
    expected: dict[str, Array]
    """What each public output must be on the probes, going by the source model."""
    notes: list[str]
    presence_was_probability: bool = False


def split_outputs(draft: Draft, probed: Sequence[Array]) -> list[Part]:
    """Undo a final Concat of whole heads, which shows where each ends."""
    nodes, parts = [], []
    for name, values in zip(draft.outputs.values(), probed, strict=True):
        pieces = list(_joined_heads(draft, draft[name]))
        ends = np.cumsum([piece.shape.channels for piece in pieces])
        for piece, piece_values in zip(pieces, np.split(values, ends[:-1], axis=1), strict=True):
            nodes.append(piece)
            parts.append(Part(piece_values))
    draft.outputs = {str(number): node.name for number, node in enumerate(nodes)}
    return parts


def prune(draft: Draft, parts: Sequence[Part], heads: Sequence[Head]) -> Kept:
    """Name the outputs that `heads` keeps, and drop whatever served only the others.

    Given:   features -> corners, borders, classes, as three layers or as one
    Result:  features -> corners, classes
    """
    nodes = [draft[name] for name in draft.outputs.values()]
    owners = np.repeat(np.arange(len(parts)), [part.width for part in parts])
    channels = np.concatenate([np.arange(part.width) for part in parts])
    roles = np.repeat([head.role for head in heads], [head.width for head in heads])
    if "mask" in roles:
        (column,) = np.flatnonzero(roles == "mask")
        return _keep_mask(draft, nodes[owners[column]], parts[owners[column]], channels[column])

    draft.outputs, expected = {}, {}
    for public, role in (("corners", "corners"), ("scores", "class")):
        picks = [
            (n, channels[(owners == n) & (roles == role)])
            for n in sorted(set(owners[roles == role]))
        ]
        if picks:
            draft.outputs[public] = join(draft, [select(draft, nodes[n], c) for n, c in picks]).name
            expected[public] = np.concatenate([parts[n].vectors[:, c] for n, c in picks], axis=1)
    simplify(draft, LOCAL)
    first_class = next((head for head in heads if head.role == "class"), None)
    if first_class == Head("class", 1) and _presence_to_logit(draft):
        note = "The presence score is the logit: the model's final sigmoid is left off."
        return Kept(expected, [note], presence_was_probability=True)
    return Kept(expected, [])


def _keep_mask(draft: Draft, node: Node, part: Part, channel: int) -> Kept:
    """The mask is a probability, whether the model ends in one or in logits."""
    values, notes = part.values, []
    if values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING:
        op = _SIGMOID if part.width == 1 else ops.Softmax(0)
        node = draft.add(op, [node], node.shape)
        with np.errstate(over="ignore"):
            values = np.stack([reference.compute(op, [logits], node.shape) for logits in values])
        notes.append("The model gives logits; the mask is their probability.")
    if node.op == ops.Softmax(0) and part.width == 2:
        margin = dense(draft, draft.sources(node)[0], [[-1, 1] if channel else [1, -1]])
        node = draft.add(_SIGMOID, [margin], Shape(1, *node.shape[1:]))
    else:
        node = select(draft, node, [channel])
    draft.outputs = {"mask": node.name}
    simplify(draft, LOCAL)
    return Kept({"mask": values[:, channel]}, notes)


def _presence_to_logit(draft: Draft) -> bool:
    """A lone presence score means "present" when positive, which a probability always is."""
    scores = draft[draft.outputs["scores"]]
    first, *others = draft.sources(scores) if scores.op == ops.Concat(0) else [scores]
    if first.op != _SIGMOID:
        return False
    rest = range(1, first.shape.channels)
    pieces = [select(draft, draft.sources(first)[0], [0])]
    pieces += [select(draft, first, rest)] if rest else []
    draft.outputs["scores"] = join(draft, pieces + others).name
    return True


def _joined_heads(draft: Draft, node: Node) -> Iterator[Node]:
    pieces = draft.sources(node)
    is_vector = node.shape[1:] == (1, 1)
    if is_vector and node.op == ops.Concat(0) and any(p.shape.channels >= 8 for p in pieces):
        for piece in pieces:
            yield from _joined_heads(draft, piece)
    else:
        yield node
