"""Trains a small corner-heatmap model on generated scenes, in a few minutes on one thread.

The sample's backbone is frozen, so its features are computed once, and only a feature pyramid on
top of them learns. The model takes RGB / 255 at 224x224, and gives four 56x56 probability maps.
"""

from collections.abc import Sequence
from pathlib import Path

import click
import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from calibration.network import Design, LDRNet
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.data.resize import resize
from ldrdeploy.sample import scene

_SIDE, _CELLS = 224, 56
_SIGMA = 1.5
"""The width of a corner's Gaussian, in cells."""
_LEVELS = ((6, 112, 64), (4, 32, 48), (2, 16, 32), (1, 8, 16))
"""From coarse to fine: the backbone's stage, its channels, and the pyramid's channels there."""
_BATCH = 16
_SEED = 7
"""Differs from the seeds of the frames that benchmarks and the sample score on."""


class Pyramid(nn.Module):
    """From the backbone's maps, the coarsest first, to the logits of the four heatmaps."""

    def __init__(self) -> None:
        super().__init__()
        widths = [width for _, _, width in _LEVELS]
        self.laterals = nn.ModuleList(nn.Conv2d(inputs, width, 1) for _, inputs, width in _LEVELS)
        self.blocks = nn.ModuleList(
            nn.Sequential(_separable(width, width), _separable(width, following))
            for width, following in zip(widths, [*widths[1:], widths[-1]], strict=True)
        )
        self.logits = nn.Conv2d(widths[-1], 4, 1)
        nn.init.constant_(self.logits.bias, -4)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        features = self.blocks[0](self.laterals[0](maps[0]))
        for lateral, block, level in zip(self.laterals[1:], self.blocks[1:], maps[1:], strict=True):
            features = block(lateral(level) + functional.interpolate(features, scale_factor=2))
        return self.logits(features)


class HeatmapModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone, self.pyramid = _sample_backbone(), Pyramid()

    def features(self, image: Tensor) -> list[Tensor]:
        maps = self.backbone.maps(image)
        return [maps[stage] for stage, _, _ in _LEVELS]

    def forward(self, image: Tensor) -> Tensor:
        return self.pyramid(self.features(image)).sigmoid()


def _separable(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False),
        nn.BatchNorm2d(inputs),
        nn.ReLU6(),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU6(),
    )


def _sample_backbone() -> LDRNet:
    """The sample's file has batch norm folded in, so each batch norm here only adds the bias."""
    network, graph = LDRNet(Design()).eval(), onnx.load(SAMPLE_MODEL).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    filters, norms = (
        [layer for layer in network.modules() if isinstance(layer, kind)]
        for kind in (nn.Conv2d, nn.BatchNorm2d)
    )
    nodes = [node for node in graph.node if node.op_type == "Conv"]
    for node, layer, norm in zip(nodes, filters, norms, strict=True):
        layer.weight.data, norm.bias.data = (torch.tensor(stored[name]) for name in node.input[1:])
    return network.requires_grad_(False)


def _examples(model: HeatmapModel, count: int) -> tuple[list[Tensor], Tensor]:
    """Each level's features for `count` scenes, and their corners in cells; NaN for none."""
    features, corners = [], np.full((count, 4, 2), np.nan, np.float32)
    for index in range(count):
        rgb, found, _ = scene(np.random.default_rng((_SEED, index)))
        if found is not None:
            corners[index] = found / rgb.shape[1::-1] * _CELLS
        image = torch.tensor(resize(rgb, (_SIDE, _SIDE))[None]).permute(0, 3, 1, 2) / 255
        features.append([level.half() for level in model.features(image)])
    return [torch.cat(level) for level in zip(*features, strict=True)], torch.tensor(corners)


def _gaussians(corners: Tensor) -> Tensor:
    """The maps to learn, which are zero for a frame without a document."""
    offsets = torch.arange(_CELLS) + 0.5 - corners[..., None]
    across, down = (-0.5 * (offsets / _SIGMA) ** 2).clamp(min=-20).exp().nan_to_num().unbind(2)
    return down[..., None] * across[..., None, :]


def _fit(pyramid: Pyramid, features: list[Tensor], corners: Tensor, steps: int) -> None:
    pyramid.to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(pyramid.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps, pct_start=0.1)
    for step in range(1, steps + 1):
        batch = torch.randint(len(corners), (_BATCH,))
        targets = _gaussians(corners[batch])
        logits = pyramid([level[batch].float() for level in features])
        # Nearly all cells are background, so those near a corner count for more.
        loss = functional.binary_cross_entropy_with_logits(logits, targets, 1 + 10 * targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            click.echo(f"step {step} of {steps}: loss {loss.item():.4f}", err=True)
    pyramid.to(memory_format=torch.contiguous_format).eval()


def train(out: Path, scenes: int, steps: int) -> None:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    torch.manual_seed(_SEED)
    model = HeatmapModel()
    _fit(model.pyramid, *_examples(model, scenes), steps)
    image = torch.zeros(1, 3, _SIDE, _SIDE)
    names = {"input_names": ["image"], "output_names": ["heatmaps"]}
    torch.onnx.export(model.eval(), (image,), out, **names, external_data=False, verbose=False)
