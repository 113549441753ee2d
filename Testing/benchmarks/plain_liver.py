"""How often plain liver gets a suggested sign of enhancement, in the multi-phase studies.

The places lie within the liver that the models found, and clear of the model-labelled lesions.
"""

import argparse
import csv
from collections import Counter
from dataclasses import replace

import numpy as np

import LiverLungCADLib as cad
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.imaging.resample import mask_on_grid
from LiverLungCADLib.imaging.study import Study
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.inference.case import assemble_case
from LiverLungCADLib.organs.liver import ORGAN
from LiverLungCADLib.workspace.measuring import measured
from made_ct import SHARED

PATIENTS = ("hcc_007", "hcc_002", "hcc_009_a", "hcc_009_b")


def study_of(patient, models):
    paths = sorted((SHARED / "liver-more").glob(f"{patient}_*")) or [SHARED / "liver-three-phase"]
    with survey(paths) as found:
        return assemble_case(found.sources, models)


def lesions_of(patient):
    rows = csv.DictReader((SHARED / "liver-more" / "lesions.csv").read_text().splitlines())
    return [
        Cuboid(*(tuple(float(row[f"{end}_{axis}"]) for axis in "lps") for end in ("min", "max")))
        for row in rows
        if row["case"].startswith(patient)
    ]


def plain_places(liver, lesions, count, random):
    """Balls of 8 to 40 mm. They may hold vessels, as a reader's box may."""
    points = liver.to_patient(np.argwhere(liver.voxels)[:, ::-1])
    while count:
        box = Cuboid.centred(random.choice(points), [random.uniform(8, 40)] * 3)
        ball = ellipsoid_in(box)
        is_clear = not any(box.overlap_mm3(lesion.grown(5)) for lesion in lesions)
        if is_clear and mask_on_grid(liver, ball)[ball.voxels > 0].all():
            count -= 1
            yield Outline.of(ball, reader="benchmark")


def with_noise(study, noise_hu, random):
    def noisy(volume):
        noise = noise_hu * random.standard_normal(volume.voxels.shape, np.float32)
        return Volume(volume.voxels + noise, volume.affine)

    return Study(tuple(replace(scan, volume=noisy(scan.volume)) for scan in study.scans))


def signs_at(outline, study):
    finding = Finding("liver-1", "drawn", correction=outline.cuboid, outline=outline)
    form = measured(finding, "liver", study, study.reference.mask).measurements.suggested_form
    return ORGAN.reading.in_words(form) if form else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--places", type=int, default=75, help="In each study.")
    parser.add_argument("--seed", type=int, default=0)
    options, models = parser.parse_args(), cad.load_models("liver")
    random, counts = np.random.default_rng(options.seed), {0: Counter(), 30: Counter()}
    for patient in PATIENTS:
        study = study_of(patient, models)
        places = [*plain_places(study.reference.mask, lesions_of(patient), options.places, random)]
        for noise_hu, signs in counts.items():
            noisy = with_noise(study, noise_hu, random)
            signs.update(signs_at(place, noisy) for place in places)
    for noise_hu, signs in counts.items():
        total = signs.total()
        print(f"{noise_hu} HU added: {total - signs.pop('', 0)} of {total} places", dict(signs))


if __name__ == "__main__":
    main()
