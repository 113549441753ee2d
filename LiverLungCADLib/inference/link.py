"""From a detector's boxes and outlines to one cuboid and one score for each lesion."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.volume import Array
from .scan import Evidence
from .tracks import Candidate, follow_boxes

_OUTLINE = 0.15
_FEWEST_VOXELS = 6


def link_lesions(evidence: Evidence) -> list[tuple[Cuboid, float]]:
    """Best score first."""
    centres = ((evidence.boxes[:, :3] + evidence.boxes[:, 3:]) / 2).astype(int)
    inside = evidence.search[tuple(np.minimum(centres, np.array(evidence.search.shape) - 1).T)]
    inside &= (evidence.boxes[:, 3:] - evidence.boxes[:, :3]).min(axis=1, initial=1) > 0.1
    boxes, scores = evidence.boxes[inside], evidence.scores[inside]
    if evidence.lesion_map is not None:
        candidates = list(_outlined(evidence.lesion_map * evidence.search, boxes, scores))
    elif evidence.by_slice:
        candidates = follow_boxes(boxes, scores)
    else:
        candidates = [
            Candidate(box, float(score)) for box, score in zip(boxes, scores, strict=True)
        ]
    return [
        (evidence.grid.cuboid_between(one.edges[2::-1], one.edges[:2:-1]), one.score)
        for one in sorted(candidates, key=lambda one: -one.score)
    ]


def _outlined(probability: Array, boxes: Array, scores: Array) -> Iterator[Candidate]:
    parts, _ = ndimage.label(probability > _OUTLINE)
    for number, region in enumerate(ndimage.find_objects(parts), 1):
        inside = parts[region] == number
        if inside.sum() >= _FEWEST_VOXELS:
            edges = np.array([axis.start for axis in region] + [axis.stop for axis in region])
            yield Candidate(edges, float(probability[region][inside].max()) ** 8)
