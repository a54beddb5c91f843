"""Tiny models, built once for both targets."""

import numpy as np
import onnx
import pytest
from PIL import Image

import ldrdeploy
from benchmarks.models import ldrnet
from ldrdeploy.sample import scene
from tests.importer.building import parse

TARGETS = ("android", "linux")
MASK_MODEL = """
    a = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, normal_8x3x3x3)
    b = Relu (a)
    c = Conv (b, normal_1x8x1x1)
    y = Sigmoid (c)
"""


@pytest.fixture(scope="session")
def photo():
    """A generated scene, with odd sides."""
    return np.ascontiguousarray(scene(np.random.default_rng(3)).rgb[:-1, :-3])


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A corner model with two class heads, under the default names."""
    model = ldrnet(0.25, (40, 56), stages=((1, 16, 1, 1),), features=16, classes=(2, 3))
    return _build(model, tmp_path_factory.mktemp("corners"))


@pytest.fixture(scope="session")
def mask_release(tmp_path_factory):
    """A mask of 18x14, under names that hold the default ones."""
    names = {"name": "My_LDRNet2", "java_package": "com.ldrnet.my_app", "version": "2-ldrnet+1"}
    model = parse(MASK_MODEL, shape=(1, 3, 28, 36))
    return _build(model, tmp_path_factory.mktemp("mask"), **names)


def _build(model, folder, **names):
    onnx.save(model, folder / "model.onnx")
    (frames := folder / "frames").mkdir()
    for seed in range(16):
        Image.fromarray(scene(np.random.default_rng(seed)).rgb).save(frames / f"{seed}.jpg")
    saved = folder / "calibrated"
    ldrdeploy.calibrate(
        folder / "model.onnx", saved, calibration=frames, targets=TARGETS, precision="int8"
    )
    return ldrdeploy.compile_saved(saved, folder / "release", **names)
