"""The Medical Segmentation Decathlon's layout: Task03 for the liver, and Task06 for the lung."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.lesion_types import OrganName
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
        listing = json.loads(index.read_bytes())
        pairs = [(folder / row["image"], folder / row["label"]) for row in listing["training"]]
    except OSError as error:
        raise InputError(f"Cannot read {index}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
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
    segment = organ_named(organ).segment
    read = _read_organ if has_organ or not segment else partial(_read_lesions, segment)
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


def _read_organ(image_path: Path, mask_path: Path) -> GroundTruth:
    image = read_ct(image_path)
    mask = read_mask_of(image, mask_path)
    if mask.voxels.min() < 0 or mask.voxels.max() > LESION:
        raise InputError(f"{mask_path} may hold only 0, 1 (organ) and 2 (lesion).")
    lesions = tuple(map(KnownLesion, lesion_cuboids(mask)))
    return GroundTruth(ScanIdentity.of(image), ((None, along_patient_axes(image)),), mask, lesions)


def _read_lesions(
    segment: Callable[[Volume], Volume | None], image_path: Path, mask_path: Path
) -> GroundTruth:
    stored = read_ct(image_path)
    tumours, image = read_mask_of(stored, mask_path), along_patient_axes(stored)
    if tumours.voxels.min() < 0 or tumours.voxels.max() > 1:
        raise InputError(f"{mask_path} may hold only 0 and 1 (lesion).")
    mask = mask_from_cuboids(tumours, segment(image), ())
    mask.voxels[tumours.voxels > 0] = LESION
    lesions = tuple(map(KnownLesion, lesion_cuboids(mask)))
    return GroundTruth(
        ScanIdentity.of(stored), ((None, image),), mask, lesions, organ_is_labelled=False
    )
