"""Checks, and the verdict that they add up to."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import BaseModel, computed_field


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"

    @property
    def exit_status(self) -> int:
        return {Status.PASS: 0, Status.FAIL: 1, Status.UNDECIDED: 3}[self]

    @property
    def word(self) -> str:
        return {Status.PASS: "PASSED", Status.FAIL: "FAILED", Status.UNDECIDED: "UNDECIDED"}[self]


def worst(statuses: Iterable[Status]) -> Status:
    """A failure outranks undecided, and where nothing was checked nothing passes."""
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
        """Without the parts that the quantity cannot reach."""
        if self.low is None or self.high is None:
            return self
        return Interval(value=self.value, low=max(self.low, floor), high=min(self.high, ceiling))

    def __format__(self, spec: str) -> str:
        if self.low is None or self.high is None:
            return f"{self.value:{spec}} [no interval]"
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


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


class Verdict(BaseModel, frozen=True):
    checks: tuple[Check, ...] = ()
    caveats: tuple[str, ...] = ()
    """What was simulated, not measured or not checked, a sentence each."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        return worst(check.status for check in self.checks)

    @property
    def problems(self) -> list[Check]:
        """The checks that did not pass, failures first."""
        problems = [check for check in self.checks if check.status != Status.PASS]
        return sorted(problems, key=lambda check: check.status != Status.FAIL)

    def __add__(self, other: "Verdict") -> "Verdict":
        return Verdict(
            checks=tuple(dict.fromkeys(self.checks + other.checks)),
            caveats=tuple(dict.fromkeys(self.caveats + other.caveats)),
        )
