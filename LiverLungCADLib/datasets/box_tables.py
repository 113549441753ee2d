"""Scans whose lesions are rows of a table: as cuboids, or as LUNA16's spheres."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.errors import InputError, located
from ..core.identity import ScanIdentity
from ..core.lesion_types import HEALTHY, OrganName
from ..core.phase import Phase
from ..imaging.readers.volume_files import is_volume_file
from ..imaging.resample import along_patient_axes
from ..imaging.survey import one_source, survey
from ..importers.tables import cuboid_in, is_counted, phase_in
from ..inference.model_set import shipped_outline
from ..organs import organ_named, organ_names
from ..reporting.table import COORDINATES
from ..util.grouping import grouped
from ..util.tables import YES_UNLESS_NO, Row, read_rows, unused_columns
from .examples import Classes
from .folds import CASES_FILE, case_name, read_case_rows, table_in
from .phases import Phases, read_phases, sources_of_one_study
from .scans import DataSet, GroundTruth, KnownLesion, data_set_of, mask_from_cuboids

LESIONS_FILE, NODULES_FILE = "lesions.csv", "nodules.csv"
LUNA_FILES = ("annotations.csv", "CSVFILES/annotations.csv")
_LUNA_EXCLUDED_FILE = "annotations_excluded.csv"
_LUNA_COLUMNS = ("seriesuid", "coordx", "coordy", "coordz", "diameter_mm")
_LUNA_UNSIZED_MM = 10.0
_AGREEING_READERS = 3
_MASS_MM = 40
_INCOMPLETE_BELOW_MM = 10
_OF_BOXES = ("class", "organ", "counted", "kind", "readers")


@dataclass
class _Case:
    """What the tables say of one scan."""

    path: Path
    lesions: list[KnownLesion] = field(default_factory=list)
    disputed: list[Cuboid] = field(default_factory=list)
    """Too few readers marked these to count them. They are still no examples of normal tissue."""
    ignored: list[Cuboid] = field(default_factory=list)
    rejected: list[Cuboid] = field(default_factory=list)
    phase: Phase | None = None
    study: str = ""
    is_complete: bool = True


def read_box_table(folder: Path, table: Path, organ: OrganName) -> DataSet:
    """The scans beside a table with a row for each cuboid, as the manual's data page describes."""
    boxes = read_rows(table, ("case", *COORDINATES), _OF_BOXES)
    rows = grouped(boxes, lambda row: _key(row, "case"))
    described = table_in(folder, CASES_FILE)
    listed = read_case_rows(described) if described else []
    named = rows.keys() | {_key(row, "case") for row in listed}
    # A folder or a zip may hold anything, so it is a scan only if a table says so.
    paths = sorted(folder.iterdir())
    cases = _cases([p for p in paths if is_volume_file(p) or case_name(p.name).lower() in named])
    if not cases:
        raise InputError(f"{folder} has {table.name}, but no NIfTI, NRRD, MetaImage or DICOM scan.")
    _describe(cases, listed)
    notes = unused_columns(table, boxes, ("case", *COORDINATES, *_OF_BOXES))
    classes = Classes(folder, organ)
    for key in cases.keys() - named if described else ():
        notes.append(f"{cases.pop(key).path.name} is in neither table, so it is left out.")
    for key, own in rows.items():
        if key not in cases:
            message = f"{own[0].where}: {folder} has no scan named {own[0].text('case')!r}."
            if not cases.keys() <= rows.keys():  # A misspelt name would leave a scan unlabelled.
                raise InputError(message)
            notes.append(f"{message} Its {len(own)} row(s) are left out.")
            continue
        for row in own:
            if row.choice("organ", {"": organ} | {name: name for name in organ_names()}) == organ:
                _add(row, cases[key], classes)
            else:
                notes.append(f"{row.where} is left out: it is of the {row.text('organ')}.")
    return _data_set("Scans with boxed lesions", folder, organ, cases, notes)


def _describe(cases: dict[str, _Case], rows: Sequence[Row]) -> None:
    """Give each case the phase, study and completeness of its row."""
    for row in rows:
        if case := cases.get(_key(row, "case")):
            case.phase, case.is_complete = phase_in(row), row.choice("complete", YES_UNLESS_NO)
            if case.phase and row.text("days_after_first"):
                case.study = f"day {row.number('days_after_first'):g}"


def _add(row: Row, case: _Case, classes: Classes) -> None:
    cuboid, kind = cuboid_in(row), row.text("class")
    few = row.text("readers") and row.number("readers") < _AGREEING_READERS
    if not is_counted(row):
        case.ignored.append(cuboid)
    elif few and cuboid.axial_edge_mm < _MASS_MM:
        case.disputed.append(cuboid)
    elif kind and classes.required(kind, row.where) in (HEALTHY, "normal"):
        case.rejected.append(cuboid)
    else:
        case.lesions.append(KnownLesion(cuboid, classes.named(kind), is_outlined=False))


def read_luna16(folder: Path, table: Path, organ: OrganName) -> DataSet:
    """Read whichever of LUNA16's `subset` folders are there. Its excluded findings do not count."""
    cases = _cases(sorted(folder.glob("subset*/**/*.mhd")))
    if not cases:
        raise InputError(f"{folder} has {table.name}, but no .mhd scans in subset0 to subset9.")
    absent = 0
    for path in (table, *folder.rglob(_LUNA_EXCLUDED_FILE)):
        for row in read_rows(path, _LUNA_COLUMNS):
            *centre, diameter = (row.number(column) for column in _LUNA_COLUMNS[1:])
            cuboid = Cuboid.centred(centre, [diameter if diameter > 0 else _LUNA_UNSIZED_MM] * 3)
            if (case := cases.get(_key(row, "seriesuid"))) is None:
                if path == table:
                    absent += 1
            elif path == table:
                case.lesions.append(KnownLesion(cuboid, is_outlined=False))
            elif diameter > 0:
                case.disputed.append(cuboid)
            else:
                case.ignored.append(cuboid)
    notes = (
        [f"{absent} row(s) of {table.name} are left out: their scans are absent."] if absent else []
    )
    return _data_set("LUNA16 (Setio et al.), from LIDC-IDRI", folder, organ, cases, notes)


def _key(row: Row, column: str) -> str:
    return case_name(row.text(column)).lower()


def _cases(paths: Sequence[Path]) -> dict[str, _Case]:
    cases: dict[str, _Case] = {}
    for path in (path for path in paths if path.name[0] != "."):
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
    readers = {name: partial(_read, case, organ) for name, case in named.items()}
    tagged = {name: _tagged_patient(case.path) for name, case in named.items()}
    data = data_set_of(description, folder, readers, sorted(notes), tagged)
    return replace(data, scans=tuple(replace(s, study=named[s.name].study) for s in data.scans))


def _tagged_patient(path: Path) -> str:
    if is_volume_file(path):
        return ""
    with survey([path]) as found:
        return sources_of_one_study(found)[0].patient


def _phases(case: _Case, organ: OrganName) -> Phases:
    """A case's one volume, or the best of its reconstructions; else all the phases of its study."""
    with survey([case.path]) as found:
        sources_of_one_study(found)
        try:
            source = one_source(found, None)
        except InputError as error:
            if not organ_named(organ).multiphase:
                raise InputError(
                    f"{case.path} holds several volumes, and nothing says which one the boxes "
                    f"were drawn on. Keep only that one there. {found.listing()}"
                ) from error
        else:
            stored = source.read_ct()
            return Phases(ScanIdentity.of(stored), {case.phase: along_patient_axes(stored)})
    with located(str(case.path)):
        return read_phases(((case.phase, case.path),), organ)


def _read(case: _Case, organ: OrganName) -> GroundTruth:
    identity, volumes, notes = _phases(case, organ)
    image, cuboids = next(iter(volumes.values())), [lesion.cuboid for lesion in case.lesions]
    for cuboid in cuboids:
        if not image.bounds.contains(cuboid.centre):
            raise InputError(
                f"The lesion at {cuboid.centre} lies outside {case.path}. Is it in LPS mm?"
            )
    taught = cuboids + case.disputed
    return GroundTruth(
        identity,
        tuple(volumes.items()),
        cache(lambda: mask_from_cuboids(image, shipped_outline(image, organ), taught)),
        tuple(case.lesions),
        (*case.disputed, *case.ignored),
        tuple(case.rejected),
        organ_is_labelled=False,
        complete_from_mm=0 if case.is_complete else _INCOMPLETE_BELOW_MM,
        notes=tuple(notes),
    )
