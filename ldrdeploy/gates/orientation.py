"""Whether the float model's corners come in the labels' order, which Jaccard cannot see."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ldrdeploy import geometry
from ldrdeploy.geometry import CORNER_NAMES, ORDERS, Points, nearest_orders, paired
from ldrdeploy.records.verdict import Check, Requirement, Status, Verdict
from ldrdeploy.scoring.statistics import Selection

LabelStart = Literal["own", "position", "anywhere", "ignored"]
"""Where labels start: at the document's own top left, at the image's (as upright documents' own
do), wherever the annotator began, or the user has said not to mind."""

_RINGS = np.array([int("".join(map(str, np.roll(order, -order.argmin())))) for order in ORDERS])
"""Equal for orders that differ only in the corner that they start at."""
_FOUND = 0.5
"""The Jaccard index above which a document counts as found, so that its corners can be paired."""
_MOST, _NOTABLE = 0.75, 0.1
"""Shares of the documents."""
_WHY = {"own": "", "position": ", which go by position", "anywhere": ", which may start anywhere"}


def gate_corner_order(
    truth: Points,
    corners: Points,
    documents: Selection,
    stated: Sequence[str],
    start: LabelStart,
) -> Verdict:
    """Fail where most frames agree on another order than `stated`, and name that order.

    Labels that go by position start at any corner of a turned document, so that they agree on none.
    """
    found = geometry.jaccard(truth, paired(truth, corners)) > _FOUND
    found &= ~np.isnan(truth).any((1, 2))
    documents = documents.where(found)
    if not documents.count:
        return Verdict().requiring([Requirement("corner-order", "float")], "no document was found")
    orders = nearest_orders(truth, corners)
    usual = np.bincount(orders[documents.indices], documents.weights).argmax()
    turned = _RINGS[usual] == _RINGS[0]
    against = (orders == usual) & (usual != 0) & (start != "ignored")
    share = documents.mean(against if turned else _RINGS[orders] == _RINGS[usual])
    status = share.at_most(_MOST) if share.value > _MOST else Status.PASS
    if status == Status.FAIL and turned and start == "anywhere":
        status = Status.UNDECIDED
    message = "The model's corners come in the labels' order."
    if status != Status.PASS:
        names = {CORNER_NAMES[old]: CORNER_NAMES[new] for new, old in enumerate(ORDERS[usual])}
        message = (
            f"On {share.value:.0%} of the documents the model's corners come in another order than "
            f"the labels', so an app would show them {'turned' if turned else 'mirrored'}. "
            f"Pass --corner-order {','.join(names[name] for name in stated)}"
        )
        position = ", or --labels-by-position if the labels do not start at a document's top left"
        message += f"{position if turned and start != 'own' else ''}."
    caveats = []
    if start == "ignored":
        caveats.append("Orientation was not checked, because of --labels-by-position.")
    elif status == Status.PASS and (elsewhere := documents.mean(orders != 0).value) > _NOTABLE:
        caveats.append(
            f"Orientation was not confirmed: on {elsewhere:.0%} of the documents the model starts "
            f"at another corner than the labels{_WHY[start]}."
        )
    check = Check(gate="corner-order", subject="float", status=status, message=message)
    return Verdict(checks=(check,), caveats=tuple(caveats))
