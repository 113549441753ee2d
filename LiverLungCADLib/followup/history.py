"""Taking a prior study's lesions into this study's labels, and keeping them up to date."""

from dataclasses import replace

from ..core.comparison import EarlierLesion, EarlierStudy, PriorComparison, Targets
from ..core.labels import OrganLabels
from .lesions import extent_of, lesions_in


def lesions_to_keep(labels: OrganLabels) -> tuple[EarlierLesion, ...]:
    """What a later study must know of this one. A lesion that is not marked keeps its place."""
    kept = []
    for lesion in lesions_in(labels):
        for finding in lesion.findings:
            is_confirmed = finding.status != "unreviewed"
            kept.append(
                EarlierLesion(
                    lesion.numbers,
                    extent_of(finding),
                    "confirmed" if is_confirmed else "unreviewed",
                    finding.id,
                    finding.size,
                )
            )
        if not lesion.findings:
            is_gone = lesion.change == "gone" or lesion.is_long_gone
            kept.append(
                EarlierLesion(lesion.numbers, lesion.place, "gone" if is_gone else "not covered")
            )
    return tuple(kept)


def targets_of(labels: OrganLabels) -> Targets:
    """The RECIST targets that a reader picked in this study, or else in the latest earlier one."""
    inherited = labels.comparison.prior.targets if labels.comparison else None
    return labels.targets or inherited or Targets(())


def studies_up_to(prior: EarlierStudy, labels: OrganLabels) -> tuple[EarlierStudy, ...]:
    """`prior` as its `labels` now are, after the studies that it was compared with."""

    def dated_from_here(study: EarlierStudy) -> EarlierStudy:
        if study.days_before is None or prior.days_before is None:
            return replace(study, days_before=None)
        return replace(study, days_before=study.days_before + prior.days_before)

    now = replace(
        prior,
        finished=labels.is_vouched_for,
        lesions=lesions_to_keep(labels),
        targets=targets_of(labels),
    )
    return (*map(dated_from_here, labels.comparison.studies if labels.comparison else ()), now)


def with_comparison(labels: OrganLabels, comparison: PriorComparison) -> OrganLabels:
    """The labels, compared. With the same prior as before, the reader's links stay."""
    old = labels.comparison
    if old and old.prior.scan.matches(comparison.prior.scan):
        renumbered = _renumbered(old.prior, comparison.prior)
        corrections = {
            finding_id: now
            for finding_id, numbers in old.corrections.items()
            if (now := _translated(numbers, renumbered)) or not numbers
        }
        comparison = replace(comparison, corrections=corrections, new_numbers=old.new_numbers)
    return _with_targets_of(labels, replace(labels, comparison=_numbered(labels, comparison)))


def without_comparison(labels: OrganLabels) -> OrganLabels:
    """As a patient's first study again."""
    return _with_targets_of(labels, replace(labels, comparison=None))


def refreshed(labels: OrganLabels, prior: OrganLabels) -> OrganLabels:
    """With the prior's labels as they are now. It needs no scan, and no new registration."""
    if (comparison := labels.comparison) is None:
        return labels
    studies = studies_up_to(comparison.prior, prior)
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
            renumbered = _renumbered(old.comparison.prior, new.comparison.prior)
            numbers = _translated(old.targets.numbers, renumbered)
            return replace(new, targets=replace(old.targets, numbers=numbers))
    now = {f.id: lesion.numbers for lesion in lesions_in(new) for f in lesion.findings}
    renumbered = {
        number: now[lesion.findings[0].id]
        for lesion in lesions_in(old)
        if lesion.findings
        for number in lesion.numbers
    }
    return replace(new, targets=Targets(_translated(old.targets.numbers, renumbered)))


def _renumbered(old: EarlierStudy, new: EarlierStudy) -> dict[int, tuple[int, ...]]:
    """For each number in an older record of a study, those of its finding in the newer."""
    by_id = {lesion.finding_id: lesion.numbers for lesion in new.lesions if lesion.finding_id}
    still_there = {number for lesion in new.lesions for number in lesion.numbers}
    return {
        number: by_id.get(lesion.finding_id, ((number,) if number in still_there else ()))
        for lesion in old.lesions
        for number in lesion.numbers
    }


def _translated(numbers: tuple[int, ...], new: dict[int, tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(sorted({now for number in numbers for now in new.get(number, ())}))
