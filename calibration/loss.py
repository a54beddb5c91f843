"""The paper's loss: regression + 0.32 x cross-entropy + Line Loss.

Points are (..., N, 2), in the authors' order: the four corners, then the first point of each of the
four edges, then the second of each, and so on.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy

CLASS_WEIGHT = 0.32
SIMILARITY_WEIGHT = 0.0032
DISTANCE_WEIGHT = 0.0032
TURN_WEIGHT = 0.1


def total_loss(heads: Mapping[str, Tensor], corners: Tensor, classes: Tensor) -> Tensor:
    """The mean loss over a batch. The corners of frames without a document (class 0) are ignored.

    With a `turns` head, the predicted points may start at any corner, and that head is trained to
    say which one they start at.
    """
    coordinates = [heads[name] for name in ("corners", "borders") if name in heads]
    points = torch.cat(coordinates, 1).unflatten(1, (-1, 2))
    errors = regressions(points, corners)
    located = errors[0]
    if "turns" in heads:
        least, turns = errors.min(0)
        located = least + TURN_WEIGHT * cross_entropy(heads["turns"], turns, reduction="none")
    located = ((located + line_loss(points)) * (classes > 0)).mean()
    return located + CLASS_WEIGHT * cross_entropy(heads["logits"], classes)


def divide_edges(corners: Tensor, points: int) -> Tensor:
    """The corners, followed by the points that divide each edge equally."""
    steps = torch.arange(points // 4, device=corners.device)[:, None, None] / (points // 4)
    start = corners[..., None, :, :]
    return (start + steps * (start.roll(-1, -2) - start)).flatten(-3, -2)


def regressions(points: Tensor, corners: Tensor) -> Tensor:
    """The regression loss for each of the four rotations of the corner order, as (4, frames).

    It is the mean L1 distance, divided by the document's size.
    """
    orders = torch.stack([corners.roll(turn, -2) for turn in range(4)])
    errors = (points - divide_edges(orders, points.shape[-2])).abs().sum(-1).mean(-1)
    return errors / (corners - corners.roll(2, -2)).norm(dim=-1).mean(-1).clamp(min=0.2)


def line_loss(points: Tensor) -> Tensor:
    """How far each frame's edges are from being straight and equally divided."""
    edges = points.unflatten(-2, (-1, 4))
    segments = torch.cat([edges, edges[..., :1, :, :].roll(-1, -2)], -3).diff(dim=-3)
    before, after = segments[..., :-1, :, :], segments[..., 1:, :, :]
    similarity = 1 - cosine_similarity(before, after, dim=-1, eps=1e-4)
    distance = (before.abs() - after.abs()).abs().sum(-1)
    joints = SIMILARITY_WEIGHT * similarity + DISTANCE_WEIGHT * distance
    return joints.sum((-2, -1)) / max(1, 4 * joints.shape[-2])
