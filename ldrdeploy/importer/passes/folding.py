"""What a convolution can do on the side: scale, bias, padding, clipping and a residual."""

import math
from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import is_linear, selected
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.passes.activations import apply_step, constant_step


def fold_into_producer(draft: Draft, node: Node) -> Node | None:
    """Batch norm, bias and ReLU.

    Given:   Conv -> Mul -> Add -> Clip
    Result:  Conv
    """
    step = constant_step(draft, node)
    if not step and not isinstance(node.op, ops.Clip):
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
    elif step and step[0] == "add" and np.isinf(bounds).all():
        conv = replace(conv, bias=conv.bias + step[2])
    elif step and step[0] == "mul" and len(producer.inputs) == 1:
        factors = step[2]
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


def fold_residual(draft: Draft, node: Node) -> Node | None:
    """Given: Conv(x) + r.  Result: Conv(x, residual r)."""
    if node.op != ops.Binary("add"):
        return None
    left, right = draft.sources(node)
    for layer, residual in ((right, left), (left, right)):
        computed = residual.shape == layer.shape and not isinstance(residual.op, ops.Constant)
        if computed and is_linear(layer) and draft.is_read_once(layer):
            return draft.add(layer.op, [*draft.sources(layer), residual], node.shape)
    return None


def fold_into_reader(draft: Draft, node: Node) -> Node | None:
    """Zero padding, a factor, or a term if the convolution does not pad.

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
    step = constant_step(draft, source)
    if not step or not all(isinstance(reader.op, ops.Conv) for reader in draft.readers(source)):
        return None
    kind, source, values = step
    per_output = values.reshape(conv.groups, -1).repeat(len(conv.weight) // conv.groups, axis=0)
    scaled = conv.weight * per_output[:, :, None, None]
    if kind == "mul":
        conv = replace(conv, weight=scaled)
    elif any(conv.pads):
        return None
    else:
        conv = replace(conv, bias=conv.bias + scaled.sum(axis=(1, 2, 3)))
    return draft.add(conv, [source, *residuals], node.shape)


def move_scale_towards_layer(draft: Draft, node: Node) -> Node | None:
    """Attention's factor on the scores ends up in the layer that makes the queries or the keys.

    Given:   Conv -> Reshape -> MatMul -> Mul by one number
    Result:  Conv -> Mul by one number -> Reshape -> MatMul
    """
    step = constant_step(draft, node)
    if not step or step[0] != "mul" or np.ptp(step[2]) or not draft.is_read_once(step[1]):
        return None
    source, operands = step[1], draft.sources(step[1])
    moves_a_layer = not isinstance(source.op, ops.Conv) and _is_moved_layer(draft, source)
    if not moves_a_layer and not isinstance(source.op, ops.MatMul):
        return None
    chosen = max(operands, key=lambda one: (_is_moved_layer(draft, one), bool(one.inputs)))
    operands[operands.index(chosen)] = apply_step(draft, node.op, chosen, step[2][:1])
    return draft.add(source.op, operands, node.shape)


def _is_moved_layer(draft: Draft, node: Node) -> bool:
    """Whether `node` is a linear layer's result, perhaps rearranged, that nothing else needs."""
    while draft.is_read_once(node) and isinstance(node.op, ops.Reshape | ops.Transpose):
        (node,) = draft.sources(node)
    return draft.is_read_once(node) and is_linear(node) and selected(draft, node) is None


def move_before_depth_to_space(draft: Draft, node: Node) -> Node | None:
    """Lets a transposed convolution take in its batch norm and ReLU.

    Given:   DepthToSpace -> Mul, Add or Clip
    Result:  Mul, Add or Clip -> DepthToSpace
    """
    step = constant_step(draft, node)
    if not step and not isinstance(node.op, ops.Clip):
        return None
    movement = draft.sources(node)[0]
    if not draft.is_read_once(movement) or not _interleaves(draft, movement):
        return None
    (source,) = draft.sources(movement)
    if step:
        repeats = source.shape.channels // node.shape.channels
        source = apply_step(draft, node.op, source, np.tile(step[2], repeats))
    else:
        source = draft.add(node.op, [source], source.shape)
    return draft.add(movement.op, [source], node.shape)


def _interleaves(draft: Draft, node: Node) -> bool:
    """Whether this is a DepthToSpace, or the crop that follows one."""
    if isinstance(node.op, ops.Slice):
        (source,) = draft.sources(node)
        whole = source.shape.channels == node.shape.channels
        return whole and draft.is_read_once(source) and _interleaves(draft, source)
    return isinstance(node.op, ops.DepthToSpace)
