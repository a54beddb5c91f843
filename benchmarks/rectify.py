"""Rectifying a 1080p NV21 frame, beside OpenCV's cvtColor and warpPerspective on one thread.

    python -m benchmarks.rectify [--instruction-set NAME]

Times are from the thread's CPU clock, so they leave out the time that other processes take. The
output is Markdown.
"""

import ctypes
import time
from collections.abc import Callable
from ctypes import c_float, c_int, c_void_p

import click
import cv2
import numpy as np

from benchmarks import frames, workload
from benchmarks.timing import ratio, table
from ldrdeploy import geometry
from ldrdeploy.codegen.library.camera import Format, Frame, FrameRunner, Pixels
from ldrdeploy.geometry import Points, Size
from ldrdeploy.importer import ModelOptions
from ldrdeploy.sample import scene

UPRIGHT = np.array([[660, 70], [560, 1010], [1350, 1030], [1290, 90]], float)
SIDEWAYS = np.array([[300, 1000], [1640, 1030], [1600, 60], [340, 110]], float)
DIAGONAL = np.array([[900, 20], [380, 620], [1000, 1060], [1480, 420]], float)
CASES = {
    "an upright page": (UPRIGHT, (1000, 1400)),
    "a sideways page that fills the frame": (SIDEWAYS, (1000, 1400)),
    "a page turned by 40 degrees": (DIAGONAL, (1000, 1400)),
    "a thumbnail, which OpenCV aliases": (SIDEWAYS, (250, 350)),
}


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(1), default=200, show_default=True)
@click.option("--instruction-set", help="Time this one, in place of the fastest.")
def main(rounds: int, instruction_set: str | None) -> None:
    cv2.setNumThreads(1)
    photo = cv2.resize(scene(np.random.default_rng(0)).rgb, (1920, 1080))
    luma, chroma = np.split(cv2.cvtColor(photo, cv2.COLOR_RGB2YUV_I420), [1080])
    nv21 = np.vstack([luma, chroma.reshape(2, -1)[::-1].T.reshape(540, 1920)])
    for work in workload.each(("0.1",), ModelOptions()):
        runner, rows = frames.build(work, instruction_set), []
        for name, (corners, size) in CASES.items():
            calls = ours(runner, nv21, corners, size), opencv(nv21, corners, size)
            difference = cv2.absdiff(*(call() for call in calls)).mean()
            times = np.array([[cpu_time(call) for call in calls] for _ in range(rounds)]).T
            medians = (f"{np.median(took):.2f}" for took in times)
            speedup = ratio(times[1], times[0])
            rows.append((name, "{}x{}".format(*size), *medians, speedup, f"{difference:.2f}"))
        print(
            f"## {runner.instruction_set} and OpenCV {cv2.__version__}, by the thread's CPU clock\n"
        )
        header = "outline", "to", "ms", "OpenCV, ms", "times as fast", "mean difference, levels"
        print(table(header, rows))


def ours(runner: FrameRunner, nv21: Pixels, corners: Points, size: Size) -> Callable[[], Pixels]:
    frame = Frame(Format.YUV_VIDEO, [nv21[:1080], nv21[1080:, 1::2], nv21[1080:, ::2]])
    image, floats = np.empty((*size[::-1], 3), np.uint8), corners.astype(np.float32)
    types = c_void_p, c_void_p, c_float, c_void_p, c_int, c_int, c_int, c_int, c_void_p
    rectify = runner.function("rectify", c_int, *types)

    def call() -> Pixels:
        target = image.ctypes.data, *size, 0, Format.RGB
        if rectify(ctypes.byref(frame), floats.ctypes.data, 0, *target, runner.workspace):
            raise click.ClickException("The library refused the frame.")
        return image

    return call


def opencv(nv21: Pixels, corners: Points, size: Size) -> Callable[[], Pixels]:
    """Both of its images are allocated once. Its whole numbers are at the centres of pixels."""
    rgb, image = np.empty((1080, 1920, 3), np.uint8), np.empty((*size[::-1], 3), np.uint8)
    matrix = geometry.homography(corners - 0.5, geometry.UNIT_SQUARE * size - 0.5)

    def call() -> Pixels:
        cv2.warpPerspective(cv2.cvtColor(nv21, cv2.COLOR_YUV2RGB_NV21, rgb), matrix, size, image)
        return image

    return call


def cpu_time(call: Callable[[], object]) -> float:
    start = time.thread_time()
    call()
    return 1e3 * (time.thread_time() - start)


if __name__ == "__main__":
    main()
