"""MCT-LTDiag: four phases and a lesion type for each patient, as downloaded or unpacked."""

import tarfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import InputError, located
from ..core.identity import ScanIdentity
from ..core.phase import Phase
from ..core.volume import Volume
from ..imaging.registration import find_shift
from ..imaging.resample import along_patient_axes, with_spacing
from ..imaging.survey import read_ct_file, read_mask
from ..organs import organ_named
from ..util.files import scratch_folder
from ..util.tables import read_rows
from .folds import deal_folds
from .masks import check_grid
from .scans import LESION, DataSet, GroundTruth, KnownLesion, LabelledScan, lesion_cuboids

PATIENTS_FILES = ("meta_info_patient.csv", "meta_info_patient.tab")
"""Dataverse hands out the second, unless it is asked for the original."""
_OTHER_PHASES: dict[str, Phase] = {"nc": "unenhanced", "art": "arterial", "delay": "delayed"}
_SOURCE = "MCT-LTDiag (Wu et al., doi:10.7910/DVN/S3RW15)"
_NEEDED = ("pvp", "mask_pvp", "liver_mask_pvp")


def read_mct_ltdiag(table: Path) -> DataSet:
    """The patients in and below the table's folder. Those not downloaded are left out."""
    folder = table.parent
    places = {path.parent.name.lower(): path.parent for path in folder.rglob("mask_pvp.nii.gz")}
    places |= {path.stem.lower(): path for path in folder.rglob("[!.]*.tar")}
    types: dict[str, str] = {}
    for row in read_rows(table, ("id", "type")):
        if (kind := organ_named("liver").class_named(row.text("type"))) is None:
            raise InputError(f"{row.where}: the type {row.text('type')!r} is unknown.")
        if types.setdefault(row.text("id").lower(), kind) != kind:
            raise InputError(
                f"{row.where}: ID {row.text('id')} has two types. A spreadsheet may have made "
                "several IDs one number."
            )
    if unlisted := sorted(places.keys() - types.keys()):
        raise InputError(
            f"{table} has no ID {unlisted[0]}. A spreadsheet may have made it a number."
        )
    if not places:
        raise InputError(f"{folder} has {table.name}, but no patient's .tar file or folder.")
    folds = deal_folds(types)  # Of all, so that downloading more moves no patient.
    scans = (
        LabelledScan(name, name, folds[name], partial(_read, place, types[name]))
        for name, place in sorted(places.items())
    )
    absent = len(types) - len(places)
    notes = (f"{absent} patient(s) of {table.name} are not downloaded, and are left out.",)
    return DataSet(_SOURCE, tuple(scans), notes if absent else ())


def _read(place: Path, kind: str) -> GroundTruth:
    with located(f"In {place}"), scratch_folder() as scratch:
        folder = place if place.is_dir() else _unpacked(place, scratch)
        files = {path.name.removesuffix(".nii.gz"): path for path in folder.rglob("*.nii.gz")}
        if missing := [name for name in _NEEDED if name not in files]:
            raise InputError(f"there is no {missing[0]}.nii.gz.")
        stored = read_ct_file(files["pvp"])
        liver, lesions = (_mask(stored, files[n]) for n in ("liver_mask_pvp", "mask_pvp"))
        voxels = np.where(lesions.voxels > 0, LESION, liver.voxels > 0).astype(np.uint8)
        mask, portal = replace(liver, voxels=voxels), along_patient_axes(stored)
        phases: list[tuple[Phase | None, Volume]] = [("portal", portal)]
        notes = []
        for name in (name for name in _OTHER_PHASES if name in files and voxels.any()):
            volume = _aligned(along_patient_axes(read_ct_file(files[name])), portal, mask)
            if volume is None:
                notes.append(f"The {_OTHER_PHASES[name]} phase cannot be aligned, and is left out.")
            else:
                phases.append((_OTHER_PHASES[name], volume))
    known = tuple(KnownLesion(cuboid, kind) for cuboid in lesion_cuboids(mask))
    return GroundTruth(ScanIdentity.of(stored), tuple(phases), mask, known, notes=tuple(notes))


def _mask(stored: Volume, path: Path) -> Volume:
    mask = read_mask(path)
    check_grid(stored, mask, path)
    return along_patient_axes(mask, is_mask=True)


def _unpacked(archive: Path, folder: Path) -> Path:
    """Only the volumes, and under names of our own, so that no member can lie elsewhere."""
    names = {f"{name}.nii.gz" for name in (*_NEEDED, *_OTHER_PHASES)}
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = Path(member.name).name
                if member.isfile() and name in names and (content := tar.extractfile(member)):
                    (folder / name).write_bytes(content.read())
    except (tarfile.TarError, EOFError) as error:
        raise InputError("the archive is damaged or incomplete. Download it again.") from error
    return folder


def _aligned(volume: Volume, portal: Volume, mask: Volume) -> Volume | None:
    """Move a phase onto the portal one, whose mask serves both. So its shift must be small."""
    coarse = with_spacing(mask, (4, 4, 5), (0, 1))
    if (liver := Volume((coarse.voxels >= 0.5).astype(np.uint8), coarse.affine).trimmed()) is None:
        return None
    shift = find_shift(portal, liver, volume, liver, least_dice=0.6)
    return None if shift is None else volume.moved(shift)
