"""The Medical Segmentation Decathlon's layout: Task03 for the liver, and Task06 for the lung."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import read_limited
from ..core.identity import ScanIdentity
from ..core.lesion_types import OrganName
from ..core.records import MALFORMED
from ..core.volume import Volume
from ..imaging.resample import along_patient_axes
from ..imaging.survey import read_ct, read_mask
from ..organs import organ_named, organ_names
from .folds import case_name, patients_and_folds
from .scans import (
    LESION,
    DataSet,
    GroundTruth,
    KnownLesion,
    LabelledScan,
    lesion_cuboids,
    mask_from_cuboids,
)

INDEX_FILE = "dataset.json"


def read_decathlon(folder: Path, organ: OrganName) -> DataSet:
    """Task06's masks hold no organ, so the lungs are found here."""
    index = folder / INDEX_FILE
    try:
        listing = json.loads(read_limited(index))
        pairs = [(folder / row["image"], folder / row["label"]) for row in listing["training"]]
    except MALFORMED as error:
        raise InputError(
            f'{index} must be JSON with a "training" list of "image" and "label" paths ({error}).'
        ) from error
    named = [name for name in organ_names() if name in str(listing.get("name")).lower()]
    if named and organ not in named:
        raise InputError(f"{index} describes a data set of the {named[0]}, not the {organ}.")
    if not pairs:
        raise InputError(f"{index} lists no scans.")
    for path in (path for pair in pairs for path in pair if not path.is_file()):
        raise InputError(f"{index} lists {path}, which does not exist.")
    names = [case_name(image.name) for image, _ in pairs]
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(f"{index} lists {name} twice.")
    cases = patients_and_folds(folder, names)
    has_organ = isinstance(labels := listing.get("labels"), dict) and len(labels) > 2
    read = partial(_read, None if has_organ else organ_named(organ).segment)
    scans = tuple(
        LabelledScan(name, *cases[name], partial(read, *pair))
        for name, pair in zip(names, pairs, strict=True)
    )
    about = [str(listing[key]) for key in ("name", "reference", "licence") if listing.get(key)]
    return DataSet(", ".join(about) or "Unnamed data set", scans)


def read_mask_of(image: Volume, path: Path) -> Volume:
    """Along the patient's axes. `image` is the scan as stored."""
    mask = read_mask(path)
    sizes = {tuple(volume.in_standard_order().size) for volume in (image, mask)}
    drift = np.abs(image.bounds.corners - mask.bounds.corners).max()
    if len(sizes) > 1 or drift > image.spacing.min() / 2:
        raise InputError(f"{path} does not lie on the grid of its scan.")
    return along_patient_axes(mask, is_mask=True)


def _read(
    segment: Callable[[Volume], Volume | None] | None, image_path: Path, mask_path: Path
) -> GroundTruth:
    """`segment` outlines the organ where the masks hold lesions alone."""
    stored = read_ct(image_path)
    mask, image = read_mask_of(stored, mask_path), along_patient_axes(stored)
    if mask.voxels.min() < 0 or mask.voxels.max() > (1 if segment else LESION):
        values = "0 and 1 (lesion)" if segment else "0, 1 (organ) and 2 (lesion)"
        raise InputError(f"{mask_path} may hold only {values}.")
    if segment:
        is_lesion, mask = mask.voxels > 0, mask_from_cuboids(mask, segment(image), ())
        mask.voxels[is_lesion] = LESION
    identity, lesions = ScanIdentity.of(stored), tuple(map(KnownLesion, lesion_cuboids(mask)))
    return GroundTruth(identity, ((None, image),), mask, lesions, organ_is_labelled=not segment)
