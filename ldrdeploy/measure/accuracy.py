"""Running models on frames and scoring them. Every accuracy figure comes from here.

Memory stays bounded, several models share one pass over the frames, and none runs twice.
"""

import io
import json
import logging
import math
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, islice
from threading import Lock
from typing import NamedTuple

import numpy as np

from ldrdeploy.codegen.library.camera import camera_input
from ldrdeploy.codegen.library.core import finish_camera_frame, track
from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache, Key
from ldrdeploy.core.outputs import CameraRunner, Outputs, Provenance, Runner
from ldrdeploy.core.subject import FLOAT, Subject
from ldrdeploy.core.tasks import Tasks
from ldrdeploy.data import Dataset, Frame, Traces, frames, held_out
from ldrdeploy.data.resize import resize
from ldrdeploy.data.stream import read_ahead, worker_count
from ldrdeploy.devices import get_device
from ldrdeploy.geometry import Points
from ldrdeploy.measure.models import Model, onnx_model, unrefined
from ldrdeploy.records.accuracy import Accuracy, Refinement, Regression
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import CALIBRATION_TRACES, FLOAT_ONNX, Release
from ldrdeploy.scoring.predictions import Prediction, Predictions, predict
from ldrdeploy.scoring.scorer import Scored, Scorer

_log = logging.getLogger(__name__)

_KEPT_BYTES = 256 << 20
"""Resized frames that take no more than this are decoded once, and kept."""
_CHUNK_PIXELS = 1 << 20
_NOTABLY_WORSE = 0.01
_FRAMES_A_SECOND = 30


class _Pair(NamedTuple):
    resized: Frame
    whole: Frame
    """The frame at its own size where a camera entry point needs that, and otherwise `resized`."""


class Outcome(NamedTuple):
    """What one model said of every frame, and how it was run."""

    predictions: Predictions
    provenance: Provenance
    engine: str


def frames_that_may_gate(release: Release, dataset: Dataset, role: str = "release") -> Dataset:
    """`dataset` less every clip that calibrated `release`."""
    traces = Traces(release.manifest.calibration_keys)
    if CALIBRATION_TRACES in release.manifest.files:  # Format 1 stored only the keys.
        traces = Traces.load(traces.keys, release.checked(CALIBRATION_TRACES))
    return held_out(dataset, traces, f"the {role}'s calibration")


@dataclass(eq=False)
class Evaluation:
    """One dataset, resized as `manifest` says. `reference` is the float model."""

    dataset: Dataset
    manifest: Manifest
    reference: Model
    cache: Cache
    threshold: float = Limits.jaccard_threshold
    _outcomes: dict[Key, Outcome] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, release: Release, dataset: Dataset, cache: Cache, limits: Limits) -> "Evaluation":
        release.checked(FLOAT_ONNX)
        reference = onnx_model(release.folder)
        return cls(dataset, release.manifest, reference, cache, limits.jaccard_threshold)

    def beside(self, baseline: Release) -> tuple["Evaluation", "Evaluation"]:
        """This evaluation and the baseline's, on the frames that calibrated neither release."""
        dataset = frames_that_may_gate(baseline, self.dataset, "baseline")
        ours = self if len(dataset) == len(self.dataset) else replace(self, dataset=dataset)
        return ours, Evaluation.of(baseline, dataset, self.cache, Limits())

    @property
    def in_memory(self) -> bool:
        return len(self.dataset) * math.prod(self.manifest.model.size) * 3 <= _KEPT_BYTES

    @cached_property
    def key(self) -> Key:
        """Runtimes choose their kernels by the CPU, so results are kept for one host alone."""
        fingerprint = self.dataset.fingerprint()
        return fingerprint, self.manifest.resize, self.reference.identity, host_identity()

    @cached_property
    def scorer(self) -> Scorer:
        return self._scorer(self.reference)

    def frames(self, indices: Sequence[int] | None = None) -> Iterable[Frame]:
        if "_kept_frames" in vars(self) or (self.in_memory and indices is None):
            return self._kept_frames if indices is None else [self._kept_frames[i] for i in indices]
        chosen = self.dataset if indices is None else self.dataset.subset(indices)
        return frames(chosen, self.manifest.model.size, self.manifest.resize)

    def scored(self, models: Sequence[Model]) -> list[Scored]:
        together = zip(models, self.run(models), strict=True)
        return [Scored(str(one.subject), self._scorer(one), found[0]) for one, found in together]

    def accuracy(self, models: Sequence[Model]) -> list[Accuracy]:
        together = zip(models, self.scored(models), self.run(models), strict=True)
        return [one.scorer.accuracy(model.subject, *outcome) for model, one, outcome in together]

    def regression(self, model: Model, baseline: "Evaluation", theirs: Model) -> Regression:
        (new,), (old,) = self.run([model]), baseline.run([theirs])
        return self._scorer(model).regression(old.predictions, new.predictions)

    def refinements(self, models: Sequence[Model]) -> dict[Subject, Refinement]:
        """Each refined one of `models`, against the one of them that it starts from."""
        by_subject, found = {model.subject: model for model in models}, {}
        for model in (one for one in models if one.subject.entry == "refined"):
            pair = self.run([by_subject[unrefined(model.subject)], model])
            (before, *_), (after, *_), scorer = *pair, self._scorer(model)
            worse = scorer.scores(after) < scorer.scores(before) - _NOTABLY_WORSE
            found[model.subject] = Refinement(
                change=scorer.regression(before, after),
                worse=scorer.documents.mean(worse).value,
                jitter_tracked=scorer.jitter(_tracked(scorer, after.documents, self.cache)),
            )
        return found

    def run(self, models: Sequence[Model]) -> list[Outcome]:
        """Those whose outcomes are not known yet share one pass over the frames."""
        needed = {one.identity: one for one in (*map(self._truth_for, models), *models)}
        for identity in needed.keys() - self._outcomes.keys():
            if entry := self._cache_for(needed[identity]).get(("evaluate", identity, self.key)):
                self._outcomes[identity] = _unpack(entry)
        if unknown := [one for identity, one in needed.items() if identity not in self._outcomes]:
            for model, outcome in zip(unknown, self._pass(unknown), strict=True):
                self._outcomes[model.identity] = outcome
                self._cache_for(model).put(("evaluate", model.identity, self.key), _pack(outcome))
        return [self._outcomes[model.identity] for model in models]

    def _scorer(self, model: Model) -> Scorer:
        truth = self.run([self._truth_for(model)])[0].predictions
        if model.subject.entry == "refined":
            truth = truth.as_corners()
        return Scorer(self.dataset, truth, self.manifest.model.size, self.threshold)

    def _cache_for(self, model: Model) -> Cache:
        """What a device returns is evidence about that device now, so it is never cached."""
        return Cache(enabled=False) if model.subject.device else self.cache

    def _truth_for(self, model: Model) -> Model:
        """Without labels the truth is the float model's answer to the very same frame.

        Otherwise the noise that encoding a frame as YUV adds would count as the artifact's loss.
        """
        if model.subject.entry == "model" or self.dataset.labelled:
            return self.reference
        identity = (*self.reference.identity, "camera")
        return Model(replace(FLOAT, entry="camera"), identity, self.reference.start)

    def _pass(self, models: list[Model]) -> list[Outcome]:
        _log.debug("Running %s on %d frames", [str(m.subject) for m in models], len(self.dataset))
        camera = any(model.subject.entry != "model" for model in models)
        names = dict.fromkeys(model.subject.target for model in models)
        title = f"Scoring {', '.join(names)}"
        stream = progress.track(self._pairs(camera), title, len(self.dataset))
        sizes = [sample.size for sample in self.dataset] if camera else [self.manifest.model.size]
        count, workers = max(1, _CHUNK_PIXELS // max(map(math.prod, sizes))), worker_count(sizes)
        found: list[list[Prediction]] = [[] for _ in models]
        with ExitStack() as stack:
            runners = [stack.enter_context(model.start()) for model in models]
            readers = [self._reader(*pair, stack) for pair in zip(models, runners, strict=True)]
            pool = stack.enter_context(Tasks(workers))
            chunks = iter(lambda: list(islice(stream, count)), [])
            jobs = (pool.submit(read, chunk) for chunk in chunks for read in readers)
            for so_far, new in zip(cycle(found), read_ahead(jobs, workers + len(models))):
                so_far.extend(new)
        return [
            Outcome(Predictions.of(predictions), runner.provenance, runner.engine)
            for predictions, runner in zip(found, runners, strict=True)
        ]

    def _reader(
        self, model: Model, runner: Runner, stack: ExitStack
    ) -> Callable[[list[_Pair]], list[Prediction]]:
        """The function that runs `model` on some frames. Several threads may call it at once."""
        record, turn = self.manifest.model, nullcontext() if runner.reentrant else Lock()
        stand_in = None
        if record.kind == "mask" and not self.dataset.labelled:
            stand_in = stack.enter_context(self.reference.start())

        def answer(runner: Runner, pair: _Pair) -> Outputs:
            if model.subject.entry == "model":
                return runner(pair.resized.rgb)
            refine = model.subject.entry == "refined"
            if isinstance(runner, CameraRunner):
                return runner.run_frame(pair.whole.rgb, refine)
            if refine:  # The package holds the same core as source, which cannot be loaded here.
                facts = record.size, record.class_heads, self.manifest.resize, self.cache.enabled
                return finish_camera_frame(pair.whole.rgb, runner(pair.resized.rgb), *facts)
            return runner(camera_input(pair.whole.rgb, record.size, self.manifest.resize))

        def read(chunk: list[_Pair]) -> list[Prediction]:
            with turn:
                outputs = [answer(runner, pair) for pair in chunk]
            return [
                predict(
                    pair.resized,
                    found,
                    record.class_heads,
                    answer(stand_in, pair) if stand_in else None,
                )
                for pair, found in zip(chunk, outputs, strict=True)
            ]

        return read

    def _pairs(self, camera: bool) -> Iterator[_Pair]:
        if not camera:
            return (_Pair(frame, frame) for frame in self.frames())
        size, method = self.manifest.model.size, self.manifest.resize
        wholes = frames(self.dataset, None)
        return (_Pair(Frame(one.sample, resize(one.rgb, size, method)), one) for one in wholes)

    @cached_property
    def _kept_frames(self) -> list[Frame]:
        decoded = frames(self.dataset, self.manifest.model.size, self.manifest.resize)
        return list(progress.track(decoded, "Reading frames", len(self.dataset)))


def _tracked(scorer: Scorer, corners: Points, cache: Cache) -> Points:
    """The corners of each clip, in fractions, as the tracker would give them."""
    tracked = corners * scorer.frame_sizes
    for clip in np.split(np.arange(len(corners)), np.flatnonzero(np.diff(scorer.clips)) + 1):
        if len(clip) > 1:
            seconds = np.arange(len(clip)) / _FRAMES_A_SECOND
            tracked[clip] = track(tracked[clip], seconds, cache.enabled)
    return tracked / scorer.frame_sizes


def host_identity() -> Key:
    """The system, the CPU's model and its extensions, and the settings that hide any of those."""
    device = get_device("local")
    device.describe()
    extensions = np.show_config("dicts")["SIMD Extensions"].get("found")
    limits = [os.environ.get(f"{prefix}_MAX_CPU_ISA") for prefix in ("ONEDNN", "DNNL")]
    return platform.uname(), device.info.soc, device.info.features, extensions, limits


def _pack(outcome: Outcome) -> dict[str, bytes]:
    np.savez(arrays := io.BytesIO(), **vars(outcome.predictions))
    return {"arrays": arrays.getvalue(), "how": json.dumps(outcome[1:]).encode()}


def _unpack(entry: dict[str, bytes]) -> Outcome:
    return Outcome(Predictions(**np.load(io.BytesIO(entry["arrays"]))), *json.loads(entry["how"]))
