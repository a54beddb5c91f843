"""The header, the CMake config and the example, with the system's compiler and loader."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import ldrdeploy
from ldrdeploy.codegen.library.camera import Format, Frame, camera_planes
from ldrdeploy.codegen.library.core import load_core, new_tracker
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
    expected, tracker = [], new_tracker()
    for number, planes in enumerate(clip):
        document, _ = runner.find(Frame(Format.YUV_VIDEO, planes, 270))
        steady = load_core().track(tracker, number / 30, document)
        expected.append([document.present, steady, *document.corners])
    found = numbers(run(program, "yuv420p", *size, "270", input=video)).reshape(2, -1)
    np.testing.assert_allclose(found, expected, atol=1e-3)

    for rotation, data, reason in (
        ("45", video, b"rotation"),
        ("0", video[:-1], b"inside a frame"),
    ):
        done = subprocess.run(
            [program, "yuv420p", *size, rotation], input=data, capture_output=True
        )
        assert done.returncode == 1 and reason in done.stderr


@pytest.mark.filterwarnings("ignore:.*has not passed its gates")
def test_the_example_of_a_renamed_mask_model_saves_the_page(mask_release, photo, tmp_path):
    program, size = example(mask_release, tmp_path), list(map(str, photo.shape[1::-1]))
    photo = 255 - photo  # The untrained model sees a region in the negative.
    page, tracker = tmp_path / "page.ppm", ldrdeploy.Tracker()
    seen = ldrdeploy.load(mask_release.folder)(photo)
    clip = [tracker(seen, number / 30) for number in range(40)]
    printed = run(program, "rgb24", *size, "0", page, input=photo.tobytes() * len(clip))
    expected = [[one.present, one.steady, *one.corners.flat] for one in clip]
    np.testing.assert_allclose(numbers(printed).reshape(-1, 10), expected, atol=1e-3)
    first_steady = next(one for one in clip if one.steady)
    np.testing.assert_array_equal(Image.open(page), first_steady.rectify(photo))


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
