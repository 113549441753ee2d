"""The change in each figure between two models, on the same patients."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.comparison import Change
from ..core.volume import Array
from .intervals import intervals_95

Measure = Callable[[Array], dict[str, float]]
"""The figures of some scans or examples, given by their indices."""

_DRAWS = 1000
NONE_LEFT = (
    "Every patient of this data trained the old or the new model, so none can compare them. "
    "Train with --fold, or finish further cases."
)


def changes(patients: Sequence[str], old: Measure, new: Measure) -> tuple[Change, ...]:
    """`patients` has one entry for each scan or example."""

    def gains(drawn: list[Array]) -> dict[str, float]:
        before, after = (measure(np.concatenate(drawn)) for measure in (old, new))
        return {name: after[name] - before[name] for name in before}

    intervals = intervals_95(patients, gains, _DRAWS) if len(set(patients)) > 1 else {}
    before, after = (
        {name: float(v) if np.isfinite(v) else None for name, v in figures.items()}
        for figures in (measure(np.arange(len(patients))) for measure in (old, new))
    )
    return tuple(Change(name, before[name], after[name], intervals.get(name)) for name in before)
