"""The C, Java and Python programs in the docs get the same corners, in every rotation."""

from functools import partial

import numpy as np
import pytest
from PIL import Image

from ldrdeploy.data.images import read_image
from tests.packages.layouts import ROTATIONS
from tests.packages.programs import Jvm, cmake, from_docs, needs, numbers, run


@pytest.fixture(scope="module")
def programs(release, tmp_path_factory):
    """Each takes a width, a height and a rotation, and raw RGB as `input`."""
    needs("cmake", "cc", "javac", "java")
    folder = tmp_path_factory.mktemp("programs")
    (folder / "corners.c").write_text(from_docs("linux.md", "c"))
    (folder / "CMakeLists.txt").write_text(from_docs("linux.md", "cmake"))
    (folder / "Corners.java").write_text(from_docs("android.md", "java"))
    cmake(folder, folder / "build", f"-DCMAKE_PREFIX_PATH={release.folder / 'linux'}")
    jvm = Jvm(folder, release.folder / "android" / "ldrnet.aar")
    jvm.compile(folder / "Corners.java")
    return partial(run, folder / "build" / "corners"), partial(jvm.run, "Corners")


@pytest.mark.filterwarnings("ignore:.*has not passed its gates")
@pytest.mark.parametrize("source", ["generated", "smartdoc"])
def test_they_agree(programs, release, photo, source, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "release").symlink_to(release.folder)
    if source == "smartdoc":
        frames = request.getfixturevalue("shared") / "data" / "smartdoc"
        (tmp_path / "photo.jpg").symlink_to(min(frames.rglob("*.jpeg")))
    else:
        Image.fromarray(photo).save("photo.jpg")

    exec(from_docs("linux.md", "python"), {})
    by_python = numbers(capsys.readouterr().out).reshape(4, 8)
    rgb = read_image(tmp_path / "photo.jpg")
    for rotation, expected in zip(ROTATIONS, by_python, strict=True):
        for program in programs:
            found = program(*map(str, (*rgb.shape[1::-1], rotation)), input=rgb.tobytes())
            np.testing.assert_allclose(numbers(found), expected, atol=0.006)
