"""Old models against new ones, and how much the difference can be trusted."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["better", "worse", "unclear", "too few patients"]
FEWEST_PATIENTS = 10
"""With lesions. On fewer, intervals from drawing patients are far too narrow."""
COMPARISON_VERSION = 1


@dataclass(frozen=True)
class MetricChange:
    """One figure. A value is None where there was nothing to divide by."""

    metric: str
    old: float | None
    new: float | None
    interval: tuple[float, float] | None
    """95%, of new minus old, from drawing the same patients for both."""

    @property
    def cells(self) -> list[str]:
        """The figure, old, new, and their difference with its interval."""
        values = ["none" if value is None else f"{value:.2f}" for value in (self.old, self.new)]
        gain = "" if self.old is None or self.new is None else f"{self.new - self.old:+.2f}"
        ends = f" ({self.interval[0]:+.2f} to {self.interval[1]:+.2f})" if self.interval else ""
        return [self.metric, *values, gain + ends]


@dataclass(frozen=True)
class Comparison:
    """Two model sets' metrics on the same patients, whom neither was trained on."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    patients: int
    """Those that no model of either side was trained on. Only they count."""
    patients_with_lesions: int
    patients_left_out: int
    lesions: int
    changes: tuple[MetricChange, ...]
    """The verdict rests on the first alone, so that no figure is picked for looking good."""
    notes: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """By the 95% interval of the change in the first metric."""
        interval = self.changes[0].interval
        if self.patients_with_lesions < FEWEST_PATIENTS or interval is None:
            return "too few patients"
        return "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "unclear"

    @property
    def in_words(self) -> str:
        """The verdict as a sentence for the user."""
        metric = self.changes[0].metric.lower()
        if self.verdict == "too few patients":
            return (
                f"Too few patients to tell: {self.patients_with_lesions} with lesions, and a "
                f"verdict needs {FEWEST_PATIENTS}. With so few, the intervals are too narrow."
            )
        if self.verdict == "unclear":
            return f"No clear difference: the change in {metric} could be chance."
        return f"On these {self.patients} patients the new model is {self.verdict} by {metric}."
