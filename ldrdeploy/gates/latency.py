"""The latency gates. Processes disagree even when each is steady, so intervals are over processes.

Each bound errs at most once in a hundred verdicts. Sampling may stop at any of `LOOKS`, so that
risk is shared among them. One false failure among all comparisons fails a build, so the lower
bound shares it among those too; a pass takes every comparison, so the upper bound need not.
"""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np

from ldrdeploy.records.limits import Limits
from ldrdeploy.records.results import Timing
from ldrdeploy.records.verdict import Check, Interval, Status

LOOKS = (6, 8, 12, 18, 26, 40)
"""After how many processes a verdict is tried. Even numbers let each release go first as often."""
_RISK = 0.01 / len(LOOKS)
_LARGE_LAB = 64
"""Sampling goes on until a failure would still stand if merged with this many comparisons."""


def slowdown(candidate: Timing, baseline: Timing, comparisons: int) -> Interval:
    """The growth of the median, as a fraction."""
    return geometric_mean(paired_logs(candidate, baseline), _RISK / comparisons, _RISK, less=1)


def paired_logs(candidate: Timing, baseline: Timing) -> list[float]:
    """For each pair of processes, the log ratio of bursts that ran next to each other."""
    return [
        median(
            math.log(median(new) / median(old))
            for new, old in zip(ours.bursts, theirs.bursts, strict=True)
        )
        for ours, theirs in zip(candidate.processes, baseline.processes, strict=True)
    ]


def p90_ms(timing: Timing, comparisons: int) -> Interval:
    return geometric_mean(log_percentiles(timing, 90), _RISK / comparisons, _RISK)


def log_percentiles(timing: Timing, percent: int) -> list[float]:
    """The logarithm of each process's percentile, in milliseconds."""
    return [math.log(np.percentile(one.times, percent) / 1e6) for one in timing.processes]


def geometric_mean(
    logs: Sequence[float], low_risk: float, high_risk: float, less: float = 0
) -> Interval:
    """The geometric mean minus `less`. Each bound of its t interval errs with the given chance."""
    mean = float(np.mean(logs))
    if len(logs) < 2:
        return Interval(value=math.exp(mean) - less)
    from scipy.special import stdtrit

    error = np.std(logs, ddof=1) / math.sqrt(len(logs))
    below, above = stdtrit(len(logs) - 1, [low_risk, 1 - high_risk]) * error
    value, low, high = np.exp([mean, mean + below, mean + above]) - less
    return Interval(value=value, low=low, high=high)


def enough_rounds(limits: Limits, timings: Sequence[Timing]) -> bool:
    """Whether sampling may stop. `timings` are the release's, and the baseline's if it has one."""
    rounds = len(timings[0].processes)
    return rounds >= LOOKS[-1] or (rounds in LOOKS and is_decided(limits, *timings))


def is_decided(limits: Limits, candidate: Timing, baseline: Timing | None = None) -> bool:
    checks = gate_latency("", limits, _LARGE_LAB, candidate, baseline)
    statuses = {check.status for check in checks}
    return Status.FAIL in statuses or Status.UNDECIDED not in statuses


def gate_latency(
    subject: str, limits: Limits, comparisons: int, candidate: Timing, baseline: Timing | None
) -> list[Check]:
    def check(gate: str, measured: Interval, limit: float, finding: str, bound: str) -> Check:
        status = measured.at_most(limit)
        ending = {
            Status.PASS: f"within the limit of {bound}.",
            Status.FAIL: f"over the limit of {bound}.",
            Status.UNDECIDED: f"which may lie on either side of the limit of {bound}: "
            "it is too near the limit, or the device is too noisy.",
        }[status]
        message = f"{finding} over {len(candidate.processes)} processes, {ending}"
        return Check(
            gate=gate,
            subject=subject,
            status=status,
            message=message,
            measured=measured,
            limit=limit,
        )

    checks = []
    if baseline:
        growth, limit = slowdown(candidate, baseline, comparisons), limits.max_slowdown
        finding = f"Its median latency is {growth:+.1%} against the baseline's"
        checks.append(check("max-slowdown", growth, limit, finding, f"{100 * limit:g}%"))
    if (ceiling := limits.max_latency_ms) is not None:
        tail = p90_ms(candidate, comparisons)
        finding = f"Its 90th percentile is {tail:.3f} ms"
        checks.append(check("max-latency-ms", tail, ceiling, finding, f"{ceiling:g} ms"))
    return checks
