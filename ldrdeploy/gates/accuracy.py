"""The accuracy gates: which checks a request calls for, and how each is decided."""

from collections.abc import Iterable, Iterator, Sequence

from ldrdeploy.core.subject import FLOAT, Subject
from ldrdeploy.records.accuracy import (
    Accuracy,
    Diagnosis,
    Mistakes,
    Orientation,
    Refinement,
    Regression,
    WorstClass,
)
from ldrdeploy.records.limits import FIGURE_LIMITS, MAX_EXCESS, Limits, gate_name
from ldrdeploy.records.verdict import Check, FrameScore, Interval, Requirement, Status, Verdict
from ldrdeploy.scoring.statistics import frames_to_decide

MIN_FRAMES = 30
"""Fewer documents can fail a model, but say too little about rare misses to pass one."""
FLOAT_MISTAKES = 0.3
"""The share of false finds, or of wrong classes, beyond which a float model is taken as broken."""

_MOST, _NOTABLE = 0.75, 0.1
"""The shares of documents in another corner order that fail a model, and that earn a caveat."""
_LABELS_START = {
    "position": ", which all start at the image's top left",
    "anywhere": ", which may start anywhere",
}

_MISTAKES = {
    "presence": "misses the document",
    "false-finds": "finds a document where there is none",
    "class": "gives the wrong class",
    "corner-order": "returns corners in another order than the float model",
}
_FIGURES = {
    "success_rate": "The share of documents that score at least {threshold:g}",
    "corner_error": "The median corner error, as a share of the document's diagonal,",
    "corner_error_p90": "The 90th percentile of the corner error, as a share of the diagonal,",
    "miss_rate": "The share of documents that it misses",
    "false_finds": "The share of empty frames in which it finds a document",
    "wrong_classes": "The share of documents to which it gives another class than the label's",
}
_MEND = " Calibrate on frames more like these, or keep layers in float with --precision."
_CLASS_ADVICE = (
    " A number in the labels' `class` column is the model's own class index; to group documents"
    " without checking their class, give names there."
)


def required_of_float(limits: Limits, labelled: bool) -> list[Requirement]:
    gates = ["finite", *(["min-jaccard"] if labelled else []), *_figure_gates(limits)]
    return [Requirement("frames", "data"), *(Requirement(gate, str(FLOAT)) for gate in gates)]


def required_of_artifact(
    subject: Subject, reference: Accuracy | None, limits: Limits
) -> list[Requirement]:
    """An artifact is checked for each kind of mistake that the model and the frames allow."""
    if subject.entry == "refined":
        gates = dict.fromkeys(["refinement", "finite", *_figure_gates(limits)])
        return [Requirement(gate, str(subject)) for gate in gates]
    mistakes = ["presence", *(reference.mistakes if reference else ())]
    if reference and not reference.labelled:
        # The float model then decides which frames are empty, for each entry point apart.
        mistakes = [gate for gate in mistakes if gate != "false-finds"]
    gates = dict.fromkeys(["max-drop", "finite", *mistakes, *_figure_gates(limits)])
    return [Requirement(gate, str(subject)) for gate in gates]


def gate_float(record: Accuracy, limits: Limits) -> Verdict:
    """The float model against the labels, and whether there are frames enough for any verdict."""
    enough = _enough("frames", "data", record.documents, record.document_clips)
    verdict = Verdict(checks=(enough, _finite(record)))
    if not record.empty and record.documents is not None:
        verdict += _caveat("No frame is empty, so false finds were not tested.")
    if not record.labelled:
        return verdict + _caveat(
            "There are no labels: the float model's own output served as truth, so its accuracy, "
            "preprocessing and corner order were not checked."
        )
    checks = [*_figure_checks(record, limits)]
    if record.documents != 0:
        finding = f"The float model's {record.metric} is {{}}"
        checks += _mean_check("min-jaccard", record, record.jaccard, limits.min_jaccard, finding)
    if limits.max_wrong_classes is None:
        checks += _broken_float("class", record, "wrong_classes", _CLASS_ADVICE)
    if limits.max_false_finds is None and record.can_reject:
        checks += _broken_float("false-finds", record, "false_finds")
    elif record.empty and not record.can_reject:
        verdict += _caveat("The model has no class head, so it finds a document in empty frames.")
    return verdict + Verdict(checks=tuple(checks))


def gate_artifact(record: Accuracy, limits: Limits) -> Verdict:
    """An artifact against the float model: its drop, and the failures that a mean can hide."""
    checks = [_finite(record), *_figure_checks(record, limits)]
    if record.subject.entry == "refined":  # Its drop would mix refinement with quantization.
        return Verdict(checks=tuple(checks))
    if record.documents != 0:
        finding = "It loses {} against the float model"
        checks += _mean_check("max-drop", record, record.drop, limits.max_drop, finding)
    for gate, found in record.mistakes.items():
        checks.append(_mistakes(gate, str(record.subject), found, limits))
    verdict = Verdict(checks=tuple(checks))
    if record.provenance in ("simulated", "emulated"):
        how = f"{record.provenance} ({record.engine})"
        verdict += _caveat(f"The accuracy of {record.subject} is {how}.")
    return verdict


def gate_regression(subject: Subject, record: Regression, limits: Limits) -> Verdict:
    """An artifact against the baseline release's, on the same frames."""
    check = _limit_check(
        Requirement("max-regression", str(subject)),
        "It loses {} against the baseline",
        record.loss,
        limits.max_regression,
        record.documents or 0,
        record.worst,
        record.worst_class,
    )
    enough = _enough("max-regression", str(subject), record.documents, record.clips)
    too_few = enough.status != Status.PASS and check.status != Status.FAIL
    return Verdict(checks=(enough if too_few else check,))


def gate_refinement(subject: Subject, record: Refinement, limits: Limits) -> Verdict:
    """Refinement may cost no more than quantization may."""
    change = record.change
    check = _limit_check(
        Requirement("refinement", str(subject)),
        "Refining its corners loses {} (a gain is negative)",
        change.loss,
        limits.max_drop,
        change.documents or 0,
        change.worst,
        change.worst_class,
    )
    if check.status != Status.PASS:
        advice = " Pass --no-refine to ship the model's own corners."
        check = check.model_copy(update={"message": check.message + advice})
    return Verdict(checks=(check,))


def gate_orientation(record: Orientation) -> Verdict:
    """Fail where most documents agree on another corner order than the labels', and name it."""
    share, start = record.share, record.start
    status = share.at_most(_MOST) if share.value > _MOST else Status.PASS
    if status == Status.FAIL and not record.mirrored and start == "anywhere":
        status = Status.UNDECIDED
    message = "The model's corners come in the labels' order."
    if status != Status.PASS:
        message = (
            f"On {share.value:.0%} of the documents the model's corners come in another order than "
            f"the labels', so an app would show them {'mirrored' if record.mirrored else 'turned'}."
            f" Pass --corner-order {','.join(record.corner_order)}"
        )
        position = ", or --labels-by-position if the labels do not start at a document's top left"
        message += "." if record.mirrored or start == "own" else f"{position}."
    verdict = Verdict.of("corner-order", str(FLOAT), status, message)
    if start == "ignored":
        verdict += _caveat("Orientation was not checked, because of --labels-by-position.")
    elif status == Status.PASS and record.elsewhere > _NOTABLE:
        verdict += _caveat(
            f"Orientation was not confirmed: on {record.elsewhere:.0%} of the documents the model "
            f"starts at another corner than the labels{_LABELS_START.get(start, '')}."
        )
    return verdict


def advice_for(diagnosis: Diagnosis) -> str:
    """The flags that score better, with the corner order that they would need. It may be empty."""
    order = diagnosis.advised_orientation
    problems = gate_orientation(order).problems if order else []
    return " ".join([diagnosis.advice, *(check.message for check in problems)])


def undetectable_losses(artifacts: Iterable[Accuracy]) -> Verdict:
    """The caveat that says how rare a lost document may be, and still not show in these frames."""
    bounds = [(one.lost.high, one) for one in artifacts if one.lost and one.lost.high is not None]
    if not bounds:
        return Verdict()
    bound, record = max(bounds, key=lambda pair: pair[0])
    return _caveat(
        f"With {_count_documents(record.documents or 0, record.document_clips)}, it cannot be "
        f"excluded that an artifact loses up to {bound:.1%} of the documents that the float model "
        "finds (95% confidence)."
    )


def _caveat(sentence: str) -> Verdict:
    return Verdict(caveats=(sentence,))


def _count_documents(documents: int, clips: int) -> str:
    of_clips = f", from {clips} clip{'s' * (clips != 1)}" if clips < documents else ""
    return f"{documents} different frame{'s' * (documents != 1)} with a document{of_clips}"


def _enough(gate: str, subject: str, documents: int | None, clips: int) -> Check:
    if documents is None:
        message = (
            "These figures are from ldrdeploy 0.1, which counted empty frames and repeats among "
            "the documents. Measure again."
        )
        return Check(gate=gate, subject=subject, status=Status.UNDECIDED, message=message)
    message, status = f"The check rests on {_count_documents(documents, clips)}.", Status.PASS
    if documents < MIN_FRAMES or clips < 2:
        more = f"at least {MIN_FRAMES - documents} more" if documents < MIN_FRAMES else "other"
        message += f" A pass takes {MIN_FRAMES}, from more than one clip: add {more} scenes."
        status = Status.UNDECIDED
    return Check(gate=gate, subject=subject, status=status, message=message)


def _finite(record: Accuracy) -> Check:
    return Check(
        gate="finite",
        subject=str(record.subject),
        status=Status.FAIL if record.not_finite else Status.PASS,
        message=f"It returns NaN or infinity on {record.not_finite} frames.",
        frames=record.broken,
    )


def _mean_check(
    gate: str, record: Accuracy, measured: Interval, limit: float, finding: str
) -> list[Check]:
    name, documents = Requirement(gate, str(record.subject)), record.documents or record.frames
    check = _limit_check(
        name, finding, measured, limit, documents, record.worst, record.worst_class
    )
    if check.status != Status.FAIL:
        return [check]
    advice = _MEND if gate == "max-drop" else " No artifact of it is fit to ship."
    return [check.model_copy(update={"message": check.message + advice})]


def _limit_check(
    name: Requirement,
    finding: str,
    measured: Interval,
    limit: float,
    frames: int,
    worst: Sequence[FrameScore],
    worst_class: WorstClass | None = None,
    style: str = "z.4f",
) -> Check:
    """Hold an interval to a limit. `finding` is a sentence with {} where the figure goes.

    A class of documents that is proven to be beyond the limit fails, whatever the overall figure.
    """
    is_floor = name.gate.startswith("min-")

    def judge(interval: Interval) -> Status:
        return interval.at_least(limit) if is_floor else interval.at_most(limit)

    status, where = judge(measured), ""
    if status != Status.FAIL and worst_class and judge(worst_class.measured) == Status.FAIL:
        status, measured, worst = Status.FAIL, worst_class.measured, worst_class.worst
        where = f" in the class {worst_class.name!r}"
    shown = f"{100 * limit:g}%" if style.endswith("%") else f"{limit:g}"
    bound = f"the {'floor' if is_floor else 'limit'} of {shown}"
    ending = {
        Status.PASS: f"{'above' if is_floor else 'within'} {bound}.",
        Status.FAIL: f"{'below' if is_floor else 'over'} {bound}.",
        Status.UNDECIDED: f"which may lie on either side of {bound}. "
        + _how_to_decide(measured, limit, frames),
    }[status]
    return Check(
        **name._asdict(),
        status=status,
        message=f"{finding.format(format(measured, style))}{where}, {ending}",
        measured=measured,
        limit=limit,
        frames=() if status == Status.PASS else tuple(worst),
    )


def _how_to_decide(measured: Interval, limit: float, frames: int) -> str:
    if measured.low is None:
        return "Add frames of more scenes."
    if more := frames_to_decide(measured, limit, frames):
        return f"About {more:,} more frames like these, of new scenes, would decide."
    return "It is too near the limit for more frames to decide."


def _figure_gates(limits: Limits) -> list[str]:
    return [gate_name(name) for name in FIGURE_LIMITS if getattr(limits, name) is not None]


def _figure_checks(record: Accuracy, limits: Limits) -> Iterator[Check]:
    """A check for each optional limit that is set."""
    for limit in FIGURE_LIMITS:
        if (value := getattr(limits, limit)) is None:
            continue
        name, key = Requirement(gate_name(limit), str(record.subject)), limit.partition("_")[2]
        figure, cause = record.figures.get(key), "no labelled frame can test it"
        if key == "success_rate" and figure and record.threshold != limits.jaccard_threshold:
            figure, cause = None, f"successes were counted from a score of {record.threshold}"
        if not figure:
            yield from Verdict().requiring([name], cause).checks
            continue
        finding = _FIGURES[key].format(threshold=limits.jaccard_threshold) + " is {}"
        yield _limit_check(
            name, finding, figure.measured, value, figure.frames, figure.worst, style=".2%"
        )


def _broken_float(gate: str, record: Accuracy, key: str, advice: str = "") -> list[Check]:
    """Without a limit from the user, only a rate that no working model has is held against it.

    Most sets have few empty frames, so the observed rate is enough to pass.
    """
    if not (figure := record.figures.get(key)):
        return []
    name, finding = Requirement(gate, str(record.subject)), _FIGURES[key] + " is {}"
    check = _limit_check(
        name, finding, figure.measured, FLOAT_MISTAKES, figure.frames, figure.worst, style=".1%"
    )
    if figure.measured.value <= FLOAT_MISTAKES:
        message = finding.format(f"{figure.measured:.1%}") + "."
        return [check.model_copy(update={"status": Status.PASS, "message": message, "frames": ()})]
    advice += f" --max-{gate_name(key)} sets another limit."
    return [check.model_copy(update={"message": check.message + advice})]


def _mistakes(gate: str, subject: str, found: Mistakes, limits: Limits) -> Check:
    """Fail where the excess over the float model is proven, and pass only where it is small."""
    # Where the float model is the truth, every close call that falls the other way counts against
    # the artifact, so that some are allowed.
    allowed = 0.0 if found.labelled else min(limits.max_drop, MAX_EXCESS)
    observed = found.excess.value if found.observed is None else found.observed
    message = f"It {_MISTAKES[gate]} on {found.frames} frames"
    if found.labelled or found.float_frames:
        message += f", and the float model on {found.float_frames}"
    if found.excess.at_most(allowed) == Status.FAIL:
        among = f" in the class {found.among!r}" if found.among else ""
        status, message = Status.FAIL, f"{message}: significantly more{among}."
    elif observed > MAX_EXCESS + 1e-9:
        status = Status.UNDECIDED
        kind = "empty frames" if gate == "false-finds" else "frames with a document"
        message += (
            f". That is {observed:.1%} more of the {found.chances} {kind}, and over "
            f"{MAX_EXCESS:.0%} never passes. "
            + _how_to_decide(found.excess, allowed, found.chances)
        )
    else:
        status, message = Status.PASS, f"{message}."
    return Check(
        gate=gate,
        subject=subject,
        status=status,
        message=message,
        measured=found.excess,
        limit=allowed,
        frames=() if status == Status.PASS else found.worst,
    )
