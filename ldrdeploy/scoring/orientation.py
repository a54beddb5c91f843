"""Whether the float model's corners come in the labels' order, which Jaccard cannot see."""

from collections.abc import Sequence

import numpy as np

from ldrdeploy import geometry
from ldrdeploy.geometry import CORNER_NAMES, ORDERS, Points, nearest_orders, paired
from ldrdeploy.records.accuracy import LabelStart, Orientation
from ldrdeploy.scoring.statistics import Selection

_RINGS = np.array([int("".join(map(str, np.roll(order, -order.argmin())))) for order in ORDERS])
"""Equal for orders that differ only in the corner that they start at."""
_FOUND = 0.5
"""The Jaccard index above which a document counts as found, so that its corners can be paired."""


def orientation(
    truth: Points,
    corners: Points,
    documents: Selection,
    stated: Sequence[str],
    start: LabelStart,
) -> Orientation | None:
    """Find the order that most documents agree on. None means that no document was found.

    Labels that go by position start at any corner of a turned document, so that they agree on none.
    """
    found = geometry.jaccard(truth, paired(truth, corners)) > _FOUND
    found &= ~np.isnan(truth).any((1, 2))
    documents = documents.where(found)
    if not documents.count:
        return None
    orders = nearest_orders(truth, corners)
    usual = np.bincount(orders[documents.indices], documents.weights).argmax()
    turned = _RINGS[usual] == _RINGS[0]
    against = (orders == usual) & (usual != 0) & (start != "ignored")
    share = documents.mean(against if turned else _RINGS[orders] == _RINGS[usual])
    names = {CORNER_NAMES[old]: CORNER_NAMES[new] for new, old in enumerate(ORDERS[usual])}
    return Orientation(
        start=start,
        share=share,
        mirrored=not turned,
        corner_order=tuple(names[name] for name in stated),
        elsewhere=documents.mean(orders != 0).value,
    )
