"""How much refinement gains, how steady tracking is, and what the two cost, with the sample model.

    python -m benchmarks.scanning [--smartdoc FOLDER] [--photos LABELS]...

The output is Markdown. ARM is counted in instructions under QEMU, where that is installed.
"""

import ctypes
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks import frames, workload
from benchmarks.timing import table
from calibration.photographs import add_noise, curl
from ldrdeploy.codegen.isa import AARCH64, ARMV7, InstructionSet
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.camera import Format, Found, Frame, FrameRunner, camera_planes
from ldrdeploy.codegen.library.core import new_tracker, track
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.data import Sample, load_dataset, read_frame
from ldrdeploy.devices import programs, qemu
from ldrdeploy.devices.contract import Access
from ldrdeploy.geometry import Points, jaccard, paired
from ldrdeploy.importer import ModelOptions
from ldrdeploy.sample import scene

Labelled = tuple[np.ndarray, Points]

FULL_HD = (1920, 1080)
FRAME_RATE = 30
NOISE = 3
"""The standard deviation of the sensor's noise, in levels."""
SPEED = 8
"""Pixels a frame."""
SETTLING_FRAMES = 15
CLIPS = 5
_SEED = 160
"""No weight or threshold was chosen on scenes of this seed."""


@click.command(help=__doc__)
@click.option("--smartdoc", type=click.Path(exists=True, path_type=Path))
@click.option("--photos", type=click.Path(exists=True, path_type=Path), multiple=True)
@click.option("--scenes", type=click.IntRange(10), default=500, show_default=True)
def main(smartdoc: Path | None, photos: tuple[Path, ...], scenes: int) -> None:
    cv2.setNumThreads(1)
    sets = {
        "generated, `plain`": generated("plain", scenes // 5),
        "generated, `varied`": generated("varied", scenes),
        "generated, `varied`, curled": generated("varied", scenes // 2, curled=True),
        **{path.name: read(load_dataset(path)) for path in photos},
    }
    stills = {"generated": [full_hd(*one) for one in generated("plain", 2 * CLIPS)][:CLIPS]}
    if smartdoc:
        samples = list(load_dataset(smartdoc))
        plain = [sample for sample in samples if "background05" not in sample.name]
        sets["SmartDoc, plain desks"] = read(plain)
        sets["SmartDoc, the cluttered desk"] = read(s for s in samples if "background05" in s.name)
        stills["SmartDoc"] = list(read(plain[:: max(len(plain) // CLIPS, 1)][:CLIPS]))
    for work in workload.each(["sample"], ModelOptions()):
        runner = frames.build(work, None)
        print_accuracy(runner, sets)
        print_tracking(runner, stills)
        pictures = [rgb for rgb, _ in stills.get("SmartDoc", stills["generated"])]
        busy = [full_hd(*one)[0] for one in generated("varied", 20)]
        print_times(runner, pictures, busy)
        print_arm_counts(work, runner, busy[0])


def generated(style: str, count: int, curled: bool = False) -> Iterator[Labelled]:
    for index in range(count):
        rng = np.random.default_rng((_SEED, index))
        rgb, corners, _ = scene(rng, style)
        if corners is not None:
            yield curl(rng, rgb, corners, 0.008) if curled else rgb, corners


def read(samples: Iterable[Sample]) -> Iterator[Labelled]:
    return ((read_frame(one), one.corners) for one in samples if one.corners is not None)


def full_hd(rgb: np.ndarray, corners: Points) -> Labelled:
    scale = np.divide(FULL_HD, rgb.shape[1::-1])
    return cv2.resize(rgb, FULL_HD, interpolation=cv2.INTER_CUBIC), corners * scale


def locate(runner: FrameRunner, rgb: np.ndarray, refine: bool) -> Points:
    """The corners in pixels, for the frame as a camera's NV21."""
    return runner.run_frame(rgb, refine=refine)["corners"].reshape(4, 2) * rgb.shape[1::-1]


def print_accuracy(runner: FrameRunner, sets: dict[str, Iterator[Labelled]]) -> None:
    rows = []
    for name, labelled in sets.items():
        scores = [
            [jaccard(truth, locate(runner, rgb, refine)) for refine in (False, True)]
            for rgb, truth in labelled
        ]
        before, after = np.transpose(scores)
        means, medians = (f"{of(before):.4f} to {of(after):.4f}" for of in (np.mean, np.median))
        worse = after < before - 0.01
        rows.append((name, len(worse), means, medians, f"{worse.sum()} ({worse.mean():.1%})"))
    print("## Jaccard index, from the model's corners to refined ones\n")
    print(table(("frames", "count", "mean", "median", "worse by over 0.01"), rows))


def film(runner: FrameRunner, rgb: np.ndarray, speed: int, count: int) -> list[Points]:
    """The model's and the refined corners of a noisy video, which pans by `speed`."""
    rng, margin = np.random.default_rng(0), speed * count // 2
    wide = cv2.copyMakeBorder(rgb, 0, 0, margin, margin, cv2.BORDER_REPLICATE)
    # Drawing noise is slow, so each frame takes it from another place in one tall field.
    field = add_noise(rng, np.full((len(rgb) + 7 * count, rgb.shape[1], 3), 128, np.uint8), NOISE)
    found = []
    for number in range(count):
        left = speed * (count - number)
        noise = field[7 * number :][: len(rgb)]
        frame = cv2.addWeighted(wide[:, left : left + rgb.shape[1]], 1, noise, 1, -128)
        found.append([locate(runner, frame, refine) for refine in (False, True)])
    return list(np.swapaxes(found, 0, 1))


def tracked(corners: Points) -> Points:
    return track(corners, np.arange(len(corners)) / FRAME_RATE)


def jitter(corners: Points) -> float:
    """The mean distance that a corner moves from one frame to the next."""
    steps = paired(corners[:-1], corners[1:]) - corners[:-1]
    return float(np.linalg.norm(steps[SETTLING_FRAMES:], axis=-1).mean())


def print_tracking(runner: FrameRunner, stills: dict[str, list[Labelled]]) -> None:
    rows = []
    for name, photos in stills.items():
        figures = []
        for rgb, _ in photos:
            model, refined = film(runner, rgb, 0, 60)
            _, moving = film(runner, rgb, SPEED, 30)
            lag = (paired(tracked(moving), moving) - tracked(moving))[5:, :, 0].mean() / SPEED
            figures.append([*map(jitter, (model, refined, tracked(model), tracked(refined))), lag])
        rows.append((name, *(f"{figure:.3f}" for figure in np.mean(figures, 0))))
    print(f"## A still page in 1080p with noise, in pixels a frame (means of {CLIPS} pages)\n")
    lag_title = f"frames of lag at {SPEED} px a frame"
    print(table(("pages", "model", "refined", "tracked", "refined and tracked", lag_title), rows))


def scanning(runner: FrameRunner, pictures: list[np.ndarray], yuv: bool) -> Callable[[], object]:
    """A call that refines and tracks the next of the pictures, with little Python around it."""
    pointer = ctypes.c_void_p
    refine = runner.function("refine", ctypes.c_int, *[pointer] * 4)
    follow = runner.function("track", ctypes.c_int, pointer, ctypes.c_double, pointer, pointer)
    jobs = []
    for rgb in pictures:
        rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        frame = Frame(Format.YUV_FULL, camera_planes(rgb)) if yuv else Frame(Format.RGBA, [rgba])
        start = bytes(Found(tuple(locate(runner, rgb, refine=False).flat), present=1))
        jobs.append((ctypes.byref(frame), start, new_tracker().ctypes))
    document, workspace, turns = (
        ctypes.create_string_buffer(len(start)),
        runner.workspace,
        cycle(jobs),
    )

    def call() -> None:
        frame, document.raw, tracker = next(turns)
        refine(frame, document, None, workspace)
        follow(tracker, 0.0, document, None)

    return call


def cpu_microseconds(call: Callable[[], object], runs: int = 20) -> float:
    start = time.thread_time()
    for _ in range(runs):
        call()
    return 1e6 * (time.thread_time() - start) / runs


def print_times(runner: FrameRunner, pages: list[np.ndarray], busy: list[np.ndarray]) -> None:
    calls = {
        frames.MODEL: frames.ours(runner, pages[0])[frames.MODEL],
        "NV21, one page": scanning(runner, pages[:1], yuv=True),
        "RGBA, one page": scanning(runner, pages[:1], yuv=False),
        "NV21, one `varied` scene": scanning(runner, busy[:1], yuv=True),
        f"NV21, {len(busy)} `varied` scenes in turn": scanning(runner, busy, yuv=True),
    }
    times = np.array([[cpu_microseconds(call) for call in calls.values()] for _ in range(40)])
    medians, shares = np.median(times, 0), np.median(times / times[:, :1], 0)
    rows = [(n, f"{t:.1f}", f"{s:.0%}") for n, t, s in zip(calls, medians, shares, strict=True)]
    print(f"## Refining and tracking 1080p, {runner.instruction_set}, by the thread's CPU clock\n")
    print(table(("what", "µs", "of the model's time"), rows))


def request(rgb: np.ndarray, corners: Points) -> bytes:
    """What scanning_calls.c reads."""
    y, u, v = camera_planes(rgb)
    size, document = np.int32(y.shape[::-1]), Found(tuple(corners.flat), present=1)
    return size.tobytes() + bytes(document) + y.tobytes() + np.dstack([v, u]).tobytes()


def emulate(
    library: Path, abi: str, isa: InstructionSet, given: bytes, folder: Path
) -> tuple[Found, list[int]]:
    """Run scanning_calls.c. Returns its document, and the instructions of its two parts."""
    device = qemu.QemuDevice(f"qemu:{isa.qemu_cpu}", Access())
    device.describe()
    plugin = programs.instruction_counter(int(device.info.os.split()[1].partition(".")[0]))
    source, program = Path(__file__).with_name("scanning_calls.c"), folder / "scanning"
    flags = [f"-I{library.parents[1]}", f"-I{TARGET_SOURCES / 'runner'}", "-w"]
    code = toolchain.compile_c(source, programs.TRIPLES[abi], program.with_suffix(".o"), flags)
    toolchain.link("-static", code, "-o", program)
    run = subprocess.run(
        [qemu.emulator(abi), "-cpu", isa.qemu_cpu, "-plugin", plugin, program, library, isa.name],
        input=given,
        capture_output=True,
        check=True,
    )
    readings = [int(count) for count in re.findall(rb"after (\d+)$", run.stderr, re.MULTILINE)]
    return Found.from_buffer_copy(run.stdout), np.diff(readings[-4:-1]).tolist()


def print_arm_counts(work: workload.Workload, runner: FrameRunner, rgb: np.ndarray) -> None:
    rows, given = [], request(rgb, locate(runner, rgb, refine=False))
    for architecture in filter(lambda one: qemu.emulator(one.name), (AARCH64, ARMV7)):
        library = work.library(work.quantized(), architecture.name)
        for isa in architecture.instruction_sets:
            _, (model, ours) = emulate(library, architecture.name, isa, given, work.folder)
            rows.append(
                (isa.name, f"{model / 1e6:.2f}", f"{ours / 1e6:.2f}", f"{ours / model:.1%}")
            )
    print("## Millions of ARM instructions for a `varied` scene in 1080p NV21 (emulated)\n")
    print(table(("instruction set", frames.MODEL, "refining and tracking", "share"), rows))


if __name__ == "__main__":
    main()
