"""From a case to labels: one outlined, measured and classified finding for each lesion."""

from collections import defaultdict
from functools import partial

from .. import __version__
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.labels import Detection, Labels, ModelUsed, OrganLabels
from ..core.packed_maps import PackedMask, SegmentMap
from ..core.progress import Progress, silent
from ..core.records import now
from ..organs import organ_named
from .assess import Assessment, assess_all
from .case import Case
from .merge import LOWEST_KEPT_SCORE
from .model_set import ModelSet
from .search import proposals_of, search_phases
from .segment import cut_off_sides
from .slices import read_slices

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
        scans = [(scan.view, scan.organ) for scan in case.scans]
        searches = search_phases(scans, models, partial(progress, "Searching for lesions"))
        proposals = proposals_of(searches, min(threshold, LOWEST_KEPT_SCORE))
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
    assess = Assessment.of(models, case.views, reference.view, reference.organ)
    proposed = [Finding(f"{models.organ}-{n}", "unreviewed", p) for n, p in enumerate(proposals, 1)]
    findings = assess_all(proposed, assess, progress)
    detection = Detection(
        now(),
        f"LiverLungCAD {__version__}",
        tuple(ModelUsed(card.name, card.weights_sha256, card.licence) for card in models.cards),
        threshold,
        tuple(dict.fromkeys(notes)),
        PackedMask.of(reference.organ),
        reading,
        SegmentMap.of(assess.segments) if assess.segments else None,
    )
    organ_labels = OrganLabels(findings, detection, len(findings))
    return Labels(tuple(scan.record for scan in case.scans), {models.organ: organ_labels})


def _coverage_notes(case: Case, models: ModelSet) -> list[str]:
    """What the scans do not show of the organ, and what the models do not know of the scans."""
    notes, unproven = [], defaultdict(list)
    for scan in case.scans:
        if sides := cut_off_sides(scan.organ, scan.volume):
            notes.append(
                f"The {models.organ} is only partly covered: the {scan.title} cuts through its "
                f"{' and '.join(sides)} part. Lesions beyond the scan cannot be found."
            )
        if unsearched := organ_named(models.organ).unsearched_notes:
            notes += unsearched(scan.organ, scan.volume)
        for detector in models.detectors and models.detectors_for(scan.record.phase)[:1]:
            if not (card := detector.card).knows(scan.record.phase):
                unproven[card.name, card.phases].append(str(scan.record.phase))
    return notes + [
        f"The model {name} learned from {' and '.join(known)} scans. Its results on the "
        f"{' and '.join(phases)} phase are not validated."
        for (name, known), phases in unproven.items()
    ]
