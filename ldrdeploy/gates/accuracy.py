"""The accuracy gates."""

from ldrdeploy.gates.limits import Limits
from ldrdeploy.gates.records import Accuracy, Mistakes
from ldrdeploy.gates.verdict import Check, Interval, Status, Verdict

MIN_FRAMES = 30
"""Fewer frames can fail a model, but say too little about rare misses to pass one."""

_MISTAKES = {
    "presence": "is wrong about whether there is a document",
    "class": "gives the wrong class",
    "corner-order": "returns corners in another order than the float model",
}
_MEND = " Calibrate on frames more like these, or keep layers in float with --precision."
_MORE = "Add frames from more clips."


def gate_float(record: Accuracy, limits: Limits) -> Verdict:
    """The float model's floor, and whether there are frames enough for any verdict."""
    enough = record.frames >= MIN_FRAMES and record.clips > 1
    message = f"There are {record.frames} frames of {record.clips} clips to gate on"
    message += "." if enough else f"; a pass takes {MIN_FRAMES} frames, of more than one clip."
    status = Status.PASS if enough else Status.UNDECIDED
    checks = [Check(gate="frames", subject="data", status=status, message=message)]
    if not record.labelled:
        caveat = (
            "There are no labels: the float model's own output served as truth, so its accuracy, "
            "preprocessing and corner order were not checked."
        )
        return Verdict(checks=tuple(checks), caveats=(caveat,))
    status = record.jaccard.at_least(limits.min_jaccard)
    ending = {
        Status.PASS: "above the floor of {}.",
        Status.FAIL: "below the floor of {}, so no artifact of it is fit to ship.",
        Status.UNDECIDED: "which may lie on either side of the floor of {}. " + _MORE,
    }[status].format(limits.min_jaccard)
    floor = Check(
        gate="min-jaccard",
        subject=record.subject,
        status=status,
        message=f"The float model's {record.metric} is {record.jaccard:.4f}, {ending}",
        measured=record.jaccard,
        limit=limits.min_jaccard,
    )
    return Verdict(checks=(*checks, floor))


def gate_artifact(record: Accuracy, limits: Limits) -> Verdict:
    """An artifact against the float model: its drop, and the failures that a mean can hide."""
    subject = record.subject
    checks = [
        _loss("max-drop", subject, "the float model", record.drop, limits.max_drop),
        *(_mistakes(gate, subject, found, limits) for gate, found in record.mistakes.items()),
        Check(
            gate="finite",
            subject=subject,
            status=Status.FAIL if record.not_finite else Status.PASS,
            message=f"It returns NaN or infinity on {record.not_finite} frames.",
        ),
    ]
    caveats = [
        f"{subject} loses {row.drop:.4f} on the class {row.name!r}; --max-drop bounds only the "
        "mean over all classes."
        for row in record.classes
        if row.drop.at_most(limits.max_drop) == Status.FAIL and checks[0].status == Status.PASS
    ]
    if record.provenance in ("simulated", "emulated"):
        caveats.append(f"The accuracy of {subject} is {record.provenance} ({record.engine}).")
    return Verdict(checks=tuple(checks), caveats=tuple(caveats))


def gate_regression(subject: str, loss: Interval, limits: Limits) -> Verdict:
    """`loss` is against the baseline release's artifact, on the same frames."""
    check = _loss("max-regression", subject, "the baseline", loss, limits.max_regression)
    return Verdict(checks=(check,))


def _loss(gate: str, subject: str, other: str, loss: Interval, limit: float) -> Check:
    status = loss.at_most(limit)
    ending = {
        Status.PASS: "within the limit of {}.",
        Status.FAIL: "over the limit of {}." + (_MEND if gate == "max-drop" else ""),
        Status.UNDECIDED: "which may lie on either side of the limit of {}. " + _MORE,
    }[status].format(limit)
    message = f"It loses {loss:.4f} against {other}, {ending}"
    return Check(
        gate=gate, subject=subject, status=status, message=message, measured=loss, limit=limit
    )


def _mistakes(gate: str, subject: str, found: Mistakes, limits: Limits) -> Check:
    # Where the float model is the truth, every close call that falls the other way counts against
    # the artifact, so that some are allowed.
    allowed = 0.0 if found.labelled else limits.max_drop
    failed = found.excess.at_most(allowed) == Status.FAIL
    message = f"It {_MISTAKES[gate]} on {found.frames} frames"
    if found.labelled or found.float_frames:
        message += f", and the float model on {found.float_frames}"
    if failed:
        among = f" in the class {found.among!r}" if found.among else ""
        message += f": significantly more{among}"
    return Check(
        gate=gate,
        subject=subject,
        status=Status.FAIL if failed else Status.PASS,
        message=f"{message}.",
        measured=found.excess,
        limit=allowed,
    )
