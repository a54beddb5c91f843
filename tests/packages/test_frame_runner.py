"""The frame entry points of whole libraries, called from Python."""

import numpy as np
import pytest

from ldrdeploy.codegen.library.camera import Format, Frame, camera_input, camera_planes
from ldrdeploy.codegen.library.core import finish_camera_frame
from ldrdeploy.core.errors import InputError
from ldrdeploy.data.resize import resize
from ldrdeploy.targets import get_target
from tests.packages.layouts import ROTATIONS


@pytest.fixture(scope="module")
def runner(release):
    return get_target("linux").load(release.artifact("linux"), release.manifest.packaging, "int8")


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_corners_are_in_the_pixels_of_the_frame_as_given(runner, photo, rotation):
    upright = runner(resize(photo, (40, 56)))
    lying = np.ascontiguousarray(np.rot90(photo, rotation // 90))
    found, outputs = runner.find(Frame(Format.RGB, [lying], rotation), refine=False)
    np.testing.assert_array_equal(outputs["scores"], upright["scores"])

    # A pixel's number follows it through the turn.
    numbers = np.arange(photo.size // 3).reshape(photo.shape[:2])
    x, y = (upright["corners"].reshape(4, 2) * photo.shape[1::-1]).astype(int).T
    turned_x, turned_y = np.reshape(found.corners, (4, 2)).astype(int).T
    assert list(np.rot90(numbers, rotation // 90)[turned_y, turned_x]) == list(numbers[y, x])


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_a_mask_lies_as_the_frame_does(mask_release, photo, rotation):
    runner = get_target("android").load(
        mask_release.artifact("android"), mask_release.manifest.packaging, "int8"
    )
    upright = runner(resize(photo, (36, 28)))["mask"]
    lying = np.ascontiguousarray(np.rot90(photo, rotation // 90))
    found = runner.locate(Frame(Format.RGB, [lying], rotation))["mask"]
    assert upright.std() > 0
    np.testing.assert_array_equal(found, np.rot90(upright, rotation // 90))


def test_resize_takes_any_view(runner, photo):
    rgba, grey = np.dstack([photo, photo[..., 0]]), np.broadcast_to(photo[..., :1], photo.shape)
    views = [rgba[..., :3], rgba[..., 2::-1], photo[::-1], photo[:, ::-1], photo[5:90:2, 7:80:3]]
    for view in (*views, grey, np.rot90(photo), photo[:1, :1], photo[None, 0], photo[:, None, 0]):
        np.testing.assert_array_equal(runner.resize(view, 90), resize(np.rot90(view, -1), (40, 56)))


def test_a_camera_frame_is_seen_nearly_as_its_rgb_is(runner, photo):
    small = resize(photo, (40, 56))
    seen = runner.prepare(Frame(Format.YUV_FULL, camera_planes(photo)))
    np.testing.assert_array_equal(seen, camera_input(photo, (40, 56), "bilinear"))
    assert np.abs(seen - small.astype(int)).mean() < 2
    np.testing.assert_allclose(runner.run_frame(photo)["corners"], runner(seen)["corners"], 1e-6)


@pytest.mark.parametrize("name", ["release", "mask_release"])
def test_a_library_finishes_a_frame_as_the_core_alone_does(request, name, photo):
    built = request.getfixturevalue(name)
    model = built.manifest.model
    runner = get_target("linux").load(built.artifact("linux"), built.manifest.packaging, "int8")
    raw = runner(camera_input(photo, model.size, "bilinear"))
    expected = finish_camera_frame(photo, raw, model.size, model.class_heads, "bilinear")
    assert list(expected) == ["corners", "present", *(["scores"] if model.class_heads else [])]
    np.testing.assert_equal(runner.run_frame(photo, refine=True), expected)
    assert list(runner.run_frame(photo)) == list(raw)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("format", 0, "format"),
        ("format", 9, "format"),
        ("format", Format.YUV_FULL, "null"),
        ("width", 0, "width and height"),
        ("height", 32769, "width and height"),
        ("height", 11, "fewer bytes"),
        ("rotation", 45, "rotation"),
        ("rotation", -90, "rotation"),
        ("rotation", 360, "rotation"),
        ("data", None, "null"),
        ("size", 599, "fewer bytes"),
        ("row_stride", 59, "stride"),
        ("row_stride", -60, "stride"),
        ("pixel_stride", 2, "stride"),
    ],
)
def test_a_bad_frame_is_refused_with_the_reason(runner, field, value, message):
    frame = Frame(Format.RGB, [np.zeros((10, 20, 3), np.uint8)])
    setattr(frame if hasattr(frame, field) else frame.planes[0], field, value)
    with pytest.raises(InputError, match=message):
        runner.locate(frame)
