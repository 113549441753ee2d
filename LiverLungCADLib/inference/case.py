"""Reading the volumes that a user gave, and keeping those that serve the organ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Labels
from ..core.lesion_types import OrganName
from ..core.phase import PREFERRED_PHASES, Phase, time_order
from ..core.progress import Progress, silent
from ..core.volume import Volume
from ..imaging.masks import organ_median
from ..imaging.phases import Look, are_separate_passes, look_of, name_phases
from ..imaging.readers.source import Source
from ..imaging.registration import find_shift
from ..imaging.resample import along_patient_axes
from ..models.device import Device
from ..models.folder import Model
from ..organs import organ_named
from .classify import View
from .model_set import ModelSet
from .segment import SMALLEST_ORGAN_ML, segment_organ

_CLEARLY_MORE = 1.15


class NoOrgan(InputError):
    """The volume is CT, but not of the organ."""


@dataclass(frozen=True, eq=False)
class Scan:
    """One volume of a case, along the patient's axes."""

    source: Source
    record: CaseVolume
    volume: Volume
    organ: Volume

    @cached_property
    def look(self) -> Look:
        """The values of the liver and the aorta, which tell the contrast phase."""
        return look_of(self.volume, self.organ)

    @cached_property
    def view(self) -> View:
        return View(self.record.phase, self.volume, organ_median(self.volume, self.organ))

    @property
    def title(self) -> str:
        """Fit for saved notes: it holds nothing from the tags or the path."""
        slices = f"{self.source.slices} slices"
        return f"{self.record.phase} phase ({slices})" if self.record.phase else f"scan of {slices}"

    @property
    def organ_ml(self) -> float:
        return float(self.organ.voxels.sum() * self.organ.voxel_ml)


def read_scan(source: Source, organ: OrganName, segmenter: Model | None, device: Device) -> Scan:
    stored = source.read_ct()
    volume = along_patient_axes(stored)
    mask = segment_organ(volume, organ, segmenter, device)
    if mask is None:
        raise NoOrgan(
            f"No {organ} was found in {source.name} (at least {SMALLEST_ORGAN_ML} ml "
            "must be in view), so it was not searched."
        )
    return Scan(source, CaseVolume(ScanIdentity.of(stored)), volume, mask)


def read_scans(
    sources: Sequence[Source],
    models: ModelSet,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
) -> tuple[list[Scan], list[str]]:
    """The best reconstruction of each pass (for the lung, of all), and notes on the rest."""
    multiphase = organ_named(models.organ).multiphase
    scans: list[Scan] = []
    notes: list[str] = []
    for scan in _showing_organ(sources, models, notes, progress):
        saved = known and known.volume_matching(scan.record.identity)
        stated = phases.get(scan.source) or (saved and saved.phase_from_user and saved.phase)
        if stated:
            scan = replace(scan, record=replace(scan.record, phase=stated, phase_from_user=True))
        twin = next((other for other in scans if not multiphase or _same_pass(scan, other)), None)
        if twin is not None:
            scans.remove(twin)
            better = _is_better(scan, twin, models.organ, known)
            scan, spare = (scan, twin) if better else (twin, scan)
            notes.append(
                f"A volume of {spare.source.slices} slices repeats another; it was not used."
            )
        scans.append(scan)
    return _with_phases(scans) if multiphase else scans, notes


def _showing_organ(
    sources: Sequence[Source], models: ModelSet, notes: list[str], progress: Progress
) -> Iterator[Scan]:
    """One at a time, so that a study's spare reconstructions never fill the memory."""
    errors = []
    for number, source in enumerate(sorted(sources, key=lambda source: source.preference)):
        progress(f"Finding the {models.organ}", number / len(sources))
        try:
            yield read_scan(source, models.organ, models.segmenter, models.device)
        except InputError as error:
            errors.append(error)
            cause = f"shows no {models.organ}" if isinstance(error, NoOrgan) else "is unreadable"
            notes.append(f"A volume of {source.slices} slices {cause}; it was not used.")
    for failure in errors:
        # A file that the user named must be readable; a study may hold series of no use.
        if len(errors) == len(sources) or not (isinstance(failure, NoOrgan) or sources[0].study):
            raise failure


def _same_pass(scan: Scan, other: Scan) -> bool:
    if scan.record.identity.matches(other.record.identity):
        return True
    if scan.record.phase_from_user and other.record.phase_from_user:
        return False
    separate = are_separate_passes(scan.source.acquisition, other.source.acquisition)
    return bool(scan.source.study) and not separate and scan.look.resembles(other.look)


def _is_better(scan: Scan, twin: Scan, organ: OrganName, known: Labels | None) -> bool:
    """The twin came first, as the likelier choice. A volume that has labels stays in use."""
    is_saved, twin_is_saved = (
        bool(known and known.volume_matching(candidate.record.identity))
        for candidate in (scan, twin)
    )
    shows_more = scan.organ_ml > _CLEARLY_MORE * twin.organ_ml
    # A liver phase with labels shows the bases of the lungs, and must not displace the chest.
    if not organ_named(organ).multiphase and (
        shows_more or twin.organ_ml > _CLEARLY_MORE * scan.organ_ml
    ):
        return shows_more
    return (shows_more or is_saved or scan.record.phase_from_user) and not twin_is_saved


def _with_phases(scans: list[Scan]) -> list[Scan]:
    named = name_phases([(scan.source.acquisition, scan.look) for scan in scans])
    return [
        replace(scan, record=replace(scan.record, phase=scan.record.phase or phase))
        for scan, phase in zip(scans, named, strict=True)
    ]


@dataclass(frozen=True)
class Case:
    scans: tuple[Scan, ...]
    """The reference first. All have been moved into its frame."""
    notes: tuple[str, ...]

    @property
    def views(self) -> list[View]:
        """In the order of acquisition."""
        return sorted((scan.view for scan in self.scans), key=lambda view: time_order(view.phase))


def assemble_case(
    sources: Sequence[Source],
    models: ModelSet,
    phases: Mapping[Source, Phase] | None = None,
    known: Labels | None = None,
    progress: Progress = silent,
) -> Case:
    """`phases` are the user's word. Labels already `known` keep their reference and phases."""
    scans, notes = read_scans(sources, models, phases or {}, known, progress)

    def precedence(scan: Scan) -> tuple[bool, int]:
        is_reference = known is not None and known.volumes[0].identity.matches(scan.record.identity)
        return not is_reference, PREFERRED_PHASES.index(scan.record.phase)

    reference, *others = sorted(scans, key=precedence)
    aligned = [reference]
    for number, scan in enumerate(others):
        progress("Aligning phases", number / len(others))
        shift = find_shift(reference.volume, reference.organ, scan.volume, scan.organ)
        if shift is None:
            notes.append(
                f"Aligning the {scan.title} on the {models.organ} failed; it was not used."
            )
            continue
        volume, organ = scan.volume.moved(shift), scan.organ.moved(shift)
        record = replace(scan.record, shift_mm=shift)
        aligned.append(replace(scan, record=record, volume=volume, organ=organ))
    return Case(tuple(aligned), tuple(notes))
