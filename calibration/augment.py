"""A new view of each stored frame, made on the training device: geometry, then colour and lens."""

import torch
from torch import Tensor
from torch.nn import functional

TURNED_SHARE = 0.18


def augment(frames: Tensor, corners: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """From uint8 (B, H, W, 3) to RGB / 255 as (B, 3, height, width); corners are fractions.

    Nothing is mirrored: mirrored print would teach the wrong corner order.
    """
    images, corners = _reframe(frames.permute(0, 3, 1, 2) / 255, corners, size)
    return _refocus(_recolour(images)).clamp(0, 1), corners


def _reframe(images: Tensor, corners: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Zoom, shift, turn and ripple. Within, the frame spans -1 to 1."""
    turned = _uniform(images, 0, 1, 1, 1) < TURNED_SHARE
    angle = _uniform(images, 1, 4, 1, 1).floor() * turned * (torch.pi / 2)
    angle = angle + _uniform(images, -0.05, 0.05, 1, 1)
    zoom = 1 - 0.2 * _uniform(images, 0, 1, 1, 2) ** 2
    shift = (1.02 - zoom) * _uniform(images, -1, 1, 1, 2)
    wave, phase = _uniform(images, -4, 4, 1, 2), _uniform(images, 0, 2 * torch.pi, 1, 2)
    height = 0.02 * _uniform(images, 0, 1, 1, 1) ** 3

    def ripple(seen: Tensor) -> Tensor:
        """Paper is never quite flat."""
        return height * torch.sin(seen.flip(-1) * wave + phase)

    across, down = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in size)
    grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), -1).flatten(0, 1)
    source = _rotate(grid + ripple(grid), angle) * zoom + shift
    images = functional.grid_sample(
        images, source.unflatten(1, size[::-1]), padding_mode="border", align_corners=False
    )
    flat = _rotate((2 * corners - 1 - shift) / zoom, -angle)
    return images, (flat - ripple(flat - ripple(flat)) + 1) / 2


def _recolour(images: Tensor) -> Tensor:
    grey = images.mean(1, keepdim=True)
    hue = _uniform(images, -0.3, 0.3, 1, 1, 1) * (images.roll(1, 1) - images.roll(-1, 1))
    images = grey + (images - grey + hue) * _uniform(images, 0.3, 1.3, 1, 1, 1)
    gain = _uniform(images, 0.8, 1.15, 1, 1, 1) * _uniform(images, 0.94, 1.06, 3, 1, 1)
    light = _uniform(images, 0.93, 1.07, 1, 3, 3) * _uniform(images, 0.97, 1.03, 3, 3, 3)
    light = functional.interpolate(light, images.shape[2:], mode="bilinear", align_corners=True)
    haze = 0.25 * _uniform(images, 0, 1, 1, 1, 1) ** 4
    images = (images * gain * light).clamp(1e-4, 1) ** _uniform(images, -0.35, 0.35, 1, 1, 1).exp()
    return images + haze * (0.7 - images)


def _refocus(images: Tensor) -> Tensor:
    """Blur or sharpen, and add a sensor's noise."""
    blurred = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    images = images + _uniform(images, -0.9, 0.7, 1, 1, 1) * (blurred - images)
    grain = torch.rand_like(images[:, :1]) + 0.5 * torch.rand_like(images) - 0.75
    return images + 0.1 * _uniform(images, 0, 1, 1, 1, 1) ** 3 * grain


def _rotate(points: Tensor, angle: Tensor) -> Tensor:
    quarter = torch.stack([-points[..., 1], points[..., 0]], -1)
    return points * angle.cos() + quarter * angle.sin()


def _uniform(batch: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """Random numbers of `shape` for each member of `batch`."""
    return low + (high - low) * torch.rand(len(batch), *shape, device=batch.device)
