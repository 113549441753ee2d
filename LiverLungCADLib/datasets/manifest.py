"""A table of examples: a class, a patient, and a picture or a cuboid in the phases of a CT."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.cuboid import Cuboid
from ..core.errors import InputError, located
from ..core.phase import PHASE_SPELLINGS, PHASES, Phase, time_order
from ..core.volume import Volume
from ..importers.tables import cuboid_in, phase_in
from ..inference.patches import PICTURE_SUFFIXES, surroundings
from ..reporting.table import COORDINATES
from ..util.grouping import grouped
from ..util.progress import Progress, tracked
from ..util.tables import Row, read_rows, unused_columns
from .examples import Classes, Example, ExampleSpec
from .folds import folds_of_rows, patient_key
from .landmarks import Landmarks
from .phases import Files, read_phases
from .pictures import picture_example

MANIFEST_FILE = "manifest.csv"
_COLUMNS = ("class", "patient", "fold", "file", "phase", *PHASES, *COORDINATES)
_SPELLINGS = {str(phase): names for phase, names in PHASE_SPELLINGS.items()}


def read_manifest(
    path: Path, wanted: ExampleSpec, progress: Progress, left_out: Callable[[str], None]
) -> list[Example]:
    """Read an example for each row. Every row is checked before any scan is read.

    `left_out` gets notes on unused columns and phases.
    """
    rows = read_rows(path, _COLUMNS[:2], _COLUMNS[2:], spellings=_SPELLINGS)
    if not rows:
        raise InputError(f"{path} lists no examples.")
    for note in unused_columns(path, rows, _COLUMNS):
        left_out(note)
    folds, classes = folds_of_rows(rows), Classes(path.parent, wanted.organ)
    checked = [
        (_files(row, path.parent), row, classes.required(row.text("class"), row.where))
        for row in rows
    ]
    by_files = grouped(checked, lambda entry: entry[0])
    examples = []
    for files, group in tracked(by_files.items(), "Reading examples", progress):
        examples += _examples(files, [entry[1:] for entry in group], folds, wanted, left_out)
    return examples


def _files(row: Row, folder: Path) -> Files:
    columns: dict[Phase | None, str] = {phase: phase for phase in PHASES if row.text(phase)}
    if row.text("file") and columns.setdefault(phase_in(row), "file") != "file":
        raise InputError(f"{row.where} names two files for the {phase_in(row)} phase.")
    files = tuple(
        (phase, folder / row.text(column).replace("\\", "/"))
        for phase, column in sorted(columns.items(), key=lambda item: time_order(item[0]))
    )
    if not files:
        raise InputError(f"{row.where} names no file in file, {', '.join(PHASES)}.")
    for _, file in files:
        if not file.exists():
            raise InputError(f"{row.where}: {file} does not exist.")
    if _is_picture(files):
        if len(files) > 1:
            raise InputError(f"{row.where}: give each picture a row of its own.")
    elif not all(row.text(column) for column in COORDINATES):
        raise InputError(f"{row.where}: a scan needs its lesion's {', '.join(COORDINATES)}.")
    else:
        cuboid_in(row)
    return files


def _is_picture(files: Files) -> bool:
    return any(file.suffix.lower() in PICTURE_SUFFIXES for _, file in files)


def _examples(
    files: Files,
    rows: list[tuple[Row, str]],
    folds: dict[str, int],
    wanted: ExampleSpec,
    left_out: Callable[[str], None],
) -> list[Example]:
    patient, *others = {patient_key(row.text("patient")) for row, _ in rows}
    file, fold = files[0][1], folds[patient]
    with located(rows[0][0].where):
        if others:
            raise InputError(f"{file} is listed for two patients.")
        if _is_picture(files):
            label, *other_labels = {label for _, label in rows}
            if other_labels:
                raise InputError(f"{file} is listed with two classes.")
            example = picture_example(file, label, patient, fold, wanted.crop_spec)
            return [replace(example, where=row.where) for row, _ in rows]
        identity, volumes, notes = read_phases(files, wanted.organ)
    for note in notes:
        left_out(f"{rows[0][0].where}: {note}")
    reference = next(iter(volumes.values()))
    landmarks, examples = Landmarks.of(reference), []
    for row, label in rows:
        cuboid = cuboid_in(row)
        if not reference.bounds.contains(cuboid.centre):
            raise InputError(f"{row.where}: the cuboid lies outside its scan. Is it in LPS mm?")
        parts = {
            phase: surroundings(volume, cuboid, wanted.crop_spec, _tissue_hu(volume, cuboid))
            for phase, volume in sorted(volumes.items(), key=lambda item: time_order(item[0]))
            if volume.bounds.contains(cuboid.centre)
        }
        example = Example(patient, fold, identity.voxels_sha256, label, cuboid, parts)
        examples.append(replace(example, landmarks=landmarks, where=row.where))
    return examples


def _tissue_hu(volume: Volume, cuboid: Cuboid) -> float | None:
    """A manifest has no organ mask, so the soft tissue around the lesion stands for the organ."""
    around = volume.cropped(cuboid.grown(25))
    is_tissue = (around.voxels > 0) & (around.voxels < 200)
    is_tissue[around.region_of(cuboid)] = False
    return float(np.median(around.voxels[is_tissue])) if is_tissue.any() else None
