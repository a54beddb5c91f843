"""The form of a float graph that rounds best: which bases its streams take, and what is copied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ldrdeploy.graph import Graph
from ldrdeploy.quantize import lanes
from ldrdeploy.quantize.bundles import Selection, find_bundles, is_stream
from ldrdeploy.quantize.dead import drop_dead_channels
from ldrdeploy.quantize.frames import Image
from ldrdeploy.quantize.plan import make_plan
from ldrdeploy.quantize.rotation import Basis, Spectrum, change_bases
from ldrdeploy.quantize.sensitivity import observe
from ldrdeploy.quantize.statistics import Floats


@dataclass(frozen=True, eq=False)
class Arrangement:
    graph: Graph
    """The source's function, without dead channels and with its streams in their new bases."""
    copies: Selection
    """The channels that `graph` should have when its tensors are quantized."""
    powers: Mapping[str, Floats]
    """`Sensitivity.power` for each tensor of `graph` that gets quantized."""


def arrange(source: Graph, frames: Sequence[Image]) -> Arrangement:
    graph = drop_dead_channels(source)
    plan = make_plan(graph)
    bundles = [bundle for bundle in find_bundles(graph) if set(bundle) <= set(plan.tensors)]
    streams = [bundle for bundle in bundles if is_stream(graph, bundle)]
    seen, shapes = observe(graph, plan.tensors, sum(streams, ()), frames)
    harms = {bundle: np.sum([seen[name].harm for name in bundle], 0) for bundle in bundles}
    spectra = {
        stream: Spectrum([shapes[name] for name in stream], harms[stream].sum())
        for stream in streams
        if harms[stream].any()
        and all(shapes[name].spread.trace() > 0 < shapes[name].effect.trace() for name in stream)
    }

    left = {bundle: partial(lanes.harm_left, harm) for bundle, harm in harms.items()}
    left |= {stream: partial(_least_harm, spectrum) for stream, spectrum in spectra.items()}
    total = sum(tensor.harm.sum() for tensor in seen.values()) or 1.0
    spare = lanes.choose_spare_lanes(source, graph, plan, left, total)

    bases, powers = {}, {name: tensor.power for name, tensor in seen.items()}
    for stream, spectrum in spectra.items():
        unmixed = _best_unmixed(spectrum, spare[stream])
        harms[stream], forward = spectrum.harms(unmixed), spectrum.transform(unmixed)
        backward = np.linalg.inv(forward).T
        for name in stream:
            # Padding stands for zero, which a shift would change.
            padded = any(any(reader.conv.pads) for reader in graph.readers(name))
            bases[name] = Basis(forward, shapes[name].mean * (not padded))
            powers[name] = np.vecdot(backward @ shapes[name].effect, backward)
    copies = {
        name: np.arange(len(harm)).repeat(lanes.allot(harm, spare[bundle]))
        for bundle, harm in harms.items()
        for name in bundle
    }
    return Arrangement(change_bases(graph, bases), copies, powers)


def _best_unmixed(spectrum: Spectrum, spare: int) -> int:
    counts = range(min(spare + 1, len(spectrum.harms(0))))
    return min(counts, key=lambda unmixed: lanes.harm_left(spectrum.harms(unmixed), spare))


def _least_harm(spectrum: Spectrum, spare: int) -> float:
    return lanes.harm_left(spectrum.harms(_best_unmixed(spectrum, spare)), spare)
