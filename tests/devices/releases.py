"""Releases of a toy model, whose corners are the first 8 bytes of the frame over 255."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from ldrdeploy.codegen.library import toolchain
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.devices import programs
from ldrdeploy.graph import Graph, Node, Shape, ops
from ldrdeploy.graph.export import to_onnx
from ldrdeploy.records.manifest import Manifest, ModelRecord, Variant
from ldrdeploy.records.release import FLOAT_ONNX, MANIFEST, file_record, list_files
from ldrdeploy.records.verdict import Status, Verdict
from ldrdeploy.targets import android, get_target

SIDE = 8
SHAPES = {"corners": (8,), "scores": (2,)}
ABIS = {"linux": ("x86_64", "aarch64"), "android": ("aarch64",)}


def toy_graph():
    picks = np.eye(8, SIDE * SIDE * 3, dtype=np.float32).reshape(8, SIDE, SIDE, 3)
    weight = np.ascontiguousarray(picks.transpose(0, 3, 1, 2)) / 255
    nodes = (
        Node("image", ops.Input(), (), Shape(3, SIDE, SIDE)),
        Node("xy", ops.Conv(weight, np.zeros(8, np.float32)), ("image",), Shape(8, 1, 1)),
        Node("logits", ops.Conv(weight[:2] / 2, np.float32([0, 1])), ("image",), Shape(2, 1, 1)),
    )
    return Graph(nodes, {"corners": "xy", "scores": "logits"}, (2,))


def build_library(path, abi, **defines):
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = [f"-D{name.upper()}={value}" for name, value in defines.items()]
    flags += ["-mfloat-abi=softfp", "-mfpu=neon"] if abi == "armv7" else []
    source, code = Path(__file__).with_name("stand_in.c"), path.with_suffix(".o")
    toolchain.link(
        "-shared", toolchain.compile_c(source, programs.TRIPLES[abi], code, flags), "-o", path
    )
    code.unlink()
    return path


@cache
def write_release(
    root, targets=("linux",), abis=None, padding=0, version="1.0.0", status="pass", **defines
):
    """`defines` go to stand_in.c. Equal arguments give the same folder: do not change it."""
    folder = root / f"release{write_release.cache_info().misses}"
    packaging, variants = Packaging(version=version, min_ios=17), {}
    (folder / FLOAT_ONNX).parent.mkdir(parents=True)
    onnx.save(to_onnx(toy_graph()), folder / FLOAT_ONNX)
    for target in targets:
        (folder / target).mkdir()
        variants[target] = get_target(target).variants(packaging)
        if target in ABIS:
            for abi in abis or ABIS[target][:1]:
                name = android.ABIS[abi] if target == "android" else abi
                build_library(folder / target / name / "libldrnet.so", abi, **defines)
            (folder / target / "padding").write_bytes(bytes(padding))
        else:
            graphs = dict.fromkeys(variants[target], toy_graph())
            get_target(target).build(graphs, packaging, folder / target)
    manifest = Manifest(
        model=ModelRecord(
            name="toy", sha256="0", kind="corners", size=(SIDE, SIDE), class_heads=(2,)
        ),
        verdict=Verdict.of("made-up", "toy", Status(status), "A test wrote this."),
        packaging=packaging,
        targets={
            target: {
                one: Variant(graph="", constraints=rules) for one, rules in variants[target].items()
            }
            for target in targets
        },
        files={name: file_record(path) for name, path in list_files(folder).items()},
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return folder


def write_frames(folder, count=32):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    random, lines = (
        np.random.default_rng(1),
        ["image,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y,class"],
    )
    for index in range(count):
        pixels = random.integers(0, 256, SIDE * SIDE * 3, np.uint8)
        pixels[:8] = np.array([30, 30, 30, 200, 200, 200, 200, 30]) + random.integers(0, 20, 8)
        Image.fromarray(pixels.reshape(SIDE, SIDE, 3)).save(folder / f"{index}.png")
        lines.append(f"{index}.png,{','.join(map(str, pixels[:8] / 255 * SIDE))},1")
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")
    return folder / "labels.csv"
