"""Telling the layout of a data set by the files in its folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..core.lesion_types import HEALTHY, OrganName
from ..inference.patches import surroundings
from ..organs import organ_named
from ..util.progress import Progress, silent, tracked
from ..util.tables import TABLE_SUFFIXES
from ..workspace.cases import case_folders_in
from .box_tables import LESIONS_FILE, LUNA_FILES, NODULES_FILE, read_box_table, read_luna16
from .dataset_json import INDEX_FILES, index_in, read_dataset_json
from .examples import Example, ExampleSpec
from .folds import table_in, unused_columns_in
from .manifest import MANIFEST_FILE, read_manifest
from .mct_ltdiag import PATIENTS_FILES, read_mct_ltdiag
from .nodule_crops import CROP_COLUMNS, CROPS_FILE, TABLE_FILE, read_nodule_crops
from .pictures import PATIENT_COLUMNS, PATIENTS_FILE, read_class_folders
from .reviewed import read_reviewed
from .scan_examples import Detect, scan_examples, simulated_examples
from .scans import DataSet, combined
from .segmentations import read_segmentations

_LAYOUTS: dict[str, tuple[tuple[str, ...], Callable[[Path, Path, OrganName], DataSet]]] = {
    "MCT-LTDiag": (PATIENTS_FILES, lambda folder, table, organ: read_mct_ltdiag(table)),
    "nodule table": ((NODULES_FILE,), read_box_table),
    "LUNA16": (LUNA_FILES, read_luna16),
}
"""For each layout that an organ's record may name: the tables that mark it, and its reader."""


def read_source(
    folders: Sequence[Path], organ: OrganName, progress: Progress = silent
) -> Path | DataSet:
    """The whole scans of all folders; or the one folder, if it holds a classifier's examples."""
    if len(folders) == 1:
        return whole_scans(folders[0], organ, progress) or folders[0]
    return combined([read_data_set(folder, organ, progress) for folder in folders])


def read_data_set(
    folder: Path | DataSet, organ: OrganName = "liver", progress: Progress = silent
) -> DataSet:
    """Whole scans with all their lesions. A data set that is read already is returned."""
    if (data := whole_scans(folder, organ, progress)) is None:
        own = (_LAYOUTS[name][0][0] for name in organ_named(organ).data_layouts)
        marks = ", ".join([LESIONS_FILE, INDEX_FILES[0], *own, ".seg.nrrd"])
        raise InputError(
            f"{folder} holds no {marks}, DICOM SEG or RT Structure Set, and no labelled case."
        )
    return data


def whole_scans(
    folder: Path | DataSet, organ: OrganName, progress: Progress = silent
) -> DataSet | None:
    """As `read_data_set`, but None for crops, pictures and manifests."""
    if isinstance(folder, DataSet):
        return folder
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    if folder.is_file():
        is_boxes = folder.stem.lower() in (Path(name).stem for name in (LESIONS_FILE, NODULES_FILE))
        return read_box_table(folder.parent, folder, organ) if is_boxes else None
    if index := index_in(folder):
        return read_dataset_json(index, organ)
    own = (_LAYOUTS[name] for name in organ_named(organ).data_layouts)
    for names, read in (((LESIONS_FILE,), read_box_table), *own):
        for name in names:
            if table := table_in(folder, name):
                return read(folder, table, organ)
    if cases := case_folders_in(folder):
        return read_reviewed(cases, organ)
    if table_in(folder, MANIFEST_FILE) or (folder / CROPS_FILE).exists():
        return None
    return read_segmentations(folder, organ, progress)


def read_examples(
    source: Path | DataSet,
    wanted: ExampleSpec,
    detect: Detect | None = None,
    progress: Progress = silent,
    left_out: Callable[[str], None] = lambda note: None,
) -> tuple[str, list[Example]]:
    """What the data says of itself, and its examples of the classes wanted.

    `left_out` is called with a sentence on each row or picture that is not among them.
    """
    if data := whole_scans(source, wanted.organ):
        description, found = data.description, []
        for scan in tracked(data.scans, "Cutting examples", progress):
            if wanted.simulated:
                found += simulated_examples(scan, wanted)
            else:
                found += scan_examples(scan, wanted, detect)
    elif wanted.simulated:
        raise InputError(f"Simulated lesions are painted into whole scans, and {source} has none.")
    else:
        assert isinstance(source, Path)
        description, found = _ready_made(source, wanted, progress, left_out)
    examples = []
    for example in found:
        label = wanted.class_of(example.label or None)
        if reason := wanted.why_left_out(label):
            left_out(f"{example.where} is left out: {reason}.")
        elif label:
            examples.append(replace(example, label=label))
    if not {example.label for example in examples} - {HEALTHY}:
        classes = ", ".join(wanted.classes) or "any class"
        raise InputError(f"The data holds no lesion that is labelled with {classes}.")
    return description, examples


def _ready_made(
    path: Path, wanted: ExampleSpec, progress: Progress, left_out: Callable[[str], None]
) -> tuple[str, list[Example]]:
    if manifest := path if path.suffix.lower() in TABLE_SUFFIXES else table_in(path, MANIFEST_FILE):
        return "A manifest of examples", read_manifest(manifest, wanted, progress, left_out)
    has_crops = (path / CROPS_FILE).exists()
    table = (TABLE_FILE, CROP_COLUMNS) if has_crops else (PATIENTS_FILE, PATIENT_COLUMNS)
    for note in unused_columns_in(path.parent if path.is_file() else path, *table):
        left_out(note)
    if not has_crops:
        return "Pictures in class folders", read_class_folders(path, wanted)
    return "Nodule crops", [
        Example(
            crop.patient,
            crop.fold,
            crop.voxels_sha256,
            {True: "malignant", False: "benign", None: ""}[crop.is_malignant],
            crop.cuboid,
            {None: surroundings(crop.image, crop.cuboid, wanted.crop_spec)},
            diameter_mm=crop.diameter_mm,
            where=crop.where,
        )
        for crop in read_nodule_crops(path)
    ]
