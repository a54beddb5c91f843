"""Rewrites that keep a graph's results and make it smaller or more regular.

A rule looks at one node and returns a node to stand for it, or None. Rules run from the input
towards the outputs, the first that applies winning, until none does.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.passes import activations, folding, merging, narrowing, redundancy

Rule = Callable[[Draft, Node], Node | None]

LOCAL: Sequence[Rule] = (
    # Equal nodes become one first, because the other rules count a node's readers.
    redundancy.reuse_twin,
    redundancy.skip_reshapes,
    # A selection must move before anything is folded into it and hides it.
    narrowing.pick_from_part,
    narrowing.narrow_producer,
    activations.recognise_gated,
    activations.merge_steps,
    folding.move_before_depth_to_space,
    folding.move_scale_towards_layer,
    # Backwards before forwards: a bias folded backwards is not disturbed by padding.
    folding.fold_into_producer,
    folding.fold_residual,
    folding.fold_into_reader,
)
"""Rules that leave each layer's parameters its own, so that pruning can be counted."""

ALL: Sequence[Rule] = (
    *LOCAL,
    merging.move_offset_into_input,
    merging.collapse_dense_sums,
    merging.merge_convolutions,
    merging.split_off_broadcast,
    redundancy.soften_mask,
    redundancy.drop_shift_before_softmax,
)


@np.errstate(all="ignore")  # Results that are not finite get an error of their own.
def simplify(draft: Draft, rules: Sequence[Rule]) -> None:
    changed = True
    while changed:
        changed = False
        for node in draft.ordered()[1:]:
            while node.name in draft and (better := _rewritten(draft, draft[node.name], rules)):
                _check_finite(better)
                draft.substitute(node, better)
                node, changed = better, True


def _check_finite(node: Node) -> None:
    conv = node.op
    if isinstance(conv, ops.Conv) and not all(
        np.isfinite(x).all() for x in (conv.weight, conv.bias)
    ):
        raise ModelError(
            "a layer's weights overflow once the constants around it are folded in. Did training "
            "diverge?"
        )


def _rewritten(draft: Draft, node: Node, rules: Sequence[Rule]) -> Node | None:
    return next(filter(None, (rule(draft, node) for rule in rules)), None)
