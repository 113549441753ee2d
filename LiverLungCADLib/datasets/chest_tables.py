"""Chest scans whose nodules are rows of a table: as cuboids, or as LUNA16's spheres."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..imaging.readers.volume_files import is_volume_file
from ..imaging.resample import along_patient_axes
from ..imaging.survey import read_ct
from ..labels.spreadsheet import Row, read_rows
from ..labels.table import COORDINATES, cuboid_in
from ..organs.lung.segment import find_lungs
from .folds import case_name, patients_and_folds
from .scans import DataSet, GroundTruth, KnownLesion, LabelledScan, mask_from_cuboids

NODULES_FILE = "nodules.csv"
LUNA_FILES = ("annotations.csv", "CSVFILES/annotations.csv")
_LUNA_EXCLUDED_FILE = "annotations_excluded.csv"
_LUNA_COLUMNS = ("seriesuid", "coordx", "coordy", "coordz", "diameter_mm")
_LUNA_UNSIZED_MM = 10.0
_AGREEING_READERS = 3
_MASS_MM = 40

Boxes = dict[str, list[Cuboid]]


def read_nodule_table(folder: Path) -> DataSet:
    """A nodule that fewer than three `readers` marked is doubtful. A mass needs only one."""
    files = _volume_files(sorted(folder.iterdir()))
    if not files:
        raise InputError(f"{folder} has {NODULES_FILE}, but no NIfTI, NRRD or MetaImage scan.")
    sure, doubtful = [], []
    for row in read_rows(folder / NODULES_FILE, ("case", *COORDINATES)):
        if case_name(row.text("case")).lower() not in files:
            raise InputError(f"{row.where}: {folder} has no scan named {row.text('case')!r}.")
        few = row.text("readers") and row.number("readers") < _AGREEING_READERS
        is_mass = cuboid_in(row).axial_edge_mm >= _MASS_MM
        doubtful.append(row) if few and not is_mass else sure.append(row)
    boxes = [_by_case(rows, "case", cuboid_in) for rows in (sure, doubtful)]
    return _data_set("Chest scans with boxed nodules", folder, files, *boxes)


def read_luna16(folder: Path, table: Path) -> DataSet:
    """Any of its `subset` folders will do. Its irrelevant findings are doubtful."""
    files = _volume_files(sorted(folder.glob("subset*/**/*.mhd")))
    if not files:
        raise InputError(f"{folder} has {table.name}, but no .mhd scans in subset0 to subset9.")
    sure, doubtful = (
        _by_case([row for p in paths for row in read_rows(p, _LUNA_COLUMNS)], "seriesuid", _sphere)
        for paths in ([table], folder.rglob(_LUNA_EXCLUDED_FILE))
    )
    return _data_set("LUNA16 (Setio et al.), from LIDC-IDRI", folder, files, sure, doubtful)


def _volume_files(paths: Sequence[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in (path for path in paths if is_volume_file(path) and path.name[0] != "."):
        if (first := files.setdefault(case_name(path.name).lower(), path)) != path:
            raise InputError(f"{first} and {path} have one name. Keep one of them.")
    return files


def _sphere(row: Row) -> Cuboid:
    *centre, diameter = (row.number(column) for column in _LUNA_COLUMNS[1:])
    return Cuboid.centred(centre, [diameter if diameter > 0 else _LUNA_UNSIZED_MM] * 3)


def _by_case(rows: Sequence[Row], column: str, cuboid: Callable[[Row], Cuboid]) -> Boxes:
    boxes = defaultdict(list)
    for row in rows:
        boxes[case_name(row.text(column)).lower()].append(cuboid(row))
    return boxes


def _data_set(
    description: str, folder: Path, files: dict[str, Path], sure: Boxes, doubtful: Boxes
) -> DataSet:
    if not sure and not doubtful:
        raise InputError(f"The table of nodules in {folder} has no rows.")
    names = {key: case_name(path.name) for key, path in files.items()}
    cases = patients_and_folds(folder, list(names.values()))
    scans = (
        LabelledScan(name, *cases[name], partial(_read, files[key], sure[key], doubtful[key]))
        for key, name in names.items()
    )
    return DataSet(description, tuple(scans))


def _read(path: Path, sure: list[Cuboid], doubtful: list[Cuboid]) -> GroundTruth:
    stored = read_ct(path)
    image = along_patient_axes(stored)
    for cuboid in sure:
        if not image.bounds.contains(cuboid.centre):
            raise InputError(f"The nodule at {cuboid.centre} lies outside {path}. Is it in LPS mm?")
    # What one reader took for a nodule is no example of normal lung, so training is shown it too.
    mask = mask_from_cuboids(image, find_lungs(image), sure + _of_known_size(doubtful))
    return GroundTruth(
        ScanIdentity.of(stored),
        ((None, image),),
        mask,
        tuple(map(KnownLesion, sure)),
        tuple(doubtful),
        organ_is_labelled=False,
    )


def _of_known_size(cuboids: list[Cuboid]) -> list[Cuboid]:
    return [
        cuboid
        for cuboid in cuboids
        if {round(edge, 3) for edge in cuboid.size} != {_LUNA_UNSIZED_MM}
    ]
