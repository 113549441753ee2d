"""Patients and their folds. A patient never lies on both sides of a split."""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from ..core.errors import InputError
from ..util.tables import Row, read_rows, tables_in, unused_columns

CASES_FILE = "cases.csv"
CASE_COLUMNS = ("case", "patient", "fold", "phase", "complete", "days_after_first")
DEFAULT_FOLDS = 4
UNKNOWN_PATIENTS = "The patient is unknown for"


class InFold(Protocol):
    """A scan or an example, which belongs to the fold of its patient."""

    @property
    def fold(self) -> int: ...


Item = TypeVar("Item", bound=InFold)


def split_by_fold(items: Sequence[Item], fold: int | None) -> tuple[list[Item], list[Item]]:
    """Those to train on, and those of `fold`, which are held out."""
    folds = sorted({item.fold for item in items})
    if fold is not None and fold not in folds:
        raise InputError(f"There is no fold {fold}; the data has folds {folds}.")
    if [fold] == folds:
        raise InputError(f"Every patient is in fold {fold}, which leaves none to train on.")
    held_out = [item for item in items if item.fold == fold]
    return [item for item in items if item.fold != fold], held_out


def check_no_scan_is_shared(trained_on: Iterable[str], held_out: Iterable[str]) -> None:
    """Refuse a scan on both sides of a split. Each side gives its scans' voxel hashes."""
    if set(trained_on) & set(held_out):
        raise InputError("The same scan is listed for two patients, and one of them is held out.")


def patient_key(text: str) -> str:
    """Normalise a patient's ID. P1 and p1 are one person, and stay on one side of a split."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def stable_number(name: str) -> int:
    """A large number from a name, the same in every run and on every machine."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest())


def shuffled(names: Iterable[str]) -> list[str]:
    """Each name once, in an order that depends on nothing but the names."""
    return sorted(set(names), key=stable_number)


def deal_folds(patients: Iterable[str]) -> dict[str, int]:
    """Each patient's fold, dealt in turn in a fixed, shuffled order."""
    return deal_in_turn(shuffled(patients))


def deal_in_turn(patients: Iterable[str]) -> dict[str, int]:
    """Folds 0, 1, 2 and so on for the patients in this order. Each counts where it comes first."""
    return {patient: n % DEFAULT_FOLDS for n, patient in enumerate(dict.fromkeys(patients))}


def folds_of_rows(rows: Sequence[Row]) -> dict[str, int]:
    """The fold of each `patient`: from the `fold` column if it is used, else dealt out."""
    for row in rows:
        if not row.text("patient"):
            raise InputError(f"{row.where}: the row has no patient.")
    if not any(row.text("fold") for row in rows):
        return deal_folds(patient_key(row.text("patient")) for row in rows)
    folds: dict[str, int] = {}
    for row in rows:
        fold = row.number("fold")
        if not fold.is_integer():
            raise InputError(f"{row.where}: fold must be a whole number, not {fold}.")
        if folds.setdefault(patient_key(row.text("patient")), int(fold)) != fold:
            raise InputError(f"{row.where}: patient {row.text('patient')} is in two folds.")
    return folds


def case_name(file_name: str) -> str:
    """A file's name without its volume suffixes."""
    for suffix in (".gz", ".nii", ".nrrd", ".mha", ".mhd", ".nhdr", ".hdr", ".zip"):
        if file_name.lower().endswith(suffix):
            file_name = file_name[: -len(suffix)]
    return file_name


def table_in(folder: Path, name: str) -> Path | None:
    """The folder's table of this name, as CSV or a workbook, or None. Two are refused."""
    found = tables_in(folder, name)
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1].name} exist, and may differ. Keep one.")
    return found[0] if found else None


def read_case_rows(path: Path) -> list[Row]:
    """The rows of a data set's `cases.csv`."""
    return read_rows(path, ["case"], CASE_COLUMNS)


def unused_columns_in(folder: Path, name: str, used: Sequence[str]) -> list[str]:
    """A note on the columns that nothing reads, if the folder has such a table and it has any."""
    rows = {path: read_rows(path, (), used) for path in tables_in(folder, name)}
    return [note for path in rows for note in unused_columns(path, rows[path], used)]


class Membership(NamedTuple):
    """Whose a scan is, and the patient's fold."""

    patient: str
    fold: int
    is_known: bool
    """Otherwise the scan counts as a patient of its own."""


def patients_and_folds(
    folder: Path, names: Sequence[str], tagged: Mapping[str, str] | None = None
) -> dict[str, Membership]:
    """For each case: from the folder's `cases.csv`, else from the DICOM tags in `tagged`."""
    path = table_in(folder, CASES_FILE)
    rows = read_case_rows(path) if path else []
    # A table that only says which scans are completely labelled need not name patients.
    is_of_labels = any("complete" in row.cells and "patient" not in row.cells for row in rows)
    if path and not is_of_labels:
        return _listed(path, names)
    known = {name: patient for name, patient in (tagged or {}).items() if patient}
    patients = {name: patient_key(known.get(name, name)) for name in names}
    folds = deal_folds(patients.values())
    return {name: Membership(own, folds[own], name in known) for name, own in patients.items()}


def _listed(path: Path, names: Sequence[str]) -> dict[str, Membership]:
    spellings = {name.lower(): name for name in names} | {name: name for name in names}
    patients: dict[str, str] = {}
    used = []
    for row in read_rows(path, ("case", "patient"), ["fold"]):
        typed, patient = case_name(row.text("case")), patient_key(row.text("patient"))
        if case := spellings.get(typed) or spellings.get(typed.lower()):
            if not patient:
                raise InputError(f"{row.where}: {case} has no patient.")
            if patients.setdefault(case, patient) != patient:
                raise InputError(f"{row.where}: {case} is listed for two patients.")
            used.append(row)
    folds = folds_of_rows(used)
    if missing := [name for name in names if name not in patients]:
        raise InputError(f"{path} does not give the patient of {', '.join(missing[:5])}.")
    return {name: Membership(patients[name], folds[patients[name]], True) for name in names}


def unknown_patients(scans: int, remedy: str) -> list[str]:
    """A note that so many scans each count as a patient, if there are any."""
    note = (
        f"{UNKNOWN_PATIENTS} {scans} scan(s), so each counts as one, and a person with "
        f"several scans may be both trained on and held out. {remedy}"
    )
    return [note] if scans else []
