"""OpenVINO on one thread."""

import os
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers.forms import Feed, Form
from benchmarks.timing import Contender
from ldrdeploy.targets.openvino.runtime import ONE_THREAD, openvino

INSTRUCTION_SETS = {"sse4": "SSE41", "avx2": "AVX2", "avxvnni": "AVX2_VNNI"}
_CEILINGS = ("OV_CPU_MAX_ISA", "ONEDNN_MAX_CPU_ISA")
"""With the second alone, OpenVINO still chooses bf16, and then fails or runs reference kernels."""


def hold_to(instruction_set: str) -> None:
    """For the whole process, and only before OpenVINO is first used."""
    os.environ.update(dict.fromkeys(_CEILINGS, INSTRUCTION_SETS[instruction_set]))


def load(path: Path, feed: Feed, **settings: object) -> Contender:
    return _compile(openvino.Core().read_model(path), feed, settings)


def load_for_pixels(path: Path, form: Form) -> Contender:
    """A file made from the pruned `form`, behind OpenVINO's own preprocessing of uint8 NHWC."""
    steps = openvino.preprocess.PrePostProcessor(openvino.Core().read_model(path))
    image = steps.input()
    image.tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    image.model().set_layout(openvino.Layout("NCHW"))
    image.preprocess().convert_element_type(openvino.Type.f32)
    if any(mean := form.options.pixel_statistics()[0]):
        image.preprocess().mean(list(mean))
    return _compile(steps.build(), lambda rgb: rgb[None], {})


def _compile(model: openvino.Model, feed: Feed, settings: dict[str, object]) -> Contender:
    request = (
        openvino.Core().compile_model(model, "CPU", ONE_THREAD | settings).create_infer_request()
    )
    if os.environ.get(_CEILINGS[0]) in INSTRUCTION_SETS.values():
        _check_held(request.get_compiled_model())
    # The Python class spends microseconds on sorting out arguments and wrapping results.
    run = partial(super(openvino.InferRequest, request).infer, {}, True, False)

    def infer(rgb: NDArray[np.uint8]) -> list[NDArray[np.floating]]:
        request.get_input_tensor().data[...] = feed(rgb)
        return [array.copy() for array in run().values()]

    return Contender(run, infer)


def _check_held(model: openvino.CompiledModel) -> None:
    kernels = [op.get_rt_info()["primitiveType"] for op in model.get_runtime_model().get_ops()]
    if model.get_property("INFERENCE_PRECISION_HINT") != openvino.Type.f32 or any(
        "avx512" in kernel.astype(str) for kernel in kernels
    ):
        raise RuntimeError(f"this OpenVINO does not obey {_CEILINGS[0]}")
