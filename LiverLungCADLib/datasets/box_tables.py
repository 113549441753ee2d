"""Scans whose lesions are rows of a table: as cuboids, or as LUNA16's spheres."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.grouping import grouped
from ..core.identity import ScanIdentity
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..imaging.readers.volume_files import is_volume_file
from ..imaging.resample import along_patient_axes
from ..imaging.survey import read_ct
from ..inference.model_set import shipped_outline
from ..labels.spreadsheet import YES_NO, Row, read_rows
from ..labels.table import COORDINATES, cuboid_in
from .folds import CASES_FILE, SPELLINGS, case_name, patients_and_folds
from .scans import DataSet, GroundTruth, KnownLesion, LabelledScan, mask_from_cuboids

LESIONS_FILE, NODULES_FILE = "lesions.csv", "nodules.csv"
LUNA_FILES = ("annotations.csv", "CSVFILES/annotations.csv")
_LUNA_EXCLUDED_FILE = "annotations_excluded.csv"
_LUNA_COLUMNS = ("seriesuid", "coordx", "coordy", "coordz", "diameter_mm")
_LUNA_UNSIZED_MM = 10.0
_AGREEING_READERS = 3
_MASS_MM = 40
_INCOMPLETE_BELOW_MM = 10
_YES_UNLESS_NO = {**YES_NO, "": True}
_KINDS = {"lesion": True, "": True, "ignore": False, "ignored": False}


@dataclass
class _Case:
    """What the tables say of one scan."""

    path: Path
    lesions: list[Cuboid] = field(default_factory=list)
    disputed: list[Cuboid] = field(default_factory=list)
    """Too few readers marked these to count them. They are still no examples of normal tissue."""
    ignored: list[Cuboid] = field(default_factory=list)
    phase: Phase | None = None
    study: str = ""
    is_complete: bool = True


def read_box_table(folder: Path, table: Path, organ: OrganName) -> DataSet:
    """The scans beside a table with a row for each cuboid, as the manual's data page describes."""
    cases = _cases(sorted(folder.iterdir()))
    if not cases:
        raise InputError(f"{folder} has {table.name}, but no NIfTI, NRRD or MetaImage scan.")
    rows = grouped(read_rows(table, ("case", *COORDINATES)), lambda row: _key(row, "case"))
    notes = []
    if (folder / CASES_FILE).exists():
        listed = _describe(cases, read_rows(folder / CASES_FILE, ("case",), SPELLINGS))
        for key in cases.keys() - listed - rows.keys():
            notes.append(f"{cases.pop(key).path.name} is in neither table, so it was left out.")
    for key, own in rows.items():
        if key not in cases:
            message = f"{own[0].where}: {folder} has no scan named {own[0].text('case')!r}."
            if not cases.keys() <= rows.keys():  # A misspelt name would leave a scan unlabelled.
                raise InputError(message)
            notes.append(f"{message} Its {len(own)} row(s) were left out.")
            continue
        for row in own:
            _list_for(row, cases[key]).append(cuboid_in(row))
    return _data_set("Scans with boxed lesions", folder, organ, cases, notes)


def _describe(cases: dict[str, _Case], rows: Sequence[Row]) -> set[str]:
    """Give each case the phase, study and completeness of its row. Returns those that have one."""
    for row in rows:
        if case := cases.get(_key(row, "case")):
            case.phase, case.is_complete = row.phase(), row.choice("complete", _YES_UNLESS_NO)
            if case.phase and row.text("days_after_first"):
                case.study = f"day {row.number('days_after_first'):g}"
    return {_key(row, "case") for row in rows}


def _list_for(row: Row, case: _Case) -> list[Cuboid]:
    if not (row.choice("counted", _YES_UNLESS_NO) and row.choice("kind", _KINDS)):
        return case.ignored
    few = row.text("readers") and row.number("readers") < _AGREEING_READERS
    return case.disputed if few and cuboid_in(row).axial_edge_mm < _MASS_MM else case.lesions


def read_luna16(folder: Path, table: Path, organ: OrganName) -> DataSet:
    """Any of its `subset` folders will do. Its irrelevant findings do not count."""
    cases = _cases(sorted(folder.glob("subset*/**/*.mhd")))
    if not cases:
        raise InputError(f"{folder} has {table.name}, but no .mhd scans in subset0 to subset9.")
    for path in (table, *folder.rglob(_LUNA_EXCLUDED_FILE)):
        for row in read_rows(path, _LUNA_COLUMNS):
            *centre, diameter = (row.number(column) for column in _LUNA_COLUMNS[1:])
            if case := cases.get(_key(row, "seriesuid")):
                excluded = case.disputed if diameter > 0 else case.ignored
                size = [diameter if diameter > 0 else _LUNA_UNSIZED_MM] * 3
                (case.lesions if path == table else excluded).append(Cuboid.centred(centre, size))
    return _data_set("LUNA16 (Setio et al.), from LIDC-IDRI", folder, organ, cases)


def _key(row: Row, column: str) -> str:
    return case_name(row.text(column)).lower()


def _cases(paths: Sequence[Path]) -> dict[str, _Case]:
    cases: dict[str, _Case] = {}
    for path in (path for path in paths if is_volume_file(path) and path.name[0] != "."):
        if (first := cases.setdefault(case_name(path.name).lower(), _Case(path)).path) != path:
            raise InputError(f"{first} and {path} have one name. Keep one of them.")
    return cases


def _data_set(
    description: str,
    folder: Path,
    organ: OrganName,
    cases: dict[str, _Case],
    notes: Sequence[str] = (),
) -> DataSet:
    if not any(case.lesions or case.disputed or case.ignored for case in cases.values()):
        raise InputError(f"The table of lesions in {folder} has no rows for its scans.")
    named = {case_name(case.path.name): case for case in cases.values()}
    patients = patients_and_folds(folder, list(named))
    scans = (
        LabelledScan(name, *patients[name], partial(_read, case, organ), case.study)
        for name, case in named.items()
    )
    return DataSet(description, tuple(scans), tuple(sorted(notes)))


def _read(case: _Case, organ: OrganName) -> GroundTruth:
    stored = read_ct(case.path)
    image = along_patient_axes(stored)
    for cuboid in case.lesions:
        if not image.bounds.contains(cuboid.centre):
            raise InputError(
                f"The lesion at {cuboid.centre} lies outside {case.path}. Is it in LPS mm?"
            )
    outline = shipped_outline(image, organ)
    return GroundTruth(
        ScanIdentity.of(stored),
        ((case.phase, image),),
        mask_from_cuboids(image, outline, case.lesions + case.disputed),
        tuple(map(KnownLesion, case.lesions)),
        (*case.disputed, *case.ignored),
        organ_is_labelled=False,
        lesions_are_outlined=False,
        complete_from_mm=0 if case.is_complete else _INCOMPLETE_BELOW_MM,
    )
