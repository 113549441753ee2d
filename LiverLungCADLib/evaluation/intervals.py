"""The change in each figure between two models, on the same patients."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..core.volume import Array
from ..registry.comparison import MetricChange

Interval = tuple[float, float]

Measure = Callable[[Array], dict[str, float]]
"""The metrics of some scans or examples, given by their indices."""

_DRAWS = 1000
NONE_LEFT = (
    "Every patient of this data trained the old or the new model, so none can compare them. "
    "Hold a fold out of training, or finish further cases."
)


def intervals_95(
    patients: Sequence[str], measure: Callable[[list[Array]], Mapping[str, float]], draws: int
) -> dict[str, Interval]:
    """`patients` has an entry for each scan or example; `measure` gets each drawn one's indices.

    A figure that no draw could give is left out.
    """
    names, numbers = np.unique(patients, return_inverse=True)
    groups = [np.flatnonzero(numbers == number) for number in range(len(names))]
    samples = defaultdict(list)
    for pick in np.random.default_rng(0).integers(len(groups), size=(draws, len(groups))):
        for name, value in measure([groups[number] for number in pick]).items():
            if np.isfinite(value):
                samples[name].append(value)
    return {
        name: (float(np.quantile(values, 0.025)), float(np.quantile(values, 0.975)))
        for name, values in samples.items()
    }


def changes(patients: Sequence[str], old: Measure, new: Measure) -> tuple[MetricChange, ...]:
    """`patients` has one entry for each scan or example."""

    def gains(drawn: list[Array]) -> dict[str, float]:
        before, after = (measure(np.concatenate(drawn)) for measure in (old, new))
        return {name: after[name] - before[name] for name in before}

    intervals = intervals_95(patients, gains, _DRAWS) if len(set(patients)) > 1 else {}
    before, after = (
        {name: float(v) if np.isfinite(v) else None for name, v in metrics.items()}
        for metrics in (measure(np.arange(len(patients))) for measure in (old, new))
    )
    return tuple(
        MetricChange(name, before[name], after[name], intervals.get(name)) for name in before
    )
