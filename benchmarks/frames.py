"""From a camera frame to corners, beside the model alone and beside OpenCV with the fastest peer.

    python -m benchmarks.frames [--filters | --arm] [WIDTH | sample | MODEL.onnx]...

A width stands for an LDRNet with random weights. The output is Markdown.
"""

import ctypes
import re
import subprocess
from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle
from pathlib import Path

import click
import cv2
import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import older_cpu, peers, workload
from benchmarks.timing import interleave, ratio, table
from ldrdeploy.cli import options
from ldrdeploy.codegen.isa import AARCH64, ARMV7, InstructionSet
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.camera import Format, Frame, FrameRunner, Pixels, camera_planes
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.data.resize import METHODS, resize
from ldrdeploy.devices import programs, qemu
from ldrdeploy.importer import ModelOptions
from ldrdeploy.sample import scene
from ldrdeploy.targets import libraries

Contenders = Mapping[str, Callable[[], object]]

UNCACHED_FRAMES = 64
"""200 MB of 1080p, far more than a processor's caches hold."""
MODEL, OURS = "the model alone", "1080p NV21"
COUNTED = {
    "1080p": (1920, 1080, 0),
    "1080p, turned 90": (1920, 1080, 90),
    "640x480, turned 90": (640, 480, 90),
}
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
@click.option("--arm", is_flag=True, help="Count ARM instructions under QEMU, and time nothing.")
@older_cpu.option
def main(
    models: tuple[str, ...],
    model_options: ModelOptions,
    rounds: int,
    filters: bool,
    arm: bool,
    instruction_set: str | None,
) -> None:
    older_cpu.hold_to(instruction_set)
    cv2.setNumThreads(1)
    photo = cv2.resize(scene(np.random.default_rng(0)).rgb, (1920, 1080))
    for work in workload.each(models, model_options):
        if filters:
            compare_methods(work, instruction_set, photo, rounds)
            continue
        if "corners" not in work.graph.outputs:
            raise click.UsageError(f"{work.name} gives a mask, and this times corner models.")
        if arm:
            count_on_arm(work)
            continue
        runner, (name, peer) = build(work, instruction_set), peers.fastest(work.for_peers)
        times = interleave({**ours(runner, photo), **theirs(peer.run, photo, work.size)}, rounds)
        rows = [
            (what, f"{np.median(took):.0f}", ratio(took, times[MODEL]), ratio(took, times[OURS]))
            for what, took in times.items()
        ]
        print(f"## {work.title}, {runner.instruction_set}\n\nThe fastest peer: {name}.\n")
        print(table(("what", "µs", "times the model", f"times {OURS}"), rows))


def build(work: workload.Workload, forced: str | None, method: str = "bilinear") -> FrameRunner:
    abis, folder = {HOST_MACHINE: HOST_MACHINE}, work.folder / method
    libraries.build_libraries(work.quantized(), Packaging(), folder, "linux", abis, resize=method)
    runner = FrameRunner(libraries.library_path(folder, Packaging(), HOST_MACHINE))
    if forced:
        runner.use_instruction_set(forced)
    return runner


def count_on_arm(work: workload.Workload) -> None:
    """Print the instructions of ldrnet_run, and how many more ldrnet_run_frame takes."""
    abis, folder = {one.name: one.name for one in (AARCH64, ARMV7)}, work.folder / "arm"
    libraries.build_libraries(work.quantized(), Packaging(), folder, "linux", abis)
    rows = []
    for architecture in (AARCH64, ARMV7):
        for isa in architecture.instruction_sets:
            counts = [count(folder, architecture.name, isa, *frame) for frame in COUNTED.values()]
            extras = (
                f"+{(both - model) / 1e6:.2f} ({both / model:.2f}x)" for model, both in counts
            )
            rows.append((isa.name, f"{counts[0][0] / 1e6:.2f}", *extras))
    print(f"## {work.title}: millions of instructions for an NV21 frame (emulated)\n")
    print(table(("instruction set", MODEL, *COUNTED), rows))


def count(
    folder: Path, abi: str, isa: InstructionSet, width: int, height: int, rotation: int
) -> list[int]:
    """The instructions of ldrnet_run and of ldrnet_run_frame, for the library in `folder`."""
    if not (emulator := qemu.emulator(abi)):
        raise click.UsageError("Counting instructions needs qemu-user.")
    flags = ["-I.", f"-I{TARGET_SOURCES / 'runner'}", "-w", f"-DROTATION={rotation}"]
    flags += [f"-DFRAME_WIDTH={width}", f"-DFRAME_HEIGHT={height}"]
    source, program = Path(__file__).with_name("frame_calls.c"), folder / "frame_calls"
    code = toolchain.compile_c(source, programs.TRIPLES[abi], program.with_suffix(".o"), flags)
    toolchain.link("-static", code, "-o", program)

    version = subprocess.check_output([emulator, "--version"], text=True).split()[2]
    plugin = programs.instruction_counter(int(version.partition(".")[0]))
    library = libraries.library_path(folder, Packaging(), abi)
    launcher = [emulator, "-cpu", isa.qemu_cpu, "-plugin", str(plugin)]
    log = subprocess.check_output(
        [*launcher, program, library, isa.name], stderr=subprocess.STDOUT, text=True
    )
    readings = [int(number) for number in re.findall(r"after (\d+)$", log, re.MULTILINE)]
    return [readings[-2] - readings[-3], readings[-1] - readings[-2]]


def compare_methods(
    work: workload.Workload, forced: str | None, photo: Pixels, rounds: int
) -> None:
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
        runner = build(work, forced, method)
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
