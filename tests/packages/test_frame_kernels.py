"""The frame kernels and their planning, on every instruction set and between guard pages."""

import platform
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.camera import Format, Frame
from ldrdeploy.codegen.library.core import load_core
from ldrdeploy.codegen.library.frames import frame_objects, outline_of_model
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.data.resize import METHODS
from ldrdeploy.data.yuv import to_rgb
from ldrdeploy.devices import qemu
from tests.packages.layouts import ROTATIONS, Layout, layouts

SIZES = ((5, 3), (37, 21), (48, 64))
# Each instruction set, on the oldest CPU that has its frame kernels.
CASES = [
    ("x86_64", "sse4", "Nehalem"),
    ("x86_64", "avx2", "Haswell"),
    ("x86_64", "avxvnni", "Haswell"),
    ("x86_64", "avx512vnni", "Haswell"),
    ("x86_64", "avx512vnni", "host"),
    ("aarch64", "neon", "cortex-a53"),
    ("aarch64", "dotprod", "cortex-a76"),
    ("aarch64", "i8mm", "max"),
    ("armv7", "armv7", "cortex-a7"),
]
# One case for each set of frame kernels.
DISTINCT = [
    case for case in CASES if case[1] in ("sse4", "avx2", "neon", "armv7") or "host" in case
]


def case_name(case):
    return "-".join(case[1:])


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    @cache
    def build(name, size, method, mask_size):
        folder, architecture = tmp_path_factory.mktemp("harness"), ARCHITECTURES[name]
        graph = outline_of_model(size, mask_size=mask_size)
        objects = frame_objects(graph, Packaging(), architecture, folder, method)
        source, flags = Path(__file__).with_name("frame_harness.c"), ["-I.", "-w"]
        flags.append(f"-I{TARGET_SOURCES / 'runner'}")
        main = toolchain.compile_c(source, architecture.triple, folder / "main.o", flags)
        toolchain.link("-static", main, *objects, "-o", folder / "harness")
        return folder / "harness"

    return build


@pytest.fixture(scope="module", params=CASES, ids=case_name)
def prepare(request, harness):
    """AVX-512 on Haswell takes the path of processors that have VNNI but no VBMI."""
    architecture, instruction_set, cpu = request.param
    if cpu == "host":
        if platform.system() != "Linux" or "avx512vbmi" not in Path("/proc/cpuinfo").read_text():
            pytest.skip("this CPU has no AVX-512 VBMI")
    elif not qemu.emulator(architecture):
        pytest.skip("needs qemu-user")
    launcher = [] if cpu == "host" else [qemu.emulator(architecture), "-cpu", cpu]

    def run(layout, size, method="bilinear", at_end=True, mask=None):
        """The status, and the model's input. With a `mask`, the bytes of the document instead."""
        program = harness(architecture, size, method, None if mask is None else mask.shape[::-1])
        request = layout.request(at_end) + (b"" if mask is None else mask.tobytes())
        command = [*launcher, program, instruction_set]
        done = subprocess.run(command, input=request, capture_output=True)
        assert done.returncode == 0, done.stderr
        if mask is not None:
            return done.stdout[0], done.stdout[1 + 3 * size[0] * size[1] :]
        return done.stdout[0], np.frombuffer(done.stdout[1:], np.uint8).reshape(*size[::-1], 3)

    return run


def check(prepare, layout, size, method, at_end=True):
    status, rgb = prepare(layout, size, method, at_end)
    assert status == 0
    np.testing.assert_array_equal(rgb, layout.expected(size, method))


@settings(max_examples=60)
@given(layouts(), st.sampled_from(SIZES), st.booleans())
def test_any_layout_gives_the_bytes_of_the_shared_resize(prepare, layout, size, at_end):
    check(prepare, layout, size, "bilinear", at_end)


@pytest.mark.parametrize("prepare", DISTINCT, ids=case_name, indirect=True)
@pytest.mark.parametrize("method", METHODS[1:])
@settings(max_examples=20)
@given(layouts(), st.sampled_from(SIZES[:2]), st.booleans())
def test_so_does_every_other_method(prepare, method, layout, size, at_end):
    check(prepare, layout, size, method, at_end)


@pytest.mark.parametrize("prepare", DISTINCT, ids=case_name, indirect=True)
@pytest.mark.parametrize("method", ["bilinear", "area", "pillow-bicubic"])
@settings(max_examples=20)
@given(layouts(rounding=0), st.booleans())
def test_chroma_of_odd_sides_may_be_rounded_down(prepare, method, layout, at_end):
    check(prepare, layout, SIZES[1], method, at_end)


@pytest.mark.parametrize("prepare", DISTINCT, ids=case_name, indirect=True)
@settings(max_examples=20)
@given(st.integers(0, 2**32), st.floats(0.2, 8), st.sampled_from(ROTATIONS), st.booleans())
def test_any_mask_is_finished_to_the_same_bits_as_on_this_host(
    prepare, seed, blur, rotation, at_end
):
    """The least blur gives outlines with more crossings than the workspace keeps."""
    random = np.random.default_rng(seed)
    mask = cv2.GaussianBlur(random.random((40, 50), np.float32), (0, 0), blur)
    rgb = cv2.resize(random.integers(0, 256, (3, 4, 3), np.uint8), (160, 120), interpolation=0)
    layout = Layout(Format.RGB, 160, 120, rotation, [rgb.tobytes()], [[0, 0, rgb.size, 480, 3]])
    core = load_core(SIZES[1], mask_size=(50, 40))
    expected = core.finish(Frame.of_rgb(rgb, rotation), {"mask": mask}, refine=True)
    assert prepare(layout, SIZES[1], at_end=at_end, mask=mask) == (0, bytes(expected))


@pytest.mark.parametrize("prepare", DISTINCT, ids=case_name, indirect=True)
@pytest.mark.parametrize("method", METHODS)
def test_the_largest_sides_in_every_rotation(prepare, method):
    """These fill the filters' tables of weights."""
    pixels = np.random.default_rng(0).bytes(32768 * 15)
    for rotation, (width, height) in zip(ROTATIONS, [(32768, 5), (5, 32768)] * 2, strict=True):
        planes = [[0, 0, len(pixels), 3 * width, 3]]
        layout = Layout(Format.RGB, width, height, rotation, [pixels], planes)
        check(prepare, layout, SIZES[0 if rotation < 180 else 1], method)


@pytest.mark.parametrize("prepare", DISTINCT, ids=case_name, indirect=True)
@pytest.mark.parametrize("method", ["bicubic", "pillow-bicubic"])
def test_overshoot_at_black_and_white_edges_is_clipped(prepare, method):
    pixels = np.random.default_rng(0).choice(np.uint8([0, 255]), 25 * 15 * 3).tobytes()
    layout = Layout(Format.RGB, 25, 15, 0, [pixels], [[0, 0, len(pixels), 75, 3]])
    check(prepare, layout, SIZES[1], method)


def test_sizes_do_not_wrap_around(prepare):
    layout = Layout(Format.RGB, 4, 5, 0, [bytes(64)], [[0, 0, 64, 2**30, 3]])
    assert prepare(layout, SIZES[0])[0] == 7
    assert prepare(replace(layout, width=5, planes=[[0, 0, 64, 0, 2**30]]), SIZES[0])[0] == 6


def test_colours_are_within_a_level_of_the_standards():
    """From the published coefficients, over a grid that includes the extremes."""
    yuv = np.stack(np.meshgrid(*[np.arange(0, 256, 5, dtype=np.uint8)] * 3), -1).reshape(-1, 1, 3)
    standards = {
        Format.YUV_FULL: (0, 1, 1.402, 0.344136, 0.714136, 1.772),
        Format.YUV_VIDEO: (16, 1.164384, 1.596027, 0.391762, 0.812968, 2.017232),
        Format.YUV_709_FULL: (0, 1, 1.5748, 0.187324, 0.468124, 1.8556),
        Format.YUV_709_VIDEO: (16, 1.164384, 1.792741, 0.213249, 0.532909, 2.112402),
    }
    for format, (black, gain, v_red, u_green, v_green, u_blue) in standards.items():
        matrix = np.array([[gain, 0, v_red], [gain, -u_green, -v_green], [gain, u_blue, 0]])
        exact = ((yuv - np.array([black, 128, 128])) @ matrix.T).clip(0, 255)
        assert np.abs(to_rgb(yuv, format.name) - exact).max() < 0.6
    by_opencv = cv2.cvtColor(np.ascontiguousarray(yuv[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
    assert np.abs(to_rgb(yuv, "YUV_FULL") - by_opencv.astype(int)).max() <= 1
