"""Measuring and classifying the cuboids that a user supplies or a reader has drawn."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.edits import Editor
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..core.progress import Progress, silent, tracked
from ..core.volume import Volume
from ..imaging.readers.source import Source
from ..imaging.resample import along_patient_axes
from ..labels.exchange import import_findings
from ..organs import organ_named
from .case import NoOrgan, assemble_case
from .classify import View, predictions_of
from .model_set import ModelSet


@dataclass(frozen=True, eq=False)
class Assessment:
    """Gives any finding of a case its measurements and predictions."""

    models: ModelSet
    views: Sequence[View]
    mask: Volume | None

    def __call__(self, finding: Finding) -> Finding:
        phases = [(view.phase, view.volume) for view in self.views]
        sizes = organ_named(self.models.organ).measure(finding.cuboid, phases, self.mask)
        diameter_mm = sizes.mean_diameter_mm if sizes else None
        predictions = predictions_of(
            self.models.classifiers, self.views, finding.cuboid, diameter_mm
        )
        return replace(finding, measurements=sizes, predictions=predictions)


def classify_boxes(
    sources: Sequence[Source],
    boxes: Path | Sequence[Cuboid],
    models: ModelSet,
    reader: str,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
    paths: Sequence[Path] = (),
) -> tuple[Labels, Volume, Assessment]:
    """New labels, and their reference. A single crop around a lesion will do for a scan.

    `paths`, among which the sources were found, name the scan in a table of several cases.
    """
    organ = models.organ
    try:
        case = assemble_case(sources, models, phases, known, progress)
        records, mask = tuple(scan.record for scan in case.scans), case.scans[0].organ
        source, reference, views = case.scans[0].source, case.scans[0].volume, case.views
    except NoOrgan:
        if len(sources) > 1:
            raise
        (source,) = sources
        stored, phase = source.read_ct(), phases.get(source)
        records = (CaseVolume(ScanIdentity.of(stored), phase, phase_from_user=bool(phase)),)
        reference, mask = along_patient_axes(stored), None
        views = [View(phase, reference)]
    if isinstance(boxes, Path):
        given = _imported(
            boxes, Labels(records), organ, reference.bounds, reader, _names(source, paths)
        )
    else:
        given = _drawn(boxes, organ, reference.bounds, reader)
    assess, findings = Assessment(models, views, mask), []
    for number, finding in enumerate(tracked(given.findings, "Classifying", progress), 1):
        findings.append(assess(replace(finding, id=f"{organ}-{number}")))
    result = replace(given, findings=tuple(findings), last_number=len(findings))
    return Labels(records, {organ: result}), reference, assess


def _names(source: Source, paths: Sequence[Path]) -> list[str]:
    places = [Path(source.name)] if Path(source.name) in paths else paths
    # The patient is a name and then an ID, either of which may hold spaces.
    words = source.patient.split()
    identifiers = [" ".join(words[start:]) for start in range(len(words))]
    return [*(os.path.abspath(place) for place in places), *identifiers, source.study]  # noqa: PTH100


def _imported(
    path: Path, into: Labels, organ: OrganName, scan: Cuboid, reader: str, names: Iterable[str]
) -> OrganLabels:
    given = import_findings(path, into, organ, scan, reader, names)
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
