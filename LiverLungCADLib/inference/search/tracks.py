"""Following a lesion's boxes from slice to slice."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.volume import Array

_FOLLOW_IOU = 0.25
_FADED = 0.4
_WAIST = 0.5


@dataclass(frozen=True)
class Candidate:
    """A scored lesion, whose `edges` are z0, y0, x0, z1, y1, x1 in voxels."""

    edges: Array
    """z0, y0, x0, z1, y1, x1, in the voxel edges of the detector's grid."""
    score: float


def in_plane_iou(box: Array, boxes: Array) -> Array:
    """The axial IoU of one box with each of many. All are z0, y0, x0, z1, y1, x1."""
    sides = np.minimum(box[4:], boxes[:, 4:]) - np.maximum(box[1:3], boxes[:, 1:3])
    shared = sides.clip(0).prod(axis=1)
    return np.asarray(shared / (_areas(box[None]) + _areas(boxes) - shared + 1e-9))


def follow_boxes(boxes: Array, scores: Array) -> list[Candidate]:
    """From each best box that is left, go up and down while a like box lies on the next slice."""
    free = np.ones(len(boxes), bool)
    candidates = []
    for seed in np.argsort(-scores, kind="stable"):
        if not free[seed]:
            continue
        below, above = (_follow(seed, step, boxes, scores, free) for step in (-1, 1))
        track = [*below[::-1], seed, *above]
        for member in track:
            same_slice = boxes[:, 0] == boxes[member, 0]
            free[same_slice & (in_plane_iou(boxes[member], boxes) > 0.5)] = False
        free[track] = False
        sure = [member for member in track if scores[member] >= _FADED * scores[seed]]
        best = np.sort(scores[track])[::-1][:3]
        candidates.append(
            Candidate(circumscribed(boxes[sure]), float(best.sum() / max(2, len(best))))
        )
    return candidates


def _follow(seed: int, step: int, boxes: Array, scores: Array, free: Array) -> list[int]:
    """Stops at a waist: where the boxes have narrowed and widen again, another lesion begins."""
    track = [seed]
    while True:
        last = boxes[track[-1]]
        near = np.flatnonzero(free & (boxes[:, 0] == last[0] + step))
        fit = in_plane_iou(last, boxes[near])
        if not (fit >= _FOLLOW_IOU).any():
            return track[1:]
        following = int(near[np.where(fit >= _FOLLOW_IOU, fit * scores[near], 0).argmax()])
        areas = _areas(boxes[track])
        waist = int(areas.argmax() + areas[areas.argmax() :].argmin())
        if areas[waist] < _WAIST * min(areas.max(), _areas(boxes[[following]])[0]):
            return track[1 : waist + 1]
        track.append(following)


def circumscribed(boxes: Array) -> Array:
    """The smallest cuboid around a track. A median over slices lets no single box inflate it."""
    steady = ndimage.median_filter(boxes, size=(3, 1), mode="mirror") if len(boxes) > 2 else boxes
    edges = np.concatenate([steady[:, :3].min(axis=0), steady[:, 3:].max(axis=0)])
    edges[[0, 3]] = boxes[0, 0], boxes[-1, 3]
    return edges


def _areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 4:] - boxes[:, 1:3]).prod(axis=1))
