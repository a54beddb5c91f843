"""ldrnet_rectify on every instruction set and between guard pages, and ldrnet_rectified_size."""

import platform
import struct
import subprocess
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy import geometry
from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.camera import Format
from ldrdeploy.codegen.library.core import load_core
from ldrdeploy.codegen.library.frames import frame_objects
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.devices import qemu
from ldrdeploy.graph import Graph, Node, Shape, ops
from tests.packages.layouts import Layout, layouts
from tests.packages.test_frame_kernels import DISTINCT

BAD_ARGUMENT, BAD_FORMAT, BAD_SIZE, BAD_STRIDE, NOT_CONVEX = 1, 3, 4, 6, 8
UNTOUCHED = 0xA5
BLOCK = 64
SQUARE = geometry.UNIT_SQUARE


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """A command for each set of kernels. The first is the quickest to start."""
    if not all(map(qemu.emulator, ARCHITECTURES)):
        pytest.skip("needs qemu-user")

    @cache
    def build(name):
        folder, architecture = tmp_path_factory.mktemp("rectify"), ARCHITECTURES[name]
        graph = Graph((Node("image", ops.Input((0.0, 0.0, 0.0)), (), Shape(3, 3, 5)),), {})
        objects = frame_objects(graph, Packaging(), architecture, folder, "bilinear")
        source = Path(__file__).with_name("rectify_harness.c")
        flags = ["-I.", "-w", f"-I{TARGET_SOURCES / 'runner'}"]
        main = toolchain.compile_c(source, architecture.triple, folder / "main.o", flags)
        toolchain.link("-static", main, *objects, "-o", folder / "harness")
        return folder / "harness"

    found = [
        [qemu.emulator(name), "-cpu", cpu, build(name), instruction_set]
        for name, instruction_set, cpu in DISTINCT
        if cpu != "host"
    ]
    if platform.system() == "Linux" and "avx512vbmi" in Path("/proc/cpuinfo").read_text():
        found.insert(0, [build("x86_64"), "avx512vnni"])
    return found


def rectify(commands, layout, corners, size, margin=0.0, format=Format.RGB, padding=0, at_end=True):
    """The status, and the image as RGB. All of `commands` must agree to the byte."""
    (width, height), channels = size, 4 if format in (Format.RGBA, Format.BGRA) else 3
    row_bytes = max(width, 1) * channels
    stride = row_bytes + max(padding, 0)
    before = bytes([UNTOUCHED]) * (stride * (max(height, 1) - 1) + row_bytes)
    numbers = *size, row_bytes + padding if padding else 0, format, len(before)
    request = layout.request(at_end) + struct.pack("9f5i", *np.ravel(corners), margin, *numbers)
    (answer,) = {subprocess.check_output(command, input=request + before) for command in commands}
    if answer[0]:
        assert answer[1:] == before
        return answer[0], None
    rows = np.frombuffer(answer[1:] + before[:1] * padding, np.uint8).reshape(height, stride)
    image = rows[:, :row_bytes].reshape(height, width, channels)
    assert (rows[:, row_bytes:] == UNTOUCHED).all() and (image[..., 3:] == 255).all()
    return 0, image[..., [2, 1, 0] if format in (Format.BGR, Format.BGRA) else [0, 1, 2]]


def packed(rgb):
    height, width, _ = rgb.shape
    return Layout(Format.RGB, width, height, 0, [rgb.tobytes()], [[0, 0, rgb.size, 3 * width, 3]])


def reference(rgb, corners, size, margin):
    """The least and the greatest right value of each byte, before any rounding.

    They differ where a sample is so near the frame's border that it may fall on either side.
    """
    inner = (SQUARE + margin) / (1 + 2 * margin) * size
    matrix = geometry.homography(inner, np.float32(corners).astype(float))
    bounds = np.zeros((2, size[1], size[0], 3))
    for top in range(0, size[1], BLOCK):
        for left in range(0, size[0], BLOCK):
            width, height = min(BLOCK, size[0] - left), min(BLOCK, size[1] - top)
            across, down = samples_needed(matrix, SQUARE * (width, height) + (left, top))
            v, u = np.mgrid[: height * down, : width * across] + 0.5
            x, y, w = np.tensordot(matrix, [left + u / across, top + v / down, u * 0 + 1], 1)
            samples = bilinear(rgb, x / w - 0.5, y / w - 0.5)
            inset = np.min([x / w, y / w, rgb.shape[1] - x / w, rgb.shape[0] - y / w], 0)
            for bound, slack in zip(bounds, (0.002, -0.002), strict=True):
                kept = (samples * (inset > slack)[..., None]).reshape(
                    height, down, width, across, 3
                )
                bound[top : top + height, left : left + width] = kept.mean((1, 3))
    return bounds


def samples_needed(matrix, block):
    points = matrix @ np.c_[block, np.ones(4)].T
    steps = [np.outer(step[:2], points[2]) - step[2] * points[:2] for step in matrix.T[:2]]
    scales = [np.hypot(*step).max() / (points[2] ** 2).min() for step in steps]
    return [int(np.clip(scale + 0.875, 1, 256)) for scale in scales]


def bilinear(rgb, x, y):
    x, y = x.clip(0, rgb.shape[1] - 1), y.clip(0, rgb.shape[0] - 1)
    left, top, right, down = x.astype(int), y.astype(int), x[..., None] % 1, y[..., None] % 1
    padded = np.pad(rgb, ((0, 1), (0, 1), (0, 0)))
    above, below = (
        padded[row, left] * (1 - right) + padded[row, left + 1] * right for row in (top, top + 1)
    )
    return above * (1 - down) + below * down


@settings(max_examples=60, deadline=None)
@given(layouts(), st.integers(0, 2**32), st.sampled_from(list(Format)[:4]), st.booleans())
def test_any_layout_and_outline_give_the_reference(commands, layout, seed, format, at_end):
    random, frame = np.random.default_rng(seed), np.array([layout.width, layout.height])
    turn = random.uniform(0, 2 * np.pi) * random.integers(2)
    rotation = [[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]
    sides = np.minimum(frame, 250) * random.uniform(0.3, 1.5, 2)
    shape = (SQUARE - 0.5 + random.uniform(-0.12, 0.12, (4, 2))) * sides
    corners = (shape @ rotation + frame * random.uniform(0, 1, 2))[:: random.choice([1, 1, -1])]
    size = tuple(int(random.integers(1, random.choice([4, 40, 200, 200]))) for _ in range(2))
    margin, padding = random.choice([0, 0, 0.125, -0.0625]), int(random.choice([0, 1, 20]))

    status, image = rectify(commands, layout, corners, size, margin, format, padding, at_end)
    assert status == 0
    turned = frame[:: -1 if layout.rotation % 180 else 1]
    rgb = np.rot90(layout.expected(tuple(turned), "nearest"), layout.rotation // 90)
    low, high = reference(rgb, corners, size, margin)
    assert (image > low - 2).all() and (image < high + 2).all()
    if image.size > 3000:
        assert abs((image - (low + high) / 2).mean()) < 0.3


def test_the_whole_frame_at_its_own_size_is_a_copy_in_every_rotation(commands):
    rgb = np.random.default_rng(0).integers(0, 256, (131, 203, 3), np.uint8)
    for turns in range(4):
        expected, corners = np.rot90(rgb, -turns), np.roll(SQUARE * (203, 131), -turns, 0)
        _, image = rectify(commands, packed(rgb), corners, expected.shape[1::-1])
        np.testing.assert_array_equal(image, expected)


def test_chroma_of_an_odd_frame_may_be_rounded_down(commands):
    y, u, v = (np.random.default_rng(n).bytes(size) for n, size in enumerate([99 * 7, 147, 147]))
    planes = [[0, 0, len(y), 99, 1], [1, 0, len(u), 49, 1], [2, 0, len(v), 49, 1]]
    down = Layout(Format.YUV_FULL, 99, 7, 0, [y, u, v], planes)
    u, v = (np.pad(np.frombuffer(one, np.uint8).reshape(3, 49), (0, 1), "edge") for one in (u, v))
    planes = [planes[0], [1, 0, u.size, 50, 1], [2, 0, v.size, 50, 1]]
    up = Layout(Format.YUV_FULL, 99, 7, 0, [y, u.tobytes(), v.tobytes()], planes)
    _, image = rectify(commands, down, SQUARE * (99, 7), (99, 7))
    np.testing.assert_array_equal(image, up.expected((99, 7), "nearest"))


@pytest.mark.parametrize(("size", "accepted"), [(49 * 3, True), (50 * 4 - 1, False)])
def test_a_plane_that_is_cut_short_is_not_taken_for_a_rounded_down_one(commands, size, accepted):
    planes = [[0, 0, 99 * 7, 0, 1], [1, 0, size, 0, 1], [2, 0, size, 0, 1]]
    layout = Layout(Format.YUV_FULL, 99, 7, 0, [bytes(99 * 7), bytes(size), bytes(size)], planes)
    status, _ = rectify(commands, layout, SQUARE * (99, 7), (99, 7))
    assert (status == 0) == accepted


def test_only_what_lies_outside_the_frame_is_black(commands):
    white = packed(np.full((20, 30, 3), 255, np.uint8))
    _, image = rectify(commands, white, SQUARE * (30, 20), (180, 120), margin=0.25)
    expected = np.pad(np.full((80, 120, 3), 255), ((20, 20), (30, 30), (0, 0)))
    np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("factors", [(2, 2), (3, 3), (8, 1), (1, 5), (70, 140)])
def test_shrinking_by_whole_factors_gives_the_mean_of_each_area(commands, factors):
    rgb = np.random.default_rng(0).integers(0, 256, (840, 840, 3), np.uint8)
    size = 840 // factors[0], 840 // factors[1]
    _, image = rectify(commands[:1], packed(rgb), SQUARE * 840, size)
    means = rgb.reshape(size[1], factors[1], size[0], factors[0], 3).mean((1, 3))
    assert np.abs(image - means).max() < 0.51


@pytest.mark.parametrize("side", [150, 61, 9])
def test_fine_stripes_do_not_alias_in_perspective(commands, side):
    stripes = np.broadcast_to(np.arange(900)[:, None] % 2 * 255, (900, 900, 3)).astype(np.uint8)
    corners = np.array([[210, 60], [40, 800], [860, 850], [740, 130]])
    _, image = rectify(commands[:1], packed(stripes), corners, (side, side))
    matrix = geometry.homography(corners, SQUARE * side)
    assert cv2.warpPerspective(stripes, matrix, (side, side)).std() > 60
    assert image.std() < 10 and abs(image.mean() - 127.5) < 1


@pytest.mark.parametrize("scale", [1e-5, 1e4, 1e9, 1e37])
def test_outlines_of_any_size_stay_within_their_buffers(commands, scale):
    grey = packed(np.full((40, 50, 3), 200, np.uint8))
    status, image = rectify(commands, grey, SQUARE * scale + 1, (70, 3))
    assert status == 0
    assert (image == 200).all() if scale < 1 else image.mean() < 1


def test_bad_requests_are_refused_and_write_nothing(commands):
    def status(corners=SQUARE * 8, size=(4, 4), **options):
        return rectify(
            commands[:1], packed(np.zeros((8, 8, 3), np.uint8)), corners, size, **options
        )[0]

    assert status(SQUARE[[0, 2, 1, 3]]) == status(SQUARE * 0) == NOT_CONVEX
    assert status(SQUARE * np.nan) == status(SQUARE + np.inf) == NOT_CONVEX
    assert status(size=(0, 4)) == status(size=(4, -1)) == status(size=(32769, 1)) == BAD_SIZE
    assert status(format=Format.YUV_FULL) == status(format=0) == BAD_FORMAT
    assert status(padding=-1) == status(padding=-100) == BAD_STRIDE
    assert status(margin=np.nan) == status(margin=-0.5) == BAD_ARGUMENT
    receding = [[3, 0], [0, 8], [8, 8], [5, 0]]
    assert status(receding, margin=0.3) == 0
    assert status(receding, margin=0.4) == BAD_ARGUMENT  # This reaches behind the camera.


def rectified_size(corners, frame=(1920, 1080), margin=0.0):
    return load_core().rectified_size(corners, frame, margin)


def photographed(proportions, tilts, roll, focal, random):
    """A page's corners in a 1080p frame. Angles are in degrees, and `focal` in frame widths."""
    turns = [cv2.Rodrigues(np.radians(vector))[0] for vector in ([*tilts, 0.0], [0, 0, roll])]
    page = np.c_[(SQUARE - 0.5) * (proportions, 1), np.zeros(4)] / max(proportions, 1)
    points = page @ (turns[1] @ turns[0]).T + [*random.uniform(-0.15, 0.15, 2), 2.6 * focal]
    return points[:, :2] / points[:, 2:] * focal * 1920 + (960, 540)


def proportion_errors(tilts, focals, noise):
    random, errors = np.random.default_rng(0), []
    for _ in range(300):
        proportions = random.choice([0.707, 1.586, 0.4])
        angles = [random.uniform(*span) * random.choice([-1, 1]) for span in tilts]
        corners = photographed(
            proportions, angles, random.uniform(0, 360), random.uniform(*focals), random
        )
        width, height = rectified_size(corners + random.normal(0, noise, (4, 2)))
        errors.append(abs(width / height / proportions - 1))
    return np.array(errors)


@pytest.mark.parametrize(
    ("tilts", "focals", "noise", "median", "worst"),
    [
        ([(15, 35), (15, 35)], (0.5, 2), 0, 0.002, 0.03),
        ([(15, 35), (15, 35)], (0.7, 1), 1, 0.005, 0.04),
        ([(0, 0), (0, 0)], (0.5, 2), 0, 0.001, 0.003),
        ([(0, 4), (0, 4)], (0.5, 2), 2, 0.005, 0.03),
        ([(10, 35), (0, 0)], (0.7, 1), 1, 0.015, 0.12),
    ],
    ids=["any lens", "noisy corners", "head-on", "nearly head-on", "tilted about one side"],
)
def test_the_true_proportions_are_found(tilts, focals, noise, median, worst):
    errors = proportion_errors(tilts, focals, noise)
    assert np.median(errors) < median and errors.max() < worst


def test_the_size_loses_no_detail_and_includes_the_margin():
    assert rectified_size(SQUARE * (300, 400) + 50) == (300, 400)
    assert rectified_size(SQUARE * (300, 400) + 50, margin=0.1) == (360, 480)
    corners = photographed(0.707, (35, 20), 10, 0.8, np.random.default_rng(0))
    left, bottom, right, top = np.hypot(*(np.roll(corners, -1, 0) - corners).T)
    spare = np.subtract(rectified_size(corners), (max(top, bottom), max(left, right)))
    assert abs(spare.min()) <= 0.5


def test_the_size_is_one_that_can_be_rectified():
    assert rectified_size(SQUARE * (2e6, 1e6)) == (32768, 16384)
    assert rectified_size(SQUARE * 0.01) == (1, 1)
    with pytest.raises(InputError, match="not convex"):
        rectified_size(SQUARE[[0, 2, 1, 3]])
    with pytest.raises(InputError, match="width and height"):
        rectified_size(SQUARE, frame=(0, 5))
    with pytest.raises(InputError):
        rectified_size(SQUARE, margin=-0.5)
