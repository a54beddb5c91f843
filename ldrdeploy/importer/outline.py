"""What a head's (probes, values) look like: corners, points on an outline, or neither."""

import numpy as np

from ldrdeploy.importer.views import Array

_OUTLINE_TOLERANCE = 0.08
_MIN_THICKNESS = 0.15
_TOP_LEFT = 0.15


def are_coordinates(values: Array, units: str) -> bool:
    """Whether most probes gave only values in or near the image, as trained logits do not.

    `values` are fractions, converted from `units`. Logits that were taken for pixels do lie in the
    image, but all at its top left.
    """
    if units == "pixels" and values.mean() < _TOP_LEFT:
        return False
    return bool(np.mean(_near_image(values)) > 0.5)


def is_page(corners: Array) -> bool:
    """Whether most probes gave four points near the image that enclose some of it."""
    points = corners.reshape(-1, 4, 2)
    offsets = points - points.mean(axis=1, keepdims=True)
    thickness = np.linalg.svd(offsets, compute_uv=False)[:, 1]
    return bool(np.mean(_near_image(corners) & (thickness > _MIN_THICKNESS)) > 0.5)


def on_outline(corners: Array, values: Array) -> Array:
    """For each (x, y) in `values`, whether it usually lies on an edge between two corners."""
    starts = corners.reshape(-1, 1, 4, 2).astype(np.float64)
    edges = np.roll(starts, -1, axis=2) - starts
    offsets = values.reshape(len(values), -1, 1, 2) - starts
    along = (offsets * edges).sum(-1) / np.maximum((edges**2).sum(-1), 1e-12)
    distances = np.linalg.norm(offsets - along.clip(0, 1)[..., None] * edges, axis=-1).min(-1)
    return np.mean(distances < _OUTLINE_TOLERANCE, axis=0) > 0.5


def _near_image(values: Array) -> Array:
    return np.abs(values - 0.5).max(axis=1) < 0.9
