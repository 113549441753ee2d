"""The change in each figure between two models, on the same patients."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ..core.comparison import Change
from ..core.volume import Array

Measure = Callable[[Array], dict[str, float]]
"""The figures of some scans or examples, given by their indices."""

_DRAWS = 1000
NONE_LEFT = (
    "Every patient of this data trained the old or the new model, so none can compare them. "
    "Train with --fold, or finish further cases."
)


def changes(patients: Sequence[str], old: Measure, new: Measure) -> tuple[Change, ...]:
    """`patients` has one entry for each scan or example."""
    groups = [np.flatnonzero(np.array(patients) == one) for one in dict.fromkeys(patients)]
    gains = defaultdict(list)
    for pick in np.random.default_rng(0).integers(len(groups), size=(_DRAWS, len(groups))):
        drawn = np.concatenate([groups[number] for number in pick])
        before = old(drawn)
        for name, value in new(drawn).items():
            if np.isfinite(value - before[name]):
                gains[name].append(value - before[name])

    def interval(values: list[float]) -> tuple[float, float] | None:
        if not values or len(groups) < 2:
            return None
        return float(np.quantile(values, 0.025)), float(np.quantile(values, 0.975))

    sides = [
        {name: float(v) if np.isfinite(v) else None for name, v in measure(everyone).items()}
        for measure in (old, new)
        for everyone in [np.arange(len(patients))]
    ]
    return tuple(Change(n, sides[0][n], sides[1][n], interval(gains[n])) for n in sides[0])
