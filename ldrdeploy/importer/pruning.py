"""Removes the outputs that inference does not need, and standardises the others."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer import scales
from ldrdeploy.importer.channels import Indices, dense, join, select
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.heatmaps import Kind
from ldrdeploy.importer.options import Head
from ldrdeploy.importer.parts import Part
from ldrdeploy.importer.passes import LOCAL, simplify
from ldrdeploy.importer.passes.activations import apply_per_channel
from ldrdeploy.importer.probing import PAGES, Expected
from ldrdeploy.importer.scales import LOGIT, PROBABILITY, sigmoid, softmax
from ldrdeploy.importer.terms import Term
from ldrdeploy.importer.views import Array

logger = logging.getLogger(__name__)

_LEAST_PROBABILITY = 1e-7
"""Smaller probabilities are clamped to this before the logarithm, which keeps scores finite."""


@dataclass
class Kept:
    expected: dict[str, Expected] = field(default_factory=dict)
    """The values that each output must have on the probes, according to the source model."""
    notes: list[str] = field(default_factory=list)
    class_heads: tuple[int, ...] = ()
    heatmaps: Kind | None = None
    """What the output `heatmaps` holds, if there is one. It has yet to be decoded."""


def split_outputs(draft: DraftGraph, probed: Sequence[Array]) -> list[Part]:
    """Split a final Concat of whole heads into its inputs, which shows where each head ends."""
    nodes, parts = [], []
    size = draft.input.shape.width, draft.input.shape.height
    for name, values in zip(draft.outputs.values(), probed, strict=True):
        pieces = list(_joined_heads(draft, draft[name]))
        ends = np.cumsum([piece.shape.channels for piece in pieces])
        for piece, piece_values in zip(pieces, np.split(values, ends[:-1], axis=1), strict=True):
            nodes.append(piece)
            parts.append(Part(piece_values, size))
    draft.outputs = {str(number): node.name for number, node in enumerate(nodes)}
    return parts


def prune(draft: DraftGraph, parts: Sequence[Part], heads: Sequence[Head]) -> Kept:
    """Name the outputs that `heads` keeps, and drop whatever served only the others.

    Given:   features -> corners, borders, classes, as three layers or as one
    Result:  features -> corners, classes
    """
    nodes = [draft[name] for name in draft.outputs.values()]
    owners = np.repeat(np.arange(len(parts)), [part.width for part in parts])
    channels = np.concatenate([np.arange(part.width) for part in parts])
    numbers = np.repeat(np.arange(len(heads)), [head.width for head in heads])
    draft.outputs, values, kept = {}, {}, Kept()
    for number, head in enumerate(heads):
        mine = numbers == number
        picks = [(n, channels[mine & (owners == n)]) for n in np.unique(owners[mine])]
        if head.role == "mask":
            ((owner, channel),) = picks
            return _keep_mask(draft, nodes[owner], parts[owner], channel)
        if head.role not in ("borders", "skip"):
            name = f"class {number}" if head.role == "class" else head.role
            draft.outputs[name] = join(draft, [select(draft, nodes[n], c) for n, c in picks]).name
            values[name] = np.concatenate([parts[n].values[:, c] for n, c in picks], axis=1)
    simplify(draft, LOCAL)

    if "corners" in values:
        kept.expected["corners"] = Expected(values.pop("corners")[:, :, 0, 0])
    else:
        _keep_heatmaps(draft, values.pop("heatmaps"), kept)
    if values:
        _keep_scores(draft, {name: head[:, :, 0, 0] for name, head in values.items()}, kept)
    # The corners or the heatmaps come first, wherever the model has them.
    draft.outputs = {public: draft.outputs[public] for public in kept.expected}
    simplify(draft, LOCAL)
    return kept


def _keep_scores(draft: DraftGraph, heads: dict[str, Array], kept: Kept) -> None:
    """Join the class heads into `scores`, each as logits."""
    nodes, wanted = [], []
    readers: list[Callable[[Array], Array]] = []
    for number, (name, values) in enumerate(heads.items(), 1):
        node = draft[draft.outputs[name]]
        scale = scales.scale_of_scores(draft, node, values)
        logger.debug("Scale of class head %d: %s", number, scale)
        if scale == LOGIT:
            nodes.append(node)
            wanted.append(values)
            readers.append(np.asarray)
            continue
        nodes.append(_logits(draft, node, scale))
        probabilities = scale.probabilities(values)
        if values.shape[1] == 1:
            wanted.append(probabilities)
            readers.append(sigmoid)
        else:
            probabilities = probabilities.clip(_LEAST_PROBABILITY)
            wanted.append(probabilities / probabilities.sum(axis=1, keepdims=True))
            readers.append(softmax)
        kept.notes.append(f"Class head {number} gives {scale}; its scores are the logits.")
    kept.class_heads = tuple(node.shape.channels for node in nodes)
    ends = np.cumsum(kept.class_heads)[:-1]

    def read(scores: Array) -> Array:
        pieces = zip(readers, np.split(scores, ends, axis=1), strict=True)
        return np.hstack([reader(piece) for reader, piece in pieces])

    draft.outputs["scores"] = join(draft, nodes).name
    kept.expected["scores"] = Expected(np.hstack(wanted), read)
    if _is_reversed(wanted[0], threshold=0 if readers[0] is np.asarray else 0.5):
        kept.notes.append(
            "The first class head finds a document in every empty drawing, and none in the drawn "
            'pages. It may not mean what it is read as: class 0, or a low score, for "no document".'
        )


def _logits(draft: DraftGraph, node: Node, scale: scales.Scale) -> Node:
    """The model's own logits where it computes them, and otherwise logarithms of its output."""
    lone = node.shape.channels == 1
    if lone and (logits := scales.logits_behind(draft, node)):
        return logits
    if node.op == ops.Softmax(0):
        return draft.sources(node)[0]
    probability = Term(draft, scales.as_probability(draft, node, scale))
    if lone:
        return probability.logit(_LEAST_PROBABILITY).node
    return probability.clip(_LEAST_PROBABILITY, 1).apply("log").node


def _is_reversed(scores: Array, threshold: float) -> bool:
    present = scores[:, 0] > threshold if scores.shape[1] == 1 else scores.argmax(axis=1) > 0
    return bool(not present[: len(PAGES)].any() and present[len(PAGES) :].all())


def _keep_heatmaps(draft: DraftGraph, values: Array, kept: Kept) -> None:
    """Keep the heatmaps, as logits if the model has them: a sigmoid rounds all high peaks to 1."""
    node = draft[draft.outputs["heatmaps"]]
    scale = scales.scale_of_maps(draft, node, values)
    logger.debug("Scale of the heatmaps: %s", scale)
    described = str(scale)
    if scale == LOGIT:
        kept.heatmaps, expected = "logit", Expected(values)
    elif logits := scales.logits_behind(draft, node):
        kept.heatmaps, node, expected = "logit", logits, Expected(values, sigmoid)
    else:
        if scale.kind == "linear" and scale.low == 0:
            # These are not clipped, so that of two peaks above 1 the higher still wins.
            node = apply_per_channel(draft, ops.Binary("mul"), node, np.array(1 / scale.high))
            expected = Expected(values / scale.high)
        else:
            node = scales.as_probability(draft, node, scale)
            expected = Expected(scale.probabilities(values))
        kept.heatmaps = "probability"
        if np.allclose(expected.values.sum(axis=(2, 3)), 1, atol=1e-3):
            kept.heatmaps, described = "distribution", f"{scale} that sum to 1"
    draft.outputs["heatmaps"], kept.expected["heatmaps"] = node.name, expected
    kept.notes.append(
        f"The model gives four {node.shape.width}x{node.shape.height} corner heatmaps "
        f"({described}), which are decoded into corners."
    )


def _keep_mask(draft: DraftGraph, node: Node, part: Part, channel: Indices) -> Kept:
    """Keep the mask, converted to a probability from whichever scale the model uses."""
    values = part.values
    if part.width == 1 or np.delete(part.peaked, channel).tolist() == [True] * 4:
        # Heatmaps beside a mask are not classes that compete with it.
        node, values, channel = select(draft, node, channel), values[:, channel], np.array([0])
        scale = scales.scale_of_maps(draft, node, values)
    else:
        scale = scales.scale_of_classes(draft, node, values)
    logger.debug("Scale of the mask: %s", scale)

    if scale == LOGIT and node.shape.channels > 1:
        node, wanted = draft.add(ops.Softmax(0), [node], node.shape), softmax(values)
    else:
        node, wanted = scales.as_probability(draft, node, scale), scale.probabilities(values)
    if node.op == ops.Softmax(0) and part.width == 2:
        margin = dense(draft, draft.sources(node)[0], [[-1, 1] if channel[0] else [1, -1]])
        node = scales.as_probability(draft, margin, LOGIT)
    else:
        node = select(draft, node, channel)
    draft.outputs = {"mask": node.name}
    simplify(draft, LOCAL)
    notes = [] if scale == PROBABILITY else [f"The model gives {scale}; the mask is a probability."]
    return Kept({"mask": Expected(wanted[:, channel[0]])}, notes)


def _joined_heads(draft: DraftGraph, node: Node) -> Iterator[Node]:
    pieces = draft.sources(node)
    if node.shape[1:] == (1, 1):
        whole = any(piece.shape.channels >= 8 or piece.op == ops.Softmax(0) for piece in pieces)
    else:
        whole = any(piece.shape.channels == 4 for piece in pieces)
    if node.op == ops.Concat(0) and whole:
        for piece in pieces:
            yield from _joined_heads(draft, piece)
    else:
        yield node
