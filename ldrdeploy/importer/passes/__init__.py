"""Rewrites that keep a graph's results and make it smaller or more regular.

A rule looks at one node, and returns either a replacement for it or None. Nodes are visited from
the input towards the outputs, and the first rule that applies to a node is used. This repeats until
no rule applies.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.draft import DraftGraph, kind_of
from ldrdeploy.importer.passes import activations, folding, merging, narrowing, redundancy

logger = logging.getLogger(__name__)

Rule = Callable[[DraftGraph, Node], Node | None]

LOCAL: Sequence[Rule] = (
    # Equal nodes become one first, because the other rules count a node's readers.
    redundancy.reuse_twin,
    redundancy.skip_reshapes,
    # Channel selections move next, because one that has been folded into can no longer be
    # recognised.
    narrowing.pick_from_part,
    narrowing.narrow_producer,
    activations.recognise_gated,
    activations.merge_repeated,
    folding.move_before_depth_to_space,
    folding.move_scale_towards_layer,
    # Folding into the previous layer is tried before folding into the next, because a bias cannot
    # be folded into a next layer that pads.
    folding.fold_into_producer,
    folding.fold_residual,
    folding.fold_into_reader,
)
"""Rules that never merge two layers, so that the parameters which pruning removes can be counted.
"""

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
def simplify(draft: DraftGraph, rules: Sequence[Rule]) -> None:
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


def _rewritten(draft: DraftGraph, node: Node, rules: Sequence[Rule]) -> Node | None:
    """The result of the first rule that applies to `node`."""
    for rule in rules:
        if better := rule(draft, node):
            logger.debug("%s: %s became %s", rule.__name__, _described(node), _described(better))
            return better
    return None


def _described(node: Node) -> str:
    return f"{kind_of(node.op)} #{node.name} {list(node.shape)}"
