"""Whole libraries that were built for another resize method than bilinear."""

import numpy as np
import pytest

from ldrdeploy.codegen.library.camera import Format, Frame, camera_input, camera_planes
from ldrdeploy.codegen.templates import resize_facts
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import resize
from ldrdeploy.graph.storage import load_graph
from ldrdeploy.locate import Locator
from ldrdeploy.targets import android, get_target, linux
from tests.packages.layouts import ROTATIONS
from tests.packages.programs import Jvm, from_docs, needs, numbers

SIZE, PACKAGING = (40, 56), Packaging()
BUILDS = {android: "area", linux: "pillow-bicubic"}


@pytest.fixture(scope="module")
def folders(release, tmp_path_factory):
    graphs = {"int8": load_graph(release.folder / release.manifest.targets["linux"]["int8"].graph)}
    built = {target: tmp_path_factory.mktemp(method) for target, method in BUILDS.items()}
    for target, folder in built.items():
        target.build(graphs, PACKAGING, folder, BUILDS[target])
    return built


@pytest.mark.parametrize("target", BUILDS, ids=BUILDS.values())
def test_a_library_names_its_method_and_resizes_with_it(folders, photo, target):
    runner, method = target.load(folders[target], PACKAGING, "int8"), BUILDS[target]
    assert target.inspect(folders[target], PACKAGING) == []
    assert runner.resize_method == method
    assert f'LDRNET_RESIZE_METHOD "{method}"' in (folders[target] / "ldrnet.h").read_text()
    np.testing.assert_array_equal(runner.resize(photo), resize(photo, SIZE, method))
    seen = runner.prepare(Frame(Format.YUV_FULL, camera_planes(photo)))
    np.testing.assert_array_equal(seen, camera_input(photo, SIZE, method))


@pytest.mark.parametrize("method", ["area", "bilinear", "bicubic"])
def test_a_locator_uses_its_own_method_whatever_the_librarys_is(folders, release, photo, method):
    """Libraries of version 0.1.0 are bilinear, whichever method their release was made with."""
    for runner in (
        android.load(folders[android], PACKAGING, "int8"),
        get_target("linux").load(release.artifact("linux"), release.manifest.packaging, "int8"),
    ):
        expected = runner(resize(np.rot90(photo, -1), SIZE, method))["scores"]
        assert Locator(runner, SIZE, (2, 3), method)(photo, 90).scores == tuple(expected)


def test_java_resizes_with_the_librarys_method(folders, photo, tmp_path):
    needs("javac", "java")
    jvm = Jvm(tmp_path, folders[android] / "ldrnet.aar")
    (tmp_path / "Corners.java").write_text(from_docs("android.md", "java"))
    jvm.compile(tmp_path / "Corners.java")
    runner = android.load(folders[android], PACKAGING, "int8")
    in_numpy, bilinear = (
        Locator(lambda rgb: runner(rgb), SIZE, (2, 3), method) for method in ("area", "bilinear")
    )
    for rotation in ROTATIONS:
        printed = jvm.run("Corners", *photo.shape[1::-1], rotation, input=photo.tobytes())
        found = numbers(printed).reshape(4, 2)
        np.testing.assert_allclose(found, in_numpy(photo, rotation).corners, atol=0.006)
        assert np.abs(found - bilinear(photo, rotation).corners).max() > 0.006


def test_an_unknown_method_is_never_written_into_a_source_file():
    with pytest.raises(InputError, match="lanczos is not one of"):
        resize_facts("lanczos")
