"""From a case to labels: detecting lesions, or measuring and classifying given cuboids."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .. import __version__
from ..core.cuboid import Cuboid
from ..core.edits import Editor
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Detection, Labels, ModelUsed, OrganLabels
from ..core.lesion_types import OrganName
from ..core.packed_maps import PackedMask
from ..core.phase import Phase
from ..core.progress import Progress, silent, tracked
from ..core.records import now
from ..core.volume import Volume
from ..imaging.readers.source import Source
from ..imaging.resample import along_patient_axes
from ..labels.exchange import import_findings
from ..organs import organ_named
from .case import Case, NoOrgan, assemble_case
from .classify import View, predictions_of
from .fuse import search_phases
from .model_set import ModelSet
from .segment import cut_off_sides
from .slices import read_slices

_HEAT_THRESHOLD = 0.5


def detect(
    case: Case, models: ModelSet, min_score: float | None = None, progress: Progress = silent
) -> Labels:
    """Search every phase, and return new labels with one measured finding for each lesion."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"The lowest score must be from 0 to 1, not {min_score}.")
    reference, reading = case.scans[0], None
    notes = [*case.notes, *(note for scan in case.scans for note in scan.volume.notes)]
    notes += _coverage_notes(case, models)
    if models.slice_model is None:
        own = models.detectors_for(reference.record.phase)[0].card.threshold
        threshold = own if min_score is None else min_score
        scans = [(scan.view, scan.organ) for scan in case.scans]
        report = partial(progress, "Searching for lesions")
        proposals = search_phases(scans, models, threshold, report)
    else:
        threshold = _HEAT_THRESHOLD if min_score is None else min_score
        report = partial(progress, "Classifying slices")
        reading, proposals = read_slices(
            reference.volume, reference.organ, models.slice_model, report
        )
        notes.append(
            f'{reading.model} gives this scan the class "{reading.scan_class}", and its cuboids '
            f"only mark where it looked. {models.slice_model.card.meaning}"
        )
    assess, findings = Assessment(models, case.views, reference.organ), []
    for number, proposal in enumerate(proposals, 1):
        progress("Measuring and classifying", number / len(proposals))
        findings.append(assess(Finding(f"{models.organ}-{number}", "unreviewed", proposal)))
    detection = Detection(
        now(),
        f"LiverLungCAD {__version__}",
        tuple(ModelUsed(card.name, card.weights_sha256, card.licence) for card in models.cards),
        threshold,
        tuple(dict.fromkeys(notes)),
        PackedMask.of(reference.organ),
        reading,
    )
    organ_labels = OrganLabels(tuple(findings), detection, len(findings))
    return Labels(tuple(scan.record for scan in case.scans), {models.organ: organ_labels})


def _coverage_notes(case: Case, models: ModelSet) -> list[str]:
    """What the scans do not show of the organ, and what the models do not know of the scans."""
    notes, unproven = [], defaultdict(list)
    for scan in case.scans:
        if sides := cut_off_sides(scan.organ, scan.volume):
            notes.append(
                f"The {models.organ} is only partly covered: the {scan.title} cuts through its "
                f"{' and '.join(sides)} part. Lesions beyond the scan cannot be found."
            )
        if unsearched := organ_named(models.organ).unsearched_notes:
            notes += unsearched(scan.organ, scan.volume)
        for detector in models.detectors and models.detectors_for(scan.record.phase)[:1]:
            if not (card := detector.card).knows(scan.record.phase):
                unproven[card.name, card.phases].append(str(scan.record.phase))
    return notes + [
        f"The model {name} learned from {' and '.join(known)} scans. Its results on the "
        f"{' and '.join(phases)} phase are not validated."
        for (name, known), phases in unproven.items()
    ]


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
