"""Data sets in the Medical Segmentation Decathlon's layout, and their split by patient."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.volume import Volume
from ..imaging.read import read_ct, read_mask
from ..imaging.resample import along_patient_axes
from .spreadsheet import read_rows

ORGAN, LESION = 1, 2
DEFAULT_FOLDS = 4


@dataclass(frozen=True)
class LabelledScan:
    name: str
    patient: str
    fold: int
    image_path: Path
    mask_path: Path

    def read(self) -> tuple[Volume, Volume]:
        """The CT as stored, and its mask along the patient's axes."""
        image, mask = read_ct(self.image_path), read_mask(self.mask_path)
        if not np.allclose(image.bounds.corners, mask.bounds.corners, atol=image.spacing.min() / 2):
            raise InputError(f"{self.mask_path} does not lie on the grid of {self.image_path}.")
        if mask.voxels.min() < 0 or mask.voxels.max() > LESION:
            raise InputError(f"{self.mask_path} may hold only 0, 1 (organ) and 2 (lesion).")
        return image, along_patient_axes(mask, is_mask=True)


@dataclass(frozen=True)
class DataSet:
    description: str
    scans: tuple[LabelledScan, ...]

    def split(self, fold: int | None) -> tuple[list[LabelledScan], list[LabelledScan]]:
        """The scans to train on, and those of `fold`, which are kept out."""
        folds = sorted({scan.fold for scan in self.scans})
        if fold is not None and fold not in folds:
            raise InputError(f"There is no fold {fold}; the data has folds {folds}.")
        if [fold] == folds:
            raise InputError(f"Every patient is in fold {fold}, which leaves none to train on.")
        kept_out = [scan for scan in self.scans if scan.fold == fold]
        return [scan for scan in self.scans if scan.fold != fold], kept_out


def lesion_cuboids(mask: Volume) -> list[Cuboid]:
    """One for each group of lesion voxels that touch, if only at a corner."""
    groups, _ = ndimage.label(mask.voxels == LESION, np.ones((3, 3, 3)))
    return [mask.cuboid_of(region) for region in ndimage.find_objects(groups)]


def read_data_set(folder: Path) -> DataSet:
    """Read `dataset.json` and, if it is there, the patients and folds of `cases.csv`."""
    index = folder / "dataset.json"
    try:
        listing = json.loads(index.read_bytes())
        pairs = [(folder / row["image"], folder / row["label"]) for row in listing["training"]]
    except OSError as error:
        raise InputError(f"Cannot read {index}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f'{index} must be JSON with a "training" list of "image" and "label" paths ({error}).'
        ) from error
    if not pairs:
        raise InputError(f"{index} lists no scans.")
    for path in (path for pair in pairs for path in pair if not path.is_file()):
        raise InputError(f"{index} lists {path}, which does not exist.")
    names = [_case_name(image.name) for image, _ in pairs]
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(f"{index} lists {name} twice.")
    table = folder / "cases.csv"
    patients, folds = _read_cases(table, names) if table.exists() else ({n: n for n in names}, {})
    folds = folds or _deal_folds(set(patients.values()))
    scans = tuple(
        LabelledScan(name, patients[name], folds[patients[name]], *pair)
        for name, pair in zip(names, pairs, strict=True)
    )
    about = [str(listing[key]) for key in ("name", "reference", "licence") if listing.get(key)]
    return DataSet(", ".join(about) or "Unnamed data set", scans)


def _case_name(file_name: str) -> str:
    for suffix in (".gz", ".nii", ".nrrd", ".mha"):
        file_name = file_name.removesuffix(suffix)
    return file_name


def _deal_folds(patients: set[str]) -> dict[str, int]:
    shuffled = sorted(patients, key=lambda patient: hashlib.sha256(patient.encode()).digest())
    return {patient: number % DEFAULT_FOLDS for number, patient in enumerate(shuffled)}


def _read_cases(path: Path, names: list[str]) -> tuple[dict[str, str], dict[str, int]]:
    """The patient of each case, and the fold of each patient if the table gives folds."""
    patients: dict[str, str] = {}
    folds: dict[str, int] = {}
    rows = read_rows(path, ("case", "patient"))
    has_folds = any(row.text("fold") for row in rows)
    by_lower_case = {name.lower(): name for name in names}
    for row in rows:
        case = _case_name(row.text("case"))
        case = case if case in names else by_lower_case.get(case.lower(), "")
        # "P1" and "p1" are one person: telling them apart could put her on both sides of a split.
        patient = " ".join(row.text("patient").casefold().split())
        if not case:
            continue
        if not patient:
            raise InputError(f"{row.where}: {case} has no patient.")
        if patients.setdefault(case, patient) != patient:
            raise InputError(f"{row.where}: {case} is listed for two patients.")
        if has_folds:
            fold = row.number("fold")
            if not fold.is_integer():
                raise InputError(f"{row.where}: fold must be a whole number, not {fold}.")
            if folds.setdefault(patient, int(fold)) != fold:
                raise InputError(f"{row.where}: patient {row.text('patient')} is in two folds.")
    if missing := [name for name in names if name not in patients]:
        raise InputError(f"{path} does not give the patient of {', '.join(missing[:5])}.")
    return patients, folds
