"""Searching a labelled study as `detect` does, with all its phases aligned and fused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ..core.cuboid import Cuboid, Point
from ..core.errors import InputError
from ..core.finding import Proposal
from ..core.lesion_types import OrganName
from ..core.matching import ACROSS_PHASES
from ..core.packed_maps import PackedMask
from ..core.phase import PREFERRED_PHASES, Phase
from ..core.volume import Volume
from ..datasets.scans import GroundTruth, LabelledScan, centred_in
from ..imaging.readers.source import Source
from ..imaging.study import Scan
from ..inference.case import assemble_case
from ..inference.model_set import ModelSet
from ..inference.search import proposals_of, search_phases
from ..inference.segment import segment_organ
from .metrics import ScanResult, match


@dataclass(frozen=True)
class StudyLabels:
    """What should be found in a study, in the frame of its reference."""

    name: str
    patient: str
    lesions: Sequence[Cuboid]
    doubtful: Sequence[Cuboid]
    complete_from_mm: float
    shifts: dict[str, Point]
    """By the voxel hash of each of its scans: what moves that scan's labels into this frame."""
    ignored: PackedMask | None = None

    @classmethod
    def of(cls, scan: LabelledScan, shifts: Mapping[GroundTruth, Point]) -> Self:
        """Join the labels of a study's scans, each moved by its shift. The first is `scan`'s."""
        lesions: list[Cuboid] = []
        doubtful: list[Cuboid] = []
        for truth, shift in shifts.items():
            lesions += _others(lesions, [cuboid.moved(shift) for cuboid in truth.cuboids])
            doubtful += [cuboid.moved(shift) for cuboid in truth.doubtful]
        by_hash = {truth.identity.voxels_sha256: shift for truth, shift in shifts.items()}
        own = next(iter(shifts))
        return cls(
            scan.name, scan.patient, lesions, doubtful, own.complete_from_mm, by_hash, own.ignored
        )

    def matched(self, proposals: Sequence[Proposal], organ: OrganName) -> ScanResult:
        """The study's hits, misses and false positives."""
        labels = self.name, self.patient, self.lesions
        doubtful = [*self.doubtful, *centred_in(self.ignored, (p.cuboid for p in proposals))]
        return match(*labels, proposals, doubtful, organ, self.complete_from_mm)


@dataclass(frozen=True)
class LabelledStudy:
    """A study that is ready to be searched."""

    labels: StudyLabels
    truth: GroundTruth
    """Of the reference."""
    scans: Sequence[Scan]
    """Each phase that can be searched, with the organ as the segmenter outlined it."""
    notes: Sequence[str] = ()
    """On the phases that could not be searched."""


@dataclass(frozen=True)
class ScoredStudy:
    """What was found in a study, beside what should have been."""

    study: LabelledStudy
    proposals: list[Proposal]
    result: ScanResult


class _Volume(NamedTuple):
    phase: Phase | None
    volume: Volume
    scan: LabelledScan
    truth: GroundTruth


_Prepared = tuple[Sequence[Scan], dict[GroundTruth, Point], Sequence[str]]
"""Each phase to search with its organ, the shifts of the labels into their frame, and notes."""


def score_study(
    scans: Sequence[tuple[LabelledScan, GroundTruth]], models: ModelSet, only: Phase | None = None
) -> ScoredStudy | None:
    """Search the scans of one study, as `assemble_study` puts them together."""
    if (study := assemble_study(scans, models, only)) is None:
        return None
    proposals = proposals_of(search_phases(study.scans, models))
    return ScoredStudy(study, proposals, study.labels.matched(proposals, models.organ))


def assemble_study(
    scans: Sequence[tuple[LabelledScan, GroundTruth]], models: ModelSet, only: Phase | None = None
) -> LabelledStudy | None:
    """Segment and align a study's scans. With `only` it is that phase alone, or None without it.

    A lesion counts if the labels of any phase count it, even of one that cannot be searched.
    """
    volumes = [
        _Volume(phase, volume, scan, truth)
        for scan, truth in scans
        for phase, volume in truth.phases
        if only in (None, phase)
    ]
    if not volumes:
        return None
    first, *others = sorted(volumes, key=lambda volume: PREFERRED_PHASES.index(volume.phase))
    in_one_frame = all(other.truth is first.truth for other in others)
    ready, shifts, notes = (_segmented if in_one_frame else _aligned)([first, *others], models)
    shifts = {volume.truth: shifts.get(volume.truth, (0, 0, 0)) for volume in (first, *others)}
    return LabelledStudy(StudyLabels.of(first.scan, shifts), first.truth, ready, notes)


def _segmented(volumes: Sequence[_Volume], models: ModelSet) -> _Prepared:
    """Phases that the data set has aligned already."""
    scans, notes = [], []
    for phase, volume, *_ in volumes:
        if organ := segment_organ(volume, models.organ, models.segmenter):
            scans.append(Scan.of(volume, phase, organ))
        else:
            notes.append(f"No {models.organ} was found in the {phase or 'only'} phase.")
    return scans, {}, notes


def _aligned(volumes: Sequence[_Volume], models: ModelSet) -> _Prepared:
    """Phases with labels of their own, put together as `detect` does it for a DICOM study."""
    by_source = {replace(Source.of(v.volume, v.scan.name), study="one"): v for v in volumes}
    phases = {source: volume.phase for source, volume in by_source.items() if volume.phase}
    try:
        case = assemble_case(list(by_source), models, phases)
    except InputError as error:  # A study that is wrongly refused counts: its lesions are missed.
        return [], {}, [str(error)]
    shifts = {by_source[scan.source].truth: scan.record.shift_mm for scan in case.scans}
    return case.scans, shifts, case.notes


def _others(known: Sequence[Cuboid], cuboids: Sequence[Cuboid]) -> list[Cuboid]:
    return [new for new in cuboids if not any(ACROSS_PHASES.matches(old, new) for old in known)]
