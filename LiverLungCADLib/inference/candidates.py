"""From what a detector saw in one volume to candidates: a cuboid and its evidence for each lesion.

`benchmarks.rules` takes each of these rules away in turn, to see what it earns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import logit

from ..core.cuboid import Cuboid
from ..core.volume import Array, Region, Volume
from ..registry.card import Scoring
from ..registry.networks import Output
from .detector import RawDetections

_SUREST = 1 - 1e-4

# Boxes on slices
LINK_IOU = 0.25
WAIST_SHARE = 0.5
"""Where a track narrows to this share of the area on either side, another lesion begins."""
FADED_SHARE = 0.4
"""A box with less than this share of its track's best score does not widen the cuboid."""
MEDIAN_SLICES = 3
IN_MAP = 0.5

# Maps
FAINTEST = 0.03
OF_PEAK, OF_MASS_PEAK, MASS_MM = 0.35, 0.08, 35
"""The share of its peak at which a map is cut. A mass fades where it touches other tissue."""
LEAST_IN_ORGAN, LEAST_NEAR_ORGAN, SMALL_MM = 0.25, 0.5, 15


@dataclass(frozen=True)
class Evidence:
    """What `Scoring` weighs, under the same names. What a detector does not give is zero."""

    boxes: float = 0.0
    map: float = 0.0
    depth: float = 0.0
    lobule: float = 0.0

    def log_odds(self, scoring: Scoring) -> float:
        """Of a lesion, from this phase alone."""
        weighed = (getattr(scoring, name) * value for name, value in vars(self).items())
        return float(scoring.bias + sum(weighed))


@dataclass(frozen=True)
class Candidate:
    """A place where one detector sees a lesion in one volume."""

    cuboid: Cuboid
    evidence: Evidence
    outline: Volume | None = None
    """Above zero in the lesion, if it was cut from a map."""


def extract_candidates(raw: RawDetections, gives: Output) -> list[Candidate]:
    """One for each lesion that the detector saw in the searched region, however faintly."""
    if gives == "maps":
        return list(_around_peaks(raw))
    last = np.array(raw.search.shape) - 1
    centres = np.minimum((raw.boxes[:, :3] + raw.boxes[:, 3:]) // 2, last).astype(int)
    has_volume = (raw.boxes[:, 3:] - raw.boxes[:, :3] > 0.1).all(axis=1)
    usable = raw.search[tuple(centres.T)] & has_volume
    boxes, scores = raw.boxes[usable], raw.scores[usable]
    if gives == "boxes":
        return [
            Candidate(_cuboid(box, raw.grid), Evidence(boxes=_log_odds(score)))
            for box, score in zip(boxes, scores, strict=True)
        ]
    tracks = [_of_track(boxes[track], scores[track], raw) for track in link_boxes(boxes, scores)]
    return tracks if raw.lesion_map is None else _with_lobules(tracks, raw)


def _log_odds(probability: float) -> float:
    return float(logit(np.clip(np.float64(probability), 1 - _SUREST, _SUREST)))


def _cuboid(edges: Array, grid: Volume) -> Cuboid:
    return grid.cuboid_between(edges[2::-1], edges[:2:-1])


def link_boxes(boxes: Array, scores: Array) -> Iterator[list[int]]:
    """Tracks of boxes on neighbouring slices, as row numbers from the lowest slice up.

    From each best box that is left, a track goes up and down while a like box lies on the next
    slice. `boxes` are rows of z0, y0, x0, z1, y1, x1.
    """
    free = np.ones(len(boxes), bool)
    for seed in np.argsort(-scores, kind="stable").tolist():
        if free[seed]:
            track = track_through(seed, boxes, scores, free)
            free[track] = False
            yield track


def track_through(seed: int, boxes: Array, scores: Array, free: Array) -> list[int]:
    """The row `seed`, and those of the `free` boxes that continue it below and above."""
    below, above = (_follow(seed, step, boxes, scores, free) for step in (-1, 1))
    return [*below[::-1], seed, *above]


def _follow(seed: int, step: int, boxes: Array, scores: Array, free: Array) -> list[int]:
    track = [seed]
    while True:
        last = boxes[track[-1]]
        near = np.flatnonzero(free & (boxes[:, 0] == last[0] + step))
        fit = _axial_iou(last, boxes[near])
        if not (fit >= LINK_IOU).any():
            return track[1:]
        following = int(near[np.where(fit >= LINK_IOU, fit * scores[near], 0).argmax()])
        areas = _areas(boxes[track])
        waist = int(areas.argmax() + areas[areas.argmax() :].argmin())
        if areas[waist] < WAIST_SHARE * min(areas.max(), _areas(boxes[[following]])[0]):
            return track[1 : waist + 1]
        track.append(following)


def _axial_iou(box: Array, boxes: Array) -> Array:
    sides = np.minimum(box[4:], boxes[:, 4:]) - np.maximum(box[1:3], boxes[:, 1:3])
    shared = sides.clip(0).prod(axis=1)
    return np.asarray(shared / (_areas(box[None]) + _areas(boxes) - shared))


def _areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 4:] - boxes[:, 1:3]).prod(axis=1))


def _of_track(boxes: Array, scores: Array, raw: RawDetections) -> Candidate:
    sure = boxes[scores >= FADED_SHARE * scores.max()]
    # A median over slices lets no single box inflate the cuboid.
    steady = (
        ndimage.median_filter(sure, (MEDIAN_SLICES, 1), mode="mirror") if len(sure) > 2 else sure
    )
    edges = np.concatenate([steady[:, :3].min(axis=0), steady[:, 3:].max(axis=0)])
    edges[[0, 3]] = sure[0, 0], sure[-1, 3]
    cuboid = _cuboid(edges, raw.grid)
    depth = np.log(scores.sum() * raw.grid.spacing[2] / 10)
    in_map = 0.0 if raw.lesion_map is None else _log_odds(_surest_section(cuboid, raw))
    return Candidate(cuboid, Evidence(_log_odds(scores.max()), in_map, float(depth)))


def _surest_section(cuboid: Cuboid, raw: RawDetections) -> float:
    """The map's mean in the middle of the cuboid, on the slice where that is highest."""
    assert raw.lesion_map is not None
    return float(raw.lesion_map[_middle(cuboid, raw.grid)].mean(axis=(1, 2)).max())


def _with_lobules(candidates: list[Candidate], raw: RawDetections) -> list[Candidate]:
    """Mark each that the map joins to a deeper one, for it may be a lobule of that lesion."""
    assert raw.lesion_map is not None
    outlines, _ = ndimage.label(raw.lesion_map > IN_MAP)
    marked, taken = [], {0}
    for candidate in sorted(candidates, key=lambda candidate: -candidate.evidence.depth):
        outline = int(np.bincount(outlines[_middle(candidate.cuboid, raw.grid)].ravel()).argmax())
        is_lobule = outline > 0 and outline in taken
        marked.append(replace(candidate, evidence=replace(candidate.evidence, lobule=-is_lobule)))
        taken.add(outline)
    return marked


def _middle(cuboid: Cuboid, grid: Volume) -> Region:
    """The inner half of a cuboid's width and breadth, on all its slices."""
    return grid.region_of(Cuboid.centred(cuboid.centre, np.multiply(cuboid.size, (0.5, 0.5, 1))))


def _around_peaks(raw: RawDetections) -> Iterator[Candidate]:
    """Each is cut at a share of its own peak, so that a faint lesion gets its true size too."""
    assert raw.lesion_map is not None
    lesion_map = Volume(raw.lesion_map, raw.grid.affine)
    for group in _connected(lesion_map, FAINTEST):
        is_mass = min(group.bounds.size) >= MASS_MM
        lowest = (OF_MASS_PEAK if is_mass else OF_PEAK) * group.voxels.max()
        for part in _connected(group, lowest, np.ones((3, 3, 3))):
            if _belongs_to_organ(part, raw):
                yield Candidate(part.bounds, Evidence(map=_log_odds(part.voxels.max())), part)


def _connected(values: Volume, lowest: float, touching: Array | None = None) -> Iterator[Volume]:
    """Each connected part from `lowest` up, cut to its bounds and zero around it."""
    numbers, _ = ndimage.label(values.voxels >= lowest, touching)
    for number, region in enumerate(ndimage.find_objects(numbers), 1):
        part = values.part(region)
        yield Volume(part.voxels * (numbers[region] == number), part.affine)


def _belongs_to_organ(part: Volume, raw: RawDetections) -> bool:
    """A mass displaces the organ's outline, so it is judged by what surrounds it.

    That outline is coarse, so a small lesion need only lie near it.
    """
    if max(part.bounds.size) < SMALL_MM:
        near = raw.search[raw.grid.region_of(part.bounds)][part.voxels > 0]
        return bool(near.mean() >= LEAST_NEAR_ORGAN)
    around = part.padded().cropped(raw.grid.bounds)
    shell = ndimage.binary_dilation(around.voxels) & (around.voxels == 0)
    in_organ = raw.organ[raw.grid.region_of(around.bounds)][shell]
    return bool(in_organ.sum() >= LEAST_IN_ORGAN * shell.sum())
