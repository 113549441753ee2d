"""From a study to labels: one outlined, measured and classified finding for each lesion."""

from collections import defaultdict
from functools import partial

from .. import __version__
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.labels import Detection, Labels, OrganLabels
from ..core.packed_maps import PackedMask, SegmentMap
from ..imaging.study import Study
from ..organs import organ_named
from ..util.progress import Progress, silent
from ..util.records import now
from .assess import Assessment, assess_all
from .merge import LOWEST_KEPT_SCORE
from .model_set import ModelSet
from .search import proposals_of, search_phases
from .segment import cut_off_sides
from .slices import classify_slices


def detect(
    study: Study, models: ModelSet, min_score: float | None = None, progress: Progress = silent
) -> Labels:
    """Search every phase of a study, and return new labels with one finding for each lesion.

    Args:
        study: What `assemble_case` gave for the same models.
        models: The organ's detectors, outliner and classifiers.
        min_score: Report from this score, 0 to 1. The default is the detector's own threshold.
        progress: Called with the name of a stage and how much of it is done, 0 to 1.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise InputError(f"The lowest score must be from 0 to 1, not {min_score}.")
    threshold = models.threshold_for(study.reference.phase) if min_score is None else min_score
    notes, reading = _limits(study, models), None

    # 1. Run the detectors on each phase, merge their candidates, and score each lesion.
    if models.slice_model is None:
        searches = search_phases(study.scans, models, partial(progress, "Searching for lesions"))
        proposals = proposals_of(searches, min(threshold, LOWEST_KEPT_SCORE))
    else:
        scan, report = study.reference, partial(progress, "Classifying slices")
        reading, proposals = classify_slices(scan.volume, scan.organ, models.slice_model, report)
        notes.append(
            f'{reading.model} gives this scan the class "{reading.scan_class}", and its cuboids '
            f"only mark where it looked. {models.slice_model.card.meaning}"
        )

    # 2. Outline, measure and classify each.
    assess = Assessment(study, models)
    segments = assess.segments
    proposed = [Finding(f"{models.organ}-{n}", "unreviewed", p) for n, p in enumerate(proposals, 1)]
    findings = assess_all(proposed, assess, progress)

    # 3. Record what was done.
    detection = Detection(
        now(),
        f"LiverLungCAD {__version__}",
        models.used,
        threshold,
        tuple(dict.fromkeys(notes)),
        PackedMask.of(study.reference.organ),
        reading,
        SegmentMap.of(segments) if segments else None,
    )
    organ_labels = OrganLabels(findings, detection, len(findings))
    return Labels(tuple(scan.record for scan in study.scans), {models.organ: organ_labels})


def _limits(study: Study, models: ModelSet) -> list[str]:
    """What the scans do not show of the organ, and what the models do not know of the scans."""
    notes = study.all_notes()
    unproven = defaultdict(list)
    for scan in study.scans:
        if sides := cut_off_sides(scan.organ, scan.volume):
            notes.append(
                f"The {models.organ} is only partly covered: the {scan.title} cuts through its "
                f"{' and '.join(sides)} part. Lesions beyond the scan cannot be found."
            )
        if unsearched := organ_named(models.organ).unsearched_notes:
            notes += unsearched(scan.organ, scan.volume)
        for detector in models.detectors and models.detectors_for(scan.phase)[:1]:
            if not (card := detector.card).knows(scan.phase):
                unproven[card.name, card.phases].append(str(scan.phase))
    return notes + [
        f"The model {name} learned from {' and '.join(known)} scans. Its results on the "
        f"{' and '.join(phases)} phase are not validated."
        for (name, known), phases in unproven.items()
    ]
