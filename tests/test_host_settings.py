"""ldrdeploy leaves the settings of the application that imports it alone."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from ldrdeploy.data.images import image_header, read_image

ROOT = Path(__file__).parents[1]
APPLICATION = """
import logging, os, sys, warnings
from pathlib import Path

import cv2  # It sets variables for its own libraries.
from PIL import Image

Image.init()
Image.MAX_IMAGE_PIXELS = 1000
logging.getLogger("coremltools").setLevel(logging.WARNING)


def settings():
    return (
        dict(os.environ),
        Image.MAX_IMAGE_PIXELS,
        sorted(Image.OPEN),
        [entry for entry in warnings.filters if entry[2].__module__.startswith("PIL")],
        logging.getLogger("coremltools").level,
    )


before = settings()
import ldrdeploy
from ldrdeploy.data.images import read_image
from ldrdeploy.importer import import_model

assert read_image(Path("tests/data/turned.heic")).shape == (64, 96, 3)
import_model("calibration/sample.onnx")
assert settings() == before, (settings(), before)

import ldrdeploy.targets.ios.coreml

assert settings()[1:] == before[1:], (settings(), before)
"""


def test_a_fresh_process_keeps_its_settings_and_gets_no_telemetry_identifier(tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    command = [sys.executable, "-c", APPLICATION]
    finished = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.filterwarnings("error")
def test_a_photo_of_200_megapixels_is_read_under_pillows_default_limit(tmp_path):
    cv2.imwrite(str(path := tmp_path / "a.jpg"), np.zeros((12_240, 16_320), np.uint8))
    limit = Image.MAX_IMAGE_PIXELS
    assert image_header(path)[0] == (16_320, 12_240)
    assert Image.MAX_IMAGE_PIXELS == limit < 100_000_000


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [10, None, 10**9])
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "gif"])
def test_threads_read_past_the_applications_limit_and_restore_it(
    tmp_path, monkeypatch, suffix, limit
):
    Image.new("RGB", (40, 30)).save(path := tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    with ThreadPoolExecutor(4) as pool:
        assert {rgb.shape for rgb in pool.map(read_image, [path] * 16)} == {(30, 40, 3)}
    assert limit == Image.MAX_IMAGE_PIXELS
