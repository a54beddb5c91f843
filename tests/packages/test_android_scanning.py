"""Refining, tracking and rectifying through the AAR, on a JVM with stand-ins for Android."""

import base64
import hashlib
import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from ldrdeploy.codegen.library.camera import Format, Found, Frame, camera_planes
from ldrdeploy.codegen.library.core import Core, new_tracker
from ldrdeploy.sample import scene
from ldrdeploy.targets import android
from tests.packages.programs import Jvm, needs, run

HERE = Path(__file__).parent
CROP = (10, 6)


@pytest.fixture(scope="module")
def jvms(release, mask_release, tmp_path_factory):
    """A JVM with a stand-in for libjnigraphics, and a plain one as in an app's local unit tests."""
    needs("javac", "java", "cc")
    aars = [next(one.folder.glob("android/*.aar")) for one in (release, mask_release)]
    phone, desktop = (Jvm(tmp_path_factory.mktemp("jvm"), *aars) for _ in range(2))
    phone.compile(*HERE.rglob("*.java"))
    (desktop.folder / "classes").symlink_to(phone.folder / "classes")
    include = Path(shutil.which("javac")).resolve().parents[1] / "include"
    flags = "-shared", "-fPIC", f"-I{include}", f"-I{include / 'linux'}"
    run("cc", *flags, HERE / "jnigraphics.c", "-o", phone.folder / "libraries/libjnigraphics.so")
    return {"phone": phone, "desktop": desktop}


@pytest.fixture(scope="module")
def page():
    """A scene, and corners that are 3 pixels off."""
    drawn = scene(np.random.default_rng(3))
    return drawn.rgb, np.round(drawn.corners) + 3


@pytest.fixture(scope="module", params=["phone", "desktop"])
def outcomes(request, jvms, page):
    rgb, rough = page
    y, u, v = camera_planes(rgb)
    pixels = np.dstack([rgb, y]).tobytes() + y.tobytes() + np.dstack([v, u]).tobytes()
    arguments = *rgb.shape[1::-1], " ".join(map(str, rough.ravel()))
    output = jvms[request.param].run("Scanning", *arguments, input=pixels)
    return dict(map(json.loads, output.splitlines()))


@pytest.fixture(scope="module")
def runner(release):
    return android.load(release.artifact("android"), release.manifest.packaging, "int8")


@pytest.fixture(scope="module")
def core(runner):
    return Core(runner.library, runner.prefix, (runner.width, runner.height))


@pytest.fixture(scope="module")
def frame(page):
    return Frame(Format.YUV_FULL, camera_planes(page[0]), 90)


def assert_same(described, corners, certainty, shift=(0, 0)):
    expected = np.float32(corners).reshape(4, 2) + np.float32(shift)
    np.testing.assert_array_equal(np.float32(described[0]), expected.ravel())
    np.testing.assert_array_equal(np.float32(described[1]), np.float32(certainty))


def image(described):
    width, height, text = described
    rgba = np.frombuffer(base64.b64decode(text), np.uint8).reshape(height, -1, 4)[:, :width]
    assert (rgba[..., 3] == 255).all()
    return rgba[..., :3]


def test_refinement_is_chosen_at_run_time(outcomes, runner, frame):
    for name, refine in (("default", True), ("on", True), ("off", False)):
        found, _ = runner.find(frame, refine)
        assert_same(outcomes[name], found.corners, found.certainty)


def test_any_corners_can_be_refined(outcomes, core, frame, page):
    corners, certainty = core.refine(frame, page[1])
    assert certainty.max() > 0
    assert_same(outcomes["refined"], corners, certainty)


def test_the_tracker_is_the_cores(outcomes, core, page):
    state = new_tracker()
    for number, described in enumerate(outcomes["tracked"]):
        found = Found(present=number != 5, class_index=number != 5, confidence=1)
        found.corners[:] = page[1].ravel()
        found.corners[0] += number % 2
        steady = core.track(new_tracker() if number == 30 else state, number * 0.04, found)
        np.testing.assert_allclose(described[0], found.corners, atol=1e-3)
        assert described[2:] == [True, steady]
    assert [outcomes["tracked"][number][3] for number in (0, 29, 30)] == [False, True, False]


def test_rectified_images_are_the_cores(outcomes, core, frame, page):
    rgb, rough = page
    for name, source, margin in (
        ("bitmap", frame, 0.125),
        ("bitmap of a bitmap", Frame.of_rgb(rgb), 0),
    ):
        size = core.rectified_size(rough, rgb.shape[1::-1], margin)
        np.testing.assert_array_equal(
            image(outcomes[name]), core.rectify(source, rough, size, margin)
        )
    np.testing.assert_array_equal(image(outcomes["buffer"]), core.rectify(frame, rough, (30, 20)))
    assert outcomes["locks"] == 0


@pytest.mark.parametrize("name", ["crop 10", "crop 9"])
def test_only_the_crop_is_read_and_corners_are_in_the_whole_image(outcomes, name):
    located, refined, rectified = outcomes[name]
    assert_same(located, *outcomes["default"][:2], CROP)
    assert_same(refined, *outcomes["refined"][:2], CROP)
    assert rectified == outcomes["bitmap"]


def test_odd_sizes_with_chroma_rounded_down_are_accepted(outcomes):
    assert outcomes["rounded down"] == outcomes["nv21 rounded down"] == 8


def test_the_analyzer_gives_corners_in_the_image_and_in_the_view(outcomes):
    document, before_transform, in_view = outcomes["analyzed"]
    assert_same(document, *outcomes["off"][:2], CROP)
    assert document[2] and before_transform is None
    np.testing.assert_allclose(in_view, np.array(document[0]) * 2 + [100, 0] * 4, atol=1e-3)
    assert outcomes["closed after failing"]


@pytest.mark.parametrize(
    ("name", "error", "reason"),
    [
        ("no document", "IllegalArgument", "isPresent"),
        ("not convex", "IllegalArgument", "not convex"),
        ("small buffer", "IllegalArgument", "2x2"),
        ("immutable target", "IllegalArgument", "mutable"),
        ("own target", "IllegalArgument", "frame's own"),
        ("bad margin", "IllegalArgument", "out of range"),
        ("empty crop", "IllegalArgument", "width and height"),
        ("recycled", "IllegalState", "recycled"),
        ("late frame", "IllegalState", "closed"),
        ("failing listener", "Arithmetic", "listener"),
    ],
)
def test_a_mistake_in_scanning_throws(outcomes, name, error, reason):
    thrown, _, message = outcomes[name].partition(": ")
    assert thrown == f"java.lang.{error}Exception" and reason in message


def test_a_photo_of_50_megapixels_is_never_copied(jvms):
    """There is room for its 200 MB once, and only outside the heap."""
    limits = "-Xmx16m", "-XX:MaxDirectMemorySize=220m"
    assert json.loads(jvms["phone"].run(*limits, "Scanning", "large")) == [2, 0, 1, 0]


def test_each_abi_has_a_bitmap_library_that_android_can_load(mask_release):
    machines = {"arm64-v8a": "EM_AARCH64", "armeabi-v7a": "EM_ARM", "x86_64": "EM_X86_64"}
    with ZipFile(mask_release.folder / "android/my_ldrnet2.aar") as aar:
        for abi, machine in machines.items():
            elf = ELFFile(io.BytesIO(aar.read(f"jni/{abi}/libmy_ldrnet2-bitmaps.so")))
            needed = elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
            assert elf["e_machine"] == machine
            assert [tag.needed for tag in needed] == ["libjnigraphics.so"]
            assert {part["p_align"] for part in elf.iter_segments("PT_LOAD")} == {16384}


def test_the_maven_folder_has_the_layout_of_a_repository(mask_release, tmp_path):
    folder = shutil.copytree(mask_release.folder / "android", tmp_path / "android")
    module = folder / "maven/com/ldrnet/my_app/my_ldrnet2"
    assert ElementTree.parse(module / "maven-metadata.xml").findtext(".//version") == "2-ldrnet+1"
    for ending in (".pom", "-sources.jar", ".aar"):
        copy = module / f"2-ldrnet+1/my_ldrnet2-2-ldrnet+1{ending}"
        assert copy.read_bytes() == (folder / f"my_ldrnet2{ending}").read_bytes()
        assert Path(f"{copy}.sha1").read_text() == hashlib.sha1(copy.read_bytes()).hexdigest()
    copy.unlink()
    assert android.inspect(folder, mask_release.manifest.packaging) == [
        "The Maven folder does not hold my_ldrnet2.aar as it is beside it."
    ]
