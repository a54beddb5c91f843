"""The size gate."""

from ldrdeploy.records.limits import Limits
from ldrdeploy.records.verdict import Check, Interval, Status, Verdict


def gate_size(target: str, size: int, baseline_size: int | None, limits: Limits) -> Verdict:
    """Sizes are the bytes of all of a target's files. A target that is new has not grown."""
    if not baseline_size:
        return Verdict(caveats=(f"The baseline has no {target} artifact to compare sizes with.",))
    growth, limit = (size - baseline_size) / baseline_size, limits.max_size_growth
    status = Status.FAIL if growth > limit else Status.PASS
    message = (
        f"It takes {size:,} bytes, {growth:+.1%} against the baseline, "
        f"{'over' if status == Status.FAIL else 'within'} the limit of {100 * limit:g}%."
    )
    measured = Interval(value=growth, low=growth, high=growth)
    check = Check(
        gate="max-size-growth",
        subject=target,
        status=status,
        message=message,
        measured=measured,
        limit=limit,
    )
    return Verdict(checks=(check,))
