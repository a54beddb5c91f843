"""Whether a stored release counts as passed today."""

from collections.abc import Iterator

from ldrdeploy.gates.accuracy import MAX_EXCESS, MIN_FRAMES
from ldrdeploy.records.accuracy import FLOAT, NO_DOCUMENT, Accuracy
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.verdict import Status, Verdict


def standing(manifest: Manifest) -> Verdict:
    """The release's own verdict.

    Format 1 was judged by rules that could pass wrongly. Its pass stands, unless the figures that
    it stored show that it may be one of those cases.
    """
    verdict = manifest.verdict
    if manifest.format > 1 or not manifest.passed:
        return verdict
    for subject, doubt in _doubts(manifest):
        message = f"ldrdeploy 0.1 passed it, but {doubt}. Release it again."
        verdict += Verdict.of("earlier-rules", subject, Status.UNDECIDED, message)
    caveat = "ldrdeploy 0.1 gated this release, and did not look for repeats among its frames."
    return verdict + Verdict(caveats=(caveat,))


def _doubts(manifest: Manifest) -> Iterator[tuple[str, str]]:
    limits = manifest.limits
    if manifest.resize != "bilinear":
        for target in sorted({"ios", "openvino"}.intersection(manifest.targets)):
            yield target, f"it was gated with --resize {manifest.resize} and resizes bilinearly"
    for record in manifest.accuracy:
        documents, score, drop = _on_documents(record)
        if record.subject == FLOAT and documents < MIN_FRAMES:
            yield FLOAT, f"only {documents} of its frames have a document"
        elif record.subject == FLOAT and record.labelled and score < limits.min_jaccard:
            yield FLOAT, f"it scores {score:.4f} on the frames that have a document"
        elif drop > limits.max_drop:
            yield record.subject, f"it loses {drop:.4f} on the frames that have a document"
        for gate, found in record.mistakes.items():
            if (excess := found.frames - found.float_frames) > MAX_EXCESS * max(documents, 1):
                yield record.subject, f"it errs in {gate} on {excess} more frames than float"


def _on_documents(record: Accuracy) -> tuple[int, float, float]:
    """The count, mean score and mean drop of the frames with a document, from the class rows."""
    rows = [row for row in record.classes if row.name != NO_DOCUMENT]
    if not rows:
        return record.frames, record.jaccard.value, record.drop.value
    count = sum(row.frames for row in rows)
    score = sum(row.jaccard * row.frames for row in rows) / count
    return count, score, sum(row.drop.value * row.frames for row in rows) / count
