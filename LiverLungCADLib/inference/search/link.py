"""From a detector's boxes and outlines to one cuboid and one score for each lesion."""

from dataclasses import replace

import numpy as np

from ...core.cuboid import Cuboid
from ...core.volume import Array
from .evidence import Evidence
from .outlines import find_outlines, outlines_around_peaks
from .scoring import score_outline
from .tracks import Candidate, circumscribed, follow_boxes

# Where the mask head outlines nothing, boxes alone are seldom right.
_UNOUTLINED_SHARE = 0.1
_LEAST_IN_ORGAN = 0.05


def link_lesions(evidence: Evidence) -> list[tuple[Cuboid, float]]:
    """Best score first."""
    boxes, search = evidence.boxes, evidence.search
    centres = np.minimum((boxes[:, :3] + boxes[:, 3:]) // 2, np.array(search.shape) - 1).astype(int)
    usable = search[tuple(centres.T)] & (boxes[:, 3:] - boxes[:, :3] > 0.1).all(axis=1)
    boxes, scores = boxes[usable], evidence.scores[usable]
    if evidence.lesion_map is not None and not evidence.by_slice:
        candidates = _outlined_in_3d(evidence.lesion_map, search, evidence.grid.spacing[::-1])
    elif not evidence.by_slice:
        candidates = list(map(Candidate, boxes, scores.tolist()))
    elif evidence.lesion_map is None:
        candidates = follow_boxes(boxes, scores)
    else:
        spacing = evidence.grid.spacing[::-1]
        candidates = [
            Candidate(circumscribed(outline.sections), score_outline(outline, evidence))
            for outline in find_outlines(evidence.lesion_map * search, spacing)
        ]
        alone = scores >= 0.3
        for candidate in candidates:
            alone &= (
                (boxes[:, 3:] <= candidate.edges[:3]) | (boxes[:, :3] >= candidate.edges[3:])
            ).any(axis=1)
        tracks = follow_boxes(boxes[alone], scores[alone])
        candidates += [replace(track, score=_UNOUTLINED_SHARE * track.score) for track in tracks]
    return [
        (
            evidence.grid.cuboid_between(candidate.edges[2::-1], candidate.edges[:2:-1]),
            candidate.score,
        )
        for candidate in sorted(candidates, key=lambda candidate: -candidate.score)
    ]


def _outlined_in_3d(probability: Array, search: Array, spacing: Array) -> list[Candidate]:
    """A lesion that reaches into the organ counts whole, since a mass displaces its outline."""
    candidates = []
    for outline in outlines_around_peaks(probability, spacing):
        values = probability[outline.region][outline.inside]
        if search[outline.region][outline.inside].mean() >= _LEAST_IN_ORGAN:
            edges = [axis.start for axis in outline.region] + [axis.stop for axis in outline.region]
            candidates.append(Candidate(np.array(edges), float(values.max())))
    return candidates
