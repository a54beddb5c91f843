"""Running the evaluation frames on a device, and scoring what it returns."""

from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.data import Dataset
from ldrdeploy.devices.contract import Session
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.subjects import float_subject
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.release import FLOAT_ONNX, Release
from ldrdeploy.scoring.predictions import Predictions, predict


class Frames:
    """Those of a dataset that calibrated neither release. Devices' threads share this."""

    def __init__(
        self, dataset: Dataset, release: Release, baseline: Release | None, limits: Limits
    ) -> None:
        kept = release.held_out(dataset)
        kept = baseline.held_out(kept, "the baseline's calibration") if baseline else kept
        self.notes = kept.notes
        self.candidate = self.baseline = _evaluation(release, kept, limits)
        self.reference = self.candidate.accuracy([self.candidate.reference])[0]
        self.fingerprint = kept.fingerprint()
        if baseline:
            if baseline.manifest.model.kind != release.manifest.model.kind:
                raise InputError("Only one of the two releases gives a mask; use --latency-only.")
            reading = [
                (m.model.size, m.model.class_heads, m.resize)
                for m in (release.manifest, baseline.manifest)
            ]
            if reading[0] != reading[1]:
                self.baseline = _evaluation(baseline, kept, limits)
        for evaluation in (self.candidate, self.baseline):
            evaluation.frames()  # What fits in memory is decoded now, once for all threads.

    def predictions(self, session: Session, evaluation: Evaluation) -> Predictions:
        model = evaluation.model
        unlabelled_masks = model.kind == "mask" and not evaluation.dataset.labelled
        stand_in = evaluation.reference.load() if unlabelled_masks else None
        return Predictions.of(
            predict(
                frame,
                session.infer(frame.rgb)[0],
                model.class_heads,
                stand_in(frame.rgb) if stand_in else None,
            )
            for frame in evaluation.frames()
        )


def _evaluation(release: Release, dataset: Dataset, limits: Limits) -> Evaluation:
    manifest = release.manifest
    release.checked(FLOAT_ONNX)
    reference = float_subject(release.folder)
    cache, threshold = Cache(enabled=False), limits.jaccard_threshold
    return Evaluation(dataset, manifest.model, manifest.resize, reference, cache, threshold)
