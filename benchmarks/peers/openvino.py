"""OpenVINO on one thread."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.peers.forms import Feed, Form
from benchmarks.timing import Contender
from ldrdeploy.targets.openvino.runtime import ONE_THREAD, openvino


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
    # The Python class spends microseconds on sorting out arguments and wrapping results.
    run = partial(super(openvino.InferRequest, request).infer, {}, True, False)

    def infer(rgb: NDArray[np.uint8]) -> list[NDArray[np.floating]]:
        request.get_input_tensor().data[...] = feed(rgb)
        return [array.copy() for array in run().values()]

    return Contender(run, infer)
