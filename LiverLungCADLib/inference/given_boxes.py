"""Measuring and classifying cuboids that a user supplies."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.cuboid import Cuboid
from ..core.edits import Editor
from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.phase import Phase
from ..core.progress import Progress, silent
from ..core.volume import Volume
from ..imaging.readers.source import Source
from ..imaging.resample import along_patient_axes
from ..labels.exchange import import_findings
from ..organs import organ_named
from .case import NoOrgan, assemble_case
from .classify import View, with_predictions
from .model_set import ModelSet


def classify_boxes(
    sources: Sequence[Source],
    boxes: Path | Sequence[Cuboid],
    models: ModelSet,
    reader: str,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
) -> tuple[Labels, Volume]:
    """New labels, and their reference. A single crop around a lesion will do for a scan."""
    organ = models.organ
    try:
        case = assemble_case(sources, models, phases, known, progress)
        records, mask = tuple(scan.record for scan in case.scans), case.scans[0].organ
        reference, views = case.scans[0].volume, case.views
    except NoOrgan:
        if len(sources) > 1:
            raise
        stored, phase = sources[0].read_ct(), phases.get(sources[0])
        records = (CaseVolume(ScanIdentity.of(stored), phase, phase_from_user=bool(phase)),)
        reference, mask = along_patient_axes(stored), None
        views = [View(phase, reference)]
    if isinstance(boxes, Path):
        given = _imported(boxes, Labels(records), organ, reference.bounds, reader)
    else:
        given = _drawn(boxes, organ, reference.bounds, reader)
    volumes, findings = [(view.phase, view.volume) for view in views], []
    for number, finding in enumerate(given.findings, 1):
        sizes = organ_named(organ).measure(finding.cuboid, volumes, mask)
        finding = replace(finding, id=f"{organ}-{number}", measurements=sizes)
        findings.append(with_predictions(finding, views, models.classifiers))
        progress("Classifying", number / len(given.findings))
    result = replace(given, findings=tuple(findings), last_number=len(findings))
    return Labels(records, {organ: result}), reference


def _imported(path: Path, into: Labels, organ: OrganName, scan: Cuboid, reader: str) -> OrganLabels:
    given = import_findings(path, into, organ, scan, reader)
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
