"""Folds scales, biases, padding, clipping and residual additions into convolutions."""

import math
from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import is_linear, selected
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.passes.activations import apply_per_channel, as_per_channel


def fold_into_producer(draft: DraftGraph, node: Node) -> Node | None:
    """Fold batch norm, a bias or a ReLU into the convolution before it.

    Given:   Conv -> Mul -> Add -> Clip
    Result:  Conv
    """
    affine = as_per_channel(draft, node)
    if not affine and not isinstance(node.op, ops.Clip):
        return None
    producer = draft.sources(node)[0]
    if not isinstance(conv := producer.op, ops.Conv) or not draft.is_read_once(producer):
        return None
    if selected(draft, producer) is not None:
        return None
    bounds = np.array([conv.low, conv.high])
    if isinstance(node.op, ops.Clip):
        low, high = bounds.clip(node.op.low, node.op.high).tolist()
        conv = replace(conv, low=low, high=high)
    elif affine and affine[0] == "add" and np.isinf(bounds).all():
        conv = replace(conv, bias=conv.bias + affine[2])
    elif affine and affine[0] == "mul" and len(producer.inputs) == 1:
        factors = affine[2]
        if not is_linear(producer):
            # One pair of bounds must still serve all channels.
            alike = np.ptp(factors) == 0 or (conv.low, conv.high) == (0, math.inf)
            if factors.min() <= 0 or not alike:
                return None
            low, high = (bounds * factors[0]).astype(np.float32).tolist()
            conv = replace(conv, low=low, high=high)
        weight = conv.weight * factors[:, None, None, None]
        conv = replace(conv, weight=weight, bias=conv.bias * factors)
    else:
        return None
    return draft.add(conv, draft.sources(producer), node.shape)


def fold_residual(draft: DraftGraph, node: Node) -> Node | None:
    """Given: Conv(x) + r.  Result: Conv(x, residual r)."""
    if node.op != ops.Binary("add"):
        return None
    left, right = draft.sources(node)
    for layer, residual in ((right, left), (left, right)):
        computed = residual.shape == layer.shape and not isinstance(residual.op, ops.Constant)
        if computed and is_linear(layer) and draft.is_read_once(layer):
            return draft.add(layer.op, [*draft.sources(layer), residual], node.shape)
    return None


def fold_into_reader(draft: DraftGraph, node: Node) -> Node | None:
    """Fold zero padding, a scale or a bias into the next convolution; a bias only if it never pads.

    Given:   Mul -> Pad -> Conv
    Result:  Conv
    """
    if not isinstance(conv := node.op, ops.Conv):
        return None
    source, *residuals = draft.sources(node)
    if isinstance(pad := source.op, ops.Pad) and (pad.mode, pad.value) == ("constant", 0):
        top, left, bottom, right = np.add(conv.pads, pad.pads).tolist()
        conv = replace(conv, pads=(top, left, bottom, right))
        return draft.add(conv, [*draft.sources(source), *residuals], node.shape)
    affine = as_per_channel(draft, source)
    if not affine or not all(isinstance(reader.op, ops.Conv) for reader in draft.readers(source)):
        return None
    kind, source, values = affine
    per_output = values.reshape(conv.groups, -1).repeat(len(conv.weight) // conv.groups, axis=0)
    scaled = conv.weight * per_output[:, :, None, None]
    if kind == "mul":
        conv = replace(conv, weight=scaled)
    elif any(conv.pads):
        return None
    else:
        conv = replace(conv, bias=conv.bias + scaled.sum(axis=(1, 2, 3)))
    return draft.add(conv, [source, *residuals], node.shape)


def move_scale_towards_layer(draft: DraftGraph, node: Node) -> Node | None:
    """Move attention's scale factor towards the query or key layer, into which it can be folded.

    Given:   Conv -> Reshape -> MatMul -> Mul by one number
    Result:  Conv -> Mul by one number -> Reshape -> MatMul
    """
    affine = as_per_channel(draft, node)
    if not affine or affine[0] != "mul" or np.ptp(affine[2]) or not draft.is_read_once(affine[1]):
        return None
    source, operands = affine[1], draft.sources(affine[1])
    moves_a_layer = not isinstance(source.op, ops.Conv) and _is_moved_layer(draft, source)
    if not moves_a_layer and not isinstance(source.op, ops.MatMul):
        return None
    chosen = max(operands, key=lambda one: (_is_moved_layer(draft, one), bool(one.inputs)))
    operands[operands.index(chosen)] = apply_per_channel(draft, node.op, chosen, affine[2][:1])
    return draft.add(source.op, operands, node.shape)


def _is_moved_layer(draft: DraftGraph, node: Node) -> bool:
    """Whether `node` is a linear layer's result, perhaps rearranged, that nothing else needs."""
    while draft.is_read_once(node) and isinstance(node.op, ops.Reshape | ops.Transpose):
        (node,) = draft.sources(node)
    return draft.is_read_once(node) and is_linear(node) and selected(draft, node) is None


def move_before_depth_to_space(draft: DraftGraph, node: Node) -> Node | None:
    """Move batch norm and ReLU before a DepthToSpace, so they fold into a transposed convolution.

    Given:   DepthToSpace -> Mul, Add or Clip
    Result:  Mul, Add or Clip -> DepthToSpace
    """
    affine = as_per_channel(draft, node)
    if not affine and not isinstance(node.op, ops.Clip):
        return None
    movement = draft.sources(node)[0]
    if not draft.is_read_once(movement) or not _interleaves(draft, movement):
        return None
    (source,) = draft.sources(movement)
    if affine:
        repeats = source.shape.channels // node.shape.channels
        source = apply_per_channel(draft, node.op, source, np.tile(affine[2], repeats))
    else:
        source = draft.add(node.op, [source], source.shape)
    return draft.add(movement.op, [source], node.shape)


def _interleaves(draft: DraftGraph, node: Node) -> bool:
    """Whether this is a DepthToSpace, or the crop that follows one."""
    if isinstance(node.op, ops.Slice):
        (source,) = draft.sources(node)
        whole = source.shape.channels == node.shape.channels
        return whole and draft.is_read_once(source) and _interleaves(draft, source)
    return isinstance(node.op, ops.DepthToSpace)
