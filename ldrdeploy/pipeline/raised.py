"""What the layers kept in float cost in time, measured against a build with none."""

import tempfile
import time
from pathlib import Path

import numpy as np

from ldrdeploy.pipeline.cache import Cache
from ldrdeploy.pipeline.schedule import Variants
from ldrdeploy.pipeline.stages import Compiler, Quantizer
from ldrdeploy.pipeline.staging import Draft
from ldrdeploy.targets import get_target
from ldrdeploy.targets.contract import Runner

_ROUNDS = 50


def time_raised(
    draft: Draft, quantizer: Quantizer, targets: dict[str, Variants], cache: Cache
) -> dict[str, Variants]:
    """`targets`, with `raised_time` wherever layers were raised and this host runs the artifact."""
    native = {record.subject for record in draft.manifest.accuracy if record.provenance == "host"}
    timed = {target: dict(variants) for target, variants in targets.items()}
    packaging = draft.manifest.packaging
    compiler = Compiler(packaging, cache)
    with tempfile.TemporaryDirectory() as scratch:
        for target, variants in targets.items():
            chosen = [n for n, one in variants.items() if one.raised and f"{target}/{n}" in native]
            if not chosen:
                continue
            graphs = {name: Path(scratch, Path(one.graph).name) for name, one in variants.items()}
            for name, variant in variants.items():
                quantizer.write(graphs[name], variant.constraints, "int8")
            compiler.compile(target, graphs, plain := Path(scratch, target))
            for name in chosen:
                folders = (draft.folder / target, plain)
                runners = [get_target(target).load(folder, packaging, name) for folder in folders]
                raised, unraised = _fastest(runners, draft.manifest.model.size)
                update = {"raised_time": raised / unraised}
                timed[target][name] = variants[name].model_copy(update=update)
    return timed


def _fastest(runners: list[Runner], size: tuple[int, int]) -> list[float]:
    """Each runner's best time, taking turns."""
    rgb = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    times = np.empty((_ROUNDS, len(runners)))
    for turn, index in np.ndindex(times.shape):
        start = time.perf_counter()
        runners[index](rgb)
        times[turn, index] = time.perf_counter() - start
    return times.min(0).tolist()
