"""One proposal for each lesion, from those of several phases."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.finding import Proposal
from ..core.phase import PHASES

_SAME_LESION_IOU = 0.1
_PART_OF_SHARE = 0.7


def fuse_phases(by_phase: Sequence[Sequence[Proposal]], threshold: float) -> list[Proposal]:
    """`by_phase` has the most trusted phase first; all cuboids are in one frame.

    A lesion keeps its best score, and the cuboid from the first phase that is sure of it.
    """
    waiting = [(place, one) for place, proposals in enumerate(by_phase) for one in proposals]
    waiting.sort(key=lambda item: (item[1].score < threshold, item[0], -item[1].score))
    lesions: list[tuple[int, list[Proposal]]] = []
    for place, proposal in waiting:
        # Two proposals of one phase are two lesions, however close they lie.
        others = [views for first_place, views in lesions if first_place != place]
        nearest = max(others, key=lambda views: _likeness(proposal, views[0]), default=None)
        if nearest is not None and _likeness(proposal, nearest[0]):
            nearest.append(proposal)
        else:
            lesions.append((place, [proposal]))
    return sorted((_fused(views, threshold) for _, views in lesions), key=lambda one: -one.score)


def _likeness(proposal: Proposal, lesion: Proposal) -> float:
    iou = proposal.cuboid.iou(lesion.cuboid)
    is_part = proposal.cuboid.share_inside(lesion.cuboid) >= _PART_OF_SHARE
    return iou if iou >= _SAME_LESION_IOU or is_part else 0.0


def _fused(views: list[Proposal], threshold: float) -> Proposal:
    sure = [view for view in views if view.score >= threshold] or views
    seen = tuple(phase for phase in PHASES if any(phase in view.phases for view in sure))
    return replace(views[0], score=max(view.score for view in views), phases=seen)
