"""How many links are right on SIMULATED follow-ups of real livers and lungs.

    python -m benchmarks.follow_up_links ../shared/data

Each scan is bent by a known field whose largest shift within the organ is 15 or 30 mm, moved on
the table, and given new noise and contrast. Fourteen balls are painted in, half of them close to
another: ten grow or shrink, two are added and two removed. Their boxes are off by about 1 mm. A
lesion is right if it is linked to exactly its twin, or to nothing if it has none. Real follow-ups
are harder, since both scans here share their anatomy's finest detail.
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Detection, Labels, OrganLabels
from LiverLungCADLib.core.packed_maps import PackedMask, PackedWarp
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.followup.compare import Timepoint, compare_studies
from LiverLungCADLib.followup.history import with_comparison
from LiverLungCADLib.followup.lesions import lesions_in
from LiverLungCADLib.followup.matching import to_prior
from LiverLungCADLib.imaging.masks import radii_in
from LiverLungCADLib.imaging.resample import along_patient_axes, mask_on_grid, with_spacing
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.imaging.survey import read_ct_file, read_mask
from LiverLungCADLib.organs import organ_named

LESION_HU = {"liver": 45, "lung": 20}
DIAMETERS_MM = {"liver": (6, 30), "lung": (4, 22)}


def scans(data, organ):
    """The volume and the organ's mask of one scan of each patient."""
    if organ == "lung":
        for path in sorted(data.glob("lung-*/[!w]*.nii.gz")):
            volume = along_patient_axes(read_ct_file(path))
            yield volume, organ_named("lung").segment(volume)
        return
    lits = data / "liver-lits"
    rows = csv.DictReader((lits / "cases.csv").read_text().splitlines())
    for case in {row["patient"]: f"{row['case']}.nii.gz" for row in rows}.values():
        mask = along_patient_axes(read_mask(lits / "labelsTr" / case), is_mask=True)
        yield along_patient_axes(read_ct_file(lits / "imagesTr" / case)), mask.trimmed()


def study_scan(organ, volume, mask, cuboids):
    findings = tuple(Finding(f"{organ}-{n}", "drawn", None, box) for n, box in cuboids.items())
    detection = Detection("", "", (), 0.5, organ_mask=PackedMask.of(mask.trimmed()))
    labels = Labels(
        (CaseVolume(ScanIdentity.of(volume)),), {organ: OrganLabels(findings, detection)}
    )
    return Timepoint(organ, labels, Scan.of(volume))


def bending(inside, largest_mm, rng):
    """Shifts in mm along S, P and L: a breath that stretches the organ, and waves."""
    waves = [rng.normal(size=(5, 5, 5)) for _ in range(3)]
    field = np.array([ndimage.zoom(w, np.divide(inside.shape, 5), order=3) for w in waves])
    field[0] += rng.choice([-3, 3]) * np.linspace(-1, 1, len(inside))[:, None, None]
    field -= field[:, inside].mean(axis=1)[:, None, None, None]
    return field * largest_mm / np.linalg.norm(field[:, inside], axis=0).max()


def place_lesions(organ, grid, inside, field, rng):
    """For each: its centre and diameter in the prior, and now. No two touch."""
    voxels, lesions = np.argwhere(ndimage.minimum_filter(inside, 3)), []
    points = grid.to_patient(voxels[:, ::-1])
    while len(lesions) < 14:
        choices = np.arange(len(points))
        if len(lesions) % 2 and rng.random() < 0.95:
            choices = np.flatnonzero(np.linalg.norm(points - lesions[-1][2], axis=1) < 30)
        index = rng.choice(choices)
        now, then = points[index], points[index] + field[(slice(None), *voxels[index])][::-1]
        diameter = np.exp(rng.uniform(*np.log(DIAMETERS_MM[organ])))
        lesion = (then, diameter, now, diameter * np.exp(rng.uniform(np.log(0.5), np.log(1.8))))
        if all(
            np.linalg.norm(lesion[n] - other[n]) > (lesion[n + 1] + other[n + 1]) / 2 + 2
            for other in lesions
            for n in (0, 2)
        ):
            lesions.append(lesion)
    return [lesions[n] for n in rng.permutation(14)]


def visit(organ, volume, mask, balls, rng):
    voxels = volume.voxels * rng.uniform(0.9, 1.1) + rng.normal(0, 10, volume.voxels.shape)
    volume, boxes = Volume(voxels.astype(np.float32), volume.affine), {}
    for number, (centre, diameter) in balls.items():
        part = volume.cropped(ball := Cuboid.centred(centre, [diameter] * 3))
        part.voxels[radii_in(part, ball) <= 1] = LESION_HU[organ]
        boxes[number] = ball.moved(rng.normal(0, 1, 3))
    table = rng.uniform(-50, 50, 3)
    boxes = {number: box.moved(table) for number, box in boxes.items()}
    return study_scan(organ, volume.moved(table), mask.moved(table), boxes)


def right_links(labels, comparison, organ):
    """Lesions 1 and 2 are only in the prior, and 13 and 14 only in this study."""
    right = 0
    for lesion in lesions_in(with_comparison(labels, comparison)):
        ids = [e.finding_id for e in lesion.earlier], [finding.id for finding in lesion.findings]
        twin = (ids[0] or ids[1])[0]
        number = int(twin.removeprefix(f"{organ}-"))
        right += ids == ([twin] * (number <= 12), [twin] * (number > 2))
    return right


def simulated_pair(organ, volume, mask, largest_mm, rng):
    grid = with_spacing(volume.cropped(mask.bounds.grown(45)), (2.5, 2.5, 2.5), (-1024, 1000))
    inside = mask_on_grid(mask, grid) > 0
    field = bending(inside, largest_mm, rng)
    source = np.indices(inside.shape) + field / grid.spacing[::-1, None, None, None]
    bent = Volume(
        ndimage.map_coordinates(grid.voxels, source, order=1, mode="nearest"), grid.affine
    )
    bent_mask = Volume(ndimage.map_coordinates(inside, source, order=0), grid.affine)
    lesions = dict(enumerate(place_lesions(organ, grid, bent_mask.voxels, field, rng), 1))
    prior = visit(organ, grid, mask, {n: x[:2] for n, x in lesions.items() if n <= 12}, rng)
    current = visit(organ, bent, bent_mask, {n: x[2:] for n, x in lesions.items() if n > 2}, rng)
    return current, prior


def score(current, prior):
    """The lesions that are right, those with a shift alone, doubts of the patient, and errors."""
    organ, labels = current.organ, current.labels.of(current.organ)
    try:
        comparison = compare_studies(current, prior, 90, same_patient=True)
    except InputError:
        return 0, 0, 1, [np.inf] * 10
    shifts = [replace(v, voxels=v.voxels * 0 + v.voxels.mean()) for v in comparison.warp.unpack()]
    rigid = replace(comparison, warp=PackedWarp.of(shifts))
    twins = zip(labels.findings, prior.labels.of(organ).findings[2:], strict=False)
    errors = [
        np.linalg.norm(to_prior(comparison.warp, now.cuboid.centre) - then.cuboid.centre)
        for now, then in twins
    ]
    right = (right_links(labels, its, organ) for its in (comparison, rigid))
    return *right, len(comparison.notes), errors


if __name__ == "__main__":
    seed = int(sys.argv[2]) if sys.argv[2:] else 0
    for organ in LESION_HU:
        rng, results = np.random.default_rng(seed), {15: [], 30: []}
        for number, (volume, mask) in enumerate(scans(Path(sys.argv[1]), organ)):
            largest_mm = 30 if number % 3 else 15
            results[largest_mm].append(score(*simulated_pair(organ, volume, mask, largest_mm, rng)))
        for largest_mm, pairs in results.items():
            right, rigid, doubts, errors = zip(*pairs, strict=True)
            print(
                f"Simulated, {len(pairs)} {organ}s bent by {largest_mm} mm: {sum(right)} of "
                f"{14 * len(pairs)} lesions right ({sum(rigid)} with a shift alone); centres are "
                f"{np.median(errors):.1f} mm off at the median; {sum(doubts)} need --same-patient",
                flush=True,
            )
