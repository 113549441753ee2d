"""One proposal for each lesion, from those of several phases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.finding import Proposal
from ..core.matching import ACROSS_PHASES
from ..core.phase import PHASES


@dataclass(frozen=True)
class PhaseDetection:
    proposal: Proposal
    scan: int
    """The place of its volume in the case; the reference is 0."""
    trust: float = 1.0
    """The share of its score that it keeps if no other phase shows it."""

    @property
    def score(self) -> float:
        return round(self.proposal.score * self.trust, 4)


def fuse_phases(detections: Sequence[PhaseDetection], threshold: float) -> list[Proposal]:
    """A lesion keeps its best score, and the cuboid from the first volume that is sure of it."""
    lesions: list[list[PhaseDetection]] = []
    for detection in sorted(
        detections,
        key=lambda detection: (detection.score < threshold, detection.scan, -detection.score),
    ):
        # Two proposals of one phase are two lesions, however close they lie.
        others = [lesion for lesion in lesions if lesion[0].scan != detection.scan]
        nearest = max(others, key=lambda lesion: _likeness(detection, lesion[0]), default=None)
        if nearest is not None and _likeness(detection, nearest[0]):
            nearest.append(detection)
        else:
            lesions.append([detection])
    return sorted(
        (_fused(lesion, threshold) for lesion in lesions), key=lambda proposal: -proposal.score
    )


def _likeness(detection: PhaseDetection, lesion: PhaseDetection) -> float:
    cuboid, known = detection.proposal.cuboid, lesion.proposal.cuboid
    return cuboid.iou(known) if ACROSS_PHASES.covers(known, cuboid) else 0.0


def _fused(lesion: list[PhaseDetection], threshold: float) -> Proposal:
    proposals = [detection.proposal for detection in lesion]
    sure = [proposal for proposal in proposals if proposal.score >= threshold] or proposals
    seen = tuple(phase for phase in PHASES if any(phase in proposal.phases for proposal in sure))
    return replace(proposals[0], score=max(detection.score for detection in lesion), phases=seen)
