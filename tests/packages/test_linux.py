"""The header, the CMake config and the example, with the system's compiler and loader."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from ldrdeploy.codegen.library.camera import Format, Frame, camera_planes
from ldrdeploy.targets import get_target
from tests.packages.programs import cmake, needs, numbers, run


def example(release, folder):
    needs("cmake", "cc")
    moved = shutil.copytree(release.folder / "linux", folder / "a folder" / "linux")
    cmake(moved / "example", folder / "build")
    return folder / "build" / "locate"


def test_the_example_reads_raw_video(release, photo, tmp_path):
    program, size = example(release, tmp_path), list(map(str, photo.shape[1::-1]))
    clip = [camera_planes(frame) for frame in (photo, 255 - photo)]
    video = b"".join(plane.tobytes() for planes in clip for plane in planes)
    runner = get_target("linux").load(release.artifact("linux"), release.manifest.packaging, "int8")
    expected = [[*runner.locate(Frame(Format.YUV_VIDEO, one, 270)).values()] for one in clip]
    found = numbers(run(program, "yuv420p", *size, "270", input=video)).reshape(2, -1)
    np.testing.assert_allclose(found, list(map(np.concatenate, expected)), atol=1e-3)

    for rotation, data, reason in (
        ("45", video, b"rotation"),
        ("0", video[:-1], b"inside a frame"),
    ):
        done = subprocess.run(
            [program, "yuv420p", *size, rotation], input=data, capture_output=True
        )
        assert done.returncode == 1 and reason in done.stderr


def test_the_example_of_a_renamed_mask_model(mask_release, photo, tmp_path):
    program, size = example(mask_release, tmp_path), map(str, photo.shape[1::-1])
    mask = (
        get_target("linux")
        .load(mask_release.artifact("linux"), mask_release.manifest.packaging, "int8")
        .locate(Frame(Format.RGB, [photo]))["mask"]
    )
    found = numbers(run(program, "rgb24", *size, "0", input=photo.tobytes()))
    assert found == pytest.approx([(mask > 0.5).mean()], abs=1e-4)


def test_two_models_link_into_one_cpp_program(release, mask_release, tmp_path):
    needs("c++")
    (tmp_path / "both.cpp").write_text(
        '#include <cstdio>\n#include "ldrnet.h"\n#include "my_ldrnet2.h"\n'
        'int main() { std::printf("%d %d %d %d %d %d", ldrnet_input_width(), LDRNET_INPUT_WIDTH,'
        "ldrnet_score_count(), LDRNET_SCORE_COUNT,"
        "my_ldrnet2_mask_width(), MY_LDRNET2_MASK_WIDTH); }"
    )
    flags = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", tmp_path / "both"]
    for folder in (release.folder / "linux", mask_release.folder / "linux"):
        flags += [f"-I{folder}", *folder.glob("x86_64/*.so"), f"-Wl,-rpath,{folder / 'x86_64'}"]
    run("c++", tmp_path / "both.cpp", *flags)
    assert run(tmp_path / "both") == "40 40 5 5 18 18"


@pytest.mark.parametrize("name", ["release", "mask_release"])
def test_the_header_declares_just_what_is_exported(request, name):
    needs("nm")
    folder = request.getfixturevalue(name).folder / "linux"
    header = re.sub(r"/\*.*?\*/", "", next(folder.glob("*.h")).read_text(), flags=re.DOTALL)
    exports = run("nm", "-Dj", "--defined-only", *folder.glob("x86_64/*.so")).split()
    assert set(re.findall(r"(\w+)\(", header)) == set(exports)
