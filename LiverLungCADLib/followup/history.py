"""Taking a prior study's lesions into this study's labels, and keeping them up to date."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..core.comparison import (
    EarlierLesion,
    EarlierStudy,
    Presence,
    PriorComparison,
    Remeasured,
    Targets,
)
from ..core.finding import Finding
from ..core.identity import ScanIdentity, lasting_uid
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.measurements import Size
from ..organs import organ_named
from ..organs.reading import Category
from ..util.records import once_per_record
from .categories import categories_of, indication_of
from .lesions import TrackedLesion, extent_of, id_numbers, lesions_in


@once_per_record
def lesions_to_keep(
    labels: OrganLabels, organ: OrganName, scan: ScanIdentity
) -> tuple[EarlierLesion, ...]:
    """What a later study must know of this one. A lesion that is not marked keeps its place."""
    lesions, kept = lesions_in(labels), []
    categories = categories_of(organ_named(organ), labels, lesions)
    for lesion in lesions:
        # Of the pieces of a lesion that has split, the largest goes on under its UID.
        inherited_uid = lesion.earlier[0].tracking_uid if lesion.earlier else ""
        for place, finding in enumerate(lesion.findings):
            category = categories.get(finding.id)
            kept.append(
                EarlierLesion(
                    lesion.numbers,
                    extent_of(finding),
                    "unreviewed" if finding.status == "unreviewed" else "confirmed",
                    finding.id,
                    finding.size,
                    box_size=Size.of_box(finding.cuboid),
                    type=finding.type,
                    segments=finding.chosen_segments,
                    lobe=finding.lobe,
                    form=finding.form,
                    viable_mm=finding.viable_mm,
                    progression=finding.progression,
                    category=category.name if isinstance(category, Category) else "",
                    tracking_uid=(place == 0 and inherited_uid) or _first_uid(scan, finding),
                )
            )
        if not lesion.findings:
            kept.append(_unmarked(lesion))
    return tuple(kept)


def _unmarked(lesion: TrackedLesion) -> EarlierLesion:
    presence: Presence = "not marked" if lesion.awaits_verdict else "gone"
    if lesion.change == "not covered" and not lesion.is_long_gone:
        presence = "not covered"
    last = lesion.earlier[0]
    return EarlierLesion(
        lesion.numbers,
        lesion.place,
        presence,
        type=last.type,
        segments=last.segments,
        lobe=last.lobe,
        tracking_uid=last.tracking_uid,
    )


def tracking_uid(labels: Labels, organ: OrganName, finding: Finding) -> str:
    """By which every SR and SEG, of this study and of later ones, speaks of the same lesion."""
    kept = lesions_to_keep(labels.of(organ), organ, labels.volumes[0].identity)
    return next(lesion.tracking_uid for lesion in kept if lesion.finding_id == finding.id)


def _first_uid(scan: ScanIdentity, finding: Finding) -> str:
    # Two readers' labels of one scan may give one id to different lesions, but not one origin.
    origin = finding.proposal.cuboid if finding.proposal else finding.history[:1] or finding.cuboid
    return lasting_uid(scan.voxels_sha256, finding.id, origin)


def targets_of(labels: OrganLabels) -> Targets:
    """The RECIST targets that a reader picked in this study, or else in the latest earlier one."""
    if labels.comparison:
        return labels.targets or labels.comparison.prior.targets or Targets(())
    if labels.targets is None:
        return Targets(())
    numbers = {stored: (number,) for number, stored in _stored_numbers(labels).items()}
    return replace(labels.targets, numbers=_translated(labels.targets.numbers, numbers))


def targeting(labels: OrganLabels, targets: Targets) -> OrganLabels:
    """The labels with these lesions as their targets, unchecked."""
    if labels.comparison is None:
        numbers = {number: (stored,) for number, stored in _stored_numbers(labels).items()}
        targets = replace(targets, numbers=_translated(targets.numbers, numbers))
    return replace(labels, targets=targets)


def _stored_numbers(labels: OrganLabels) -> dict[int, int]:
    """In a first study, a verdict on one finding may renumber the rest, but changes no id."""
    in_ids = id_numbers(labels)
    return {lesion.numbers[0]: in_ids[lesion.findings[0].id] for lesion in lesions_in(labels)}


def studies_up_to(
    prior: EarlierStudy, labels: OrganLabels, organ: OrganName
) -> tuple[EarlierStudy, ...]:
    """`prior` as its `labels` now are, after the studies that it was compared with."""

    def dated_from_here(study: EarlierStudy) -> EarlierStudy:
        if study.days_before is None or prior.days_before is None:
            return replace(study, days_before=None)
        return replace(study, days_before=study.days_before + prior.days_before)

    now = replace(
        prior,
        finished=labels.is_vouched_for,
        lesions=_remeasured(lesions_to_keep(labels, organ, prior.scan), prior.remeasured),
        indication=indication_of(labels),
        targets=targets_of(labels),
    )
    return (*map(dated_from_here, labels.comparison.studies if labels.comparison else ()), now)


def _lacks_outline(lesion: EarlierLesion) -> bool:
    """Whether an outline would measure it better. None replaces a reader's calliper."""
    return lesion.size is not None and lesion.size.method != "outline"


def due_for_remeasuring(labels: OrganLabels) -> tuple[EarlierLesion, ...]:
    """The prior's findings that have no outline, where their lesion is now measured by one."""
    lesions = lesions_in(labels) if labels.comparison else []
    outlined = (its for its in lesions if its.size and its.size.method == "outline")
    return tuple(earlier for its in outlined for earlier in its.earlier if _lacks_outline(earlier))


def with_remeasured(labels: OrganLabels, sizes: Sequence[Remeasured]) -> OrganLabels:
    """With these sizes for the prior's findings. The prior's own labels stay as they are."""
    if (comparison := labels.comparison) is None:
        return labels
    *older, prior = comparison.studies
    lesions, known = _remeasured(prior.lesions, sizes), (*prior.remeasured, *sizes)
    prior = replace(prior, lesions=lesions, remeasured=tuple(dict.fromkeys(known)))
    return replace(labels, comparison=replace(comparison, studies=(*older, prior)))


def _remeasured(
    lesions: Iterable[EarlierLesion], sizes: Sequence[Remeasured]
) -> tuple[EarlierLesion, ...]:
    known = {(its.finding_id, its.cuboid): its.size for its in sizes}
    return tuple(
        replace(lesion, size=known.get((lesion.finding_id, lesion.cuboid), lesion.size))
        if _lacks_outline(lesion)
        else lesion
        for lesion in lesions
    )


def with_comparison(labels: OrganLabels, comparison: PriorComparison) -> OrganLabels:
    """The labels, compared. With the same prior as before, the reader's verdicts stay."""
    old = labels.comparison
    if old and old.prior.scan.matches(comparison.prior.scan):
        renumbered = _renumbered(old, comparison)
        corrections = {
            finding_id: now
            for finding_id, numbers in old.corrections.items()
            if (now := _translated(numbers, renumbered)) or not numbers
        }
        comparison = replace(
            comparison,
            corrections=corrections,
            new_numbers=old.new_numbers,
            gone=_translated(old.gone, renumbered),
        )
    return _with_targets_of(labels, replace(labels, comparison=_numbered(labels, comparison)))


def without_comparison(labels: OrganLabels) -> OrganLabels:
    """As a patient's first study again."""
    return _with_targets_of(labels, replace(labels, comparison=None))


@once_per_record
def refreshed(labels: OrganLabels, prior: OrganLabels, organ: OrganName) -> OrganLabels:
    """With the prior's labels as they are now. It needs no scan, and no new registration."""
    if (comparison := labels.comparison) is None:
        return labels
    studies = studies_up_to(comparison.prior, prior, organ)
    if studies == comparison.studies:
        return labels
    return with_comparison(labels, replace(comparison, studies=studies))


def _numbered(labels: OrganLabels, comparison: PriorComparison) -> PriorComparison:
    """The new lesions take the next numbers, unless they have one."""
    highest = comparison.prior.highest_number
    numbers = {key: number for key, number in comparison.new_numbers.items() if number > highest}
    for lesion in lesions_in(replace(labels, comparison=comparison)):
        if not lesion.earlier:
            numbers.setdefault(lesion.findings[0].id, max([highest, *numbers.values()]) + 1)
    return replace(comparison, new_numbers=numbers)


def _with_targets_of(old: OrganLabels, new: OrganLabels) -> OrganLabels:
    """The targets stay the same lesions, whose numbers a comparison may have changed."""
    if old.targets is None:
        return new
    if old.comparison and new.comparison:
        if old.comparison.prior.scan.matches(new.comparison.prior.scan):
            renumbered = _renumbered(old.comparison, new.comparison)
            numbers = _translated(old.targets.numbers, renumbered)
            return replace(new, targets=replace(old.targets, numbers=numbers))
    now = {f.id: lesion.numbers for lesion in lesions_in(new) for f in lesion.findings}
    renumbered = {
        number: now[lesion.findings[0].id]
        for lesion in lesions_in(old)
        if lesion.findings
        for number in lesion.numbers
    }
    return targeting(new, Targets(_translated(targets_of(old).numbers, renumbered)))


def _renumbered(old: PriorComparison, new: PriorComparison) -> dict[int, tuple[int, ...]]:
    """For each number in an older record of the studies, those of its latest finding in the newer.

    A finding that is no longer there has none, as its number may have gone to another.
    """
    by_id = {
        (study.scan.short, lesion.finding_id): lesion.numbers
        for study in new.studies
        for lesion in study.lesions
    }
    return {
        number: by_id[key]
        for study in old.studies
        for lesion in study.lesions
        for number in lesion.numbers
        if lesion.finding_id and (key := (study.scan.short, lesion.finding_id)) in by_id
    }


def _translated(numbers: tuple[int, ...], new: Mapping[int, tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(sorted({now for number in numbers for now in new.get(number, ())}))
