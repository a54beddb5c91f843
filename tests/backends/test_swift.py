"""The Swift package. Its syntax is always checked; the rest needs a Swift toolchain.

On macOS it then runs on Apple's frameworks. Elsewhere it runs on the stand-ins in swift/, whose
predictions come from the simulation.
"""

import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tree_sitter
import tree_sitter_swift
from PIL import Image, ImageOps

from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import METHODS, resize
from ldrdeploy.targets import ios
from ldrdeploy.targets.ios import swift
from ldrdeploy.targets.ios.runner import SimulatedRunner
from tests.backends import graphs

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

    def ask(self, **request):
        while True:
            print(json.dumps(request), file=self.process.stdin, flush=True)
            reply = json.loads(self.process.stdout.readline())
            if "bgra" not in reply:
                return reply
            self.image = np.array(reply["bgra"], np.uint8).reshape(*SIZE[::-1], 4)[..., 2::-1]
            outputs = self.simulations[reply["model"]](self.image)
            request = {name: array.ravel().tolist() for name, array in outputs.items()}

    def locate(self, fourcc, planes, orientation=1, variant="fp16", matrix=None):
        frame = {
            "width": planes[0].shape[1],
            "height": planes[0].shape[0],
            "format": int.from_bytes(fourcc),
            "planes": [plane.reshape(len(plane), -1).tolist() for plane in planes],
        }
        return self.ask(
            frame=frame | {"orientation": orientation, "variant": variant, "matrix": matrix}
        )


@pytest.fixture(scope="module")
def driver(app):
    if not shutil.which("swift"):
        pytest.skip("needs a Swift toolchain")
    shutil.copytree(SOURCES, app, dirs_exist_ok=True)
    options = ["--package-path", app / "driver"]
    for module in () if ON_MAC else ("ImageIO", "CoreVideo", "CoreML"):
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


def test_every_source_parses(app):
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_swift.language()))
    assert parser.parse(b"func broken( {").root_node.has_error
    sources = [*app.glob("*/Package.swift"), *app.glob("*/Sources/*/*.swift")]
    assert {"Corners", "Mask", "Model", "Package"} <= {source.stem for source in sources}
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
    for identifier in ["iPad16,3", "arm64", "", *(f"iPhone{number},1" for number in range(10, 21))]:
        for version in (16, 17, 18, 26):
            expected = ios.profiles.choose(identifier, version, CORNERS.min_ios)
            assert driver.ask(identifier=identifier, ios=version) == {"variant": expected}
    assert driver.ask()["variant"] in ios.variants(CORNERS)


def test_corners_come_back_in_the_frame_in_every_orientation(driver):
    centres = np.meshgrid(np.arange(71, dtype="f") + 0.5, np.arange(45, dtype="f") + 0.5)
    for orientation in range(1, 9):
        answer = driver.locate(b"BGRA", bgra(RGB), orientation)
        image = resize(upright(RGB, orientation), SIZE)
        expected = driver.simulations["LDRNet-fp16.mlpackage"](image)
        np.testing.assert_allclose(answer["scores"], expected["scores"], atol=TOLERANCE)

        # Where each upright pixel lies in the frame, continued as a plane beyond its edges.
        places = np.dstack([upright(axis, orientation) for axis in centres])
        steps = np.array([places[0, 1], places[1, 0]]) - places[0, 0]
        pixels = expected["corners"].reshape(4, 2) * places.shape[1::-1] - 0.5
        np.testing.assert_allclose(
            answer["corners"], places[0, 0] + pixels @ steps, atol=71 * TOLERANCE
        )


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
    [(None, 0.299, 0.114), ("ITU_R_709_2", 0.2126, 0.0722), ("ITU_R_2020", 0.2627, 0.0593)],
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


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_bytes_of_the_shared_resize(method, tmp_path):
    """In every orientation, for pixels of four bytes, for luma, and for interleaved chroma."""
    if not shutil.which("swiftc"):
        pytest.skip("needs a Swift toolchain")
    (module := tmp_path / "Sources" / CORNERS.name).mkdir(parents=True)
    models = dict.fromkeys(ios.variants(CORNERS), module)
    swift.write_package(graphs.localizer(), models, CORNERS, tmp_path, method)
    sources = [module / f"{stem}.swift" for stem in ("Filter", "Model", "Resampling")]
    options = ["-warnings-as-errors", "-o", tmp_path / "resizer"]
    subprocess.run(["swiftc", SOURCES / "resizer" / "main.swift", *sources, *options], check=True)

    random = np.random.default_rng(0)
    layouts = [(4, 0, [2, 1, 0]), (4, 0, [1, 2, 3]), (1, 0, [0]), (2, 1, [0, 1])]
    for orientation, (pixel_bytes, halvings, channels) in product(range(1, 9), layouts):
        width, height = (int(random.integers(1, random.choice([4, 40, 300]))) for _ in "xy")
        y, x = (at >> halvings for at in np.ogrid[:height, :width])
        plane = random.integers(0, 256, (y.max() + 1, x.max() + 3, pixel_bytes), np.uint8)
        numbers = width, height, pixel_bytes, plane.strides[0], halvings, orientation, *channels
        command = [tmp_path / "resizer", *map(str, numbers)]
        found = subprocess.run(command, input=plane.tobytes(), capture_output=True, check=True)
        image = np.dstack([upright(plane[y, x, channel], orientation) for channel in channels])
        assert found.stdout == resize(image, SIZE, method).transpose(2, 0, 1).tobytes(), numbers


def test_another_pixel_format_is_an_error(driver):
    assert "unsupportedPixelFormat" in driver.locate(b"L008", [RGB[..., 0]])["error"]
