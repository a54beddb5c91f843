"""From a camera frame to corners, beside the model alone and beside OpenCV with the fastest peer.

    python -m benchmarks.frames [--filters] [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. The output is Markdown.
"""

import ctypes
from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle

import click
import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import peers, workload
from benchmarks.timing import interleave, ratio, table
from ldrdeploy.cli import options
from ldrdeploy.codegen.library.camera import Format, Frame, FrameRunner, Pixels, camera_planes
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import METHODS, resize
from ldrdeploy.importer import ModelOptions
from ldrdeploy.sample import scene
from ldrdeploy.targets import libraries

Contenders = Mapping[str, Callable[[], object]]

UNCACHED_FRAMES = 64
"""200 MB of 1080p, far more than a processor's caches hold."""
MODEL, OURS = "the model alone", "1080p NV21"
OPENCV = {
    "bilinear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST_EXACT,
    "area": cv2.INTER_AREA,
    "bicubic": cv2.INTER_CUBIC,
}
PILLOW = {"pillow-bilinear": Image.Resampling.BILINEAR, "pillow-bicubic": Image.Resampling.BICUBIC}


@click.command(help=__doc__)
@click.argument("models", nargs=-1)
@options.model
@click.option("--rounds", type=click.IntRange(1), default=60, show_default=True)
@click.option("--filters", is_flag=True, help="Time only the resizing, by every --resize method.")
def main(models: tuple[str, ...], model_options: ModelOptions, rounds: int, filters: bool) -> None:
    cv2.setNumThreads(1)
    photo = cv2.resize(scene(np.random.default_rng(0)).rgb, (1920, 1080))
    for work in workload.each(models, model_options):
        if filters:
            compare_methods(work, photo, rounds)
            continue
        if "corners" not in work.graph.outputs:
            raise click.UsageError(f"{work.name} gives a mask, and this times corner models.")
        runner, (name, peer) = build(work), peers.fastest(work)
        times = interleave({**ours(runner, photo), **theirs(peer.run, photo, work.size)}, rounds)
        rows = [
            (what, f"{np.median(took):.0f}", ratio(took, times[MODEL]), ratio(took, times[OURS]))
            for what, took in times.items()
        ]
        print(f"## {work.title}, {runner.instruction_set}\n\nThe fastest peer: {name}.\n")
        print(table(("what", "µs", "times the model", f"times {OURS}"), rows))


def build(work: workload.Workload, method: str = "bilinear") -> FrameRunner:
    abis, folder = {HOST_MACHINE: HOST_MACHINE}, work.folder / method
    libraries.build_libraries(work.quantized(), Packaging(), folder, "linux", abis, resize=method)
    return FrameRunner(libraries.library_path(folder, Packaging(), HOST_MACHINE))


def compare_methods(work: workload.Workload, photo: Pixels, rounds: int) -> None:
    """Print the time of ldrnet_prepare_frame by each method, beside OpenCV's or Pillow's resize."""
    large = np.asarray(cv2.resize(photo, (4032, 3024)), np.uint8)
    frames = {
        "640x480 NV21, turned 90": nv21(photo, (640, 480), 90),
        OURS: nv21(photo, (1920, 1080)),
        "1080p RGB": Frame(Format.RGB, [photo]),
        "12 MP RGB": Frame(Format.RGB, [large]),
    }
    rows = []
    for method in METHODS:
        runner = build(work, method)
        contenders: dict[str, Callable[[], object]] = {
            **{name: partial(runner.prepare, frame) for name, frame in frames.items()},
            "its library, 1080p RGB": original(method, photo, work.size),
            "its library, 12 MP RGB": original(method, large, work.size),
            "numpy, 12 MP RGB": partial(resize, large, work.size, method),
        }
        with threadpool_limits(1):
            times = interleave(contenders, rounds)
        rows.append((method, *(f"{np.median(took):.0f}" for took in times.values())))
    print(f"## {work.title}, {runner.instruction_set}: µs to resize a frame\n")
    print(table(("method", *contenders), rows))


def original(method: str, rgb: Pixels, size: tuple[int, int]) -> Callable[[], object]:
    """The OpenCV or Pillow call that a method reproduces."""
    if method in PILLOW:
        return partial(Image.fromarray(rgb).resize, size, PILLOW[method])
    return partial(cv2.resize, rgb, size, interpolation=OPENCV[method])


def nv21(photo: Pixels, size: tuple[int, int], rotation: int = 0) -> Frame:
    return Frame(Format.YUV_FULL, camera_planes(cv2.resize(photo, size)), rotation)


def ours(runner: FrameRunner, photo: Pixels) -> Contenders:
    """The C functions, with no Python around them but ctypes."""
    run, run_frame = (
        runner.function(name, ctypes.c_int, *[ctypes.c_void_p] * 4) for name in ("run", "run_frame")
    )
    corners = (ctypes.c_float * 8)()

    def locate(*frames: Frame) -> Callable[[], object]:
        pointers, workspace = cycle(map(ctypes.byref, frames)), runner.workspace
        assert run_frame(next(pointers), corners, None, workspace) == 0
        return lambda: run_frame(next(pointers), corners, None, workspace)

    small = runner.resize(photo).tobytes()
    return {
        MODEL: partial(run, small, corners, None, runner.workspace),
        OURS: locate(nv21(photo, (1920, 1080))),
        "1080p NV21, turned 90": locate(nv21(photo, (1920, 1080), 90)),
        "1080p NV21, not in cache": locate(
            *(nv21(photo, (1920, 1080)) for _ in range(UNCACHED_FRAMES))
        ),
        "1080p I420": locate(Frame(Format.YUV_FULL, [one.copy() for one in camera_planes(photo)])),
        "1080p RGBA": locate(Frame(Format.RGBA, [cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA)])),
        "640x480 NV21, turned 90": locate(nv21(photo, (640, 480), 90)),
        "4032x3024 NV21, turned 90": locate(nv21(photo, (4032, 3024), 90)),
    }


def theirs(infer: Callable[[], object], photo: Pixels, size: tuple[int, int]) -> Contenders:
    """The peer is spared the normalising and copying of its input."""
    y, u, v = camera_planes(photo)
    vu, whole = np.dstack([v, u]), np.empty_like(photo)
    half = (size[0] + 1) // 2, (size[1] + 1) // 2

    def convert_first() -> None:
        cv2.resize(cv2.cvtColorTwoPlane(y, vu, cv2.COLOR_YUV2RGB_NV21, whole), size)
        infer()

    def resize_first() -> None:
        luma = cv2.resize(y, (2 * half[0], 2 * half[1]))
        cv2.cvtColorTwoPlane(luma, cv2.resize(vu, half), cv2.COLOR_YUV2RGB_NV21)
        infer()

    return {
        "the peer alone": infer,
        "OpenCV converts and resizes, then the peer": convert_first,
        "OpenCV resizes each plane and converts, then the peer": resize_first,
    }


if __name__ == "__main__":
    main()
