"""The core as source gives the bytes of the linux library, from every compiler that can be had."""

import shutil
import struct
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
import ziglang

from ldrdeploy.codegen import portable
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.targets import libraries, linux
from tests.backends import graphs
from tests.packages.programs import needs, run

SOURCES = Path(__file__).parent / "portable"
ZIG = Path(ziglang.__file__).parent
CLANG = [ZIG / "zig", "clang", "-nostdlibinc", "-isystem", ZIG / "lib/include", "-ffreestanding"]
ARM = [*CLANG, "--target=aarch64-linux-gnu", "-fno-math-errno", "-fno-stack-protector"]
STRICT = ["-Wall", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
AS_C = ["-xc", "-std=c11", '-DCORE="core.c"']
AS_CPP = ["-xc++", "-std=c++17", "-fno-exceptions", '-DCORE="core.hpp"']
DISGUISE = ["-U__x86_64__", "-U__GNUC__", "-D__GNUC__=11"]
# Some flags allow fused multiply-adds or reordered sums, which the source must forbid.
BUILDS = {
    "gcc, C, sanitized": ["gcc", *AS_C, *SANITIZERS],
    "gcc, C++": ["gcc", *AS_CPP, "-O2", "-march=native", "-ffast-math"],
    "gcc, as if older and for another CPU": ["gcc", *AS_C, "-ffreestanding", *DISGUISE],
    "clang, C++": [*CLANG, *AS_CPP, "-O2", "-march=native", "-fPIC"],
    "clang, C": [*CLANG, *AS_C, "-fPIC"],
    "arm64, C": [*ARM, *AS_C, "-Os"],
    "arm64, C++": [*ARM, *AS_CPP, "-O1"],
}


def request(random, is_mask):
    """A page on a noisy desk, in a random layout, and a model's rough answer for it."""
    sides = random.choice([[1, 12], [1, 150], [120, 360]], p=[0.15, 0.15, 0.7])
    width, height = random.integers(*sides, 2).tolist()
    outline = np.array([[0.2, 0.2], [0.2, 0.8], [0.8, 0.8], [0.8, 0.2]])
    outline = (outline + random.uniform(-0.1, 0.25, (4, 2))).astype(np.float32)

    def drawn(corners, size):
        points = np.rint((corners * size - 0.5) * 16).astype(np.int32)
        return cv2.fillConvexPoly(np.zeros(size[::-1], np.uint8), points, 255, cv2.LINE_AA, 4)

    def plane(size, pixel_bytes):
        rows = random.integers(0, 256, (size[1], size[0] * pixel_bytes + 3), np.uint8)
        rows[:, :-3] = rows[:, :-3] // 8 + drawn(outline, size).repeat(pixel_bytes, 1) // 2 + 40
        return rows.tobytes()[:-3], rows.shape[1]

    format, turns = int(random.integers(1, 9)), int(random.integers(4))
    data, stride = plane((width, height), [3, 3, 4, 4, 1, 1, 1, 1][format - 1])
    planes = [0, len(data), stride, 0]
    chroma_size, paired = ((width + 1) // 2, (height + 1) // 2), int(random.integers(2))
    for _ in range(2 - paired) if format > 4 else ():
        chroma, stride = plane(chroma_size, 1 + paired)
        for first in range(1 + paired):
            planes += [len(data) + first, len(chroma) - first, stride, 1 + paired]
        data += chroma

    upright = outline + random.uniform(-0.01, 0.01, (4, 2))
    for _ in range(turns):
        upright = np.stack([1 - upright[:, 1], upright[:, 0]], 1)
    outputs = np.float32(drawn(upright, (32, 24)) / 255 if is_mask else upright)
    numbers = format, width, height, 90 * turns, len(data), outputs.size, random.integers(1, 5)
    floats = 0, random.uniform(0.1, 5), *(outline * (width, height)).ravel()
    header = struct.pack("19i10f", *numbers, *(planes + [0] * 8)[:12], *floats)
    return header + data + outputs.tobytes()


class Core:
    def __init__(self, folder, graph, method):
        self.folder, packaging = folder, Packaging()
        portable.write_core(graph, packaging, method, folder / "core.c", folder / "include")
        (folder / "core.hpp").write_text(portable.core_for_cpp(graph, packaging, method, "wrapped"))
        random, is_mask = np.random.default_rng(0), "mask" in graph.outputs
        self.input = struct.pack("i", 24) + b"".join(request(random, is_mask) for _ in range(24))

        graph = graphs.calibrated(graph, linux, packaging)["int8"]
        abis = {"x86_64": "x86_64"}
        libraries.build_libraries(graph, packaging, folder / "linux", "linux", abis, resize=method)
        library = folder / "linux" / "x86_64" / "libldrnet.so"
        flags = ['-DCORE="linux/ldrnet.h"', "-I", folder, f"-Wl,-rpath,{library.parent}"]
        run("gcc", *SOURCES.glob("[ch]*.c"), *flags, library, "-o", folder / "expected")
        self.expected = self.answers(folder / "expected")

    def answers(self, *command):
        options = {"capture_output": True, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
        done = subprocess.run(command, input=self.input, **options)
        assert done.returncode == 0, done.stderr.decode()
        return np.frombuffer(done.stdout, np.uint8)


@pytest.fixture(scope="module", params=["corners, bilinear", "mask, area"])
def core(request, tmp_path_factory):
    needs("gcc", "g++")
    kind, method = request.param.split(", ")
    graph = graphs.segmenter() if kind == "mask" else graphs.localizer()
    return Core(tmp_path_factory.mktemp("core"), graph, method)


def test_the_cases_reach_refinement_and_rectification(core):
    assert core.expected.tobytes().count(b"refined") >= 8
    assert core.expected.tobytes().count(b"rectified") >= 40


@pytest.mark.parametrize("build", BUILDS)
def test_the_source_gives_the_bytes_of_the_library(core, build, tmp_path):
    code, program = tmp_path / "cases.o", tmp_path / "cases"
    run(*BUILDS[build], *STRICT, "-I", core.folder, "-c", SOURCES / "cases.c", "-o", code)
    if build.startswith("arm64"):
        needs("qemu-aarch64")
        bare = tmp_path / "bare.o"
        run(*ARM, "-w", "-I", TARGET_SOURCES / "runner", "-c", SOURCES / "bare.c", "-o", bare)
        toolchain.link(code, bare, "-o", program)
        answers = core.answers(shutil.which("qemu-aarch64"), program)
    else:
        sanitizers = SANITIZERS if "sanitized" in build else []
        run("gcc", code, SOURCES / "hosted.c", *sanitizers, "-lm", "-o", program)
        answers = core.answers(program)
    np.testing.assert_array_equal(answers, core.expected)


@pytest.mark.parametrize("triple", ["arm64-apple-ios15.0", "x86_64-apple-ios15.0-simulator"])
def test_the_source_compiles_for_apple_without_warnings(core, triple, tmp_path):
    flags = [f"--target={triple}", *STRICT, "-Wshorten-64-to-32"]
    run(*CLANG, *flags, "-c", core.folder / "core.c", "-o", tmp_path / "core.o")
    assert (tmp_path / "core.o").read_bytes().startswith(b"\xcf\xfa\xed\xfe")  # Mach-O
