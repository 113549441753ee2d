"""95% intervals of any metrics, from drawing patients with replacement."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..core.volume import Array

Interval = tuple[float, float]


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
