"""Files and folders with Latin-1 names, as an archive from Windows can hold."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.data.writers import video
from tests.release.project import run

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only UTF-8 names")

NAME, SHOWN = os.fsdecode(b"re\xe7u"), r"re\xe7u"


def test_frames_and_folders_are_named_with_escapes(project):
    for path in list(project.glob("frames/*")):
        path.rename(path.with_name(f"{path.stem}-{NAME}.png"))
    frames = ["--data", "frames", "--no-labels", "--json"]
    build = ["release", "model.onnx", "--calibration", "calibration", "--target", "ios"]
    printed = json.loads(run([*build, "--target", "openvino", *frames, "--out", NAME]).stdout)
    assert printed["folder"] == SHOWN
    assert printed["accuracy"][-1]["worst"][0]["name"].endswith(f"-{SHOWN}.png")
    run(["verify", NAME, "--json"])
    assert "re\\\\xe7u" in run(["evaluate", NAME, *frames]).stdout


def test_a_video_is_read(project):
    video(Path("clip.avi"), [np.zeros((48, 64, 3), np.uint8)] * 2)
    Path("clip.avi").rename(f"{NAME}.avi")
    lines = run(["locate", "model.onnx", f"{NAME}.avi"]).stdout.splitlines()
    assert [json.loads(line)["file"] for line in lines] == [f"{SHOWN}.avi"] * 2
