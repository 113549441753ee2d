"""The layouts that a `dataset.json` describes: the Decathlon's, nnU-Net's and nnDetection's."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.lesion_types import LESION_CLASS, OrganName
from ..core.phase import PREFERRED_PHASES, Phase, phase_named
from ..core.volume import Volume
from ..imaging.readers.volume_files import is_volume_file
from ..imaging.survey import read_ct_file
from ..importers.mask_files import read_segments
from ..importers.segment_names import Meaning, organs_in
from ..importers.segments import Segment
from ..inference.segment import SMALLEST_ORGAN_ML
from ..organs import organ_named
from ..util.files import read_limited
from ..util.grouping import grouped
from ..util.records import MALFORMED
from .folds import case_name
from .masks import Label, LabelNames, check_grid, truth_of
from .scans import DataSet, GroundTruth, data_set_of

INDEX_FILES = ("dataset.json", "dataset.yaml", "dataset.yml")
_ROLES = ("lesion", "ignored", "organ", "other", "background")
"""Where nnU-Net's regions share a value, it belongs to the first of these."""
_SHIPPED_TRAINING_SCAN = "1e6de409ad8eaabeccb7a026ac1fd0bb599020c5582d9bf8fd4f32b39d99ee41"
_TASK03_SCANS, _TASK03_SEEN = 131, {f"liver_{number}" for number in range(51)}


@dataclass(frozen=True)
class _Index:
    """What a `dataset.json` says of all its cases."""

    path: Path
    values: dict[str, tuple[int, ...]]
    """The mask values that each label's name stands for."""
    meanings: dict[str, Meaning]
    names: LabelNames
    is_assumed: bool
    """It names no labels, and the Decathlon's are assumed."""
    has_instances: bool

    def name_of(self, value: int) -> str | None:
        """The label that a mask value stands for. Of several, by `_ROLES` and then the widest."""
        return min(
            (name for name, values in self.values.items() if value in values),
            key=lambda name: (_ROLES.index(self.meanings[name].role), -len(self.values[name])),
            default=None,
        )


def index_in(folder: Path) -> Path | None:
    """The file that describes a folder's data set. nnDetection's may be YAML."""
    return next((folder / name for name in INDEX_FILES if (folder / name).exists()), None)


def read_dataset_json(path: Path, organ: OrganName) -> DataSet:
    """Labels are read by their names. Where they hold no organ, the product outlines it."""
    folder, names = path.parent, LabelNames(path.parent, organ)
    try:
        listing = _parsed(path)
        values = _declared(listing.get("labels") or {})
        channels, notes = _channels(listing)
        cases = _cases(path, listing, channels, notes)
    except MALFORMED as error:
        raise InputError(
            f'{path} must be JSON or YAML with "labels", and with a "training" list of "image" and '
            f'"label" paths unless they lie in imagesTr and labelsTr ({error}).'
        ) from error
    if organ not in {named for name in values for named in organs_in(name)}:
        names.check_organ(organs_in(str(listing.get("name", ""))), path)
    has_instances = listing.get("instances") is True
    if is_assumed := not values and not has_instances:
        assumed = [LESION_CLASS] if organ_named(organ).segment else [organ, LESION_CLASS]
        values = {name: (value,) for value, name in enumerate(assumed, 1)}
        legend = " and ".join(f"{value} for {name}" for name, (value,) in values.items())
        notes.append(f'{path} has no "labels", so its masks are taken to hold {legend}.')
    index = _Index(path, values, names.meanings(values, path), names, is_assumed, has_instances)
    notes += [
        f"The label {name!r} is left out: it is neither the {organ} nor a lesion of it."
        for name, meaning in index.meanings.items()
        if meaning.role == "other"
    ]
    readers = {name: partial(_read, index, *files) for name, files in cases.items()}
    about = [str(listing[key]) for key in ("name", "reference", "licence") if listing.get(key)]
    data = data_set_of(", ".join(about) or "Unnamed data set", folder, readers, notes)
    return _as_task03(data) if listing.get("numTraining") == _TASK03_SCANS else data


def _parsed(path: Path) -> Any:
    """Read a JSON or YAML index. YAML's numeric keys become text, as JSON's are."""
    if path.suffix == ".json":
        return json.loads(read_limited(path))
    import yaml

    try:
        listing = yaml.safe_load(read_limited(path))
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    return {
        key: {str(k): v for k, v in entry.items()} if isinstance(entry, dict) else entry
        for key, entry in listing.items()
    }


def _as_task03(data: DataSet) -> DataSet:
    """Mark the first 51 scans of the Decathlon's Task03 as seen by the shipped models.

    These learned from reduced copies of 30 of them. The copies went through picture files, so their
    spacing may not be the originals', which landmarks need. And Task03 names no patients, though it
    has several scans of some.
    """
    scans = (
        replace(scan, stands_for=_SHIPPED_TRAINING_SCAN) if scan.name in _TASK03_SEEN else scan
        for scan in data.scans
    )
    return replace(data, scans=tuple(scans))


def _declared(labels: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    """The Decathlon gives a name for each value, and nnU-Net 2 one or more values for each name."""
    values: dict[str, tuple[int, ...]] = {}
    for key, entry in labels.items():
        name, own = (entry, key) if key.isdigit() else (key, entry)
        numbers = map(int, own if isinstance(own, list) else [own])
        values[name.strip()] = (*values.get(name.strip(), ()), *numbers)
    return values


def _channels(listing: dict[str, Any]) -> tuple[dict[Phase | None, int], list[str]]:
    """The number of each phase's channel, the reference first, and notes on the others."""
    keys = ("channel_names", "modality", "modalities")
    names = next((listing[key] for key in keys if isinstance(listing.get(key), dict)), {"0": "CT"})
    ct = re.compile(r"(?i)(?<![a-z])ct(?![a-z])")
    channels: dict[Phase | None, int] = {
        phase: int(number)
        for number, name in reversed(names.items())
        if (phase := phase_named(ct.sub("", name)))
    } or {None: int(min(names, key=lambda number: not ct.search(names[number])))}
    notes = [
        f"Channel {number}, {name!r}, is left out: its name is not that of another contrast phase."
        for number, name in names.items()
        if int(number) not in channels.values()
    ]
    return {phase: channels[phase] for phase in PREFERRED_PHASES if phase in channels}, notes


def _cases(
    index: Path, listing: dict[str, Any], channels: dict[Phase | None, int], notes: list[str]
) -> dict[str, tuple[dict[Phase | None, Path], Path]]:
    """By name: the file of each phase, and that of the labels."""
    folder = index.parent
    root = folder / "raw_splitted" if (folder / "raw_splitted").is_dir() else folder
    images = {case_name(path.name): path for path in _volumes_in(root / "imagesTr")}
    if listing.get("dataset"):  # nnU-Net's list of files that lie elsewhere.
        pairs = []
        for name, row in listing["dataset"].items():
            listed = (folder / os.path.expandvars(file) for file in row["images"])
            images |= {f"{name}_{number:04}": file for number, file in enumerate(listed)}
            pairs.append((root / "imagesTr" / name, folder / os.path.expandvars(row["label"])))
    elif listing.get("training"):
        pairs = [(folder / row["image"], folder / row["label"]) for row in listing["training"]]
    else:
        stems = ((_stem(label), label) for label in _volumes_in(root / "labelsTr"))
        pairs = [(images.get(stem, root / "imagesTr" / label.name), label) for stem, label in stems]
    if not pairs:
        raise InputError(f"{index} lists no scans, and labelsTr holds no masks.")
    for name, count in Counter(_stem(image) for image, _ in pairs).items():
        if count > 1:
            raise InputError(f"{index} lists {name} twice.")
    cases = {}
    for image, label in pairs:
        files = {
            phase: images.get(f"{_stem(image)}_{number:04}", image)
            for phase, number in channels.items()
        }
        if len(set(files.values())) < len(files):
            raise InputError(f"{image.parent} lacks a file for some channel of {_stem(image)}.")
        if missing := [path for path in (*files.values(), label) if not path.is_file()]:
            raise InputError(f"The data set in {folder} needs {missing[0]}, which does not exist.")
        cases[_stem(image)] = files, label
    unlabelled = (name for name in images if not {name, name[: -len("_0000")]} & cases.keys())
    notes += [f"{images[name]} is left out: it has no labels." for name in unlabelled]
    return cases


def _stem(path: Path) -> str:
    return case_name(path.name).removesuffix(".seg")


def _volumes_in(folder: Path) -> list[Path]:
    return sorted(filter(is_volume_file, folder.glob("[!.]*")))


def _read(index: _Index, files: dict[Phase | None, Path], path: Path) -> GroundTruth:
    stored = [(phase, read_ct_file(file)) for phase, file in files.items()]
    scan, found = stored[0][1], read_segments(path)
    for phase, volume in stored[1:]:
        check_grid(scan, volume, files[phase])
    if path.name.lower().endswith(".seg.nrrd"):  # Its own names hold: the values differ by case.
        return truth_of(stored, index.names.labels_of(found, scan, path), index.names.organ)
    if found.grid:
        check_grid(scan, found.grid, path)
    segments = list(found.segments)
    classes = path.with_name(f"{case_name(path.name)}.json")
    instances = _instances(classes) if classes.is_file() else None
    labels = (
        _by_value(index, segments, path)
        if instances is None
        else [_instance(index, segment, instances, classes) for segment in segments]
    )
    if index.is_assumed:
        _check_assumed(labels, path, index.path)
    return truth_of(stored, labels, index.names.organ)


def _by_value(index: _Index, segments: list[Segment], path: Path) -> list[Label]:
    by_name = grouped(segments, lambda segment: index.name_of(segment.value))
    others = by_name.pop(None, [])
    if others and not index.has_instances:
        raise InputError(
            f"{path} holds the value {others[0].value}, which {index.path} does not name. Add it "
            'to "labels" or, if each further value is one lesion, add "instances": true.'
        )
    named = (
        Label(name, meaning, [segment.mask for segment in by_name.get(name, ())])
        for name, meaning in index.meanings.items()
    )
    lesion = Meaning("lesion", index.names.organ)
    lesions = (Label(f"value {s.value}", lesion, [s.mask], True) for s in others)
    return [*named, *lesions]


def _instances(path: Path) -> dict[int, int] | None:
    """The class of each value, from nnDetection's file beside a mask. None for another's file."""
    try:
        classes = json.loads(read_limited(path)).get("instances")
        return None if classes is None else {int(key): int(n) for key, n in classes.items()}
    except MALFORMED as error:
        raise InputError(f'{path} must give the class of each of its "instances".') from error


def _instance(index: _Index, segment: Segment, classes: dict[int, int], path: Path) -> Label:
    if segment.value not in classes or not (name := index.name_of(classes[segment.value])):
        raise InputError(f"{path} gives instance {segment.value} no class that {index.path} names.")
    return Label(name, index.meanings[name], [segment.mask], is_one_lesion=True)


def _check_assumed(labels: list[Label], path: Path, index: Path) -> None:
    def ml(masks: Sequence[Volume]) -> float:
        return float(sum(mask.voxels.sum() * mask.voxel_ml for mask in masks))

    organ, *lesions = labels
    if lesions and organ.masks and ml(organ.masks) < max(SMALLEST_ORGAN_ML, ml(lesions[0].masks)):
        raise InputError(
            f'The value 1 in {path} is too small to be the {organ.name}. Give {index} "labels", '
            'such as {"0": "background", "1": "tumour"}.'
        )
