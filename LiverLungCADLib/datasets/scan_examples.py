"""Examples from whole scans: their lesions, healthy tissue, mistakes, and painted lesions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..core.cuboid import HIT_IOU, Cuboid
from ..core.lesion_types import HEALTHY, LESION_CLASS
from ..core.phase import Phase, time_order
from ..core.volume import Array, Volume
from ..imaging.masks import organ_median
from ..inference.patches import surroundings
from ..synthetic.enhancement import PATTERNS, SIMULATED_PHASES, paint_phases
from .examples import Example, ExampleSpec, Origin
from .scans import LESION, ORGAN, GroundTruth, LabelledScan, centred_in

Detect = Callable[[LabelledScan, GroundTruth], Sequence[Cuboid]]
"""A detector's proposals in a scan."""

_CYST_HU = 35
_HEALTHY_PLACES = 25
_HEALTHY_MM = (8, 45)
_EACH_CLASS = 12
_SIZES_MM, _PAINTED_MM = (12, 60), (10, 110)


def scan_examples(scan: LabelledScan, wanted: ExampleSpec, detect: Detect | None) -> list[Example]:
    """The examples of one scan. `detect` adds a detector's boxes and false positives."""
    truth = scan.read()
    proposals = detect(scan, truth) if detect else ()
    places = list(_lesions(truth, proposals, wanted))
    if wanted.question == "lesion" or HEALTHY in wanted.classes:
        places += [(HEALTHY, *place) for place in _healthy(truth, proposals)]
    organ = Volume(truth.mask.voxels > 0, truth.mask.affine)
    needs_level = wanted.crop_spec.organ_level_hu is not None and organ.voxels.any()
    phases = [
        (phase, volume, organ_median(volume, organ) if needs_level else None)
        for phase, volume in sorted(truth.phases, key=lambda phase: time_order(phase[0]))
    ]
    examples = []
    for label, cuboid, origin in places:
        parts = {
            phase: surroundings(volume, cuboid, wanted.crop_spec, level)
            for phase, volume, level in phases
            if volume.bounds.contains(cuboid.centre)
        }
        examples.append(_example(scan, truth, label, cuboid, parts, origin))
    if wanted.painted:
        examples += _painted_examples(scan, truth, wanted)
    return [example for example in examples if example.parts]


def _example(
    scan: LabelledScan,
    truth: GroundTruth,
    label: str,
    cuboid: Cuboid,
    parts: dict[Phase | None, Volume],
    origin: Origin = "labelled",
) -> Example:
    digest = truth.identity.voxels_sha256
    example = Example(scan.patient, scan.fold, digest, label, cuboid, parts, origin)
    return replace(example, landmarks=truth.landmarks, where=scan.name)


def mistakes_among(proposals: Sequence[Cuboid], truth: GroundTruth) -> list[Cuboid]:
    """The proposals that are clear of every lesion. A poor box on one is no healthy tissue."""
    known = [*truth.cuboids, *truth.doubtful, *centred_in(truth.ignored, proposals)]
    return [
        proposal
        for proposal in proposals
        if all(proposal.iou(other) < HIT_IOU / 4 for other in known)
        and all(proposal.share_inside(other) < 0.5 for other in known)
        and proposal.axial_edge_mm >= truth.complete_from_mm
        and not _has_lesion(proposal, truth)
        and not may_be_a_cyst(proposal, truth)
    ]


def may_be_a_cyst(cuboid: Cuboid, truth: GroundTruth) -> bool:
    """Whether a box in the organ is as dark as a cyst.

    Public masks leave out some cysts. Mining one would teach a detector to miss them all.
    """
    core = Cuboid.centred(cuboid.centre, np.multiply(cuboid.size, 0.5))
    if not truth.organ_is_labelled or truth.mask.cropped(core).voxels.mean() < 0.9:
        return False
    around = np.median(truth.image.cropped(cuboid.grown(cuboid.size)).voxels)
    return bool(np.median(truth.image.cropped(core).voxels) < min(_CYST_HU, around - _CYST_HU))


def _has_lesion(cuboid: Cuboid, truth: GroundTruth) -> bool:
    return bool((truth.mask.cropped(cuboid).voxels > ORGAN).mean() > 0.02)


def _lesions(
    truth: GroundTruth, proposals: Sequence[Cuboid], wanted: ExampleSpec
) -> Iterator[tuple[str, Cuboid, Origin]]:
    for lesion in truth.lesions:
        label = wanted.class_of(lesion.type)
        if label and not wanted.why_left_out(label, lesion.cuboid.axial_edge_mm):
            yield label, lesion.cuboid, "labelled"
            best = max(proposals, key=lesion.cuboid.iou, default=None)
            if best is not None and best.iou(lesion.cuboid) >= HIT_IOU:
                yield label, best, "detected"


def _healthy(truth: GroundTruth, proposals: Sequence[Cuboid]) -> Iterator[tuple[Cuboid, Origin]]:
    for cuboid in (*truth.rejected, *proposals):
        if mistakes_among([cuboid], truth):
            yield cuboid, "mistake"
    rng = rng_of(truth)
    inside = truth.mask.voxels[:, ::2, ::2] == ORGAN
    points = np.argwhere(ndimage.binary_erosion(inside, np.ones((1, 3, 3))))
    if not len(points):
        return
    points = rng.choice(points, 40 * _HEALTHY_PLACES) * (1, 2, 2)
    brightness = [
        truth.image.voxels[z, y - 1 : y + 2, x - 1 : x + 2].mean() for z, y, x in points.tolist()
    ]
    groups: dict[Origin, Array] = {"tissue": points, "vessel": points[np.argsort(brightness)[::-1]]}
    for origin, chosen in groups.items():
        for centre in truth.mask.to_patient(chosen[:_HEALTHY_PLACES, ::-1]):
            cuboid = Cuboid.centred(centre, random_size(_HEALTHY_MM, rng))
            if mistakes_among([cuboid.grown(3)], truth):
                yield cuboid, origin


def _organ_points(truth: GroundTruth) -> Array:
    """A thinned sample of the healthy organ's voxels, as rows of z, y, x."""
    return np.argwhere(truth.mask.voxels[:, ::4, ::4] == ORGAN) * (1, 4, 4)


def rng_of(truth: GroundTruth) -> Generator:
    """A random generator seeded by the scan, so that training and tests draw the same."""
    return np.random.default_rng(int(truth.identity.voxels_sha256[:8], 16))


def random_size(range_mm: tuple[float, float], rng: Generator) -> Array:
    """Edges in millimetres: a size drawn evenly on a log scale, each varied by a fifth."""
    smallest, largest = range_mm
    return np.asarray(smallest * (largest / smallest) ** rng.random() * rng.uniform(0.8, 1.2, 3))


def _painted_examples(scan: LabelledScan, truth: GroundTruth, wanted: ExampleSpec) -> list[Example]:
    """Lesions of every look, since real bright and large ones are scarce."""
    from ..synthetic.paint import LOOKS, paint_lesion  # They need torch, and reading does not.
    from ..synthetic.patch import Patch

    rng, points = rng_of(truth), _organ_points(truth)
    if not len(points):
        return []
    level = organ_median(truth.image, Volume(truth.mask.voxels > 0, truth.mask.affine))
    examples = []
    for _ in range(wanted.painted):
        centre = truth.mask.to_patient(rng.choice(points)[::-1])
        diameter = random_size(_PAINTED_MM, rng)[0]
        around = Cuboid.centred(centre, [2.2 * diameter + 20] * 3)
        part, mask = truth.image.cropped(around), truth.mask.cropped(around).voxels
        image, organ, lesion = (
            layer.astype(np.float32) for layer in (part.voxels, mask > 0, mask == LESION)
        )
        patch = Patch(image, organ, lesion, part.spacing[::-1], part.voxels.min())
        place = (part.to_index(centre) * part.spacing)[::-1]
        paint_lesion(patch, place, diameter, LOOKS[rng.integers(len(LOOKS))], rng)
        for region in ndimage.find_objects(((patch.lesion > 0) & (mask != LESION)).astype(int)):
            cuboid, painted = part.cuboid_of(region), Volume(patch.image, part.affine)
            parts = {truth.phases[0][0]: surroundings(painted, cuboid, wanted.crop_spec, level)}
            examples.append(_example(scan, truth, LESION_CLASS, cuboid, parts, "painted"))
    return examples


def simulated_examples(scan: LabelledScan, wanted: ExampleSpec) -> list[Example]:
    """Examples of each wanted lesion type, painted into one scan's liver."""
    truth = scan.read()
    rng, points = rng_of(truth), _organ_points(truth)
    examples = []
    classes = [name for name in wanted.classes or PATTERNS if name in PATTERNS and len(points)]
    for label in classes * _EACH_CLASS:
        for _ in range(20):
            centre = truth.mask.to_patient(rng.choice(points)[::-1])
            cuboid = Cuboid.centred(centre, random_size(_SIZES_MM, rng))
            in_liver = (truth.mask.cropped(cuboid).voxels == ORGAN).mean() > 0.85
            if in_liver and mistakes_among([cuboid.grown(5)], truth):
                around = cuboid.grown(0.6 * max(cuboid.size) + 8)
                liver = truth.mask.cropped(around).voxels > 0
                phases = paint_phases(truth.image.cropped(around), liver, cuboid, label, rng)
                parts: dict[Phase | None, Volume] = {
                    phase: surroundings(volume, cuboid, wanted.crop_spec)
                    for phase, volume in zip(SIMULATED_PHASES, phases, strict=True)
                }
                examples.append(_example(scan, truth, label, cuboid, parts))
                break
    return examples
