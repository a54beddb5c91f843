"""Running models on frames: in bounded memory, several at a time, and never twice."""

import io
import json
import math
import os
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.library.camera import camera_input
from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache, Key
from ldrdeploy.core.outputs import Outputs, Provenance, Runner
from ldrdeploy.data import Dataset, Frame, frames
from ldrdeploy.data.resize import resize
from ldrdeploy.data.stream import read_ahead, worker_count
from ldrdeploy.devices import get_device
from ldrdeploy.geometry import Size
from ldrdeploy.records.accuracy import FLOAT, Accuracy
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.manifest import ModelRecord
from ldrdeploy.scoring.predictions import Prediction, Predictions, predict
from ldrdeploy.scoring.scorer import Scored, Scorer

_KEPT_BYTES = 256 << 20
"""Resized frames that take no more than this are decoded once, and kept."""
_CHUNK_PIXELS = 1 << 20

_Pair = tuple[Frame, Frame]
"""A frame at the model's size, and at its own where that is needed."""


@dataclass(frozen=True)
class Subject:
    """A saved model that can be run on this host."""

    name: str
    identity: Key
    """Equal for subjects that run the same bytes in the same way."""
    load: Callable[[], Runner]
    camera: bool = False
    """Whether it takes the whole frame, as YUV through `run_frame`, and resizes it itself."""


@dataclass(frozen=True)
class Run:
    predictions: Predictions
    provenance: Provenance
    engine: str


class Evaluation:
    """One model's input size and resize, on one dataset. `reference` is the float model."""

    def __init__(
        self,
        dataset: Dataset,
        model: ModelRecord,
        resize: str,
        reference: Subject,
        cache: Cache,
        threshold: float = Limits.jaccard_threshold,
    ) -> None:
        self.dataset, self.model, self.resize = dataset, model, resize
        self.reference, self._cache, self._threshold = reference, cache, threshold
        self.kept = len(dataset) * model.size[0] * model.size[1] * 3 <= _KEPT_BYTES
        self._runs: dict[Key, Run] = {}

    @cached_property
    def key(self) -> Key:
        """Runtimes choose their kernels by the CPU, so results are kept for one host alone."""
        return (self.dataset.fingerprint(), self.resize, self.reference.identity, host_identity())

    @cached_property
    def scorer(self) -> Scorer:
        return self._scorer_against(self.reference)

    @cached_property
    def _camera_reference(self) -> Subject:
        """The float model, on what the camera entry point ought to make of each frame."""

        def load() -> Any:
            return _CameraReference(self.reference.load(), self.model.size, self.resize)

        return Subject(f"{FLOAT} camera", (*self.reference.identity, "camera"), load, camera=True)

    def _truth_for(self, subject: Subject) -> Subject:
        """Without labels the truth is the float model's answer to the very same frame.

        Otherwise the noise that encoding a frame as YUV adds would count as the artifact's loss.
        """
        on_camera_frame = subject.camera and not self.dataset.labelled
        return self._camera_reference if on_camera_frame else self.reference

    def _scorer_against(self, truth: Subject) -> Scorer:
        (run,) = self.run([truth])
        return Scorer(self.dataset, run.predictions, self.model.size, self._threshold)

    def frames(self, indices: Sequence[int] | None = None) -> Iterable[Frame]:
        if "_kept_frames" in vars(self) or (self.kept and indices is None):
            return self._kept_frames if indices is None else [self._kept_frames[i] for i in indices]
        chosen = self.dataset if indices is None else self.dataset.subset(indices)
        return frames(chosen, self.model.size, self.resize)

    def scored(self, subjects: Sequence[Subject]) -> list[Scored]:
        runs = self.run(subjects)
        scorers = {truth: self._scorer_against(truth) for truth in map(self._truth_for, subjects)}
        return [
            Scored(subject.name, scorers[self._truth_for(subject)], run.predictions)
            for subject, run in zip(subjects, runs, strict=True)
        ]

    def accuracy(self, subjects: Sequence[Subject]) -> list[Accuracy]:
        return [
            one.scorer.accuracy(one.subject, one.predictions, run.provenance, run.engine)
            for one, run in zip(self.scored(subjects), self.run(subjects), strict=True)
        ]

    def run(self, subjects: Sequence[Subject]) -> list[Run]:
        """Those whose results are not known yet share one pass over the frames."""
        needed = [*map(self._truth_for, subjects), *subjects]
        for subject in needed:
            if subject.identity not in self._runs and (entry := self._cache.get(self._at(subject))):
                self._runs[subject.identity] = _unpack(entry)
        unknown = {one.identity: one for one in needed if one.identity not in self._runs}
        if unknown:
            for subject, run in zip(unknown.values(), self._pass([*unknown.values()]), strict=True):
                self._runs[subject.identity] = run
                self._cache.put(self._at(subject), _pack(run))
        return [self._runs[subject.identity] for subject in subjects]

    def _pass(self, subjects: list[Subject]) -> list[Run]:
        runners = [subject.load() for subject in subjects]
        stand_ins: list[Any] = [None] * len(subjects)
        if self.model.kind == "mask" and not self.dataset.labelled:
            stand_ins = [self._truth_for(subject).load() for subject in subjects]
        turns = [nullcontext() if runner.reentrant else Lock() for runner in runners]

        def read(chunk: list[_Pair], number: int) -> list[Prediction]:
            def answer(runner: Any, frame: Frame, whole: Frame) -> Any:
                return runner.run_frame(whole.rgb) if subjects[number].camera else runner(frame.rgb)

            runner, stand_in = runners[number], stand_ins[number]
            with turns[number]:
                return [
                    predict(
                        pair[0],
                        answer(runner, *pair),
                        self.model.class_heads,
                        answer(stand_in, *pair) if stand_in else None,
                    )
                    for pair in chunk
                ]

        title = f"Scoring {', '.join(dict.fromkeys(one.name.split('/')[0] for one in subjects))}"
        camera = any(subject.camera for subject in subjects)
        stream = progress.track(self._pairs(camera), title, len(self.dataset))
        sizes = [sample.size for sample in self.dataset] if camera else [self.model.size]
        count = max(1, _CHUNK_PIXELS // max(map(math.prod, sizes)))
        results: list[list[Prediction]] = [[] for _ in subjects]
        chunks, workers = iter(lambda: list(islice(stream, count)), []), worker_count(sizes)
        with ThreadPoolExecutor(workers) as pool:
            jobs = (pool.submit(read, chunk, n) for chunk in chunks for n in range(len(subjects)))
            for so_far, new in zip(cycle(results), read_ahead(jobs, workers + len(subjects))):
                so_far.extend(new)
        return [
            Run(Predictions.of(predictions), runner.provenance, runner.engine)
            for predictions, runner in zip(results, runners, strict=True)
        ]

    def _pairs(self, camera: bool) -> Iterator[_Pair]:
        if not camera:
            return ((frame, frame) for frame in self.frames())
        size, method = self.model.size, self.resize
        wholes = frames(self.dataset, None)
        return ((Frame(one.sample, resize(one.rgb, size, method)), one) for one in wholes)

    @cached_property
    def _kept_frames(self) -> list[Frame]:
        decoded = frames(self.dataset, self.model.size, self.resize)
        return list(progress.track(decoded, "Reading frames", len(self.dataset)))

    def _at(self, subject: Subject) -> Key:
        return ("evaluate", subject.identity, self.key)


class _CameraReference:
    """Gives a runner the frame entry point that the libraries have, worked out in numpy."""

    def __init__(self, runner: Runner, size: Size, resize: str) -> None:
        self._runner, self._size, self._resize = runner, size, resize
        self.provenance, self.engine = runner.provenance, runner.engine
        self.reentrant = runner.reentrant

    def run_frame(self, rgb: NDArray[np.uint8]) -> Outputs:
        return self._runner(camera_input(rgb, self._size, self._resize))


def host_identity() -> Key:
    """The system, the CPU's model and its extensions, and the settings that hide any of those."""
    device = get_device("local")
    device.describe()
    extensions = np.show_config("dicts")["SIMD Extensions"].get("found")
    limits = [os.environ.get(f"{prefix}_MAX_CPU_ISA") for prefix in ("ONEDNN", "DNNL")]
    return platform.uname(), device.info.soc, device.info.features, extensions, limits


def _pack(run: Run) -> dict[str, bytes]:
    np.savez(arrays := io.BytesIO(), **vars(run.predictions))
    return {"arrays": arrays.getvalue(), "how": json.dumps([run.provenance, run.engine]).encode()}


def _unpack(entry: dict[str, bytes]) -> Run:
    return Run(Predictions(**np.load(io.BytesIO(entry["arrays"]))), *json.loads(entry["how"]))
