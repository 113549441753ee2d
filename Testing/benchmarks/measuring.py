"""Long axes against the reference masks of a Decathlon-layout folder, from the true cuboids."""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.scans import LESION
from LiverLungCADLib.imaging.measure import axial_axes, measure
from LiverLungCADLib.imaging.resample import along_patient_axes, with_spacing

errors = {0: [], 3: []}
for scan in read_data_set(Path(sys.argv[1])).scans:
    truth = scan.read()
    image, mask = truth.image, truth.mask
    # As coarse as the finder's outline, so that the reference does not trace the lesion for us.
    coarse = with_spacing(mask, (4, 4, 5), (0, 1))
    organ = Volume(coarse.voxels > 0.5, coarse.affine)
    lesions, _ = ndimage.label(mask.voxels == LESION, np.ones((3, 3, 3)))
    for number, region in enumerate(ndimage.find_objects(lesions), 1):
        if (cuboid := mask.cuboid_of(region)).axial_edge_mm >= 10:
            true = axial_axes(Volume(lesions[region] == number, mask.affine))[1]
            for slack, found in errors.items():
                sizes = measure(cuboid.grown(slack), [(None, along_patient_axes(image))], organ)
                found.append((sizes.long_axis_mm / true - 1, sizes.outlined))
for slack, found in errors.items():
    relative, outlined = np.array(found).T
    print(
        f"cuboids {slack} mm too wide on each side: {len(found)} lesions, {outlined.sum():.0f} "
        f"outlined, median error {np.median(np.abs(relative)):.1%}, bias {np.median(relative):+.1%}"
    )
