"""Einsum and Attention, in terms of matrix products."""

import math
import string
from operator import methodcaller

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.operators.algebra import add, mul, reduce, unary
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.dense import product, swap_last
from ldrdeploy.importer.operators.layout import moved, reshaped, transposed
from ldrdeploy.importer.operators.reduction import softmax
from ldrdeploy.importer.views import Value, View


def _einsum(call: Call) -> View:
    """Rearrange each input to [shared axes..., own axes, summed axes], and multiply as matrices."""
    if len(call.operands) > 2:
        raise ModelError("it has more than two inputs. Write it as several products.")
    terms, result = _subscripts(call)
    if len(terms) == 1:
        only = _reduced(call.data, terms[0], result)
        assert isinstance(only, View)
        return only
    first, second = (dict.fromkeys(term) for term in terms)
    shared = [letter for letter in result if letter in first and letter in second]
    summed = [letter for letter in first if letter in second and letter not in result]
    own = [[letter for letter in result if letter in t and letter not in shared] for t in terms]
    sides = []
    sizes: list[int] = []
    for value, term, letters in zip(call.operands, terms, own, strict=True):
        value = _reduced(value, term, "".join(shared + letters + summed))
        sizes += value.shape[len(shared) : len(shared) + len(letters)]
        depth = math.prod(value.shape[len(shared) + len(letters) :])
        sides.append(moved(value, methodcaller("reshape", *value.shape[: len(shared)], -1, depth)))
    products = product(sides[0], moved(sides[1], swap_last))
    order = [*shared, *own[0], *own[1]]
    unfolded = reshaped(products, (*products.shape[:-2], *sizes))
    return transposed(unfolded, [order.index(letter) for letter in result])


def _subscripts(call: Call) -> tuple[list[str], str]:
    """The letters of each input and of the result, with the ellipsis spelled out."""
    equation = call.attribute("equation").replace(" ", "")
    inputs, arrow, result = equation.partition("->")
    terms = inputs.split(",")
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    counts = [x.ndim - len(t.replace("...", "")) for x, t in zip(call.operands, terms, strict=True)]
    spare = "".join(c for c in string.ascii_letters if c not in equation)[: max(counts)]
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, counts, strict=True)]
    return terms, result.replace("...", spare)


def _reduced(value: Value, term: str, kept: str) -> Value:
    """`value` with the axes `kept`, in that order. The others are summed."""
    if not isinstance(value, View):
        return np.einsum(f"{term}->{kept}", value)
    dropped = "".join(letter for letter in dict.fromkeys(term) if letter not in kept)
    view = value.moved(lambda table: np.einsum(f"{term}->{kept}{dropped}", table))
    return reshaped(reduce("sum", view, range(len(kept), view.ndim)), view.shape[: len(kept)])


def _attention(call: Call) -> View:
    """Scaled dot-product attention, as opset 23 has it."""
    if any(value is not None for value in call.inputs[4:]):
        raise ModelError("it has a cache of keys and values. Export the model without one.")
    if max(call.attribute(f"{side}_window_size", -1) for side in ("left", "right")) >= 0:
        raise ModelError("it has a sliding window. Give that as a mask instead.")
    counts = [call.attribute(f"{name}_num_heads") for name in ("q", "kv", "kv")]
    queries, keys, values = map(_by_head, call.operands[:3], counts)
    if not isinstance(queries, View) and not isinstance(keys, View):
        raise ModelError("its queries and keys are both constant. Export it with opset 22.")
    group = queries.shape[1] // keys.shape[1]
    keys, values = (moved(side, lambda x: x.repeat(group, 1)) for side in (keys, values))
    scale = call.attribute("scale", queries.shape[-1] ** -0.5)
    scores = mul(product(queries, moved(keys, swap_last)), scale)
    if cap := call.attribute("softcap", 0.0):
        scores = mul(unary("tanh", mul(scores, 1 / cap)), cap)
    for mask in _masks(call, *scores.shape[-2:]):
        scores = add(scores, mask)
    mixed = product(softmax(scores, 3), values)
    if call.operands[0].ndim == 4:
        return mixed
    return reshaped(transposed(mixed, (0, 2, 1, 3)), (*call.operands[0].shape[:2], -1))


def _by_head(value: Value, heads: int) -> Value:
    """Reshape to [batch, heads, positions, features]."""
    if value.ndim == 4:
        return value
    return moved(value, lambda x: x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3))


def _masks(call: Call, queries: int, keys: int) -> list[Value]:
    """The additive masks for the attention scores."""
    masks = call.operands[3:]
    if masks and masks[0].shape[-1:] != (keys,):
        raise ModelError("its mask does not have a column for each key.")
    computed: list[Value] = [mask for mask in masks if isinstance(mask, View)]
    fixed = np.zeros((queries, keys))
    if call.attribute("is_causal"):
        fixed[~np.tri(queries, keys, dtype=bool)] = -np.inf
    for mask in masks:
        if not isinstance(mask, View):
            fixed = fixed + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    if np.isneginf(fixed).all(-1).any():
        raise ModelError("its mask hides all the keys from a query.")
    return [*computed, fixed]


OPERATORS: dict[str, Translation] = {"Attention": _attention, "Einsum": _einsum}
