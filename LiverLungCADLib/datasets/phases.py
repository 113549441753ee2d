"""Reading the volumes of one labelled study into the frame in which its boxes were drawn."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.lesion_types import OrganName
from ..core.phase import PREFERRED_PHASES, Phase, time_order
from ..core.volume import Volume
from ..imaging.readers.source import Source
from ..imaging.resample import along_patient_axes
from ..imaging.study import NoOrgan
from ..imaging.survey import SeveralCases, Survey, survey
from ..inference.case import assemble_case
from ..inference.model_set import ModelSet, shipped_segmenter
from ..models.device import choose_device

Files = tuple[tuple[Phase | None, Path], ...]
"""The volume files, DICOM folders or zips of a study, each with the phase that a table gives it."""


class Phases(NamedTuple):
    """A study's volumes, along the patient's axes and in one frame."""

    identity: ScanIdentity
    """Of the volume that the boxes lie in."""
    volumes: dict[Phase | None, Volume]
    """That volume comes first."""
    notes: Sequence[str] = ()


def sources_of_one_study(found: Survey) -> list[Source]:
    """As `Survey.choose`, for labelled data, where no option can choose among the volumes."""
    try:
        return found.choose()
    except SeveralCases as error:
        raise InputError(
            f"{found.where} holds several patients, studies or volume files, which are never "
            f"mixed. Give each a folder, zip or file of its own. {found.listing()}"
        ) from error


def read_phases(files: Files, organ: OrganName) -> Phases:
    """Read a study, and name and align its phases as `detect` does.

    The boxes are taken to lie in the most preferred of the phases that `files` name.
    """
    paths = dict.fromkeys(path for _, path in files)
    with ExitStack() as stack:
        found = {path: sources_of_one_study(stack.enter_context(survey([path]))) for path in paths}
        # The phases within a study are guessed. Only a lone volume takes the table's name.
        lone = {found[path][0]: phase for phase, path in files if len(found[path]) == 1}
        sources = [source for own in found.values() for source in own]
        if len(sources) < len(files):
            raise InputError("The row names one volume for two phases.")
        try:
            if len(sources) > 1:
                return _assembled(sources, lone, [phase for phase, _ in files], organ)
        except NoOrgan:  # Crops give nothing to align on, and stay where they are.
            if len(lone) < len(sources):
                raise
        order = sorted(lone, key=lambda source: PREFERRED_PHASES.index(lone[source]))
        stored = {lone[source]: source.read_ct() for source in order}
    volumes = {phase: along_patient_axes(volume) for phase, volume in stored.items()}
    return Phases(ScanIdentity.of(stored[lone[order[0]]]), volumes)


def _assembled(
    sources: list[Source],
    lone: dict[Source, Phase | None],
    named: list[Phase | None],
    organ: OrganName,
) -> Phases:
    """Each phase that the table has `named` must be there."""
    models = ModelSet(organ, shipped_segmenter(organ), (), (), choose_device("cpu"))
    case = assemble_case(sources, models, {s: phase for s, phase in lone.items() if phase})
    scans = {lone.get(scan.source, scan.record.phase): scan for scan in reversed(case.scans)}
    if len(named) == len(case.scans) == 1:  # Reconstructions of one pass: the table's word holds.
        scans = {named[0] or case.scans[0].record.phase: case.scans[0]}
    if missing := {*lone.values(), *filter(None, named)} - scans.keys():
        phase = min(missing, key=time_order)
        raise InputError(
            f"The {phase or 'unnamed'} phase is missing, or cannot be aligned on the {organ} of "
            f"the others. Are they of one patient and one sitting? {' '.join(case.notes)}".strip()
        )
    first = scans.get(min(named, key=PREFERRED_PHASES.index), case.scans[0])
    ordered = sorted(scans.items(), key=lambda item: item[1] is not first)
    back = np.negative(first.record.shift_mm)
    volumes = {phase: scan.volume.moved(back) for phase, scan in ordered}
    return Phases(first.record.identity, volumes, case.notes)
