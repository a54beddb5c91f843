"""Checks, and the verdict that they add up to."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from pydantic import BaseModel, computed_field


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    UNGATED = "ungated"
    """Of a verdict only: nothing went wrong, but nothing was held to a limit either."""

    @property
    def exit_status(self) -> int:
        return {Status.FAIL: 1, Status.UNDECIDED: 3}.get(self, 0)

    @property
    def word(self) -> str:
        return {Status.PASS: "PASSED", Status.FAIL: "FAILED"}.get(self, self.name)


def worst(statuses: Iterable[Status]) -> Status:
    """The worst status, with a failure worse than undecided. An empty list is undecided."""
    found = set(statuses)
    if Status.FAIL in found:
        return Status.FAIL
    return Status.PASS if found == {Status.PASS} else Status.UNDECIDED


class Interval(BaseModel, frozen=True):
    """An estimate. It has no bounds where the sample is too small to give any."""

    value: float
    low: float | None = None
    high: float | None = None

    def at_most(self, limit: float) -> Status:
        if self.low is not None and self.low > limit:
            return Status.FAIL
        return Status.PASS if self.high is not None and self.high <= limit else Status.UNDECIDED

    def at_least(self, limit: float) -> Status:
        if self.high is not None and self.high < limit:
            return Status.FAIL
        return Status.PASS if self.low is not None and self.low >= limit else Status.UNDECIDED

    def within(self, floor: float, ceiling: float) -> "Interval":
        """This interval, cut down to the range of values that the quantity can take."""
        if self.low is None or self.high is None:
            return self
        return Interval(value=self.value, low=max(self.low, floor), high=min(self.high, ceiling))

    def __format__(self, spec: str) -> str:
        if self.low is None or self.high is None:
            return f"{self.value:{spec}} [no interval]"
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


Quad = tuple[tuple[float, float], ...]


class FrameScore(BaseModel, frozen=True):
    """One frame, with what is needed to draw it without its photo."""

    name: str
    size: tuple[int, int]
    jaccard: float
    drop: float
    """The score lost against the float model or, behind a regression, against the baseline."""
    truth: Quad | None
    """In fractions of the frame, like `predicted` and `compared`."""
    predicted: Quad | None
    compared: Quad | None = None
    """The corners of the model that `drop` is measured against."""
    remark: str = ""
    """What went wrong, where the corners do not show it: "class 2, not 1"."""


class Requirement(NamedTuple):
    """A check that the request calls for, whether or not any evidence for it comes back."""

    gate: str
    subject: str


class Check(BaseModel, frozen=True):
    gate: str
    """What was checked, by its flag where it has one: "max-drop", "corner-order"."""
    subject: str
    """What it was checked on: "float", "android/int8", "android/int8 on adb:SERIAL"."""
    status: Status
    message: str
    """One sentence that stands alone; for a failure, with what to do about it."""
    measured: Interval | None = None
    limit: float | None = None
    frames: tuple[FrameScore, ...] = ()
    """For a check that did not pass, the frames that count most against it."""


class Verdict(BaseModel, frozen=True):
    checks: tuple[Check, ...] = ()
    caveats: tuple[str, ...] = ()
    """What was simulated, not measured or not checked, a sentence each."""
    gated: bool = True
    """False where the request held nothing to a limit, so that the verdict cannot be a pass."""

    @classmethod
    def of(cls, gate: str, subject: str, status: Status, message: str) -> "Verdict":
        """A verdict of one check that has no figure."""
        return cls(checks=(Check(gate=gate, subject=subject, status=status, message=message),))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        status = worst(check.status for check in self.checks)
        return Status.UNGATED if status == Status.PASS and not self.gated else status

    def requiring(self, required: Iterable[Requirement], cause: str = "") -> "Verdict":
        """This verdict, with an undecided check for each of `required` that has no evidence."""
        made = {(check.gate, check.subject) for check in self.checks}
        message = f"It could not be measured: {cause or 'no evidence for it came back'}."
        missing = (
            Verdict.of(*one, Status.UNDECIDED, message) for one in required if one not in made
        )
        return sum(missing, self)

    @property
    def problems(self) -> list[Check]:
        """The checks that did not pass, failures first."""
        problems = [check for check in self.checks if check.status != Status.PASS]
        return sorted(problems, key=lambda check: check.status != Status.FAIL)

    def __add__(self, other: "Verdict") -> "Verdict":
        return Verdict(
            checks=tuple(dict.fromkeys(self.checks + other.checks)),
            caveats=tuple(dict.fromkeys(self.caveats + other.caveats)),
            gated=self.gated and other.gated,
        )
