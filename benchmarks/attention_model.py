"""Trains a transformer head on the sample's frozen backbone, in a few minutes on one thread.

image -> MobileNetV2 -> 7x7 tokens -> two encoder layers -> mean -> corners, class
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers.forms import float_input_model
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.data.resize import resize
from ldrdeploy.graph import Graph, Shape, export, ops
from ldrdeploy.importer import import_model
from ldrdeploy.sample import scene

_WIDTH, _HEADS, _LAYERS = 64, 4, 2
_BATCH = 32
_SCENE_SEED = 3
"""The sample's calibration and evaluation frames have the seeds 1 and 2."""


class Head(nn.Module):
    def __init__(self, features: Shape) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(features.channels)
        self.embedding = nn.Conv2d(features.channels, _WIDTH, 1)
        self.positions = nn.Parameter(0.3 * torch.randn(features.height * features.width, _WIDTH))
        settings = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(_WIDTH, _HEADS, 2 * _WIDTH, **settings)
                for _ in range(_LAYERS)
            ),
            nn.LayerNorm(_WIDTH),
        )
        self.corners, self.classes = nn.Linear(_WIDTH, 8), nn.Linear(_WIDTH, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.embedding(self.norm(features)).flatten(2).transpose(1, 2)
        pooled = self.layers(tokens + self.positions).mean(1)
        return 0.5 + 0.2 * self.corners(pooled), self.classes(pooled)


def train(out: Path, scenes: int, steps: int, report: Callable[[str], None]) -> None:
    """Write the whole model, for one NCHW image of RGB / 255."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    backbone = _backbone()
    shape = backbone[backbone.outputs["features"]].shape
    features, corners, classes = _examples(backbone, scenes)
    head = Head(shape)
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, steps, pct_start=0.1)
    for step in range(1, steps + 1):
        batch = torch.randint(scenes, (_BATCH,))
        found, logits = head(features[batch].float().reshape(-1, *shape))
        distance = ((found - corners[batch]).abs().mean(1) * classes[batch]).mean()
        optimizer.zero_grad()
        (10 * distance + functional.cross_entropy(logits, classes[batch])).backward()
        optimizer.step()
        schedule.step()
        if step % 250 == 0:
            report(f"Step {step} of {steps}: corners are off by {distance.item():.2%} of a side.")
    onnx.save(_joined(backbone, head.eval(), shape), out)


def _backbone() -> Graph:
    """The sample up to its last inverted residual."""
    graph = import_model(SAMPLE_MODEL).graph
    pooling = next(node for node in graph.nodes if isinstance(node.op, ops.Reduce))
    outputs = {"features": graph[pooling.inputs[0]].inputs[0]}
    return replace(graph, outputs=outputs).without_unused()


def _examples(backbone: Graph, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each scene's features, its corners as fractions of the frame, and its class."""
    run, (_, height, width) = export.FloatRunner(backbone), backbone.input.shape
    features, corners, classes = [], np.zeros((count, 8), np.float32), []
    for index in range(count):
        rgb, outline, document_class = scene(np.random.default_rng((_SCENE_SEED, index)))
        features.append(run(resize(rgb, (width, height)))["features"].astype(np.float16))
        classes.append(document_class)
        if outline is not None:
            corners[index] = (outline / rgb.shape[1::-1]).ravel()
    return torch.from_numpy(np.stack(features)), torch.from_numpy(corners), torch.tensor(classes)


def _joined(backbone: Graph, head: Head, shape: Shape) -> onnx.ModelProto:
    """The backbone, followed by the head as PyTorch's exporter writes it."""
    stem = backbone.nodes[1]
    for_unit_pixels = replace(stem, op=replace(stem.conv, weight=stem.conv.weight * 255))
    first = float_input_model(backbone.replacing([for_unit_pixels]))
    features = export.tensor_name(backbone.outputs["features"])
    first.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(features, onnx.TensorProto.FLOAT, [1, *shape])
    )
    names = {"input_names": ["tokens"], "output_names": ["corners", "classes"]}
    example = (torch.zeros(1, *shape),)
    second = torch.onnx.export(head, example, opset_version=18, verbose=False, **names).model_proto
    # The backbone's few operators mean the same in both opsets.
    first.ir_version, first.opset_import[0].version = second.ir_version, 18
    return onnx.compose.merge_models(first, second, [(features, "tokens")])
