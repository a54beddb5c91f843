"""Auxiliary heads for early training, which predict the document's mask and its "down" direction.

Eight coordinates after global pooling give the backbone a weak training signal. These heads give it
a target at every fourth pixel, so it learns edges and print from far fewer views.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from calibration.mobilenet import STAGES, rounded

_CELLS = {4: 4, 6: 8}
"""The backbone stages that have an auxiliary head, and the factor by which each head upsamples."""


class Scaffold(nn.ModuleList):
    def __init__(self, width: float) -> None:
        super().__init__(
            nn.Sequential(
                nn.Conv2d(rounded(STAGES[stage][1] * width), 96, 1),
                nn.ReLU(),
                nn.Conv2d(96, 3 * cells**2, 1),
                nn.PixelShuffle(cells),
            )
            for stage, cells in _CELLS.items()
        )

    def loss(self, maps: list[Tensor], corners: Tensor, classes: Tensor) -> Tensor:
        """`maps` are the outputs of the backbone's stages."""
        answers = [head(maps[stage].float()) for stage, head in zip(_CELLS, self, strict=True)]
        down = (corners[:, [1, 2]] - corners[:, [0, 3]]).sum(1)
        down = functional.normalize(down)[..., None, None]
        losses = []
        for answer in answers:
            inside = coverage(corners, *answer.shape[2:]) * (classes > 0)[:, None, None]
            where = functional.binary_cross_entropy_with_logits(answer[:, 0], inside)
            way = ((answer[:, 1:] - down).square().sum(1) * inside).sum((1, 2))
            losses.append(where + 0.3 * (way / (inside.sum((1, 2)) + 1)).mean())
        return torch.stack(losses).sum()


def coverage(corners: Tensor, rows: int, columns: int) -> Tensor:
    """About how much of each cell of a grid lies inside each convex quadrilateral."""
    y, x = (torch.arange(n, device=corners.device) + 0.5 for n in (rows, columns))
    start = corners * corners.new_tensor([columns, rows])
    along = functional.normalize(start.roll(-1, 1) - start, dim=-1)[..., None, None]
    start = start[..., None, None]
    depth = (x - start[:, :, 0]) * along[:, :, 1] - (y[:, None] - start[:, :, 1]) * along[:, :, 0]
    return (depth.amin(1) + 0.5).clamp(0, 1)
