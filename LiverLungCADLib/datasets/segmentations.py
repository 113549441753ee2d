"""Scans with Slicer segmentations, DICOM SEGs or RT Structure Sets, in any folders."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydicom.misc import is_dicom

from ..core.errors import InputError, located
from ..core.lesion_types import OrganName
from ..imaging.readers.dicom.frames import Frame
from ..imaging.readers.dicom.index import DicomIndex
from ..imaging.readers.source import Source
from ..imaging.readers.volume_files import is_volume_file
from ..imaging.survey import Survey, one_source, survey
from ..importers.mask_files import is_mask_file, read_references, read_segments
from ..util.grouping import grouped
from ..util.progress import Progress
from .folds import case_name
from .masks import LabelNames, truth_of
from .scans import DataSet, GroundTruth, data_set_of

_SLICER_SUFFIX = ".seg.nrrd"


@dataclass(frozen=True)
class _Case:
    masks: Sequence[Path]
    scan: Sequence[Path]
    """Its file, or its series' files."""
    patient: str = ""


def read_segmentations(folder: Path, organ: OrganName, progress: Progress) -> DataSet | None:
    """Pair each segmentation in or below a folder with its scan. None if there is none."""
    paths = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    by_kind = grouped(paths, is_volume_file)
    volumes, series = by_kind.get(True, []), _dicom_cases(by_kind.get(False, []), progress)
    cases = [*_slicer_cases(volumes, series), *(case for case in series if case.masks)]
    if not cases:
        return None
    used = {path for case in cases for path in (*case.scan, *case.masks)}
    unused = [*volumes, *(case.scan[0] for case in series)]
    notes = [
        f"The scan of {path} is left out: it has no labels." for path in unused if path not in used
    ]
    named = dict(zip(_names([case.masks[0] for case in cases], folder), cases, strict=True))
    label_names = LabelNames(folder, organ)
    readers = {name: partial(_read, case, label_names) for name, case in named.items()}
    tagged = {name: case.patient for name, case in named.items()}
    return data_set_of("Scans with segmentations", folder, readers, notes, tagged)


def _dicom_cases(paths: Sequence[Path], progress: Progress) -> list[_Case]:
    """One for each CT series among some files, with the masks that were made on it."""
    index = DicomIndex.of({path: path.name for path in paths}, progress)
    if damaged := next(filter(is_dicom, index.damaged), None):
        raise InputError(f"{damaged} is damaged.")
    series = index.files_by(lambda frame: frame.series[2])
    masks = grouped(filter(is_mask_file, index.unusable), _SeriesFinder(index.frames).series_of)
    patients = {f.series[2]: str(f.header.tags.get("PatientID") or "") for f in index.frames}
    return [_Case(masks.get(uid, ()), files, patients[uid]) for uid, files in series.items()]


class _SeriesFinder:
    """Finds the CT series of a SEG or RT Structure Set among those of a whole data set."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self._of_image = {frame.uid: frame.series[2] for frame in frames}
        self._firsts = {frame.series[2]: frame for frame in frames}

    def series_of(self, mask: Path) -> str:
        """By its images, else by the series that it names, else by its frame of reference."""
        named = read_references(mask)
        found = {self._of_image[uid] for uid in named.drawn_on if uid in self._of_image}
        found = found or {uid for uid in named.series if uid in self._firsts}
        if not (found or named.series):
            found = {uid for uid, first in self._firsts.items() if named.shares_space_with(first)}
        if not found:
            raise InputError(f"The CT series that {mask} was made on is missing.")
        if len(found) > 1:
            raise InputError(
                f"{mask} may be of any of {len(found)} CT series. Keep only its own in the data."
            )
        return found.pop()


def _slicer_cases(volumes: Sequence[Path], series: Sequence[_Case]) -> list[_Case]:
    """A segmentation's scan has its name, or is the only one in and below its folder."""
    by_kind = grouped(volumes, lambda path: path.name.lower().endswith(_SLICER_SUFFIX))
    masks, files = by_kind.get(True, []), by_kind.get(False, [])
    scans = [_Case((), [path]) for path in files]
    by_name = grouped(scans, lambda scan: case_name(scan.scan[0].name).lower())
    scans += series
    below: dict[Path, list[_Case]] = defaultdict(list)
    for scan in scans:
        for parent in scan.scan[0].parents:
            below[parent].append(scan)
    neighbours, cases = grouped(masks, lambda path: path.parent), []
    for mask in masks:
        stem = _stem(mask)
        named = by_name.get(stem.lower()) or below.get(mask.with_name(stem), [])
        beside = [scan for scan in named if scan.scan[0].parent == mask.parent]
        alone = below[mask.parent] if len(neighbours[mask.parent]) == 1 else []
        if not (fits := [own for own in (beside, alone, named) if len(own) == 1]):
            raise InputError(
                f"Nothing says which scan {mask} was made on. Give the scan the name {stem}, or "
                "put the two in a folder of their own."
            )
        cases.append(_Case([mask], fits[0][0].scan, fits[0][0].patient))
    for own in grouped(cases, lambda case: case.scan[0]).values():
        if len(own) > 1:
            raise InputError(f"{own[0].masks[0]} and {own[1].masks[0]} are of one scan. Keep one.")
    return cases


def _stem(path: Path) -> str:
    is_slicers = path.name.lower().endswith(_SLICER_SUFFIX)
    return path.name[: -len(_SLICER_SUFFIX)] if is_slicers else path.name.removesuffix(".dcm")


def _names(masks: Sequence[Path], folder: Path) -> list[str]:
    """The cases' folders if they tell them apart, else their files' names, else their paths."""
    paths = [mask.relative_to(folder) for mask in masks]
    folders = [path.parts[0] if path.parent.name else _stem(path) for path in paths]
    for names in (folders, [*map(_stem, paths)]):
        if len({name.lower() for name in names}) == len(names):
            return names
    return [path.as_posix() for path in paths]


def _read(case: _Case, names: LabelNames) -> GroundTruth:
    with survey(case.scan) as found:
        source, *others = {_drawn_on(path, found) for path in case.masks}
        if others:
            raise InputError(
                f"{case.masks[0]} and another mask were made on different phases of one series. "
                "Keep one of them."
            )
        scan = source.read_ct()
    files = {path: read_segments(path, [source]) for path in case.masks}
    labels = [label for path, own in files.items() for label in names.labels_of(own, scan, path)]
    truth = truth_of([(None, scan)], labels, names.organ)
    others_named = (label.name for label in labels if label.meaning.role == "other")
    notes = (
        f"The segment {name!r} is left out: it is no {names.organ} lesion." for name in others_named
    )
    return replace(truth, notes=(*truth.notes, *notes))


def _drawn_on(mask: Path, found: Survey) -> Source:
    """A series may hold several phases, and a DICOM mask names the images of one."""
    tied = [] if is_volume_file(mask) else read_references(mask).tied_to(found.sources)
    with located(str(mask)):
        return one_source(replace(found, sources=tied or found.sources), None)
