"""Import what PyTorch's two exporters really write. Needs torch and onnxscript.

Each import is checked against the exported file, and here also against PyTorch itself.

    python -m benchmarks.exporters FOLDER
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import ModelOptions, import_model

WIDTH, HEIGHT = 96, 64


def layer(inputs, outputs, kernel=1, stride=1, groups=1, dilation=1, activation=nn.ReLU6):
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class Block(nn.Module):
    """An inverted residual, with squeeze-excite if it has a `gate`."""

    def __init__(self, kernel=3, dilation=1, activation=nn.ReLU6, gate=None):
        super().__init__()
        self.widen = nn.Sequential(
            layer(16, 32, activation=activation), layer(32, 32, kernel, 1, 32, dilation, activation)
        )
        self.gate = gate and nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(32, 8, 1), nn.ReLU(), nn.Conv2d(8, 32, 1), gate()
        )
        self.project = layer(32, 16, activation=nn.Identity)

    def forward(self, x):
        wide = self.widen(x)
        return x + self.project(wide * self.gate(wide).expand_as(wide) if self.gate else wide)


class Shuffle(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = nn.Sequential(layer(8, 8), layer(8, 8, 3, groups=8), layer(8, 8))

    def forward(self, x):
        kept, changed = x.chunk(2, dim=1)
        x = torch.cat([kept, self.branch(changed)], 1)
        batch, channels, height, width = x.shape
        return x.view(batch, 2, channels // 2, height, width).transpose(1, 2).reshape(x.shape)


class ConvNext(nn.Module):
    def __init__(self):
        super().__init__()
        self.spatial = nn.Conv2d(16, 16, 7, padding=3, groups=16)
        self.mix = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, x):
        return x + self.mix(self.spatial(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Corners(nn.Module):
    def __init__(self, *blocks, joined=False):
        super().__init__()
        self.features = nn.Sequential(layer(3, 16, 3, 2), *blocks, layer(16, 64))
        self.heads = nn.ModuleList(nn.Linear(64, width) for width in (8, 192, 2))
        self.joined = joined

    def forward(self, x):
        pooled = functional.adaptive_avg_pool2d(self.features(x), 1)
        corners, borders, classes = (head(pooled.view(x.size(0), -1)) for head in self.heads)
        if self.joined:
            return torch.cat([corners.sigmoid(), borders, classes], 1)
        return classes, borders, corners.view(-1, 4, 2)


class Heatmaps(nn.Module):
    """A heatmap for each corner, decoded by its expected position."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(layer(3, 16, 3, 2), Block(), nn.Conv2d(16, 4, 1))

    def forward(self, x):
        maps = self.features(x)
        _, _, height, width = maps.shape
        weights = maps.flatten(2).softmax(-1).view(-1, 4, height, width)
        xs = (weights.sum(2) * (torch.arange(width) + 0.5) / width).sum(-1)
        ys = (weights.sum(3) * (torch.arange(height) + 0.5) / height).sum(-1)
        return torch.stack([xs, ys], -1).flatten(1)


class UNet(nn.Module):
    """With an unpadded middle, so that the skip is cropped."""

    def __init__(self, up, norm=nn.BatchNorm2d):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), norm(8), nn.LeakyReLU(0.1))
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3), nn.ReLU(), up)
        self.last = nn.Sequential(layer(16, 8, 3, activation=nn.ReLU), nn.Conv2d(8, 1, 1))

    def forward(self, x):
        skip = self.first(x)
        deep = self.middle(skip)
        rows, columns = skip.size(2) - deep.size(2), skip.size(3) - deep.size(3)
        skip = skip[:, :, rows // 2 :, columns // 2 :][:, :, : deep.size(2), : deep.size(3)]
        return self.last(torch.cat([skip, deep], 1)).sigmoid()


def networks():
    """Each with the oldest opset that can express it."""
    transposed = nn.Sequential(nn.ConvTranspose2d(8, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
    bilinear = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
    shuffled = nn.Sequential(nn.Conv2d(8, 32, 1), nn.PixelShuffle(2), nn.PReLU(8))
    pools = nn.AvgPool2d(3, 2, 1), nn.MaxPool2d(3, 2, ceil_mode=True)
    return {
        "mobilenet_v2": (9, Corners(Block(), Block())),
        "joined_heads": (9, Corners(Block(), joined=True)),
        "mobilenet_v3": (9, Corners(Block(5, 2, nn.Hardswish, nn.Hardsigmoid), *pools)),
        "efficientnet": (9, Corners(Block(5, 1, nn.SiLU, nn.Sigmoid), Block(activation=nn.Mish))),
        "shufflenet": (11, Corners(Shuffle(), Shuffle())),
        "convnext": (9, Corners(ConvNext())),
        "heatmaps": (11, Heatmaps()),
        "unet_transposed": (11, UNet(transposed)),
        "unet_bilinear": (11, UNet(bilinear, lambda channels: nn.GroupNorm(2, channels))),
        "unet_nearest": (11, UNet(nn.Upsample(scale_factor=2), nn.InstanceNorm2d)),
        "unet_pixel_shuffle": (11, UNet(shuffled)),
    }


def exports(oldest):
    """Keyword arguments of `torch.onnx.export`, by name."""
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n", 2: "h", 3: "w"}}}
    free = torch.export.Dim.AUTO
    return {
        "script_oldest": {"dynamo": False, "opset_version": oldest, "do_constant_folding": False},
        "script_13_dynamic": {"dynamo": False, "opset_version": 13, **axes},
        "script_20": {"dynamo": False, "opset_version": 20},
        "dynamo": {"dynamo": True},
        "dynamo_unoptimized": {"dynamo": True, "optimize": False},
        "dynamo_23_dynamic": {"opset_version": 23, "dynamic_shapes": [{0: free, 2: free, 3: free}]},
    }


def main(folder):
    torch.manual_seed(0)
    rgb = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    image = torch.from_numpy(rgb).permute(2, 0, 1)[None].contiguous() / 255
    failures = 0
    for name, (oldest, network) in networks().items():
        with torch.no_grad():
            network(torch.rand(4, 3, HEIGHT, WIDTH))  # moves batch norm off its defaults
            result = network.eval()(image)
        expected = (result[-1] if isinstance(result, tuple) else result).numpy().ravel()
        for form, arguments in exports(oldest).items():
            path = folder / f"{name}.{form}.onnx"
            example = image.repeat(2, 1, 1, 1) if "dynamic" in form else image
            torch.onnx.export(network, (example,), path, verbose=False, **arguments)
            try:
                model = import_model(path, ModelOptions(size=(WIDTH, HEIGHT)))
            except ModelError as error:
                failures += 1
                print(error)
                continue
            actual = next(iter(FloatRunner(model.graph)(rgb).values())).ravel()
            difference = np.abs(actual - expected[: len(actual)]).max()
            failures += not difference < 1e-4
            summary = model.summary
            print(f"{path.stem:40} {summary.source_nodes:4} -> {summary.nodes:3}  {difference:.0e}")
    return int(failures > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    sys.exit(main(Path(sys.argv[1])))
