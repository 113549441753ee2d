"""Examples that are pictures, in a folder or zip with a subfolder for each class."""

import hashlib
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath

from ..core.errors import InputError
from ..core.phase import Phase
from ..core.volume import Volume
from ..inference.patches import PICTURE_SUFFIXES, File, read_picture, surroundings
from ..registry.card import CropSpec
from ..util.grouping import grouped
from ..util.tables import Row, read_rows
from .examples import Classes, Example, ExampleSpec
from .folds import deal_in_turn, folds_of_rows, patient_key, shuffled, table_in

PATIENTS_FILE, PATIENT_COLUMNS = "patients.csv", ("file", "patient", "fold")


def picture_example(
    file: File, label: str, patient: str, fold: int, crop_spec: CropSpec
) -> Example:
    """An example whose cuboid is a whole picture."""
    if crop_spec.size[0] != 1 or crop_spec.margin or any(crop_spec.margin_mm) or crop_spec.field_mm:
        raise InputError(
            "Pictures need a recipe with one slice and no margin, such as firenet-paper."
        )
    picture = read_picture(file, crop_spec)
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    parts: dict[Phase | None, Volume] = {None: surroundings(picture, picture.bounds, crop_spec)}
    example = Example(patient, fold, digest, label, picture.bounds, parts)
    return replace(example, where=str(file), is_picture=True)


def read_class_folders(path: Path, wanted: ExampleSpec) -> list[Example]:
    """An example for each picture, with the class of the folder that it lies in."""
    with _pictures_in(path) as files:
        if not files:
            raise InputError(f"{path} holds no data set in a layout that is known.")
        classes = Classes(path.parent if path.is_file() else path, wanted.organ)
        labels = {name: _class_folder(name, classes, path)[0] for name in files}
        patients, folds = _patients(labels, path, classes, wanted.split == "random")
        return [
            picture_example(
                file, labels[name], patients[name], folds[patients[name]], wanted.crop_spec
            )
            for name, file in files.items()
        ]


@contextmanager
def _pictures_in(path: Path) -> Iterator[dict[PurePosixPath, File]]:
    """By their paths within the folder, or within the only zip in it."""
    loose: dict[PurePosixPath, File] = {
        PurePosixPath(file.relative_to(path).as_posix()): file for file in sorted(path.rglob("*"))
    }
    archives = [path] if path.is_file() else list(path.glob("*.zip"))
    if _only_pictures(loose) or len(archives) != 1:
        yield _only_pictures(loose)
        return
    try:
        with zipfile.ZipFile(archives[0]) as archive:
            names = sorted(archive.namelist())
            yield _only_pictures({PurePosixPath(n): zipfile.Path(archive, n) for n in names})
    except zipfile.BadZipFile as error:
        raise InputError(f"{archives[0]} is not a zip file, or is damaged.") from error


def _only_pictures(files: dict[PurePosixPath, File]) -> dict[PurePosixPath, File]:
    """In folders, and not the hidden twins that macOS adds. IQ-OTH's test cases have no class."""
    return {
        name: file
        for name, file in files.items()
        if name.suffix.lower() in PICTURE_SUFFIXES
        and len(name.parts) > 1
        and not any(part.startswith(".") or part.lower() == "test cases" for part in name.parts)
    }


def _class_folder(name: PurePosixPath, classes: Classes, root: Path) -> tuple[str, tuple[str, ...]]:
    """The innermost class, so the cyst of benign/cyst, and the subfolders within it."""
    folder = next((f for f in name.parents if classes.named(f.name)), name.parents[-2])
    return classes.required(folder.name, root / folder), name.parent.relative_to(folder).parts


def _patients(
    labels: dict[PurePosixPath, str], path: Path, classes: Classes, at_random: bool
) -> tuple[dict[PurePosixPath, str], dict[str, int]]:
    if at_random:
        patients = {name: str(name) for name in labels}
    elif table := table_in(path.parent if path.is_file() else path, PATIENTS_FILE):
        rows = read_rows(table, ("file", "patient"), PATIENT_COLUMNS)
        folds = folds_of_rows(rows)
        by_file_name = grouped(rows, lambda row: _parts(row.text("file"))[0])
        patients = {name: _listed_patient(name, by_file_name, table) for name in labels}
        if any(row.text("fold") for row in rows):
            return patients, folds
    elif any(classes.named(name.parent.name) for name in labels):
        raise InputError(
            f"Nothing in {path} says whose pictures they are. Add {PATIENTS_FILE} with the columns "
            "file and patient, or a subfolder for each patient, or set split=random, which leaks."
        )
    else:
        patients = {name: patient_key(_class_folder(name, classes, path)[1][0]) for name in labels}
    return patients, _dealt_by_class(patients, labels)


def _listed_patient(name: PurePosixPath, rows: dict[str, list[Row]], table: Path) -> str:
    """From the rows whose path ends as the picture's does. Either may begin further up."""
    own = _parts(str(name))
    patients = {
        patient_key(row.text("patient"))
        for row in rows.get(own[0], ())
        if all(a == b for a, b in zip(own, _parts(row.text("file")), strict=False))
    }
    if len(patients) != 1:
        fault = "gives more than one patient for" if patients else "does not give the patient of"
        raise InputError(f"{table} {fault} {name}.")
    return patients.pop()


def _parts(file: str) -> tuple[str, ...]:
    """From the file's name upwards."""
    return PurePosixPath(file.replace("\\", "/").casefold()).parts[::-1] or ("",)


def _dealt_by_class(
    patients: dict[PurePosixPath, str], labels: dict[PurePosixPath, str]
) -> dict[str, int]:
    """Each patient's fold, dealt class by class, so that every fold gets some of each."""
    by_class = grouped(patients, labels.__getitem__)
    members = (shuffled(patients[name] for name in by_class[label]) for label in sorted(by_class))
    return deal_in_turn(chain.from_iterable(members))
