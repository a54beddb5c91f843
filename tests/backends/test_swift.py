"""The Swift package. Its syntax is always checked; the rest needs a Swift toolchain.

On macOS it then runs on Apple's frameworks. Elsewhere it runs on the stand-ins in swift/, whose
predictions come from the simulation.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tree_sitter
import tree_sitter_swift
from PIL import Image, ImageOps

from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import resize
from ldrdeploy.targets import ios
from ldrdeploy.targets.ios.runner import SimulatedRunner
from tests.backends import graphs, pages

SOURCES = Path(__file__).parent / "swift"
VECTORS = json.loads((Path(__file__).parents[1] / "vectors" / "documents.json").read_bytes())
CORNERS, MASKS = Packaging(), Packaging(name="Pages", version="2.1.0", min_ios=15)
SIZE = (32, 24)
ON_MAC = sys.platform == "darwin"
TOLERANCE = 0.02 if ON_MAC else 1e-5
RGB = np.random.default_rng(0).integers(40, 216, (45, 71, 3), np.uint8)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A folder with two releases' packages, of which the mask model's resizes by area."""
    folder = tmp_path_factory.mktemp("app")
    models = {
        "corners": (graphs.localizer(), CORNERS, "bilinear"),
        "masks": (graphs.segmenter(), MASKS, "area"),
    }
    for name, (graph, packaging, method) in models.items():
        ios.build(graphs.calibrated(graph, ios, packaging), packaging, folder / name, method)
    return folder


class Driver:
    def __init__(self, app, process):
        self.process = process
        self.simulations = {path.name: SimulatedRunner(path) for path in app.glob("*/*/*/Models/*")}
        self.image = None
        self.model = None
        """If set, this function of the image answers in place of the package's own model."""

    def ask(self, **request):
        while True:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            reply = json.loads(self.process.stdout.readline())
            if "bgra" not in reply:
                return reply
            self.image = np.array(reply["bgra"], np.uint8).reshape(*SIZE[::-1], 4)[..., 2::-1]
            outputs = (self.model or self.simulations[reply["model"]])(self.image)
            request = {name: array.ravel().tolist() for name, array in outputs.items()}

    def locate(self, fourcc, planes, orientation=1, variant="fp16", refine=False, **options):
        frame = {
            "width": planes[0].shape[1],
            "height": planes[0].shape[0],
            "format": int.from_bytes(fourcc),
            "planes": [plane.reshape(len(plane), -1).tolist() for plane in planes],
        }
        return self.ask(
            frame=frame
            | {"orientation": orientation, "variant": variant, "refine": refine, **options}
        )


@pytest.fixture(scope="module")
def driver(app):
    if not shutil.which("swift"):
        pytest.skip("needs a Swift toolchain")
    shutil.copytree(SOURCES, app, dirs_exist_ok=True)
    options = ["--package-path", app / "driver"]
    for module in () if ON_MAC else ("CoreGraphics", "ImageIO", "CoreVideo", "CoreML"):
        library = app / f"lib{module}.a"
        outputs = ["-emit-module-path", app / f"{module}.swiftmodule", "-o", library]
        source = [app / "stand_ins" / f"{module}.swift", "-I", app, "-module-name", module]
        subprocess.run(["swiftc", "-emit-library", "-static", *source, *outputs], check=True)
        options += ["-Xswiftc", f"-I{app}", "-Xswiftc", "-warnings-as-errors", "-Xlinker", library]
    subprocess.run(["swift", "build", *options], check=True)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    home = os.environ | {"CFFIXED_USER_HOME": str(app), "XDG_CACHE_HOME": str(app / "caches")}
    command = ["swift", "run", "--skip-build", *options]
    with subprocess.Popen(command, text=True, env=home, **pipes) as process:
        yield Driver(app, process)


def bgra(rgb):
    return [np.dstack([rgb[..., ::-1], np.full(rgb.shape[:2], 255, np.uint8)])]


def upright(pixels, orientation):
    """What Pillow makes of an image with this EXIF orientation."""
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def in_frame(fractions, frame, orientation):
    """Where points of the upright image lie in the frame, continued as a plane beyond its edges."""
    centres = np.meshgrid(*(np.arange(side, dtype="f") + 0.5 for side in frame.shape[1::-1]))
    places = np.dstack([upright(axis, orientation) for axis in centres])
    steps = np.array([places[0, 1], places[1, 0]]) - places[0, 0]
    return places[0, 0] + (fractions * places.shape[1::-1] - 0.5) @ steps


def test_every_source_parses(app):
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_swift.language()))
    assert parser.parse(b"func broken( {").root_node.has_error
    sources = [*app.glob("*/Package.swift"), *app.glob("*/Sources/*/*.swift")]
    assert {"LocatedDocument", "Mask", "Model", "Package"} <= {source.stem for source in sources}
    assert [path for path in sources if parser.parse(path.read_bytes()).root_node.has_error] == []


def test_documents_match_the_shared_vectors(driver):
    for case in VECTORS["cases"]:
        answer, tolerance = driver.ask(document=case), VECTORS["tolerance"]
        given = {"name", "corners", "scores", "class_heads", "guide", "size"}
        expected = {key: case[key] for key in case.keys() - given if case[key] is not None}
        assert answer.keys() == expected.keys(), case["name"]
        for key, value in expected.items():
            assert answer[key] == pytest.approx(value, tolerance, tolerance), (case["name"], key)


def test_swift_and_python_choose_the_same_variant(driver):
    numbered = (
        f"{family}{number},{model}"
        for family in ("iPhone", "iPad", "Mac")
        for number in range(12, 20)
        for model in (1, 7, 11)
    )
    for identifier in ["MacBookPro18,1", "arm64", "", *numbered]:
        for version in (16, 17, 18, 26):
            expected = ios.profiles.choose(identifier, version, CORNERS.min_ios)
            assert driver.ask(identifier=identifier, ios=version) == {"variant": expected}
    assert driver.ask()["variant"] in ios.variants(CORNERS)


def test_corners_come_back_in_the_frame_in_every_orientation(driver):
    for orientation in range(1, 9):
        answer = driver.locate(b"BGRA", bgra(RGB), orientation)
        image = resize(upright(RGB, orientation), SIZE)
        expected = driver.simulations["LDRNet-fp16.mlpackage"](image)
        np.testing.assert_allclose(answer["scores"], expected["scores"], atol=TOLERANCE)
        corners = in_frame(expected["corners"].reshape(4, 2), RGB, orientation)
        np.testing.assert_allclose(answer["corners"], corners, atol=71 * TOLERANCE)


def test_masks_lie_the_same_way_as_the_frame(driver):
    for orientation in range(1, 9):
        mask = np.array(driver.locate(b"BGRA", bgra(RGB), orientation, None)["mask"], np.float32)
        image = resize(upright(RGB, orientation), SIZE, "area")
        if not ON_MAC:
            np.testing.assert_array_equal(driver.image, image)
        expected = driver.simulations["Pages-fp16.mlpackage"](image)["mask"]
        np.testing.assert_allclose(upright(mask, orientation), expected, atol=TOLERANCE)


def test_each_variant_is_compiled_once_and_runs(driver, app):
    for variant in ios.variants(CORNERS):
        answer = driver.locate(b"\x20", [bgra(RGB)[0][..., ::-1]], variant=variant)
        name = ios.package_path(app, CORNERS, variant).name
        expected = driver.simulations[name](resize(RGB, SIZE))["scores"]
        np.testing.assert_allclose(answer["scores"], expected, atol=TOLERANCE)
    cached = {path: path.stat().st_ino for path in app.rglob("LDRNet*.mlmodelc")}
    driver.locate(b"BGRA", bgra(RGB))
    assert len(cached) == 3
    assert cached == {path: path.stat().st_ino for path in cached}


@pytest.mark.parametrize("fourcc", [b"420f", b"420v"])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"),
    [(None, 0.299, 0.114), ("ITU_R_709_2", 0.2126, 0.0722), ("ITU_R_2020", 0.2126, 0.0722)],
)
def test_camera_frames_follow_their_range_and_matrix(driver, fourcc, matrix, red, blue):
    rgb = RGB.repeat(2, axis=0).repeat(2, axis=1)
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = (rgb[..., [2, 0]] - luma[..., None])[::2, ::2] / [2 - 2 * blue, 2 - 2 * red]
    if fourcc == b"420v":
        luma, chroma = 16 + luma * 219 / 255, chroma * 224 / 255
    planes = [np.rint(plane).astype(np.uint8) for plane in (luma, chroma + 128)]
    answer = driver.locate(fourcc, planes, orientation=6, matrix=matrix)

    image = resize(upright(rgb, 6), SIZE)
    expected = driver.simulations["LDRNet-fp16.mlpackage"](image)["scores"]
    np.testing.assert_allclose(answer["scores"], expected, atol=0.02)
    if not ON_MAC:
        assert np.abs(driver.image.astype(int) - image).max() <= 4


def test_another_pixel_format_is_an_error(driver):
    assert "unsupportedPixelFormat" in driver.locate(b"L008", [RGB[..., 0]])["error"]


def test_a_still_image_gives_what_a_camera_frame_does(driver):
    still = driver.locate(b"", [bgra(RGB[..., ::-1])[0]], orientation=8)
    assert still == driver.locate(b"BGRA", bgra(RGB), orientation=8)


def test_compiled_models_of_earlier_releases_are_removed(driver, app):
    driver.locate(b"BGRA", bgra(RGB))
    (current,) = app.rglob("LDRNet-fp16-*.mlmodelc")
    stale = [f"LDRNet{variant}-{'0' * 16}.mlmodelc" for variant in ("", "-int8-weights")]
    others = [f"LDRNet2-{'0' * 16}.mlmodelc", "LDRNet-mine.mlmodelc"]
    for name in stale + others:
        (current.parent / name).mkdir()
    current.rename(app / "purged")
    driver.locate(b"BGRA", bgra(RGB))
    left = {path.name for path in current.parent.iterdir()}
    assert left & {current.name, *stale, *others} == {current.name, *others}
    for name in others:
        (current.parent / name).rmdir()


def photographed(orientation):
    """The frame that this orientation makes `pages.photo()` of, and the page's corners in it."""
    frame = upright(pages.photo(), {6: 8, 8: 6}.get(orientation, orientation))
    return frame, in_frame(pages.CORNERS / pages.SIZE, frame, orientation)


@pytest.mark.skipif(ON_MAC, reason="only the stand-in for Core ML can be told what to answer")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_both_kinds_of_model_are_refined_onto_the_page(driver, orientation, monkeypatch):
    def model(image):
        mask = np.float32(image[..., 0] > 140)
        return {"corners": pages.ROUGH / pages.SIZE, "scores": np.arange(2), "mask": mask}

    monkeypatch.setattr(driver, "model", model)
    frame, corners = photographed(orientation)
    for variant in ("fp16", None):
        answer = driver.locate(b"BGRA", bgra(frame), orientation, variant, refine=None)
        np.testing.assert_allclose(answer["corners"], corners, atol=0.5)
        assert min(answer["certainty"]) > 0.5
    assert driver.locate(b"BGRA", bgra(frame), orientation, refine=False)["certainty"] == [0] * 4


@pytest.mark.parametrize(("fourcc", "orientation"), [(b"BGRA", 6), (b"BGRA", 2), (b"", 3)])
def test_the_page_is_rectified_upright(driver, fourcc, orientation):
    frame, corners = photographed(orientation)

    def rectified(**options):
        planes = bgra(frame if fourcc else frame[..., ::-1])
        answer = driver.locate(fourcc, planes, corners=corners.ravel().tolist(), **options)
        return answer.get("error") or np.reshape(answer["image"], (len(answer["image"]), -1, 4))

    page = rectified()
    pages.check_rectified(page[..., :3])
    assert rectified(margin=0.1).shape[:2] == pytest.approx(np.multiply(page.shape[:2], 1.2), abs=2)
    assert rectified(size=[50, 70]).shape == (70, 50, 4)
    assert "must be from 1 to" in rectified(size=[-5, 1e30])
    corners = corners[[0, 2, 1, 3]]
    assert "not convex" in rectified()


def test_the_tracker_smooths_and_rides_over_a_lost_frame(driver):
    seen = pages.CORNERS + np.random.default_rng(0).normal(0, 0.2, (60, 4, 2))
    tracked = driver.ask(video=[*seen.reshape(60, 8).tolist(), *[None] * 60])
    assert np.diff(tracked["corners"][30:60], axis=0).std() < np.diff(seen, axis=0).std() / 3
    assert [tracked["steady"][number] for number in (0, 59, -1)] == [False, True, False]
    assert [tracked["present"][number] for number in (59, 60, -1)] == [True, True, False]
