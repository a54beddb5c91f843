"""Linear layers in a row, merged where that saves multiplications."""

from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import dense, is_linear, is_pointwise, join
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.views import Array


def move_offset_into_input(draft: DraftGraph, node: Node) -> Node | None:
    """If the model subtracts a mean itself, make it the input's mean, which works with padding.

    Given:   Input -> Dense[3] with a bias
    Result:  Input with a mean -> Dense[3]
    """
    image = draft.input
    if node.inputs != (image.name,) or not draft.is_read_once(image) or node.shape.channels > 3:
        return None
    if (conv := _linear_pointwise(node)) is None or not conv.bias.any():
        return None
    assert isinstance(image.op, ops.Input)
    matrix = conv.weight[:, :, 0, 0].astype(np.float64)
    # For a greyscale model, many RGB means give the same result. Choose the grey one.
    colours = np.eye(3) if len(matrix) > 1 else np.ones((3, 1))
    shift = colours @ np.linalg.lstsq(matrix @ colours, conv.bias)[0]
    mean = (image.op.mean - shift).round(4) + 0.0
    if not np.allclose(matrix @ shift, conv.bias) or mean.min() < 0 or mean.max() > 255:
        return None
    draft.substitute(image, draft.add(ops.Input(tuple(mean.tolist())), [], image.shape))
    return dense(draft, draft.input, matrix)


def merge_convolutions(draft: DraftGraph, node: Node) -> Node | None:
    """Merge two convolutions if one is pointwise. The input normalisation is always merged.

    Given:   Conv without activation -> Conv
    Result:  Conv
    """
    if not isinstance(second := node.op, ops.Conv):
        return None
    middle, *residuals = draft.sources(node)
    if not isinstance(first := middle.op, ops.Conv) or not _can_merge(middle, node):
        return None
    (source,) = draft.sources(middle)
    normalises = source.name == draft.input.name and middle.shape.channels <= 3
    if not (normalises and is_pointwise(first)) and not _merging_saves_work(draft, middle):
        return None
    inner, outer = first.weight.astype(np.float64), second.weight.astype(np.float64)
    if is_pointwise(first):
        merged, weight = second, np.einsum("omyx,mi->oiyx", outer, inner[:, :, 0, 0], optimize=True)
    else:
        merged = replace(first, low=second.low, high=second.high)
        weight = np.tensordot(outer[:, :, 0, 0], inner, 1)
    bias = (second.bias + outer.sum(axis=(2, 3)) @ first.bias).astype(np.float32)
    merged = replace(merged, weight=np.ascontiguousarray(weight, np.float32), bias=bias)
    return draft.add(merged, [source, *residuals], node.shape)


def _can_merge(middle: Node, reader: Node) -> bool:
    first, second = middle.op, reader.op
    if not isinstance(first, ops.Conv) or not isinstance(second, ops.Conv):
        return False
    if (
        not is_linear(middle)
        or middle.name in reader.inputs[1:]
        or first.groups * second.groups > 1
    ):
        return False
    pads_a_bias = any(second.pads) and first.bias.any()
    return is_pointwise(second) or (is_pointwise(first) and not pads_a_bias)


def _merging_saves_work(draft: DraftGraph, middle: Node) -> bool:
    readers = draft.readers(middle)
    if draft.is_output(middle) or not all(_can_merge(middle, reader) for reader in readers):
        return False
    assert isinstance(middle.op, ops.Conv)
    reading = sum(node.multiply_adds for node in readers)
    merged = reading * middle.op.weight[0].size / middle.shape.channels
    return merged <= reading + middle.multiply_adds


def collapse_dense_sums(draft: DraftGraph, node: Node) -> Node | None:
    """Merge LDRNet's feature-fusion head into one layer, so its resized vectors are not computed.

    Given:   (Dense[1280](a) + Dense[1280](b) + c) -> Dense[8]
    Result:  Concat(a, b, c) -> Dense[8]
    """
    if not isinstance(conv := node.op, ops.Conv) or not is_pointwise(conv):
        return None
    source, *residuals = draft.sources(node)
    if source.shape[1:] != (1, 1):
        return None
    terms: dict[str, Array] = {}
    bias, work = conv.bias.astype(np.float64), conv.weight.size
    pending = [(source, conv.weight[:, :, 0, 0].astype(np.float64))]
    while pending:
        term, matrix = pending.pop()
        operands = draft.sources(term)
        inner = term.name == source.name or draft.is_read_once(term)
        computed = all(o.shape == term.shape and o.inputs for o in operands)
        if inner and term.op == ops.Binary("add") and computed:
            pending += [(operand, matrix) for operand in operands]
        elif inner and (layer := _linear_pointwise(replace(term, inputs=term.inputs[:1]))):
            bias, work = bias + matrix @ layer.bias, work + layer.weight.size
            pending.append((operands[0], matrix @ layer.weight[:, :, 0, 0]))
            pending += [(residual, matrix) for residual in operands[1:]]
        else:
            terms[term.name] = terms.get(term.name, 0) + matrix
    weight = np.hstack(list(terms.values()), dtype=np.float32)[:, :, None, None]
    if len(terms) == 1 or weight.size >= work:
        return None
    conv = replace(conv, weight=weight, bias=bias.astype(np.float32))
    return draft.add(conv, [join(draft, [draft[name] for name in terms]), *residuals], node.shape)


def split_off_broadcast(draft: DraftGraph, node: Node) -> Node | None:
    """Multiply a vector that is repeated at every position only once, and broadcast the result.

    Given:   Concat(map, Resize(vector)) -> Dense
    Result:  Dense(map) + Dense(vector)
    """
    if (conv := _linear_pointwise(node)) is None:
        return None
    if (joined := draft.sources(node)[0]).op != ops.Concat(0):
        return None
    parts, start = draft.sources(joined), 0
    matrix = conv.weight[:, :, 0, 0]
    for number, part in enumerate(parts):
        columns = range(start, start := start + part.shape.channels)
        if isinstance(part.op, ops.Resize) and draft.sources(part)[0].shape[1:] == (1, 1):
            rest = join(draft, parts[:number] + parts[number + 1 :])
            terms = [
                dense(draft, rest, np.delete(matrix, columns, axis=1), conv.bias),
                dense(draft, draft.sources(part)[0], matrix[:, columns]),
            ]
            return draft.add(ops.Binary("add"), terms, node.shape)
    return None


def _linear_pointwise(node: Node) -> ops.Conv | None:
    conv = node.op
    return conv if isinstance(conv, ops.Conv) and is_linear(node) and is_pointwise(conv) else None
