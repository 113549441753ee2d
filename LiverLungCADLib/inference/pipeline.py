"""Detection from end to end. The command line and Slicer's worker both come through here."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from .. import __version__
from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.finding import Finding, Proposal, now
from ..core.labels import Detection, Labels, ModelUsed, OrganLabels
from ..core.organ_mask import PackedMask
from ..core.phase import PHASES, Phase
from ..core.progress import Progress, silent
from ..core.volume import Volume
from ..imaging.measure import measure
from ..models.folder import Model
from .case import Case, Scan
from .fuse import Sighting, fuse_phases
from .link import link_lesions
from .model_set import ModelSet
from .organ import cut_off_sides
from .scan import scan_organ

LOWEST_KEPT_SCORE = 0.05
"""Proposals from here up to the threshold are kept in the labels, for a reader who lowers it."""
_BRIGHTER_HU = 15


def detect(
    case: Case, models: ModelSet, min_score: float | None = None, progress: Progress = silent
) -> Labels:
    """Search every phase, and return new labels with one measured finding for each lesion."""
    reference = case.scans[0]
    detectors = [models.detector_for(scan.record.phase) for scan in case.scans]
    threshold = detectors[0].card.threshold if min_score is None else min_score
    if not 0 <= threshold <= 1:
        raise InputError(f"The lowest score must be from 0 to 1, not {threshold}.")
    sightings = []
    notes = [*case.notes, *(note for scan in case.scans for note in scan.volume.notes)]
    covered = [_covers(one, scan) for one, scan in zip(detectors, case.scans, strict=True)]
    for number, scan in enumerate(case.scans):

        def report(done: float, number: int = number) -> None:
            progress("Searching for lesions", (number + done) / len(case.scans))

        # Veins that are not yet filled look like dark lesions, so a phase that the model does
        # not know must agree with one that it does. What is bright may show in one phase alone.
        unproven = any(covered) and not covered[number]
        sightings += [
            Sighting(one, number, unproven and not _is_bright(one.cuboid, scan))
            for one in propose(scan.volume, scan.organ, scan.record.phase, models, report)
        ]
    lowest = min(threshold, LOWEST_KEPT_SCORE)
    proposals = fuse_phases([one for one in sightings if one.proposal.score >= lowest], threshold)
    findings = tuple(
        Finding(
            f"{models.organ}-{number}",
            "unreviewed",
            proposal,
            measurements=measure(proposal.cuboid, case.in_time_order, reference.organ),
        )
        for number, proposal in enumerate(proposals, 1)
    )
    cards = {model.card.weights_sha256: model.card for model in (models.finder, *detectors)}
    detection = Detection(
        now(),
        f"LiverLungCAD {__version__}",
        tuple(ModelUsed(card.name, digest, card.licence) for digest, card in cards.items()),
        threshold,
        tuple(dict.fromkeys(notes + _coverage_notes(case, models))),
        PackedMask.of(reference.organ),
    )
    organ_labels = OrganLabels(findings, detection, len(findings))
    return Labels(tuple(scan.record for scan in case.scans), {models.organ: organ_labels})


def propose(
    volume: Volume,
    organ: Volume,
    phase: Phase | None,
    models: ModelSet,
    report: Callable[[float], None] = lambda _: None,
) -> list[Proposal]:
    """The lesions of one volume, with cuboids on the edges of its own voxels."""
    detector = models.detector_for(phase)
    evidence = scan_organ(volume, organ, detector, models.device, report)
    phases = (phase,) if phase else ()
    return [
        Proposal(
            volume.cuboid_of(volume.region_of(cuboid)),
            round(score, 4),
            detector.card.name,
            phases,
        )
        for cuboid, score in link_lesions(evidence)
    ]


def _covers(detector: Model, scan: Scan) -> bool:
    return scan.record.phase in (None, *(detector.card.phases or PHASES))


def _is_bright(cuboid: Cuboid, scan: Scan) -> bool:
    middle = scan.volume.cropped(Cuboid.centred(cuboid.centre, np.multiply(cuboid.size, 0.6)))
    return bool(np.median(middle.voxels) > scan.look.liver + _BRIGHTER_HU)


def _coverage_notes(case: Case, models: ModelSet) -> list[str]:
    """What the scans do not show of the organ, and what the models do not know of the scans."""
    notes, unproven = [], defaultdict(list)
    for scan in case.scans:
        if sides := cut_off_sides(scan.organ, scan.volume):
            notes.append(
                f"The {models.organ} is only partly covered: the {scan.title} cuts through its "
                f"{' and '.join(sides)} part. Lesions beyond the scan cannot be found."
            )
        if not _covers(detector := models.detector_for(scan.record.phase), scan):
            unproven[detector.card.name, detector.card.phases].append(str(scan.record.phase))
    return notes + [
        f"The model {name} learned from {' and '.join(known)} scans. Its results on the "
        f"{' and '.join(phases)} phase are not validated."
        for (name, known), phases in unproven.items()
    ]
