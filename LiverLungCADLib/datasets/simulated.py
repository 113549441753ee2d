"""Examples for a classifier, from lesions that are simulated in real livers."""

import numpy as np

from ..core.cuboid import Cuboid
from ..core.phase import Phase
from ..core.volume import Volume
from ..imaging.crops import surroundings
from ..synthetic.enhancement import PATTERNS, SIMULATED_PHASES, paint_phases
from .examples import Example, ExampleSpec
from .scan_examples import mistakes_among, random_size, rng_of
from .scans import ORGAN, LabelledScan

_EACH_CLASS = 12


_SIZES_MM = (12, 60)


def simulated_examples(scan: LabelledScan, wanted: ExampleSpec) -> list[Example]:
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
