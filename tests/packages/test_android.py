"""The AAR: its real classes and JNI on a JVM, with the x86-64 library."""

import json
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest

from ldrdeploy.codegen.library.camera import Format, Frame, camera_planes
from ldrdeploy.targets import get_target
from ldrdeploy.targets.android import classes
from tests.packages import java
from tests.packages.programs import Jvm, from_docs, needs, numbers, run

HERE = Path(__file__).parent
VECTORS = json.loads((HERE.parent / "vectors" / "documents.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def jvm(release, mask_release, tmp_path_factory):
    """An app with two models in it."""
    needs("javac", "java")
    aars = [next(one.folder.glob("android/*.aar")) for one in (release, mask_release)]
    jvm = Jvm(tmp_path_factory.mktemp("jvm"), *aars)
    (jvm.folder / "Corners.java").write_text(from_docs("android.md", "java"))
    jvm.compile(*HERE.rglob("*.java"), jvm.folder / "Corners.java")
    return jvm


@pytest.fixture(scope="module")
def outcomes(jvm, photo):
    y, u, v = camera_planes(photo)
    pixels = np.dstack([photo, y]).tobytes() + y.tobytes() + np.dstack([v, u]).tobytes()
    output = jvm.run("Driver", "frames", *photo.shape[1::-1], input=pixels)
    return dict(map(json.loads, output.splitlines()))


def test_the_shipped_classes_are_those_of_the_sources():
    needs("javac")
    if not run("javac", "--version").startswith("javac 17"):
        pytest.skip("the classes are compiled with JDK 17")
    assert java.compiled_jar() == classes.COMPILED.read_bytes(), "run python -m tests.packages.java"


def test_documents_match_the_shared_vectors(jvm):
    given = ("corners", "scores", "class_heads", "guide", "size")
    wanted = "present class_index classes confidence angle orientation distance rectified_size"
    lines = [";".join(" ".join(map(str, case[key])) for key in given) for case in VECTORS["cases"]]
    output = jvm.run("Driver", "documents", input="\n".join(lines).encode())
    tolerance = VECTORS["tolerance"]
    for case, line in zip(VECTORS["cases"], output.splitlines(), strict=True):
        for key, value in zip([*wanted.split(), "homography"], json.loads(line), strict=True):
            expected = case[key] and pytest.approx(case[key], tolerance, tolerance)
            assert value == expected, (case["name"], key)


def test_every_kind_of_frame_gives_the_librarys_result(outcomes, release, photo):
    runner, planes = (
        get_target("android").load(release.artifact("android"), release.manifest.packaging, "int8"),
        camera_planes(photo),
    )
    kinds = {
        "rgba": (7, Frame(Format.RGB, [photo], 90)),
        "video": (1, Frame(Format.YUV_709_VIDEO, planes, 90)),
        "yuv": (2, Frame(Format.YUV_FULL, planes, 90)),
    }
    for kind, (count, frame) in kinds.items():
        expected = runner.locate(frame)
        found = [result for name, result in outcomes.items() if name.startswith(kind)]
        assert len(found) == count
        for corners, scores in found:
            np.testing.assert_array_equal(np.float32(corners), expected["corners"])
            np.testing.assert_array_equal(np.float32(scores), expected["scores"])
    assert outcomes["classes"] == [head.argmax() for head in np.split(expected["scores"], [2])]
    assert outcomes["facts"] == f"1.0.0 {runner.instruction_set}"


def test_a_renamed_mask_model_lives_in_the_same_app(outcomes, mask_release, photo):
    frame = Frame(Format.YUV_FULL, camera_planes(photo), 90)
    packaging = mask_release.manifest.packaging
    runner = get_target("android").load(mask_release.artifact("android"), packaging, "int8")
    mask, (found, _) = runner.locate(frame)["mask"], runner.find(frame)
    np.testing.assert_array_equal(np.float32(outcomes["corners of a mask"]), found.corners)
    np.testing.assert_array_equal(np.float32(outcomes["mask"]), mask.ravel())
    assert outcomes["mask facts"] == [14, 18, pytest.approx(mask[17, 3])]
    assert outcomes["mask version"] == "2-ldrnet+1"


def test_threads_can_share_a_locator(outcomes):
    assert outcomes["threads"] == 4


@pytest.mark.parametrize(
    ("name", "error", "reason"),
    [
        ("short buffer", "IllegalArgument", "fewer bytes"),
        ("short nv21", "IllegalArgument", "fewer bytes"),
        ("huge nv21", "IllegalArgument", "65536x65536"),
        ("negative width", "IllegalArgument", "width and height"),
        ("odd rotation", "IllegalArgument", "rotation"),
        ("no planes", "IllegalArgument", "takes 3 planes"),
        ("jpeg", "IllegalArgument", "YUV_420_888"),
        ("closed image", "IllegalState", "closed"),
        ("mask of corners", "UnsupportedOperation", "locate()"),
        ("outside the mask", "IndexOutOfBounds", "14x18"),
    ],
)
def test_a_mistake_throws_with_the_reason(outcomes, name, error, reason):
    assert outcomes[name].startswith(f"java.lang.{error}Exception") and reason in outcomes[name]


def test_jni_checks_every_size_itself(outcomes):
    forged = {name: result for name, result in outcomes.items() if name.startswith("forged")}
    assert forged.pop("forged nothing") is None
    assert len(forged) == 14
    assert all("IllegalArgumentException" in str(result) for result in forged.values()), forged


def test_the_keep_rules_survive_shrinking(jvm, photo, tmp_path):
    needs("proguard")
    (tmp_path / "app.pro").write_text(
        f"-injars {jvm.jars[0]}\n-injars {jvm.folder / 'classes'}(Corners.class)\n"
        "-keep class Corners { public static void main(java.lang.String[]); }\n"
        f"-outjars {tmp_path / 'app.jar'}\n-dontwarn Corners\n-dontnote\n-dontoptimize\n"
    )
    run("proguard", f"@{jvm.jars[0].with_name('proguard.txt')}", f"@{tmp_path / 'app.pro'}")
    assert "org/ldrdeploy/ldrnet/Frame.class" not in ZipFile(tmp_path / "app.jar").namelist()
    whole, shrunk = (
        jvm.run("Corners", *photo.shape[1::-1], 0, class_path=path, input=photo.tobytes())
        for path in (None, tmp_path / "app.jar")
    )
    assert len(numbers(whole)) == 8 and shrunk == whole


def test_the_names_reach_every_file(mask_release):
    folder = mask_release.folder / "android"
    pom = ElementTree.parse(folder / "my_ldrnet2.pom")
    coordinates = [pom.findtext(f"{{*}}{key}") for key in ("groupId", "artifactId", "version")]
    assert coordinates == ["com.ldrnet.my_app", "my_ldrnet2", "2-ldrnet+1"]
    with (
        ZipFile(folder / "my_ldrnet2.aar") as aar,
        ZipFile(folder / "my_ldrnet2-sources.jar") as jar,
    ):
        assert ElementTree.XML(aar.read("AndroidManifest.xml")).get("package") == coordinates[0]
        assert b"-keep class com.ldrnet.my_app.My_LDRNet2Core " in aar.read("proguard.txt")
        assert b"class My_LDRNet2 " in jar.read("com/ldrnet/my_app/My_LDRNet2.java")
