"""Nodules cut from their scans: `labels.csv`, and an image and a mask for each in `crops.zip`."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.volume import Volume
from ..imaging.readers.hounsfield import LOWEST_HU
from ..imaging.readers.nifti import nifti_sources
from ..imaging.resample import along_patient_axes
from ..util.files import scratch_folder
from ..util.tables import YES_NO, Row, read_rows
from .folds import CASES_FILE, folds_of_rows, patient_key, table_in
from .scans import LabelledScan

CROPS_FILE, TABLE_FILE = "crops.zip", "labels.csv"
CROP_COLUMNS = ("file", "patient", "fold", "malignant")
_LIDC_PATIENT = re.compile(r"lidc-idri-\d{4}")
_SERIES_UID = re.compile(r"\d+(\.\d+){5,}")


@dataclass(frozen=True, eq=False)
class NoduleCrop:
    """One nodule's image in Hounsfield units, its mask, and the radiologists' rating."""

    patient: str
    fold: int
    voxels_sha256: str
    image: Volume
    mask: Volume
    is_malignant: bool | None
    where: str = ""
    """Its row, for messages."""

    @property
    def cuboid(self) -> Cuboid:
        """The box around its mask."""
        (region,) = ndimage.find_objects(self.mask.voxels)
        return self.mask.cuboid_of(region)

    @property
    def diameter_mm(self) -> float:
        """The diameter of the sphere of equal volume."""
        return float(np.cbrt(6000 / np.pi * self.mask.voxels.sum() * self.mask.voxel_ml))

    def with_lung_beyond(self) -> tuple[Volume, Volume]:
        """Image and mask with a slice more at each end, for crops end where their nodule does.

        That slice repeats the last, with lung in the place of the nodule.
        """
        ends = ((1, 1), (0, 0), (0, 0))
        voxels, lung_hu = (
            np.pad(self.image.voxels, ends, "edge"),
            np.quantile(self.image.voxels, 0.2),
        )
        for end in (0, -1):
            voxels[end][ndimage.maximum_filter(self.mask.voxels[end], 5) > 0] = lung_hu
        affine = self.image.moved((0, 0, -self.image.spacing[2])).affine
        return Volume(voxels, affine), Volume(np.pad(self.mask.voxels, ends), affine)


def read_nodule_crops(folder: Path) -> list[NoduleCrop]:
    """Read every crop that a folder's table lists."""
    table = table_in(folder, TABLE_FILE) or folder / TABLE_FILE
    rows = read_rows(table, ("file", "patient"), CROP_COLUMNS)
    folds = folds_of_rows(rows)
    try:
        with zipfile.ZipFile(folder / CROPS_FILE) as archive, scratch_folder() as scratch:
            return [_crop(row, folds, archive, scratch) for row in rows]
    except zipfile.BadZipFile as error:
        raise InputError(f"{folder / CROPS_FILE} is damaged: {error}.") from error


def check_patients_are_known(crops: Sequence[NoduleCrop], held_out: Sequence[LabelledScan]) -> None:
    """Refuse LIDC-IDRI's crops beside held-out scans that, as in LUNA16, only a UID names."""
    if not any(_LIDC_PATIENT.fullmatch(crop.patient) for crop in crops):
        return
    for scan in held_out:
        if _SERIES_UID.fullmatch(scan.name) and not _LIDC_PATIENT.fullmatch(scan.patient):
            raise InputError(
                f"The crops are from LIDC-IDRI, and nothing says whether the held-out scan "
                f"{scan.name} is of one of their patients, so its nodules might be trained on. "
                f"Give each scan's patient in {CASES_FILE}, as in LIDC-IDRI-0001."
            )


def _crop(row: Row, folds: dict[str, int], archive: zipfile.ZipFile, scratch: Path) -> NoduleCrop:
    volumes = []
    for name in (f"image/{row.text('file')}", f"mask/{row.text('file')}"):
        try:
            path = Path(archive.extract(name, scratch))
        except KeyError as error:
            raise InputError(f"{row.where}: {CROPS_FILE} holds no {name}.") from error
        volumes.append(along_patient_axes(nifti_sources(path, name, None)[0].read_mask()))
    image = Volume(volumes[0].voxels.clip(LOWEST_HU).astype(np.int16), volumes[0].affine)
    mask = Volume((volumes[1].voxels > 0).astype(np.uint8), volumes[1].affine)
    if mask.voxels.shape != image.voxels.shape or not mask.voxels.any():
        raise InputError(f"{row.where}: the mask is empty, or not on the grid of its image.")
    patient = patient_key(row.text("patient"))
    is_malignant = row.choice("malignant", {**YES_NO, "": None})
    digest = ScanIdentity.of(image).voxels_sha256
    return NoduleCrop(patient, folds[patient], digest, image, mask, is_malignant, row.where)
