"""The paper's loss: regression + 0.32 x cross-entropy + Line Loss.

Points are (..., N, 2), in the authors' order: the four corners, then the first point of each of the
four edges, then the second of each, and so on.
"""

import torch
from torch import Tensor
from torch.nn import functional

CLASS_WEIGHT = 0.32
SIMILARITY_WEIGHT = 0.0032
DISTANCE_WEIGHT = 0.0032


def total_loss(
    outputs: tuple[Tensor, ...], corners: Tensor, classes: Tensor, strictness: Tensor | float = 1
) -> Tensor:
    """The mean over a batch. The corners of a frame of class 0 count for nothing."""
    *coordinates, logits = outputs
    points = torch.cat(coordinates, 1).unflatten(1, (-1, 2))
    located = regression(points, corners, strictness) + line_loss(points)
    return (located * (classes > 0)).mean() + CLASS_WEIGHT * functional.cross_entropy(
        logits, classes
    )


def divide_edges(corners: Tensor, points: int) -> Tensor:
    """The corners, followed by the points that divide each edge equally."""
    steps = torch.arange(points // 4, device=corners.device)[:, None, None] / (points // 4)
    start = corners[..., None, :, :]
    return (start + steps * (start.roll(-1, -2) - start)).flatten(-3, -2)


def regression(points: Tensor, corners: Tensor, strictness: Tensor | float = 1) -> Tensor:
    """The mean L1 distance of each frame's points, relative to the document's size.

    A network that cannot tell which way up a page is would answer between two corner orders, with a
    shape that fits neither. So only the share `strictness` is measured against the true order, and
    the rest against the nearest of the four.
    """
    orders = torch.stack([corners.roll(turn, -2) for turn in range(4)])
    errors = (points - divide_edges(orders, points.shape[-2])).abs().sum(-1).mean(-1)
    size = (corners - corners.roll(2, -2)).norm(dim=-1).mean(-1).clamp(min=0.2)
    return (strictness * errors[0] + (1 - strictness) * errors.amin(0)) / size


def line_loss(points: Tensor) -> Tensor:
    """How far each frame's edges are from being straight and equally divided."""
    edges = points.unflatten(-2, (-1, 4))
    segments = torch.cat([edges, edges[..., :1, :, :].roll(-1, -2)], -3).diff(dim=-3)
    before, after = segments[..., :-1, :, :], segments[..., 1:, :, :]
    similarity = 1 - functional.cosine_similarity(before, after, dim=-1, eps=1e-4)
    distance = (before.abs() - after.abs()).abs().sum(-1)
    joints = SIMILARITY_WEIGHT * similarity + DISTANCE_WEIGHT * distance
    return joints.sum((-2, -1)) / max(1, 4 * joints.shape[-2])
