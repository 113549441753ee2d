"""What each volume of a survey is: its size, its phase, and whether it can be used."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.phase import Phase, turns
from ..imaging.phases import EnhancementStats, are_one_pass, name_phases, time_within_phase
from ..imaging.readers.source import Source
from ..imaging.study import NoOrgan
from ..util.grouping import grouped
from ..util.progress import Progress, silent
from .case import read_scan
from .model_set import shipped_segmenter


@dataclass(frozen=True)
class VolumeSummary:
    """One row of `inspect`. For the screen only: it names the patient."""

    number: int
    name: str
    patient: str
    study_date: str
    columns: int
    rows: int
    slices: int
    spacing_mm: tuple[float, ...]
    phase: Phase | None
    turn: int
    """The place in time among several passes of its phase, from 1; otherwise 0."""
    shows_liver: bool
    refused: str | None
    notes: tuple[str, ...]


def take_inventory(sources: Sequence[Source], progress: Progress = silent) -> list[VolumeSummary]:
    """Reads every volume, because a phase shows in the liver and the aorta."""
    segmenter = shipped_segmenter("liver")
    stats: dict[Source, EnhancementStats] = {}
    refusals: dict[Source, str] = {}
    for number, source in enumerate(sources):
        progress("Reading volumes", number / len(sources))
        try:
            stats[source] = read_scan(source, "liver", segmenter).stats
        except NoOrgan:
            continue
        except InputError as error:
            refusals[source] = str(error)
    phases: dict[Source, tuple[Phase | None, int]] = {}
    studies = grouped(sources, lambda s: (s.patient, s.study or s.name.partition(", volume ")[0]))
    for study in studies.values():
        phases |= _phases_of(study, stats)
    return [
        VolumeSummary(
            number,
            source.name,
            source.patient,
            source.study_date,
            *source.size,
            source.slices,
            tuple(source.spacing.round(4).tolist()),
            *phases[source],
            source in stats,
            refusals.get(source),
            source.notes,
        )
        for number, source in enumerate(sources, 1)
    ]


def _phases_of(
    study: list[Source], stats: dict[Source, EnhancementStats]
) -> dict[Source, tuple[Phase | None, int]]:
    """Each volume's phase and turn. Reconstructions of one pass get those of the best."""
    seen = {source: (source.acquisition, stats[source]) for source in study if source in stats}
    best: dict[Source, Source] = {}
    for source in sorted(seen, key=lambda source: source.preference):
        twins = (
            other
            for other in best.values()
            if are_one_pass(seen[source], seen[other], bool(source.study))
        )
        best[source] = next(twins, source)
    passes = sorted(dict.fromkeys(best.values()), key=lambda s: time_within_phase(*seen[s]))
    named = name_phases([seen[source] for source in passes])
    phases = dict(zip(passes, zip(named, turns(named), strict=True), strict=True))
    return {
        source: phases[best[source]]
        if source in best
        else (name_phases([(source.acquisition, None)])[0], 0)
        for source in study
    }
