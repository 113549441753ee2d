"""Examples for a classifier, from lesions that are simulated in real livers."""

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.lesion_types import LESION_CLASS
from ..core.phase import Phase
from ..core.volume import Volume
from ..imaging.crops import surroundings
from ..imaging.masks import organ_median
from ..synthetic.enhancement import PATTERNS, SIMULATED_PHASES, paint_phases
from ..synthetic.paint import LOOKS, paint_lesion
from ..synthetic.patch import Patch
from .examples import Example, ExampleSpec
from .scan_examples import mistakes_among, random_size, rng_of
from .scans import LESION, ORGAN, LabelledScan

_EACH_CLASS = 12
_SIZES_MM, _PAINTED_MM = (12, 60), (10, 110)


def painted_examples(scan: LabelledScan, wanted: ExampleSpec) -> list[Example]:
    """Lesions of every look, since real bright and large ones are scarce."""
    truth = scan.read()
    rng, points = rng_of(truth), np.argwhere(truth.mask.voxels[:, ::4, ::4] == ORGAN) * (1, 4, 4)
    if not len(points):
        return []
    level = organ_median(truth.image, Volume(truth.mask.voxels > 0, truth.mask.affine))
    examples = []
    for _ in range(wanted.painted):
        centre = truth.mask.to_patient(rng.choice(points)[::-1])
        diameter = random_size(_PAINTED_MM, rng)[0]
        around = Cuboid.centred(centre, [2.2 * diameter + 20] * 3)
        part, mask = truth.image.cropped(around), truth.mask.cropped(around).voxels
        layers = (layer.astype(np.float32) for layer in (part.voxels, mask > 0, mask == LESION))
        patch = Patch(
            next(layers), next(layers), next(layers), part.spacing[::-1], part.voxels.min()
        )
        place = (part.to_index(centre) * part.spacing)[::-1]
        paint_lesion(patch, place, diameter, LOOKS[rng.integers(len(LOOKS))], rng)
        for region in ndimage.find_objects(((patch.lesion > 0) & (mask != LESION)).astype(int)):
            cuboid, painted = part.cuboid_of(region), Volume(patch.image, part.affine)
            parts = {truth.phases[0][0]: surroundings(painted, cuboid, wanted.crop_spec, level)}
            digest = truth.identity.voxels_sha256
            examples.append(
                Example(scan.patient, scan.fold, digest, LESION_CLASS, cuboid, parts, "painted")
            )
    return examples


def simulated_examples(scan: LabelledScan, wanted: ExampleSpec) -> list[Example]:
    """Examples of each wanted lesion type, painted into one scan's liver."""
    truth = scan.read()
    rng, points = rng_of(truth), np.argwhere(truth.mask.voxels[:, ::4, ::4] == ORGAN) * (1, 4, 4)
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
                digest = truth.identity.voxels_sha256
                examples.append(Example(scan.patient, scan.fold, digest, label, cuboid, parts))
                break
    return examples
