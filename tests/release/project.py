"""A user's folder in miniature: a tiny model, and frames that the model itself has labelled."""

import json
import shutil
from functools import cache

import cv2
import numpy as np
import onnx
from click.testing import CliRunner

import ldrdeploy
from benchmarks import models
from ldrdeploy.cli import main
from ldrdeploy.data.resize import resize
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import ModelOptions, import_model

SIDE = 32
HEADER = "image,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y,class\n"


def write_model(path, seed=0, features=32):
    stages = ((1, 8, 1, 1), (2, 8, 1, 2))
    onnx.save(models.ldrnet(0.25, SIDE, stages=stages, features=features, seed=seed), path)


def write_project(folder):
    folder.mkdir(exist_ok=True)
    write_model(folder / "model.onnx")
    model = FloatRunner(import_model(folder / "model.onnx", ModelOptions()).graph)
    random, rows = np.random.default_rng(0), []
    for subfolder in ("calibration", "frames"):
        (folder / subfolder).mkdir()
        for index in range(40):
            rgb = cv2.resize(random.integers(0, 256, (4, 4, 3), np.uint8), (64, 48))
            name = f"{subfolder}/{index:02}-photo.png"
            cv2.imwrite(str(folder / name), rgb[..., ::-1])
            corners = model(resize(rgb, (SIDE, SIDE)))["corners"].reshape(4, 2) * (64, 48)
            rows.append(",".join([name, *map(str, corners.flat), "1\n"]))
    (folder / "labels.csv").write_text(HEADER + "".join(rows[40:]))
    return folder


@cache
def released_project(base):
    """Made once for all tests, with a passed `release/` for every target. It is only read."""
    folder = write_project(base / "project")
    data = {"data": folder / "labels.csv", "calibration": folder / "calibration"}
    ldrdeploy.release(folder / "model.onnx", folder / "release", **data)
    return folder


def copy_project(tmp_path_factory, folder):
    shutil.copytree(released_project(tmp_path_factory.getbasetemp()), folder, dirs_exist_ok=True)
    return folder


def run(line, status=0):
    """Run `ldrdeploy` on a string of words, or a list, and insist on its exit status."""
    result = CliRunner().invoke(main, line.split() if isinstance(line, str) else line)
    assert result.exit_code == status, result.output
    return result


def run_json(line, status=0):
    return json.loads(run(f"{line} --json", status).stdout)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def artifacts(folder):
    return {name: data for name, data in contents(folder).items() if "/" in name}
