"""Measuring and classifying the lesions that a user gives: as boxes, clicks or a mask."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.cuboid import Cuboid, Point
from ..core.edits import Editor
from ..core.errors import InputError, located
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.outline import PLAIN_BOX_MM, Prompt
from ..core.packed_maps import PackedMask, SegmentMap
from ..core.phase import Phase
from ..imaging.readers.source import Source
from ..imaging.study import NoOrgan, Scan, Study
from ..importers.findings import import_findings
from ..importers.mask_files import read_segments
from ..importers.masks import LesionChoice, mask_proposals
from ..importers.tables import read_points
from ..util.progress import Progress, silent, tracked
from .assess import Assessment, assess_all
from .case import assemble_case
from .model_set import ModelSet

NOTHING_AT_CLICK = "No lesion was outlined at this click, so it has a plain box"


@dataclass(frozen=True)
class Marks:
    """Boxes or points, each in a file or in LPS millimetres, and who gave them."""

    reader: str
    boxes: Path | Sequence[Cuboid] | object = ()
    """Or a mask in memory."""
    points: Path | Sequence[Point] = ()
    paths: Sequence[Path] = ()
    """Among which the scan was found. They name it in a table of several cases."""
    own_types: Sequence[str] = ()
    """The team's lesion types, by which a mask's segments may be named."""
    notes: list[str] = field(default_factory=list)
    """Gains a sentence on each part of a file that was not used."""


def classify_marked(
    sources: Sequence[Source],
    marks: Marks,
    models: ModelSet,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
) -> tuple[Labels, Study]:
    """New labels. A single crop around a lesion will do for a scan."""
    study = study_or_crop(sources, models, phases, known, progress)
    assess, records = Assessment(study, models), tuple(scan.record for scan in study.scans)
    organ, scan = models.organ, study.reference.volume.bounds
    names = _names(study.reference.source, marks.paths)
    if marks.points:
        points = (
            read_points(marks.points, names, marks.notes)
            if isinstance(marks.points, Path)
            else marks.points
        )
        given = _clicked(points, assess, marks.reader, progress)
    elif isinstance(marks.boxes, Sequence):
        given = _drawn(marks.boxes, organ, scan, marks.reader)
    else:
        given = _imported(marks, study, organ, names)
    numbered = [replace(finding, id=f"{organ}-{n}") for n, finding in enumerate(given.findings, 1)]
    findings = assess_all(numbered, assess.as_it_is if marks.points else assess, progress)
    result = replace(given, findings=findings, last_number=len(findings))
    return Labels(records, {organ: result}), study


def study_or_crop(
    sources: Sequence[Source],
    models: ModelSet,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
) -> Study:
    """As `assemble_case`, for lesions that are given: a single volume need not show the organ."""
    try:
        return assemble_case(sources, models, phases, known, progress)
    except NoOrgan:
        if len(sources) > 1:
            raise
    crop = Scan.of(sources[0].read_ct(), phases.get(sources[0]))
    record = replace(crop.record, phase_from_user=crop.phase is not None)
    return Study((replace(crop, source=sources[0], record=record),))


def _clicked(
    points: Sequence[Point], assess: Assessment, reader: str, progress: Progress
) -> OrganLabels:
    organ, labels = assess.models.organ, OrganLabels()
    for number, point in enumerate(tracked(points, "Outlining", progress), 1):
        with located(f"Point {number}, at LPS ({', '.join(f'{mm:g}' for mm in point)}) mm"):
            outline = assess.outline(Prompt(inside=(point,)))
        plain_box = Cuboid.centred(point, [PLAIN_BOX_MM] * 3)
        labels = Editor(organ, labels, reader).draw(outline or plain_box)
        if outline is None:
            labels = Editor(organ, labels, reader).set_note(
                labels.findings[-1].id, NOTHING_AT_CLICK
            )
    return labels


def _names(source: Source, paths: Sequence[Path]) -> list[str]:
    places = [Path(source.name)] if Path(source.name) in paths else paths
    # The patient is a name and then an ID, either of which may hold spaces.
    words = source.patient.split()
    identifiers = [" ".join(words[start:]) for start in range(len(words))]
    return [*(os.path.abspath(place) for place in places), *identifiers, source.study]  # noqa: PTH100


def _imported(marks: Marks, study: Study, organ: OrganName, names: Iterable[str]) -> OrganLabels:
    into, field = Labels(tuple(scan.record for scan in study.scans)), study.reference.volume.bounds
    about = (names, marks.own_types, marks.notes, study.scans)
    given = import_findings(marks.boxes, into, organ, field, marks.reader, *about)
    path = marks.boxes if isinstance(marks.boxes, Path) else "The mask"
    if not given.volumes[0].identity.matches(into.volumes[0].identity):
        raise InputError(f"{path} was made on another phase than the one that leads this case.")
    if not given.of(organ).findings:
        raise InputError(f"{path} holds no box for the {organ}.")
    return given.of(organ)


def _drawn(cuboids: Sequence[Cuboid], organ: OrganName, scan: Cuboid, reader: str) -> OrganLabels:
    labels = OrganLabels()
    for number, cuboid in enumerate(cuboids, 1):
        if not scan.contains(cuboid.centre):
            raise InputError(f"Box {number} lies outside the scan. Is it in LPS millimetres?")
        labels = Editor(organ, labels, reader).draw(cuboid)
    return labels


@dataclass(frozen=True)
class GivenMask:
    """A mask, and what its user says of it."""

    mask: object
    """As `read_segments` takes it."""
    labels: Sequence[str] = ()
    made_by: str = ""
    own_types: Sequence[str] = ()
    made_on: Sequence[Source] = ()
    """Of several phases on one grid, these are meant."""
    notes: list[str] = field(default_factory=list)
    """Gains a sentence on the segments that were left out."""


def without_detectors(models: ModelSet) -> ModelSet:
    """The models that take part when the lesions come from a mask."""
    return replace(models, detectors=(), slice_model=None)


def propose(
    study: Study, given: GivenMask, models: ModelSet, progress: Progress = silent
) -> Labels:
    """New labels with a measured and classified proposal for each lesion of the mask."""
    scans = sorted(study.scans, key=lambda scan: scan.source not in given.made_on)
    found = read_segments(given.mask, [scan.source for scan in scans])
    labels = Labels(tuple(scan.record for scan in study.scans))
    choice = LesionChoice(models.organ, given.own_types, given.labels, given.notes)
    proposed = mask_proposals(found, scans, labels, choice, given.made_by)
    assert proposed.detection is not None
    assess = Assessment(study, models)
    notes = study.all_notes()
    if (organ := study.reference.mask) is None:
        notes.append(f"No {models.organ} was found in this scan, so it may show only a part.")
    detection = replace(
        proposed.detection,
        models=(*proposed.detection.models, *models.used),
        notes=tuple(dict.fromkeys(notes)),
        organ_mask=PackedMask.of(organ) if organ else None,
        segment_map=SegmentMap.of(assess.segments) if assess.segments else None,
    )
    findings = assess_all(proposed.findings, assess, progress)
    return labels.with_organ(
        models.organ, replace(proposed, findings=findings, detection=detection)
    )
