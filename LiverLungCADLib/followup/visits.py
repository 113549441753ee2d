"""One organ's studies as RECIST sees them: earlier ones and this one alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..core.comparison import EarlierLesion
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from .history import lesions_to_keep


@dataclass(frozen=True)
class Visit:
    """One organ in one study."""

    scan: str
    lesions: Sequence[EarlierLesion]
    finished: bool
    phase: Phase | None = None
    slice_mm: float = 0

    def of(self, numbers: Collection[int]) -> list[EarlierLesion]:
        """The lesions that have any of these numbers."""
        return [lesion for lesion in self.lesions if not set(numbers).isdisjoint(lesion.numbers)]

    def obstacles(self, targets: Collection[int]) -> dict[int, str]:
        """For each target that has no size here, the reason."""
        reasons = {}
        for number in targets:
            pieces = self.of([number])
            presences = {piece.presence for piece in pieces}
            if "not covered" in presences:
                reasons[number] = "lies beyond the scan"
            elif "unreviewed" in presences:
                reasons[number] = "is not accepted yet"
            elif "not marked" in presences:
                reasons[number] = "is neither marked nor called gone"
            elif len(pieces) > 1 and not set(targets).issuperset(pieces[0].numbers):
                reasons[number] = "merged with a non-target lesion and split again, so pick both"
        return reasons


def visits_of(labels: Labels, organ: OrganName) -> list[Visit]:
    """The earliest first, and this study last."""
    its, reference = labels.of(organ), labels.volumes[0]
    lesions = lesions_to_keep(its, organ, reference.identity)
    now = Visit(reference.identity.short, lesions, its.is_vouched_for, slice_mm=reference.slice_mm)
    if (comparison := its.comparison) is None:
        return [now]
    earlier = (
        Visit(study.scan.short, study.lesions, study.finished, study.phase, study.slice_mm)
        for study in comparison.studies
    )
    return [*earlier, replace(now, phase=comparison.phase, slice_mm=comparison.slice_mm)]
