"""The sample as files: a model, frames, their labels and a configuration."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from ldrdeploy.core.errors import InputError, explain
from ldrdeploy.core.files import check_outside_releases, write_whole
from ldrdeploy.core.progress import track
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.sample.scenes import scene

CALIBRATION_FRAMES = 256
EVALUATION_FRAMES = 400

_HEADER = "image,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y,class\n"
_CONFIGURATION = """\
# Every flag of ldrdeploy can stand here under its own name. The command line wins.
model = "model.onnx"
data = "labels.csv"
calibration = "calibration"
normalize = "unit"
max-drop = 0.005
"""


def write_sample(
    folder: Path,
    calibration_frames: int = CALIBRATION_FRAMES,
    evaluation_frames: int = EVALUATION_FRAMES,
    style: str = "plain",
) -> None:
    """Write model.onnx, calibration/, frames/, labels.csv and ldrdeploy.toml into `folder`.

    Nothing is written if a file of one of those names is there with other contents. Each file
    appears whole or not at all, so the next run finishes one that was cut short.
    """
    calibration, _ = _draw_frames("calibration", calibration_frames, style, seed=1)
    evaluation, labels = _draw_frames("frames", evaluation_frames, style, seed=2)
    files = {
        "model.onnx": SAMPLE_MODEL.read_bytes(),
        "ldrdeploy.toml": _CONFIGURATION.encode(),
        **calibration,
        **evaluation,
        "labels.csv": labels.encode(),
    }
    try:
        _write_missing({Path(folder, name): content for name, content in files.items()})
    except OSError as error:
        raise InputError(f"Cannot write the sample to {folder}. {explain(error)}") from error


def _draw_frames(subfolder: str, count: int, style: str, seed: int) -> tuple[dict[str, bytes], str]:
    """JPEG files by name, and the text of their label file."""

    def draw(index: int) -> tuple[str, bytes, str]:
        rgb, corners, document_class = scene(np.random.default_rng((seed, index)), style)
        name = f"{subfolder}/scene_{index:04}.jpg"
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        coordinates = [""] * 8 if corners is None else [f"{value:.2f}" for value in corners.flat]
        return name, jpeg.tobytes(), ",".join([name, *coordinates, f"{document_class}\n"])

    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
        drawn = list(track(pool.map(draw, range(count)), f"Drawing {subfolder}/", count))
    return {name: jpeg for name, jpeg, _ in drawn}, _HEADER + "".join(row for _, _, row in drawn)


def _write_missing(files: dict[Path, bytes]) -> None:
    present = {path for path in files if path.exists() or path.is_symlink()}
    for path, content in files.items():
        check_outside_releases(path)
        if path in present and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path} exists and is not the sample's, so nothing was written. "
                "Move it away, or name another folder."
            )
    for path, content in files.items():
        if path not in present:
            write_whole(path, content)
