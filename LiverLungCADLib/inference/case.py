"""From the volumes that a user gave to one case: a volume for each phase, aligned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..core.labels import Labels
from ..core.phase import PREFERRED_PHASES, Phase, time_order
from ..core.progress import Progress, silent
from ..imaging.align import find_shift
from ..imaging.source import Source
from .classify import View
from .model_set import ModelSet
from .volumes import Scan, read_scans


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
