"""ONNX Runtime on one thread, with its input and outputs bound once."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks.peers.forms import Feed
from benchmarks.timing import Contender
from ldrdeploy.graph.export import open_session


def load(path: Path, feed: Feed) -> Contender:
    session = open_session(onnx.load(path))
    binding, (image,) = session.io_binding(), session.get_inputs()
    batch = np.zeros(image.shape, np.uint8 if "uint8" in image.type else np.float32)
    binding.bind_cpu_input(image.name, batch)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    run = partial(session.run_with_iobinding, binding)

    def infer(rgb: NDArray[np.uint8]) -> list[NDArray[np.floating]]:
        batch[...] = feed(rgb)
        run()
        return binding.copy_outputs_to_cpu()

    return Contender(run, infer)
