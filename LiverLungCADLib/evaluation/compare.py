"""Old against new, on the patients that neither was trained on."""

from collections.abc import Sequence
from pathlib import Path

from ..core.card import ClassifierCard
from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..datasets.layouts import read_data_set
from ..datasets.scans import DataSet
from ..models.device import Device
from ..registry.activation import select_models
from ..registry.comparison import Comparison
from ..registry.roles import check_roles, joined, role_of
from ..registry.store import find_models
from .compare_classifiers import compare_classifiers
from .compare_detectors import compare_detectors
from .evaluator import organ_of


def compare(
    new: Sequence[Path],
    data: Path | DataSet,
    device: Device,
    old: Sequence[Path] = (),
    progress: Progress = silent,
) -> Comparison:
    """What `detect` runs with `old`, against the same model set with `new` activated in it.

    Give the whole workspace: a patient is known to be seen only by a scan that is in the data.
    """
    newcomers = find_models(new)
    organ = organ_of(newcomers)
    check_roles(organ, newcomers)
    before = select_models(organ, old)
    if not any(isinstance(card, ClassifierCard) for card in newcomers.values()):
        scans = read_data_set(data, organ)
        return compare_detectors((before, joined(before, newcomers)), scans, device, progress)
    if len(newcomers) > 1:
        raise InputError("Compare one classifier at a time, and apart from detectors.")
    ((folder, card),) = newcomers.items()
    for rival, other in before.items():
        if (other.task, role_of(other)) == (card.task, role_of(card)):
            return compare_classifiers((rival, folder), data, device, progress)
    raise InputError(
        f"No active model does the job of {card.name}. Name the old one, or evaluate it alone.",
        "--old MODEL",
    )
