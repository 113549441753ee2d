"""Finding lesions, and measuring and classifying those that a caller marks.

Most of the library is imported late, so that a scan is being read by then.
"""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.cuboid import Cuboid, Point, as_point, require_within_reach
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.identity import ScanIdentity
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..imaging.readers.in_memory import is_image
from ..imaging.readers.source import Source
from ..imaging.survey import Survey
from ..organs import organ_named
from ..registry.activation import role_of
from ..util.progress import Progress, silent
from . import Paths, StrPath, as_path, as_paths
from .reading import Ct, Image, StatedPhases, as_list, paths_in, stated_phases, surveyed

if TYPE_CHECKING:
    from pandas import DataFrame

    from ..imaging.study import Scan, Study
    from ..inference.marked import GivenMask
    from ..inference.model_set import ModelSet
    from ..workspace.results import AssessFinding, Saved


@dataclass(frozen=True, eq=False)
class Result:
    """The findings in one organ of one case. Nothing is written until `save`."""

    organ: OrganName
    labels: Labels = field(repr=False)
    """The whole record, with the proposals below the threshold too."""
    reference: Volume = field(repr=False)
    """The leading phase along the patient's axes. Every cuboid is in its LPS millimetres."""
    device: str
    """The processor and number format that ran the networks, in words."""
    searched: tuple[str, ...] = ()
    """A line on each volume that was searched. For the screen only: it may name the patient."""
    left_out: tuple[str, ...] = ()
    """The same, on each file or series that is no CT volume."""
    assess: AssessFinding | None = field(default=None, repr=False)
    """Measures and classifies another finding on the same scans."""
    models: tuple[str, ...] = ()
    """The names of those that ran."""

    @classmethod
    def of(
        cls, labels: Labels, study: Study, models: ModelSet, left_out: Sequence[str] = ()
    ) -> Self:
        """The result of new `labels`, which these models made of this study."""
        from ..inference.assess import Assessment

        has_searched = labels.of(models.organ).detection is not None
        ran = (c for c in models.cards if has_searched or role_of(c) != "detect")
        return cls(
            models.organ,
            labels,
            study.reference.volume,
            str(models.device),
            tuple(map(_described, study.scans)) if has_searched else (),
            tuple(left_out),
            Assessment(study, models),
            tuple(models.titles.get(card.weights_sha256, card.name) for card in ran),
        )

    @property
    def findings(self) -> list[Finding]:
        """Those at or above the threshold, the most worrying first. None is not "normal"."""
        return list(self.labels.of(self.organ).reported())

    @property
    def notes(self) -> tuple[str, ...]:
        """What limits the result, such as an organ that the scan cuts through."""
        return tuple(self.labels.of(self.organ).notes)

    def to_frame(self) -> DataFrame:
        """The findings as a pandas DataFrame, with the columns of findings.csv."""
        from .notebook import findings_frame

        return findings_frame(self.labels, self.organ)

    def _repr_html_(self) -> str:
        from .notebook import findings_html

        return findings_html(self.labels, self.organ, self.reference)

    def __repr__(self) -> str:
        return f"Result({self.organ}, {len(self.findings)} findings)"

    def save(self, folder: StrPath) -> Saved:
        """Write labels.json, findings.csv, findings.mrk.json and overview.png.

        A reader's findings there are kept, and measured anew. Another scan's folder is refused.
        """
        from ..workspace.results import check_folder, write_results

        check_folder(folder := as_path(folder))
        return write_results(self.labels, self.organ, self.reference, folder, self.assess)


def load_models(
    organ: str, models: Paths = (), *, device: str = "auto", full_precision: bool = False
) -> ModelSet:
    """Load an organ's models once, to give as `models` to many calls of `detect` or `classify`.

    The arguments are those of `detect`.
    """
    from ..inference.model_set import ModelSet
    from ..models.device import choose_device

    processor = choose_device(device, full_precision=full_precision)
    return ModelSet.load(organ, processor, as_paths(models))


def detect(
    ct: Ct,
    organ: str,
    *,
    mask: StrPath | Image | None = None,
    labels: str | int | Iterable[str | int] = (),
    made_by: str = "",
    min_score: float | None = None,
    models: Paths | ModelSet = (),
    volumes: Sequence[int] = (),
    phases: StatedPhases = (),
    orientation: str | None = None,
    known: Labels | StrPath | None = None,
    device: str = "auto",
    full_precision: bool = False,
    progress: Progress = silent,
) -> Result:
    """Find, outline, measure and classify the lesions of one organ in one case.

    Args:
        ct: A DICOM folder or zip; or for each phase a NIfTI, NRRD or MHA file, a SimpleITK or
            nibabel image, or a `Volume`. Values are Hounsfield units.
        organ: "liver" or "lung", in any letter case.
        mask: Another program's result, whose lesions become the proposals in place of our
            detector's: a label map, .seg.nrrd, DICOM SEG or RT Structure Set, or an image.
        labels: The names or values in the mask that are lesions, if its names do not tell.
        made_by: The name of the program that made the mask.
        min_score: Report from this score, 0 to 1. The default is the detector's own threshold.
        models: Model folders or names, which replace the active models of their roles;
            "shipped" sets all activated ones aside. Or what `load_models` gave.
        volumes: Use only these, counted from 1 as `liverlungcad inspect` lists them.
        phases: The contrast phases, if they are not to be guessed: a name for each volume in
            turn, or names by number, as in {2: "arterial"}.
        orientation: Where the axes point in a file that does not say, such as "LPS".
        known: The case's saved labels, or its results folder. The search then keeps their
            reference and the phases that a reader named, and refuses another scan at once.
        device: "auto", "cpu", "cuda" or "cuda:N".
        full_precision: Use float32 even where a faster format exists.
        progress: Called with the name of a stage and how much of it is done, 0 to 1.

    Raises:
        InputError: The input cannot be used, or does not show the organ.
    """
    if mask is None and (label_names(labels) or made_by):
        raise InputError("Labels and a maker's name describe a mask, and none was given.", "--mask")
    given = _file_of("outlines", mask) if isinstance(mask, str | os.PathLike) else mask
    with surveyed(ct, orientation, progress) as found:
        sources = _chosen(found, volumes)
        organ, saved = organ_named(organ).name, _saved_labels(known)
        stated = stated_phases(phases, found.sources, sources)
        loaded = _loaded(organ, models, device, full_precision, progress)
        from ..inference import case, pipeline

        if given is None:
            study = case.assemble_case(sources, loaded, stated, saved, progress)
        else:  # The readers of masks are slow to import.
            from ..inference.marked import GivenMask, study_or_crop

            study = study_or_crop(sources, loaded, stated, saved, progress)
    _check_known(known, saved, [scan.record.identity for scan in study.scans])
    if given is None:
        results = pipeline.detect(study, loaded, min_score, progress)
        return Result.of(results, study, loaded, found.left_out)
    about = GivenMask(given, label_names(labels), made_by, _own_types(known, organ))
    return from_mask(study, about, loaded, found.left_out, progress)


def from_mask(
    study: Study,
    given: GivenMask,
    models: ModelSet,
    left_out: Sequence[str] = (),
    progress: Progress = silent,
) -> Result:
    """The result whose proposals are the lesions of a mask of this study."""
    from ..inference.marked import propose, without_detectors

    results = propose(study, given, models := without_detectors(models), progress)
    result = Result.of(results, study, models, [*left_out, *given.notes])
    detection = results.of(models.organ).detection
    assert detection is not None
    return replace(result, models=(detection.software, *result.models))


def label_names(labels: str | int | Iterable[str | int]) -> tuple[str, ...]:
    """One or several names or values of a mask, as text."""
    several = labels if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    return tuple(str(label).strip() for label in several)


def classify(
    ct: Ct,
    organ: str,
    boxes: StrPath | Cuboid | Iterable[Cuboid] | Image = (),
    *,
    points: StrPath | ArrayLike = (),
    models: Paths | ModelSet = (),
    volumes: Sequence[int] = (),
    phases: StatedPhases = (),
    orientation: str | None = None,
    known: Labels | StrPath | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Result:
    """Outline, measure and classify the lesions that you mark. A crop will do for a scan.

    Give either `boxes` or `points`. Of a table of several cases, this scan's rows are used. A
    mask's segments may be named by the team's lesion types, which lie beside the folder `known`.
    The other arguments are those of `detect`.

    Args:
        boxes: Cuboids in LPS millimetres, a .mrk.json, a table with the columns min_l to max_s,
            or a reader's mask as a file or an image. For a model's mask, use `detect`.
        points: A click on each lesion: rows of L, P and S in millimetres, a Markups point list,
            or a table with the columns l, p and s. Plain tissue gets a small box and a note.

    Raises:
        InputError: As `detect`; or a mark lies outside the scan, or a point in air.
    """
    from ..inference.assess import Assessment
    from ..inference.marked import Marks, classify_marked
    from ..workspace.results import as_they_are_saved

    organ, saved, items = organ_named(organ).name, _saved_labels(known), as_list(ct)
    types = _own_types(known, organ)
    marks = Marks(getpass.getuser(), _boxes(boxes), _points(points), paths_in(items), types)
    if (has_boxes := is_image(boxes) or bool(marks.boxes)) == bool(marks.points):
        raise InputError("Give boxes or points, not both." if has_boxes else "No box was given.")
    with surveyed(items, orientation, progress) as found:
        sources = _chosen(found, volumes)
        stated = stated_phases(phases, found.sources, sources)
        loaded = _loaded(organ, models, device, False, progress)
        labels, study = classify_marked(sources, marks, loaded, stated, saved, progress)
    _check_known(known, saved, [volume.identity for volume in labels.volumes])
    if saved:
        labels = as_they_are_saved(labels, saved, organ, Assessment(study, loaded))
    return Result.of(labels, study, loaded, [*found.left_out, *marks.notes])


def _described(scan: Scan) -> str:
    shift = scan.record.shift_mm
    moved = f", moved by ({', '.join(f'{mm:g}' for mm in shift)}) mm" if any(shift) else ""
    return f"{scan.source.name}: {scan.title}{moved}"


def _own_types(known: Labels | StrPath | None, organ: OrganName) -> tuple[str, ...]:
    from ..workspace.lesion_types import own_types

    return own_types(as_path(known).parent, organ) if isinstance(known, str | os.PathLike) else ()


def _boxes(given: Any) -> object:
    if isinstance(given, str | os.PathLike):
        return _file_of("boxes", given)
    if is_image(given):
        return given
    cuboids = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(cuboid, Cuboid) for cuboid in cuboids):
        raise InputError("Boxes must be Cuboids, a file's path, or one mask as an image.")
    return cuboids


def _points(given: StrPath | ArrayLike) -> Path | list[Point]:
    if isinstance(given, str | os.PathLike):
        return _file_of("points", given)
    try:
        rows = np.atleast_2d(np.asarray_chkfinite(given, float))
        points = [as_point(row) for row in rows if row.size]
        require_within_reach("a point", *points)
    except (ValueError, TypeError) as error:
        raise InputError("Each point must be three numbers: L, P and S in millimetres.") from error
    return points


def _file_of(marks: str, name: StrPath) -> Path:
    if not (path := as_path(name)).is_file():
        raise InputError(f"There is no file of {marks} at {path}.")
    return path


def _chosen(found: Survey, volumes: Sequence[int]) -> list[Source]:
    """The first is read while the rest of the library and the models load."""
    sources = found.choose(volumes)
    min(sources, key=lambda source: source.preference).read_ahead()
    return sources


def _saved_labels(known: Labels | StrPath | None) -> Labels | None:
    from ..workspace.results import check_folder

    return check_folder(as_path(known)) if isinstance(known, str | os.PathLike) else known


def _check_known(
    known: Labels | StrPath | None, saved: Labels | None, scans: Sequence[ScanIdentity]
) -> None:
    """Refuse known labels that belong to none of these scans."""
    from ..workspace.results import check_same_case
    from ..workspace.store import LabelsError

    if isinstance(known, str | os.PathLike):
        check_same_case(saved, scans, as_path(known))
    elif saved and not saved.belongs_to(scans):
        raise LabelsError("The known labels are those of another scan.")


def _loaded(
    organ: OrganName, models: Paths | ModelSet, device: str, full: bool, progress: Progress
) -> ModelSet:
    if isinstance(models, os.PathLike | Iterable):
        progress("Loading the models", 0)
        return load_models(organ, models, device=device, full_precision=full)
    if models.organ != organ:
        raise InputError(f"These models are for the {models.organ}, not the {organ}.")
    return models
