"""Reading the volumes that a user gave, and keeping those that serve the organ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.cuboid import Point
from ..core.errors import InputError
from ..core.labels import CaseVolume, Labels, with_turns
from ..core.lesion_types import OrganName
from ..core.phase import PREFERRED_PHASES, Phase
from ..core.volume import Volume
from ..imaging.phases import (
    EnhancementStats,
    are_one_pass,
    enhancement_stats,
    name_phases,
    time_within_phase,
)
from ..imaging.readers.source import Source
from ..imaging.resample import along_patient_axes
from ..imaging.same_session import SpineRegion, are_one_body, match_spines
from ..imaging.study import NoOrgan, Scan, Study
from ..models.ready import ReadyModel
from ..organs import organ_named
from ..util.progress import Progress, silent
from ..util.threads import in_background, in_parallel
from .model_set import ModelSet
from .segment import SMALLEST_ORGAN_ML, segment_organ

_CLEARLY_MORE = 1.15
_LEAST_PART = 0.05
_SAME_PHASE_HU = 10
_DEEPEST_BREATH_MM = 30


@dataclass(frozen=True, eq=False)
class SegmentedScan(Scan):
    """A scan that may join a study, with the evidence by which that is decided."""

    @cached_property
    def stats(self) -> EnhancementStats:
        """The values of the liver and the aorta, which tell the contrast phase."""
        return enhancement_stats(self.volume, self.organ)

    @cached_property
    def spine(self) -> SpineRegion:
        """The spine and back, by which volumes of one sitting are known."""
        return SpineRegion.of(self.volume, self.organ.bounds)

    @property
    def organ_ml(self) -> float:
        """How much of the organ is in view, in millilitres."""
        return float(self.organ.voxels.sum() * self.organ.voxel_ml)

    def shares_study_with(self, other: Scan) -> bool:
        """Whether both have the same DICOM study UID."""
        return bool(self.source.study) and self.source.study == other.source.study

    def complements(self, other: Scan) -> bool:
        """Whether each is cut off where the other goes on, as with a scan taken in two parts."""
        lower, upper = sorted((self, other), key=lambda scan: scan.organ.bounds.centre[2])
        top, bottom = lower.volume.bounds.high[2], upper.volume.bounds.low[2]
        ends = np.array([lower.organ.bounds.high[2] - top, upper.organ.bounds.low[2] - bottom])
        lengths = np.array([upper.organ.bounds.size[2], lower.organ.bounds.size[2]])
        beyond = np.array([upper.organ.bounds.high[2] - top, bottom - lower.organ.bounds.low[2]])
        is_cut = np.abs(ends) < (lower.organ.spacing[2], upper.organ.spacing[2])
        return bool((is_cut & (beyond > _LEAST_PART * lengths)).all())


def read_scan(source: Source, organ: OrganName, segmenter: ReadyModel | None) -> SegmentedScan:
    """Read a volume and outline the organ in it. Raises NoOrgan if it shows none."""
    return _scan_of(source, source.read_ct(), organ, segmenter)


def _scan_of(
    source: Source, stored: Volume, organ: OrganName, segmenter: ReadyModel | None
) -> SegmentedScan:
    record, volume = in_background(CaseVolume.of, stored), along_patient_axes(stored)
    mask = segment_organ(volume, organ, segmenter)
    if mask is None:
        raise NoOrgan(
            f"No {organ} was found in {source.name} (at least {SMALLEST_ORGAN_ML} ml "
            "must be in view), so it was not searched."
        )
    return SegmentedScan(source, record.result(), volume, mask)


def read_scans(
    sources: Sequence[Source],
    models: ModelSet,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
) -> tuple[list[SegmentedScan], list[str]]:
    """The best reconstruction of each pass (for the lung, of all), and notes on the rest."""
    multiphase = organ_named(models.organ).multiphase
    scans: list[SegmentedScan] = []
    notes: list[str] = []
    saved_volumes: list[CaseVolume] = []
    for scan in _showing_organ(sources, models, notes, progress):
        saved = known.volume_matching(scan.record.identity) if known else None
        saved_volumes += [saved] if saved else []
        stated = phases.get(scan.source) or (saved and saved.phase_from_user and saved.phase)
        if stated:
            scan = replace(scan, record=replace(scan.record, phase=stated, phase_from_user=True))
        notes += _check_sitting(scan, scans, multiphase)
        twin = next((other for other in scans if _repeats(scan, other, multiphase)), None)
        if twin is not None:
            scans.remove(twin)
            better = _is_better(scan, twin, models.organ, known)
            scan, spare = (scan, twin) if better else (twin, scan)
            notes.append(
                f"A volume of {spare.source.slices} slices repeats another; it was not used."
            )
        scans.append(scan)
    if known and saved_volumes:
        _check_labels_own(known, saved_volumes)
    return _with_phases(scans) if multiphase else scans, notes


def _check_sitting(
    scan: SegmentedScan, earlier: Sequence[SegmentedScan], multiphase: bool
) -> list[str]:
    """Refuse a scan that neither tags nor images tie to the earlier ones. Returns notes."""
    identity = scan.record.identity
    if not earlier or any(
        scan.shares_study_with(other) or identity.matches(other.record.identity)
        for other in earlier
    ):
        return []
    same_body = []
    for other in earlier:
        match = match_spines(scan.spine, other.spine)
        if match.is_same_sitting(spans_injection(scan, other, multiphase)):
            return []
        if match.is_same_body:
            same_body.append(other)
    names = f"{(same_body or earlier)[0].source.name} and {scan.source.name}"
    if not same_body:
        raise InputError(
            f"{names} are not phases of one scan: the spine and the back do not match, so they "
            "are of different patients or dates, or hardly overlap. Give each as a case of its own."
        )
    if not all(stated.record.phase_from_user for stated in (scan, same_body[0])):
        raise InputError(
            f"{names} seem to be of different dates: the patient lies differently in them. Give "
            "each as a case of its own or, if they are of one sitting, state the phase of each.",
            "--phase",
        )
    return [
        "The patient lies differently in the volumes whose phases were stated. Check the dates."
    ]


def spans_injection(scan: SegmentedScan, other: SegmentedScan, multiphase: bool) -> bool:
    """Whether just one of the two is unenhanced."""
    if multiphase:
        return (scan.stats.phase == "unenhanced") != (other.stats.phase == "unenhanced")
    return scan.spine.spans_injection_with(other.spine)


def _check_labels_own(known: Labels, saved_volumes: Sequence[CaseVolume]) -> None:
    """A volume may have joined the labels unchecked, in the panel or with an earlier version."""
    if not any(saved.same_sitting or saved is known.volumes[0] for saved in saved_volumes):
        raise InputError(
            "The saved labels were made on another volume, and nothing shows that this one is of "
            "the same patient. Give both volumes together, or choose another folder."
        )


def _showing_organ(
    sources: Sequence[Source], models: ModelSet, notes: list[str], progress: Progress
) -> Iterator[SegmentedScan]:
    """One at a time, so that a study's spare reconstructions never fill the memory."""
    errors = []
    ordered = sorted(sources, key=lambda source: source.preference)
    for number, source in enumerate(ordered):
        progress(f"Finding the {models.organ}", number / len(sources))
        try:
            stored = source.read_ct()
            for following in ordered[number + 1 :][:1]:
                following.read_ahead()
            yield _scan_of(source, stored, models.organ, models.segmenter)
        except InputError as error:
            errors.append(error)
            cause = f"shows no {models.organ}" if isinstance(error, NoOrgan) else "is unreadable"
            notes.append(f"A volume of {source.slices} slices {cause}; it was not used.")
    for failure in errors:
        # A file that the user named must be readable; a study may hold series of no use.
        if len(errors) == len(sources) or not (isinstance(failure, NoOrgan) or sources[0].study):
            raise failure


def _repeats(scan: SegmentedScan, other: SegmentedScan, multiphase: bool) -> bool:
    if scan.record.identity.matches(other.record.identity):
        return True
    if scan.complements(other):
        return False
    if not multiphase:
        return True
    if scan.record.phase_from_user and other.record.phase_from_user:
        return False
    return are_one_pass(
        (scan.source.acquisition, scan.stats),
        (other.source.acquisition, other.stats),
        scan.shares_study_with(other),
    )


def _is_better(
    scan: SegmentedScan, twin: SegmentedScan, organ: OrganName, known: Labels | None
) -> bool:
    """The twin came first, as the likelier choice. A volume that has labels stays in use."""
    is_saved, twin_is_saved = (
        bool(known and known.volume_matching(candidate.record.identity))
        for candidate in (scan, twin)
    )
    is_altered = scan.source.acquisition.alteration > twin.source.acquisition.alteration
    shows_more = scan.organ_ml > _CLEARLY_MORE * twin.organ_ml and not is_altered
    # A liver phase with labels shows the bases of the lungs, and must not displace the chest.
    if not organ_named(organ).multiphase and (
        shows_more or twin.organ_ml > _CLEARLY_MORE * scan.organ_ml
    ):
        return shows_more
    return (shows_more or is_saved or scan.record.phase_from_user) and not twin_is_saved


def _with_phases(scans: list[SegmentedScan]) -> list[SegmentedScan]:
    """Named, and numbered in the order of time."""

    def stats(scan: SegmentedScan) -> EnhancementStats:
        """The parts of one pass go by the look of the first, since each shows other vessels."""
        parts = (other for other in scans if other is scan or other.complements(scan))
        return next(
            p.stats for p in parts if abs(p.stats.liver - scan.stats.liver) <= _SAME_PHASE_HU
        )

    scans = sorted(scans, key=lambda scan: time_within_phase(scan.source.acquisition, scan.stats))
    named = name_phases([(scan.source.acquisition, stats(scan)) for scan in scans])
    return [
        replace(scan, record=replace(scan.record, phase=scan.record.phase or phase, turn=turn))
        for turn, (scan, phase) in enumerate(zip(scans, named, strict=True))
    ]


def _settled(scans: list[SegmentedScan]) -> list[SegmentedScan]:
    """As the labels hold them: checked, and with turns that count only the volumes in use."""
    records = with_turns([replace(scan.record, same_sitting=True) for scan in scans])
    return [replace(scan, record=record) for scan, record in zip(scans, records, strict=True)]


def assemble_case(
    sources: Sequence[Source],
    models: ModelSet,
    phases: Mapping[Source, Phase] | None = None,
    known: Labels | None = None,
    progress: Progress = silent,
) -> Study:
    """Read the volumes, outline the organ in each, name their phases and align them.

    Args:
        sources: The volumes of one study, as `Survey.choose` gives them.
        models: They name the organ, and hold its segmenter.
        phases: The user's word, which wins over the guess.
        known: The case's saved labels, whose reference and stated phases stay.
        progress: Called with the name of a stage and how much of it is done, 0 to 1.

    Raises:
        InputError: No volume shows the organ, or they are not of one sitting.
    """
    scans, notes = read_scans(sources, models, phases or {}, known, progress)

    def precedence(scan: SegmentedScan) -> tuple[bool, int, float]:
        is_reference = known is not None and known.volumes[0].identity.matches(scan.record.identity)
        # Of two arterial phases, the late one shows tumours best.
        lateness = scan.record.turn * (scan.record.phase == "arterial")
        return not is_reference, PREFERRED_PHASES.index(scan.record.phase), -lateness

    reference, *others = sorted(scans, key=precedence)
    aligned = [reference]
    shifts = in_parallel(lambda scan: _shift(scan, reference), others)
    for number, scan in enumerate(others):
        progress("Aligning phases", number / len(others))
        shift = next(shifts)
        if shift is None:
            notes.append(
                f"Aligning the {scan.title} on the {models.organ} failed; it was not used."
            )
            continue
        aligned.append(scan.placed(replace(scan.record, shift_mm=shift)))
    return Study(tuple(_settled(aligned)), tuple(notes))


def _shift(scan: SegmentedScan, reference: SegmentedScan) -> Point | None:
    from ..imaging.registration import find_shift  # SimpleITK is slow to import.

    shift = find_shift(reference.volume, reference.organ, scan.volume, scan.organ)
    if scan.complements(reference):  # They share too little to be aligned, but share a table.
        is_breath = shift is not None and np.linalg.norm(shift) <= _DEEPEST_BREATH_MM
        return shift if is_breath else (0.0, 0.0, 0.0)
    # A careless anonymiser gives several patients one study.
    if shift is not None and scan.shares_study_with(reference):
        return shift if are_one_body(scan.spine, reference.spine) else None
    return shift
