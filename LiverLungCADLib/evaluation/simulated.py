"""Copies of held-out studies with lesions that are hard to see. No figure on them is of patients.

Real data sets hold few faint tumours and few ground-glass nodules. A score that was fitted without
any would hide them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.volume import Array, Volume
from ..datasets.folds import stable_number
from ..datasets.scans import LESION, lesion_cuboids
from ..imaging.resample import mask_on_grid
from ..imaging.study import Scan
from ..synthetic.paint import Look, fade_lesions, paint_lesion
from ..synthetic.paste import Donor, find_place, paste
from ..synthetic.patch import Patch, grain
from .studies import LabelledStudy, StudyLabels

PAINTED_LOOKS: tuple[Look, ...] = ("faint", "bright", "mosaic")
PAINTED_MM = (20, 70)
FADED_SHARE = 0.5
NOISE_HU = (12, 24)
PASTED_NODULES, PASTED_MASS_MM = 28, (35, 90)
_AROUND_ORGAN_MM = 25
_TRIES = 30


def with_hard_lesions(study: LabelledStudy, seed: int) -> LabelledStudy:
    """A liver with more noise, its own lesions faded, and one painted mass of each look.

    A mass is painted into every phase. The bright one is faint in all but the arterial phase, if
    there is one. The painted masses come last among the lesions.
    """
    rng = np.random.default_rng([seed, stable_number(study.labels.name)])
    patches = [_patch_of(study, scan) for scan in study.scans]
    reference, grid = patches[0]
    for patch, _ in patches:
        fade_lesions(patch, rng, FADED_SHARE)
    painted: list[Cuboid] = []
    has_arterial = any(scan.phase == "arterial" for scan in study.scans)
    for look in PAINTED_LOOKS:
        diameter = PAINTED_MM[0] * (PAINTED_MM[1] / PAINTED_MM[0]) ** rng.random()
        taken = [*study.labels.lesions, *study.labels.doubtful, *painted]
        if (centre := _free_place(reference, grid, diameter, taken, rng)) is None:
            continue
        before, shape_seed = reference.lesion > 0, rng.integers(2**32)
        for (patch, own), scan in zip(patches, study.scans, strict=True):
            washed_out = look == "bright" and has_arterial and scan.phase != "arterial"
            place = (own.to_index(centre) * own.spacing)[::-1]
            same_shape = np.random.default_rng(shape_seed)
            paint_lesion(patch, place, diameter, "faint" if washed_out else look, same_shape)
        if added := Volume((reference.lesion > 0) & ~before, grid.affine).trimmed():
            painted.append(added.bounds)
    noise_hu = rng.uniform(*NOISE_HU)
    for patch, _ in patches:
        patch.image += grain(patch.image.shape, rng) * noise_hu * (patch.image > patch.floor + 10)
    return _copy(study, patches, replace(study.labels, lesions=[*study.labels.lesions, *painted]))


def with_pasted_nodules(
    study: LabelledStudy,
    seed: int,
    donors: Sequence[Donor],
    note: Callable[[Cuboid, Donor], None] = lambda cuboid, donor: None,
) -> LabelledStudy:
    """A chest with real nodules at their own size, and one enlarged to a mass.

    Its own lesions count for nothing. `note` is told where each donor went.
    """
    rng = np.random.default_rng([seed, stable_number(study.labels.name)])
    patch, grid = _patch_of(study, study.scans[0])
    largest = sorted(donors, key=lambda donor: -donor.diameter)[: len(donors) // 4 + 1]
    mass = largest[rng.integers(len(largest))]
    chosen = [(donors[n], 1.0) for n in rng.permutation(len(donors))[:PASTED_NODULES]]
    own, places = patch.lesion > 0, []
    for donor, zoom in [(mass, rng.uniform(*PASTED_MASS_MM) / mass.diameter), *chosen]:
        for _ in range(_TRIES):
            centre = find_place(patch, donor.diameter * zoom, rng)
            if centre is not None and paste(patch, donor, centre, zoom, rng):
                places.append((grid.to_patient((centre / patch.spacing)[::-1]), donor))
                break
    pieces = lesion_cuboids(Volume(((patch.lesion > 0) & ~own) * np.uint8(LESION), grid.affine))
    lesions = []
    for centre, donor in places:
        if around := [piece for piece in pieces if piece.grown(2).contains(centre)]:
            lesions.append(max(around, key=lambda piece: piece.volume_mm3))
            pieces.remove(lesions[-1])
            note(lesions[-1], donor)
    doubtful = [*study.labels.lesions, *study.labels.doubtful, *pieces]
    return _copy(study, [(patch, grid)], replace(study.labels, lesions=lesions, doubtful=doubtful))


def _patch_of(study: LabelledStudy, scan: Scan) -> tuple[Patch, Volume]:
    """A phase around its organ as a patch, and the grid on which that lies."""
    grid = scan.volume.cropped(scan.organ.bounds.grown(_AROUND_ORGAN_MM))
    labels = mask_on_grid(study.truth.mask, grid)
    inside = labels if study.truth.organ_is_labelled else mask_on_grid(scan.organ, grid)
    image, in_organ, in_lesion = (
        layer.astype(np.float32) for layer in (grid.voxels, inside > 0, labels == LESION)
    )
    return Patch(image, in_organ, in_lesion, grid.spacing[::-1], float(image.min())), grid


def _free_place(
    patch: Patch, grid: Volume, diameter: float, taken: Sequence[Cuboid], rng: Generator
) -> Array | None:
    """In LPS millimetres: where most of such a mass lies in the organ, and it touches no other."""
    every = (slice(None), slice(None, None, 4), slice(None, None, 4))
    voxels = np.argwhere(ndimage.binary_erosion(patch.organ[every] > 0.5)) * (1, 4, 4)
    for centre in grid.to_patient(rng.permutation(voxels)[:_TRIES, ::-1]):
        box = Cuboid.centred(centre, [diameter] * 3)
        is_free = not any(box.grown(3).overlap_mm3(other) for other in taken)
        if is_free and patch.organ[grid.region_of(box)].mean() > 0.6:
            return np.asarray(centre)
    return None


def _copy(
    study: LabelledStudy, patches: Sequence[tuple[Patch, Volume]], labels: StudyLabels
) -> LabelledStudy:
    scans = [
        replace(scan, volume=Volume(patch.image, grid.affine))
        for (patch, grid), scan in zip(patches, study.scans, strict=True)
    ]
    return replace(study, labels=labels, scans=scans)
