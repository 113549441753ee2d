"""A table of examples: a class, a patient, and a picture or a cuboid in one CT file a phase."""

from pathlib import Path

import numpy as np

from ..core.cuboid import Cuboid
from ..core.errors import InputError, located
from ..core.grouping import grouped
from ..core.identity import ScanIdentity
from ..core.lesion_types import OrganName
from ..core.phase import PHASE_SPELLINGS, PHASES, PREFERRED_PHASES, Phase, time_order
from ..core.progress import Progress, tracked
from ..core.volume import Volume
from ..imaging.crops import surroundings
from ..imaging.pictures import PICTURE_SUFFIXES
from ..imaging.registration import find_shift
from ..imaging.resample import along_patient_axes
from ..imaging.survey import read_ct
from ..inference.model_set import shipped_outline
from ..labels.spreadsheet import Row, read_rows
from ..labels.table import COORDINATES, cuboid_in
from ..organs import organ_named
from .examples import Example, ExampleSpec
from .folds import SPELLINGS, folds_of_rows, patient_key
from .pictures import picture_example

MANIFEST_FILE = "manifest.csv"
_SPELLINGS: dict[str, tuple[str, ...]] = {
    **SPELLINGS,
    **{str(phase): names for phase, names in PHASE_SPELLINGS.items()},
    "class": ("type", "label", "lesion_type", "diagnosis"),
}

Files = tuple[tuple[Phase | None, Path], ...]


def read_manifest(path: Path, wanted: ExampleSpec, progress: Progress) -> list[Example]:
    """Every row is checked before any scan is read."""
    rows = read_rows(path, ("class", "patient"), _SPELLINGS)
    if not rows:
        raise InputError(f"{path} lists no examples.")
    folds = folds_of_rows(rows)
    checked = [(_files(row, path.parent), row, _label(row, wanted)) for row in rows]
    by_files = grouped(checked, lambda entry: entry[0])
    examples = []
    for files, group in tracked(by_files.items(), "Reading examples", progress):
        examples += _examples(files, [entry[1:] for entry in group], folds, wanted)
    return examples


def _label(row: Row, wanted: ExampleSpec) -> str:
    label = organ_named(wanted.organ).class_named(row.text("class"))
    if label is None:
        known = ", ".join(organ_named(wanted.organ).classes)
        raise InputError(f"{row.where}: the class {row.text('class')!r} is not one of {known}.")
    return label


def _files(row: Row, folder: Path) -> Files:
    columns: dict[Phase | None, str] = {phase: phase for phase in PHASES if row.text(phase)}
    if row.text("file") and columns.setdefault(row.phase(), "file") != "file":
        raise InputError(f"{row.where} names two files for the {row.phase()} phase.")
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
    files: Files, rows: list[tuple[Row, str]], folds: dict[str, int], wanted: ExampleSpec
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
            return [picture_example(file, label, patient, fold, wanted.crop_spec) for _ in rows]
        stored = {phase: read_ct(file) for phase, file in files}
        volumes = {phase: along_patient_axes(volume) for phase, volume in stored.items()}
        if len(volumes) > 1:
            volumes |= _aligned(volumes, wanted.organ)
    digest = ScanIdentity.of(stored.get("portal") or next(iter(stored.values()))).voxels_sha256
    examples = []
    for row, label in rows:
        cuboid = cuboid_in(row)
        if not all(volume.bounds.contains(cuboid.centre) for volume in volumes.values()):
            raise InputError(f"{row.where}: the cuboid lies outside its scan. Is it in LPS mm?")
        parts = {
            phase: surroundings(volume, cuboid, wanted.crop_spec, _tissue_hu(volume, cuboid))
            for phase, volume in volumes.items()
        }
        examples.append(Example(patient, fold, digest, label, cuboid, parts))
    return examples


def _aligned(volumes: dict[Phase | None, Volume], organ: OrganName) -> dict[Phase | None, Volume]:
    """The other phases, moved onto the reference as in `detect`. Crops show no organ, and stay."""
    leading, *others = sorted(volumes, key=PREFERRED_PHASES.index)
    if (reference := shipped_outline(volumes[leading], organ)) is None:
        return {}
    moved = {}
    for phase in others:
        outline = shipped_outline(volume := volumes[phase], organ)
        shift = find_shift(volumes[leading], reference, volume, outline) if outline else None
        if shift is None:
            raise InputError(
                f"The {phase or 'unnamed'} phase cannot be aligned on the {organ} of the "
                f"{leading or 'unnamed'} phase. Are they of one patient and one sitting?"
            )
        moved[phase] = volume.moved(shift)
    return moved


def _tissue_hu(volume: Volume, cuboid: Cuboid) -> float | None:
    """A manifest has no organ mask, so the soft tissue around the lesion stands for the organ."""
    around = volume.cropped(cuboid.grown(25))
    is_tissue = (around.voxels > 0) & (around.voxels < 200)
    is_tissue[around.region_of(cuboid)] = False
    return float(np.median(around.voxels[is_tissue])) if is_tissue.any() else None
