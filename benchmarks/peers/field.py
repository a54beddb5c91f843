"""The peers of one model, and the table of their times."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from benchmarks.timing import OURS, Contender, Times, median, ratio, table

WRONG = 0.5
"""From this relative error on, outputs hardly follow the input."""


@dataclass
class Field:
    contenders: dict[str, Contender] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each of the other configurations does not run."""

    @property
    def calls(self) -> dict[str, Callable[[], object]]:
        return {name: contender.run for name, contender in self.contenders.items()}

    def ranked(self, times: Mapping[str, Times]) -> list[str]:
        return sorted(self.contenders, key=lambda name: np.median(times[name]))

    def row(self, name: str, times: Mapping[str, Times]) -> list[str]:
        label = _label(name, self.errors[name])
        return [label, median(times[name]), ratio(times[name], times[OURS])]

    def report(self, times: Mapping[str, Times], our_error: float) -> str:
        rows = [[_label(OURS, our_error), median(times[OURS]), "", f"{our_error:.3f}"]]
        rows += [
            [*self.row(name, times), f"{self.errors[name]:.3f}"] for name in self.ranked(times)
        ]
        notes = (f"\nNot timed: {name}. {reason}\n" for name, reason in self.failures.items())
        return table(("runtime", "µs", "times ours", "output error"), rows) + "".join(notes)


def _label(name: str, error: float) -> str:
    return name if error < WRONG else f"{name} (does not match the float model)"
