"""LDRNet: a MobileNetV2, global average pooling, and heads for corners, borders and class."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from calibration.loss import divide_edges
from calibration.mobilenet import STAGES, rounded

IMAGENET_MODEL = "timm/mobilenetv2_100.ra_in1k"

_FUSED_STAGES = (0, 1, 2, 4)
"""The stages for feature fusion: the last at each resolution. The final map covers the smallest."""
_ORDERS = torch.tensor([(value + 2 * turn) % 8 for turn in range(4) for value in range(8)])
_SHARPNESS = 200


@dataclass(frozen=True)
class Design:
    width: float = 0.35
    points: int = 100
    """Four corners, and (points - 4) / 4 on each edge."""
    classes: int = 2
    fusion: bool = False
    turns: bool = False
    """Whether a head of four logits says which of the four corners is the document's first."""


class LDRNet(nn.Module):
    """From RGB / 255 to corners (8), border points (2 (N - 4); absent if N is 4) and logits."""

    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        channels = rounded(32 * design.width)
        self.stem = _Convolution(3, channels, kernel=3, stride=2)
        self.stages = nn.ModuleList()
        for expansion, outputs, repeats, stride in STAGES:
            stage = nn.Sequential()
            for step in [stride] + [1] * (repeats - 1):
                stage.append(_Block(channels, rounded(outputs * design.width), expansion, step))
                channels = rounded(outputs * design.width)
            self.stages.append(stage)
        features = rounded(1280 * max(1, design.width))
        self.last = _Convolution(channels, features)
        fused = [STAGES[stage][1] for stage in _FUSED_STAGES if design.fusion]
        self.fusion = nn.ModuleList(_Stretch(rounded(n * design.width), features) for n in fused)

        square = torch.tensor([[0.3, 0.3], [0.3, 0.7], [0.7, 0.7], [0.7, 0.3]])
        starts = {
            "corners": square,
            "borders": divide_edges(square, design.points)[4:],
            "logits": torch.zeros(design.classes),
            "turns": torch.zeros(4 * design.turns),
        }
        self.heads = nn.ModuleDict(
            {name: _head(features, start.flatten()) for name, start in starts.items() if len(start)}
        )

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(outputs(self.answer(self.maps(image))).values())

    def maps(self, image: Tensor) -> list[Tensor]:
        """The output of each stage."""
        maps = [self.stem(image)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def answer(self, maps: list[Tensor]) -> dict[str, Tensor]:
        features = _pooled(self.last(maps[-1]))
        # Half precision would put corners on a grid of about a pixel.
        with torch.autocast(features.device.type, enabled=False):
            for stage, stretch in zip(_FUSED_STAGES, self.fusion, strict=False):
                features = features + stretch(_pooled(maps[stage]))
            return {name: head(features) for name, head in self.heads.items()}

    def start_from_imagenet(self, weights: Path) -> None:
        """Copy the leading channels of every layer of `IMAGENET_MODEL`, which has width 1."""
        names = ["conv_stem", "bn1"]
        for stage, (expansion, _, repeats, _) in enumerate(STAGES):
            kinds = ("conv_pw", "conv_dw", "conv_pwl") if expansion > 1 else ("conv_dw", "conv_pw")
            for block in range(repeats):
                for number, kind in enumerate(kinds, 1):
                    names += [f"blocks.{stage}.{block}.{name}" for name in (kind, f"bn{number}")]
        source = load_file(weights)
        layers = [
            layer for layer in self.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)
        ]
        for name, layer in zip([*names, "conv_head", "bn2"], layers, strict=True):
            for key, parameter in layer.named_parameters():
                trained = source[f"{name}.{key}"]
                common = tuple(map(slice, map(min, parameter.shape, trained.shape)))
                parameter.data[common] = trained[common]


def outputs(heads: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The model's outputs, in which `turns` has put the corners in order.

    When a single dense layer is unsure which way is up, it averages two corner orders into a shape
    that fits neither. Here a very sharp softmax picks one order. It acts like an argmax, but needs
    no operator that a runtime might lack.
    """
    found = dict(heads)
    if (turns := found.pop("turns", None)) is not None:
        orders = found["corners"].index_select(1, _ORDERS.to(turns.device)).unflatten(1, (4, 8))
        found["corners"] = (orders * (_SHARPNESS * turns).softmax(1)[..., None]).sum(1)
    return found


class _Block(nn.Sequential):
    """An inverted residual: expand, filter each channel, project."""

    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        wide = inputs * expansion
        super().__init__(
            *([_Convolution(inputs, wide)] if expansion > 1 else []),
            _Convolution(wide, wide, kernel=3, stride=stride),
            _Convolution(wide, outputs, clipped=False),
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        projected = super().forward(features)
        return features + projected if self.residual else projected


class _Stretch(nn.Module):
    """Linear resizing of a vector, as a product with a constant, which every runtime has."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        matrix = functional.interpolate(torch.eye(inputs)[None], outputs, mode="linear")[0]
        self.register_buffer("matrix", matrix)

    def forward(self, vector: Tensor) -> Tensor:
        return vector @ self.matrix


class _Convolution(nn.Module):
    """A convolution, batch norm and, if `clipped`, ReLU6."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, clipped: bool = True
    ) -> None:
        super().__init__()
        groups = inputs if kernel > 1 and inputs == outputs else 1
        self.filters = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.02)
        self.clipped = clipped

    def forward(self, features: Tensor) -> Tensor:
        if self.training or torch.compiler.is_exporting():  # The exporter folds batch norm itself.
            features = self.norm(self._convolve(features, self.filters.weight, None))
        else:  # Frozen batch norm is folded into the filters, which is faster on a CPU.
            norm = self.norm
            assert norm.running_mean is not None and norm.running_var is not None
            gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
            weight = self.filters.weight * gain[:, None, None, None]
            features = self._convolve(features, weight, norm.bias - gain * norm.running_mean)
        return functional.hardtanh(features, 0, 6) if self.clipped else features

    def _convolve(self, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        filters = self.filters
        # In bfloat16, oneDNN's gradient of a strided depthwise filter is 15 times slower.
        if filters.groups > 1 and filters.stride[0] > 1 and torch.is_autocast_enabled("cpu"):
            with torch.autocast("cpu", enabled=False):
                return self._convolve(features.float(), weight, bias).to(features.dtype)
        return functional.conv2d(
            features, weight, bias, filters.stride, filters.padding, groups=filters.groups
        )


def _head(features: int, start: Tensor) -> nn.Linear:
    head = nn.Linear(features, len(start))
    nn.init.normal_(head.weight, std=1e-4)
    head.bias.data.copy_(start)
    return head


def _pooled(features: Tensor) -> Tensor:
    return features.float().mean((2, 3))
