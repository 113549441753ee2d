"""What each volume of a survey is: its size, its phase, and whether it can be used."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.phase import Phase
from ..core.progress import Progress, silent
from ..imaging.phases import Look, name_phases
from ..imaging.readers.source import Source
from ..models.device import choose_device
from .case import NoOrgan, read_scan
from .model_set import load_segmenter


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
    shows_liver: bool
    refused: str | None
    notes: tuple[str, ...]


def take_inventory(sources: Sequence[Source], progress: Progress = silent) -> list[VolumeSummary]:
    """Reads every volume, because a phase shows in the liver and the aorta."""
    device = choose_device("cpu")
    segmenter = load_segmenter(device)
    looks: dict[Source, Look] = {}
    refusals: dict[Source, str] = {}
    studies = defaultdict(list)
    for number, source in enumerate(sources):
        progress("Reading volumes", number / len(sources))
        studies[source.patient, source.study or source.name.partition(", volume ")[0]].append(
            source
        )
        try:
            looks[source] = read_scan(source, "liver", segmenter, device).look
        except NoOrgan:
            continue
        except InputError as error:
            refusals[source] = str(error)
    phases: dict[Source, Phase | None] = {}
    for study in studies.values():
        named = name_phases([(source.acquisition, looks.get(source)) for source in study])
        phases.update(zip(study, named, strict=True))
    return [
        VolumeSummary(
            number,
            source.name,
            source.patient,
            source.study_date,
            *source.size,
            source.slices,
            tuple(source.spacing.round(4).tolist()),
            phases[source],
            source in looks,
            refusals.get(source),
            source.notes,
        )
        for number, source in enumerate(sources, 1)
    ]
