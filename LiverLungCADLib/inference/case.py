"""From the volumes that a user gave to one case: a volume for each phase, aligned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.labels import CaseVolume, Labels
from ..core.phase import PREFERRED_PHASES, Phase, time_order
from ..core.progress import Progress, silent
from ..core.volume import Volume
from ..imaging.align import find_shift
from ..imaging.phases import Look, are_separate_passes, look_of, name_phases
from ..imaging.resample import along_patient_axes
from ..imaging.source import Source
from ..models.device import Device
from ..models.folder import Model
from .model_set import ModelSet
from .organ import SMALLEST_ORGAN_ML, find_organ


@dataclass(frozen=True, eq=False)
class Scan:
    """One volume of a case, along the patient's axes."""

    source: Source
    record: CaseVolume
    volume: Volume
    organ: Volume
    look: Look

    @property
    def title(self) -> str:
        """Fit for saved notes: it holds nothing from the tags or the path."""
        slices = f"{self.source.slices} slices"
        return f"{self.record.phase} phase ({slices})" if self.record.phase else f"scan of {slices}"

    @property
    def organ_ml(self) -> float:
        return float(self.organ.voxels.sum() * self.organ.voxel_ml)


@dataclass(frozen=True)
class Case:
    scans: tuple[Scan, ...]
    """The reference first. All have been moved into its frame."""
    notes: tuple[str, ...]

    @property
    def in_time_order(self) -> list[tuple[Phase | None, Volume]]:
        scans = sorted(self.scans, key=lambda scan: time_order(scan.record.phase))
        return [(scan.record.phase, scan.volume) for scan in scans]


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


def read_scans(
    sources: Sequence[Source],
    models: ModelSet,
    phases: Mapping[Source, Phase],
    known: Labels | None = None,
    progress: Progress = silent,
) -> tuple[list[Scan], list[str]]:
    """The best reconstruction of each pass that shows the organ, and notes on the rest."""
    scans: list[Scan] = []
    notes, errors = [], []
    for number, source in enumerate(sorted(sources, key=lambda one: one.preference)):
        progress(f"Finding the {models.organ}", number / len(sources))
        try:
            scan = read_scan(source, models.finder, models.device)
        except InputError as error:
            errors.append(error)
            cause = f"shows no {models.organ}" if isinstance(error, NoOrgan) else "is unreadable"
            notes.append(f"A volume of {source.slices} slices {cause}; it was not used.")
            continue
        saved = known and known.volume_matching(scan.record.identity)
        stated = phases.get(source) or (saved.phase if saved and saved.phase_from_user else None)
        if stated:
            scan = replace(scan, record=replace(scan.record, phase=stated, phase_from_user=True))
        twin = next((other for other in scans if _same_pass(scan, other)), None)
        if twin is not None:
            better = scan.organ_ml > 1.15 * twin.organ_ml or bool(saved or stated)
            better &= not (known and known.volume_matching(twin.record.identity))
            scans.remove(twin)
            scan, spare = (scan, twin) if better else (twin, scan)
            notes.append(
                f"A volume of {spare.source.slices} slices repeats another; it was not used."
            )
        scans.append(scan)
    for failure in errors:
        # A file that the user named must be readable; a study may hold series of no use.
        if not scans or not (isinstance(failure, NoOrgan) or sources[0].study):
            raise failure
    named = name_phases([(scan.source.acquisition, scan.look) for scan in scans])
    return [
        replace(scan, record=replace(scan.record, phase=scan.record.phase or phase))
        for scan, phase in zip(scans, named, strict=True)
    ], notes


class NoOrgan(InputError):
    """The volume is CT, but not of the organ."""


def read_scan(source: Source, finder: Model, device: Device) -> Scan:
    stored = source.read_ct()
    volume = along_patient_axes(stored)
    organ = find_organ(volume, finder, device)
    if organ is None:
        raise NoOrgan(
            f"No {finder.card.organ} was found in {source.name} (at least {SMALLEST_ORGAN_ML} ml "
            "must be in view), so it was not searched."
        )
    return Scan(source, CaseVolume(ScanIdentity.of(stored)), volume, organ, look_of(volume, organ))


def _same_pass(scan: Scan, other: Scan) -> bool:
    if scan.record.identity.matches(other.record.identity):
        return True
    if scan.record.phase_from_user and other.record.phase_from_user:
        return False
    separate = are_separate_passes(scan.source.acquisition, other.source.acquisition)
    return bool(scan.source.study) and not separate and scan.look.resembles(other.look)
