"""The C++ header's resize, by every method, compiled with the address and overflow sanitizers."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.resize import METHODS, resize
from ldrdeploy.targets import openvino as target
from ldrdeploy.targets.openvino.runtime import openvino
from tests.backends import graphs
from tests.packages.programs import needs, run

SIZE = (32, 24)
sides = st.one_of(st.integers(1, 40), st.integers(20, 700))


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

    home = Path(openvino.__file__).parent
    flags = [
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-I",
        folder,
        "-isystem",
        home / "include",
    ]
    flags += ["-fsanitize=address,signed-integer-overflow,bounds", "-fno-sanitize-recover=all"]
    flags += [*home.glob("libs/libopenvino.so*"), f"-Wl,-rpath,{home / 'libs'}"]
    run("c++", Path(__file__).parent / "cpp" / "resize.cpp", *flags, "-o", folder / "resize")
    return folder / "resize"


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
