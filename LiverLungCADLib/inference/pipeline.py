"""Detection from end to end. The command line and Slicer's worker both come through here."""

from collections import defaultdict
from functools import partial

import numpy as np

from .. import __version__
from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.finding import Finding, Proposal
from ..core.labels import Detection, Labels, ModelUsed, OrganLabels
from ..core.packed_maps import PackedMask
from ..core.progress import Progress, silent
from ..core.records import now
from ..organs import organ_named
from .case import Case, Scan
from .classify import with_predictions
from .fuse import PhaseDetection, fuse_phases
from .model_set import ModelSet
from .propose import LOWEST_KEPT_SCORE, propose
from .segment import cut_off_sides
from .slices import read_slices

_BRIGHTER_HU = 15
_JUST_BELOW = 0.9
_HEAT_THRESHOLD = 0.5


def detect(
    case: Case, models: ModelSet, min_score: float | None = None, progress: Progress = silent
) -> Labels:
    """Search every phase, and return new labels with one measured finding for each lesion."""
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"The lowest score must be from 0 to 1, not {min_score}.")
    reference, reading = case.scans[0], None
    notes = [*case.notes, *(note for scan in case.scans for note in scan.volume.notes)]
    notes += _coverage_notes(case, models)
    if models.slice_model is None:
        own = models.detectors_for(reference.record.phase)[0].card.threshold
        threshold = own if min_score is None else min_score
        proposals = _in_all_phases(case, models, threshold, progress)
    else:
        threshold = _HEAT_THRESHOLD if min_score is None else min_score
        report = partial(progress, "Classifying slices")
        reading, proposals = read_slices(
            reference.volume, reference.organ, models.slice_model, report
        )
        notes.append(
            f'{reading.model} gives this scan the class "{reading.scan_class}", and its cuboids '
            f"only mark where it looked. {models.slice_model.card.meaning}"
        )
    views, findings = case.views, []
    phases = [(view.phase, view.volume) for view in views]
    for number, proposal in enumerate(proposals, 1):
        progress("Measuring and classifying", number / len(proposals))
        sizes = organ_named(models.organ).measure(proposal.cuboid, phases, reference.organ)
        finding = Finding(f"{models.organ}-{number}", "unreviewed", proposal, measurements=sizes)
        findings.append(with_predictions(finding, views, models.classifiers))
    detection = Detection(
        now(),
        f"LiverLungCAD {__version__}",
        tuple(ModelUsed(card.name, card.weights_sha256, card.licence) for card in models.cards),
        threshold,
        tuple(dict.fromkeys(notes)),
        PackedMask.of(reference.organ),
        reading,
    )
    organ_labels = OrganLabels(tuple(findings), detection, len(findings))
    return Labels(tuple(scan.record for scan in case.scans), {models.organ: organ_labels})


def _in_all_phases(
    case: Case, models: ModelSet, threshold: float, progress: Progress
) -> list[Proposal]:
    phases = [scan.record.phase for scan in case.scans]
    covered = [models.detectors_for(phase)[0].card.knows(phase) for phase in phases]
    doubt = _JUST_BELOW * models.detectors_for(phases[0])[0].card.threshold
    detections = []
    for number, scan in enumerate(case.scans):

        def report(done: float, number: int = number) -> None:
            progress("Searching for lesions", (number + done) / len(case.scans))

        # Veins that are not yet filled look like dark lesions, so a phase that the model does
        # not know must agree with one that it does. What is bright may show in one phase alone.
        unproven = any(covered) and not covered[number]
        detections += [
            PhaseDetection(
                proposal, number, doubt if unproven and not _is_bright(proposal.cuboid, scan) else 1
            )
            for proposal in propose(scan.view, scan.organ, models, report)
        ]
    lowest = min(threshold, LOWEST_KEPT_SCORE)
    return fuse_phases(
        [detection for detection in detections if detection.proposal.score >= lowest], threshold
    )


def _is_bright(cuboid: Cuboid, scan: Scan) -> bool:
    middle = scan.volume.cropped(Cuboid.centred(cuboid.centre, np.multiply(cuboid.size, 0.6)))
    return bool(np.median(middle.voxels) > (scan.view.organ_hu or 0) + _BRIGHTER_HU)


def _coverage_notes(case: Case, models: ModelSet) -> list[str]:
    """What the scans do not show of the organ, and what the models do not know of the scans."""
    notes, unproven = [], defaultdict(list)
    for scan in case.scans:
        if sides := cut_off_sides(scan.organ, scan.volume):
            notes.append(
                f"The {models.organ} is only partly covered: the {scan.title} cuts through its "
                f"{' and '.join(sides)} part. Lesions beyond the scan cannot be found."
            )
        for detector in models.detectors and models.detectors_for(scan.record.phase)[:1]:
            if not (card := detector.card).knows(scan.record.phase):
                unproven[card.name, card.phases].append(str(scan.record.phase))
    return notes + [
        f"The model {name} learned from {' and '.join(known)} scans. Its results on the "
        f"{' and '.join(phases)} phase are not validated."
        for (name, known), phases in unproven.items()
    ]
