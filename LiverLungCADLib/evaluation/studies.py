"""Searching a labelled study as `detect` does, with all its phases aligned and fused."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.cuboid import Cuboid
from ..core.finding import Proposal
from ..core.matching import ACROSS_PHASES
from ..core.phase import PREFERRED_PHASES, Phase
from ..core.volume import Volume
from ..datasets.scans import GroundTruth, LabelledScan
from ..imaging.masks import organ_median
from ..imaging.registration import find_shift
from ..inference.classify import View
from ..inference.fuse import search_phases
from ..inference.model_set import ModelSet
from ..inference.segment import segment_organ
from .metrics import ScanResult, match


@dataclass(frozen=True)
class Search:
    """What was found in a study, and what should have been, in the frame of its reference."""

    truth: GroundTruth
    """Of the reference."""
    organ: Volume | None
    """As the segmenter outlined it in the reference."""
    proposals: list[Proposal]
    result: ScanResult


def search(
    study: Sequence[tuple[LabelledScan, GroundTruth]], models: ModelSet, only: Phase | None = None
) -> Search | None:
    """With `only`, that phase is searched alone. None if the study does not have it.

    A lesion counts if the labels of any phase count it.
    """
    volumes = [
        (phase, volume, scan, truth)
        for scan, truth in study
        for phase, volume in truth.phases
        if only in (None, phase)
    ]
    if not volumes:
        return None
    volumes.sort(key=lambda row: PREFERRED_PHASES.index(row[0]))
    *_, reference, first = volumes[0]
    lesions, doubtful = first.cuboids, list(first.doubtful)
    scans: list[tuple[View, Volume]] = []
    for phase, volume, _, truth in volumes:
        organ = segment_organ(volume, models.organ, models.segmenter, models.device)
        if organ is not None and truth is not first:
            shift = find_shift(scans[0][0].volume, scans[0][1], volume, organ)
            if shift is None:
                continue
            volume, organ = volume.moved(shift), organ.moved(shift)
            lesions += _others(lesions, [cuboid.moved(shift) for cuboid in truth.cuboids])
            doubtful += [cuboid.moved(shift) for cuboid in truth.doubtful]
        if organ is not None:
            scans.append((View(phase, volume, organ_median(volume, organ)), organ))
        elif not scans:  # A scan that is wrongly refused counts: all its lesions are missed.
            break
    threshold = models.detectors_for(volumes[0][0])[0].card.threshold
    proposals = search_phases(scans, models, threshold) if scans else []
    result = match(
        reference.name,
        reference.patient,
        lesions,
        proposals,
        doubtful,
        models.organ,
        first.complete_from_mm,
    )
    return Search(first, scans[0][1] if scans else None, proposals, result)


def _others(known: Sequence[Cuboid], cuboids: Sequence[Cuboid]) -> list[Cuboid]:
    return [new for new in cuboids if not any(ACROSS_PHASES.matches(old, new) for old in known)]
