"""Times ldrdeploy itself, through the command line and from Python.

    python -m benchmarks.tool                 every case
    python -m benchmarks.tool sample help     the cases whose names start so
    python -m benchmarks.tool unet.onnx       a release of a model of your own

Each case is a fresh process with an empty cache. Wall time means little on a busy machine,
so CPU time is given too, with that of child processes.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import onnx

from benchmarks import models
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.sample import scene

PHOTO = (4000, 3000)
_TOOL = ("-m", "ldrdeploy")
_SCENES = 250
_WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss, status)
"""
"""A small parent, since a process's peak memory starts at its parent's."""
_scratch = tempfile.TemporaryDirectory(prefix="ldrdeploy-")


@dataclass(frozen=True)
class Case:
    arguments: Callable[[], list[object]]
    """Of `python`. Making them writes the case's inputs, which is not timed."""
    goal: str = ""
    runs: int = 1
    """The fastest counts."""
    again: bool = False
    """Whether to time it once more, with the cache that it has filled."""


@cache
def frames(count: int, size: tuple[int, int] | None = None, seed: int = 0) -> Path:
    """A label file. Beyond the first few hundred, scenes come again under another exposure."""
    folder = Path(tempfile.mkdtemp(dir=_scratch.name))
    rows = ["image,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y,class"]
    for first in range(min(count, _SCENES)):
        rgb, corners, kind = scene(np.random.default_rng((seed, first)))
        if size:
            corners = None if corners is None else corners * size / rgb.shape[1::-1]
            rgb = cv2.resize(rgb, size)
        numbers = [""] * 8 if corners is None else map(str, corners.flat)
        label = ",".join([*numbers, str(kind)])
        for index in range(first, count, _SCENES):
            exposed = cv2.convertScaleAbs(rgb[..., ::-1], beta=index // _SCENES)
            cv2.imwrite(str(folder / f"{index}-photo.jpg"), exposed)
            rows.append(f"{index}-photo.jpg,{label}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


@cache
def ldrnet(width: float) -> Path:
    onnx.save(models.ldrnet(width), path := Path(_scratch.name, f"ldrnet{width}.onnx"))
    return path


def release(model: Path, data: Path, *flags: str) -> list[object]:
    return [*_TOOL, "release", model, "--data", data, "--calibration", frames(250, seed=1), *flags]


def untrained(model: Path) -> list[object]:
    """Any weights will do: they are judged against themselves, and no layer is raised."""
    return release(model, frames(400), "--no-labels", "--precision", "int8")


def evaluate(data: Path) -> list[object]:
    return [*_TOOL, "evaluate", SAMPLE_MODEL, "--data", data]


def from_python(call: str, data: Path) -> list[object]:
    return ["-c", f"import ldrdeploy, sys; ldrdeploy.{call}", SAMPLE_MODEL, data]


CASES = {
    "help": Case(lambda: [*_TOOL, "--help"], "0.2 s", runs=5),
    "inspect": Case(lambda: [*_TOOL, "inspect", SAMPLE_MODEL], "1.5 s", runs=3),
    "inspect, width 1.4": Case(lambda: [*_TOOL, "inspect", ldrnet(1.4)], runs=3),
    "sample": Case(lambda: [*_TOOL, "release", "--sample"], "90 s", again=True),
    "width 0.1": Case(lambda: untrained(ldrnet(0.1))),
    "width 1.4": Case(lambda: untrained(ldrnet(1.4)), "240 s, 3 GB"),
    "evaluate 20 frames": Case(lambda: evaluate(frames(20))),
    "evaluate 500 frames": Case(lambda: evaluate(frames(500))),
    "evaluate 5,000 frames": Case(lambda: evaluate(frames(5000)), "linear"),
    "evaluate 40 12-megapixel photos": Case(lambda: evaluate(frames(40, PHOTO))),
    "linux 20 frames": Case(lambda: release(SAMPLE_MODEL, frames(20), "--target", "linux")),
    "linux 5,000 frames": Case(lambda: release(SAMPLE_MODEL, frames(5000), "--target", "linux")),
    "linux 40 12-megapixel photos": Case(
        lambda: release(SAMPLE_MODEL, frames(40, PHOTO), "--target", "linux")
    ),
    "python evaluate 500 frames": Case(
        lambda: from_python("evaluate(sys.argv[1], data=sys.argv[2])", frames(500))
    ),
    "python release 500 frames": Case(
        lambda: from_python("release(sys.argv[1], data=sys.argv[2])", frames(500))
    ),
}


def measure(arguments: list[object], folder: Path) -> tuple[float, float, float, int]:
    """Wall seconds, CPU seconds, the peak megabytes of the largest process, and the exit status."""
    environment = os.environ | {"LDRDEPLOY_CACHE": str(folder / "cache")}
    command = [sys.executable, "-c", _WATCHER, sys.executable, *map(str, arguments)]
    finished = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    wall, cpu, peak, status = map(float, finished.stdout.split()[-4:])
    if status and not any(word in finished.stdout for word in ("FAILED", "UNDECIDED")):
        sys.exit(finished.stderr)
    return wall, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3), int(status)


def show(name: str, figures: tuple[float, float, float, int], goal: str) -> None:
    wall, cpu, peak, status = figures
    print(f"| {name} | {wall:.2f} | {cpu:.2f} | {peak:.0f} | {status} | {goal} |", flush=True)


def main(chosen: tuple[str, ...]) -> None:
    print("| case | wall s | CPU s | peak MB | exit | goal |\n|---|---|---|---|---|---|")
    own = {
        name: Case(partial(untrained, Path(name).resolve()))
        for name in chosen
        if name.endswith(".onnx")
    }
    for name, case in (CASES | own).items():
        if not chosen or name.startswith(chosen):
            arguments, folder = case.arguments(), Path(tempfile.mkdtemp(dir=_scratch.name))
            show(name, min(measure(arguments, folder) for _ in range(case.runs)), case.goal)
            if case.again:
                show(f"{name}, unchanged rerun", measure(arguments, folder), "a tenth of that")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
