"""The C++ header, compiled with sanitizers."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.codegen.library import sources
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import METHODS, resize
from ldrdeploy.targets import openvino as target
from ldrdeploy.targets.openvino.runtime import openvino
from tests.backends import graphs, pages
from tests.packages.programs import needs, run

SIZE = (32, 24)
sides = st.one_of(st.integers(1, 40), st.integers(20, 700))


def compiled(name, folder, sanitizers):
    home = Path(openvino.__file__).parent
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I", folder]
    flags += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    flags += ["-isystem", home / "include", *home.glob("libs/libopenvino.so*")]
    source = Path(__file__).parent / "cpp" / f"{name}.cpp"
    run("c++", source, *flags, f"-Wl,-rpath,{home / 'libs'}", "-o", folder / name)
    return folder / name


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    needs("c++")
    folder = tmp_path_factory.mktemp("headers")
    graph = graphs.calibrated(graphs.segmenter(), target, Packaging())["int8"]
    names = [f"model{number}" for number in range(len(METHODS))]
    for name, method in zip(names, METHODS, strict=True):
        (folder / name).mkdir()
        target.build({"int8": graph}, Packaging(name=name), folder / name, method)
    includes = "".join(f'#include "{name}/{name}_openvino.hpp"\n' for name in names)
    listed = " ".join(f"METHOD({name}_openvino)" for name in names)
    (folder / "methods.hpp").write_text(f"{includes}#define METHODS {listed}\n")

    return compiled("resize", folder, "address,undefined")


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=20)
@given(sides, sides, st.integers(0, 3), st.integers(0, 3), st.sampled_from([0, 1, 40]))
def test_the_header_gives_the_bytes_of_the_shared_resize(
    program, method, width, height, format, turns, padding
):
    """The formats are rgb, bgr, rgba and bgra."""
    used = width * (3 + format // 2)
    rows = np.random.default_rng(width).integers(0, 256, (height, used + padding), np.uint8)
    rgb = rows[:, :used].reshape(height, width, -1)[..., [2, 1, 0] if format % 2 else [0, 1, 2]]
    command = [program, method, *map(str, (width, height, used + padding, format, 90 * turns))]
    frame = rows.tobytes()[: rows.size - padding]
    done = subprocess.run(command, input=frame, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout == resize(np.rot90(rgb, -turns), SIZE, method).tobytes()


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    needs("c++")
    folder = tmp_path_factory.mktemp("scanner")
    releases = {
        "corners": (pages.corner_model(), Packaging()),
        "masks": (pages.mask_model(), Packaging(name="Pages", refine=False)),
    }
    for name, (graph, packaging) in releases.items():
        (folder / name).mkdir()
        target.build({"int8": graph}, packaging, folder / name)
    sources.write(sources.HEADER, *releases["corners"], folder, resize="bilinear")
    # OpenVINO loads its plugins in a way that the address sanitizer does not allow.
    return compiled("scan", folder, "undefined")


@pytest.mark.parametrize("turns", [0, 1])
def test_a_page_is_refined_tracked_and_rectified(scanner, turns):
    frame = np.rot90(pages.photo(), turns)[..., ::-1]
    command = [scanner, *map(str, (*frame.shape[1::-1], 90 * turns))]
    found = json.loads(run(*command, input=frame.tobytes(), cwd=scanner.parent))

    def in_frame(corners):
        x, y = corners.T
        return (np.stack([y, pages.SIZE[0] - x], 1) if turns else corners).ravel()

    np.testing.assert_allclose(found["rough"], in_frame(pages.ROUGH), atol=0.01)
    for name in ("refined", "fitted"):
        np.testing.assert_allclose(found[name], in_frame(pages.CORNERS), atol=0.5)
    assert min(found["certainty"]) > 0.5
    assert found["certainty by default"] == [0] * 4
    assert found["orientation"] == -90 * turns % 360
    x, y, depth = np.reshape(found["homography"], (3, 3)) @ [*found["refined"][4:6], 1]
    assert (x / depth, y / depth) == pytest.approx((100, 100), abs=0.01)
    pages.check_rectified(np.reshape(found["image"], found["shape"])[..., ::-1])
    assert (found["steady"][0], found["steady"][-1]) == (0, 1)
    assert found["present"] == [1, 0]
