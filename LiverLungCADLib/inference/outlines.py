"""Lesions from the mask head's map, scored together with the boxes that lie on them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from ..core.volume import Array
from .tracks import Candidate, circumscribed, in_plane_iou

_OUTLINE = 0.2
_FEWEST_VOXELS = 6
_NECKS_MM = (2.5, 3.5, 5, 7, 10, 14)
_NECK_SHARE = 0.5
# The score is a logistic of the map's peak and the boxes' support, set in cross-validation.
_PEAK_WEIGHT, _BOX_WEIGHT, _BIAS = 0.6, 0.5, -3.3


@dataclass(frozen=True)
class _Outline:
    region: tuple[slice, ...]
    inside: Array


def outlined_lesions(
    probability: Array, spacing: Array, boxes: Array, scores: Array
) -> list[Candidate]:
    """`spacing` is along z, y and x; `boxes` and `scores` are those of single slices."""
    candidates = []
    for whole in _groups(probability > _OUTLINE):
        for outline in _split_at_necks(whole, spacing):
            if outline.inside.sum() >= _FEWEST_VOXELS:
                sections = _sections(outline)
                peak = logit(np.clip(probability[outline.region][outline.inside].max(), 0, 0.99999))
                support = _support(sections, boxes, scores)
                score = expit(_PEAK_WEIGHT * peak + _BOX_WEIGHT * support + _BIAS)
                candidates.append(Candidate(circumscribed(sections), float(score)))
    return candidates


def _groups(inside: Array) -> list[_Outline]:
    return list(_numbered(ndimage.label(inside)[0], (0, 0, 0)))


def _numbered(numbers: Array, start: tuple[int, ...]) -> Iterator[_Outline]:
    for number, region in enumerate(ndimage.find_objects(numbers), 1):
        moved = (slice(r.start + s, r.stop + s) for r, s in zip(region, start, strict=True))
        yield _Outline(tuple(moved), numbers[region] == number)


def _split_at_necks(outline: _Outline, spacing: Array) -> list[_Outline]:
    """Two lesions that touch are joined by a neck much thinner than either. A lobed mass is not."""
    if (outline.inside.shape * spacing).max() < 4 * _NECKS_MM[0] / _NECK_SHARE:
        return [outline]
    solid = ndimage.binary_fill_holes(outline.inside, ndimage.generate_binary_structure(2, 1)[None])
    depth = ndimage.distance_transform_edt(np.pad(solid, 1), spacing)[1:-1, 1:-1, 1:-1]
    for neck in (neck for neck in _NECKS_MM if neck < _NECK_SHARE * depth.max()):
        parts, _ = ndimage.label(depth > neck)
        thick = np.unique(parts[depth * _NECK_SHARE >= neck])
        if len(thick) > 1:
            nearest = ndimage.distance_transform_edt(~np.isin(parts, thick), spacing, False, True)
            numbers = (np.searchsorted(thick, parts[tuple(nearest)]) + 1) * outline.inside
            pieces = _numbered(numbers, tuple(axis.start for axis in outline.region))
            return [part for piece in pieces for part in _split_at_necks(piece, spacing)]
    return [outline]


def _sections(outline: _Outline) -> Array:
    """The outline's box on each of its slices."""
    start = [axis.start for axis in outline.region]
    by_slice = outline.inside * np.arange(1, len(outline.inside) + 1)[:, None, None]
    regions = filter(None, ndimage.find_objects(by_slice))
    edges = [[axis.start for axis in one] + [axis.stop for axis in one] for one in regions]
    return np.asarray(np.array(edges) + start * 2)


def _support(sections: Array, boxes: Array, scores: Array) -> float:
    """The mean score of the best boxes on the two slices where they agree most with the outline."""
    best = []
    for section in sections:
        here = boxes[:, 0] == section[0]
        best.append(
            (scores[here] * (in_plane_iou(section, boxes[here]) / 0.4).clip(0, 1)).max(initial=0)
        )
    return float(np.mean(sorted(best)[-2:]))
