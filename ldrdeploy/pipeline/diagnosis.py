"""Judging the float model itself, and naming the flags that mend wrong preprocessing."""

from typing import NamedTuple

from ldrdeploy.core.cache import Cache
from ldrdeploy.data import Dataset
from ldrdeploy.gates.accuracy import gate_float
from ldrdeploy.gates.orientation import LabelStart, gate_corner_order
from ldrdeploy.importer import ImportedModel
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.preprocessing import WORTHWHILE, preprocessing_advice
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.records.accuracy import FLOAT, Accuracy
from ldrdeploy.records.verdict import Check, Status, Verdict


class Judgement(NamedTuple):
    accuracy: Accuracy
    verdict: Verdict
    notes: tuple[str, ...] = ()


def judge_float(
    model: ImportedModel, evaluation: Evaluation, settings: Settings, cache: Cache
) -> Judgement:
    (record,) = evaluation.accuracy([evaluation.reference])
    verdict = gate_float(record, settings.limits)
    if not record.labelled:
        return Judgement(record, verdict)
    scorer, start = evaluation.scorer, _label_start(evaluation.dataset, settings)
    if not scorer.masks:
        corners, stated = scorer.reference.documents, model.options.corner_order
        verdict += gate_corner_order(scorer.truth, corners, scorer.documents, stated, start)
    if not record.documents or record.jaccard.value > 1 - WORTHWHILE:
        return Judgement(record, verdict)
    key = ("diagnose", evaluation.key, model.options, start)
    advice = cache.value(key, str, lambda: preprocessing_advice(model, evaluation, start))
    status = record.jaccard.at_least(settings.limits.min_jaccard)
    if advice and status != Status.PASS:
        check = Check(gate="preprocessing", subject=FLOAT, status=status, message=advice)
        # A corner order read from a model that is fed wrongly may itself be wrong.
        others = [c for c in verdict.checks if c.gate != "corner-order" or status != Status.FAIL]
        return Judgement(record, Verdict(checks=(check, *others), caveats=verdict.caveats))
    return Judgement(record, verdict, (advice,) if advice else ())


def _label_start(dataset: Dataset, settings: Settings) -> LabelStart:
    if settings.labels_by_position:
        return "ignored"
    return "position" if dataset.by_position else "own" if dataset.own_corners else "anywhere"
