"""Telling the layout of a data set by the files in its folder."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..core.lesion_types import HEALTHY, LESION_CLASS, OrganName
from ..core.progress import Progress, silent, tracked
from ..imaging.crops import surroundings
from ..labels.workspace import case_folders_in
from ..organs import organ_named
from .box_tables import LESIONS_FILE, LUNA_FILES, NODULES_FILE, read_box_table, read_luna16
from .decathlon import INDEX_FILE, read_decathlon
from .examples import Example, ExampleSpec
from .manifest import MANIFEST_FILE, read_manifest
from .mct_ltdiag import PATIENTS_FILES, read_mct_ltdiag
from .nodule_crops import CROPS_FILE, read_nodule_crops
from .pictures import read_class_folders
from .reviewed import read_reviewed
from .scan_examples import Detect, scan_examples, simulated_examples
from .scans import DataSet, combined

_LAYOUTS: dict[str, tuple[tuple[str, ...], Callable[[Path, Path, OrganName], DataSet]]] = {
    "MCT-LTDiag": (PATIENTS_FILES, lambda folder, table, organ: read_mct_ltdiag(table)),
    "nodule table": ((NODULES_FILE,), read_box_table),
    "LUNA16": (LUNA_FILES, read_luna16),
}
"""For each layout that an organ's record may name: the tables that mark it, and its reader."""


def read_source(folders: Sequence[Path], organ: OrganName) -> Path | DataSet:
    """The whole scans of all folders; or the one folder, if it holds a classifier's examples."""
    if len(folders) == 1:
        return whole_scans(folders[0], organ) or folders[0]
    return combined([read_data_set(folder, organ) for folder in folders])


def read_data_set(folder: Path | DataSet, organ: OrganName = "liver") -> DataSet:
    """Whole scans with all their lesions. A data set that is read already is returned."""
    if (data := whole_scans(folder, organ)) is None:
        own = (_LAYOUTS[name][0][0] for name in organ_named(organ).data_layouts)
        marks = [LESIONS_FILE, INDEX_FILE, *own]
        raise InputError(f"{folder} holds no {' or '.join(marks)}, and no labelled case.")
    return data


def whole_scans(folder: Path | DataSet, organ: OrganName) -> DataSet | None:
    """As `read_data_set`, but None for crops, pictures and manifests."""
    if isinstance(folder, DataSet):
        return folder
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    if (folder / INDEX_FILE).exists():
        return read_decathlon(folder, organ)
    if (folder / LESIONS_FILE).exists():
        return read_box_table(folder, folder / LESIONS_FILE, organ)
    for tables, read in (_LAYOUTS[name] for name in organ_named(organ).data_layouts):
        for table in (folder / name for name in tables if (folder / name).exists()):
            return read(folder, table, organ)
    cases = case_folders_in(folder)
    return read_reviewed(cases, organ) if cases else None


def read_examples(
    source: Path | DataSet,
    wanted: ExampleSpec,
    detect: Detect | None = None,
    progress: Progress = silent,
) -> tuple[str, list[Example]]:
    """What the data says of itself, and its examples of the classes wanted."""
    if data := whole_scans(source, wanted.organ):
        description, examples = data.description, []
        for scan in tracked(data.scans, "Cutting examples", progress):
            if wanted.simulated:
                examples += simulated_examples(scan, wanted)
            else:
                examples += scan_examples(scan, wanted, detect)
    elif wanted.simulated:
        raise InputError(f"Simulated lesions are painted into whole scans, and {source} has none.")
    else:
        assert isinstance(source, Path)
        description, examples = _ready_made(source, wanted, progress)
    if wanted.question == "lesion":
        examples = [
            example if example.label == HEALTHY else replace(example, label=LESION_CLASS)
            for example in examples
        ]
    examples = [
        example for example in examples if example.label in (wanted.classes or [example.label])
    ]
    if not {example.label for example in examples} - {HEALTHY}:
        classes = ", ".join(wanted.classes) or "any class"
        raise InputError(f"The data holds no lesion that is labelled with {classes}.")
    return description, examples


def _ready_made(path: Path, wanted: ExampleSpec, progress: Progress) -> tuple[str, list[Example]]:
    manifest = path if path.suffix.lower() in (".csv", ".tsv", ".txt") else path / MANIFEST_FILE
    if manifest.exists():
        return "A manifest of examples", read_manifest(manifest, wanted, progress)
    if not (path / CROPS_FILE).exists():
        return "Pictures in class folders", read_class_folders(path, wanted)
    return "Nodule crops", [
        Example(
            crop.patient,
            crop.fold,
            crop.voxels_sha256,
            "malignant" if crop.is_malignant else "benign",
            crop.cuboid,
            {None: surroundings(crop.image, crop.cuboid, wanted.crop_spec)},
            diameter_mm=crop.diameter_mm,
        )
        for crop in read_nodule_crops(path)
        if crop.is_malignant is not None
    ]
