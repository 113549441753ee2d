"""Searching every phase of a case, and making one proposal of each lesion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.cuboid import Cuboid
from ..core.finding import Proposal
from ..core.matching import ACROSS_PHASES
from ..core.phase import EARLY_PHASES, PHASES
from ..core.volume import Volume
from .classify import View
from .model_set import ModelSet
from .propose import LOWEST_KEPT_SCORE, is_part, propose

_BRIGHTER_HU, _WIDEST_VEIN_MM = 15, 35
_JUST_BELOW = 0.9
_SCANNED_SHARE = 0.8
_WHOLE_IOU = 0.4


@dataclass(frozen=True)
class PhaseDetection:
    """A proposal, and the volume that it was made in."""

    proposal: Proposal
    scan: int
    """The place of its volume in the case; the reference is 0."""
    trust: float = 1.0
    """The share of its score that it keeps if no other phase shows it."""

    @property
    def score(self) -> float:
        """The proposal's score, times the trust in its phase."""
        return round(self.proposal.score * self.trust, 4)


def search_phases(
    scans: Sequence[tuple[View, Volume]],
    models: ModelSet,
    threshold: float,
    report: Callable[[float], None] = lambda _: None,
) -> list[Proposal]:
    """Best score first. `scans` are aligned volumes with their organs, and the reference first."""
    views = [view for view, _ in scans]
    doubt = _JUST_BELOW * models.detectors_for(views[0].phase)[0].card.threshold
    detections = []
    for number, (view, organ) in enumerate(scans):

        def step(done: float, number: int = number) -> None:
            report((number + done) / len(scans))

        detections += [
            PhaseDetection(proposal, number, doubt if needs_support(proposal, view, views) else 1)
            for proposal in propose(view, organ, models, step)
            if proposal.score >= min(threshold, LOWEST_KEPT_SCORE)
        ]
    return fuse_phases(detections, threshold)


def needs_support(proposal: Proposal, view: View, views: Sequence[View]) -> bool:
    """Unfilled veins look like dark lesions, so a later phase that scanned the place must agree.

    What is bright, or wider than any vein, may show in one phase alone.
    """
    cuboid = proposal.cuboid
    if min(cuboid.size) > _WIDEST_VEIN_MM:
        return False
    if view.phase not in EARLY_PHASES or not any(
        other.phase not in EARLY_PHASES
        and cuboid.share_inside(other.volume.bounds) >= _SCANNED_SHARE
        for other in views
    ):
        return False
    middle = view.volume.cropped(Cuboid.centred(cuboid.centre, np.multiply(cuboid.size, 0.6)))
    return bool(np.median(middle.voxels) <= (view.organ_hu or 0) + _BRIGHTER_HU)


def fuse_phases(detections: Sequence[PhaseDetection], threshold: float) -> list[Proposal]:
    """A lesion keeps its best score, and the cuboid of the first volume that shows all of it."""

    def order(detection: PhaseDetection) -> tuple[bool, float]:
        """The largest of the sure ones lead, so that a mass gathers its pieces."""
        is_sure = detection.score >= threshold
        return not is_sure, -(detection.proposal.cuboid.volume_mm3 if is_sure else detection.score)

    lesions: list[list[PhaseDetection]] = []
    for detection in sorted(detections, key=order):
        # Two proposals of one phase are two lesions, however close they lie.
        others = [lesion for lesion in lesions if lesion[0].scan != detection.scan]
        nearest = max(others, key=lambda lesion: _likeness(detection, lesion), default=None)
        if nearest is not None and _likeness(detection, nearest):
            nearest.append(detection)
        else:
            lesions.append([detection])
    return sorted(
        (_fused(lesion, threshold) for lesion in lesions), key=lambda proposal: -proposal.score
    )


def _likeness(detection: PhaseDetection, lesion: list[PhaseDetection]) -> float:
    new, known = detection.proposal, lesion[0].proposal
    return new.cuboid.iou(known.cuboid) if is_part(new, known, ACROSS_PHASES) else 0.0


def _fused(lesion: list[PhaseDetection], threshold: float) -> Proposal:
    proposals = [detection.proposal for detection in lesion]
    sure = [proposal for proposal in proposals if proposal.score >= threshold] or proposals
    seen = tuple(phase for phase in PHASES if any(phase in proposal.phases for proposal in sure))
    whole = (
        detection
        for detection in lesion
        if detection.proposal in sure
        and detection.proposal.cuboid.iou(proposals[0].cuboid) >= _WHOLE_IOU
    )
    first = min(whole, key=lambda detection: detection.scan, default=lesion[0]).proposal
    return replace(first, score=max(detection.score for detection in lesion), phases=seen)
