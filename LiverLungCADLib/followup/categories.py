"""A finding's form before a reader confirms it, and its category afterwards."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.measurements import Form
from ..organs.organ import Organ
from ..organs.reading import Category, Guideline, IntervalChange, NoCategory, Observation
from .lesions import TrackedLesion
from .sizes import are_measured_alike, size_of


def indication_of(labels: OrganLabels) -> str:
    """The one that a reader chose in this study, or else in the latest earlier one."""
    return labels.indication or (labels.comparison.prior.indication if labels.comparison else "")


def guideline_of(organ: Organ, labels: OrganLabels) -> Guideline | None:
    """That of `indication_of`, if there is one."""
    return organ.reading.guidelines.get(indication_of(labels))


def suggested_form(
    organ: Organ, labels: OrganLabels, lesion: TrackedLesion, finding: Finding
) -> Form:
    """The measured look of one of a lesion's findings, and its course since earlier studies."""
    look, guideline = organ.reading.suggestion_for(finding) or Form(), guideline_of(organ, labels)
    lengths = guideline.lengths.items() if guideline else ()
    own = {key: look.numbers[source] for key, source in lengths if source in look.numbers}
    look = Form(look.answers, look.numbers | own)
    course = organ.reading.suggest_course(finding.form or look, _change_of(labels, lesion))
    return Form(look.answers | course, look.numbers)


def categories_of(
    organ: Organ, labels: OrganLabels, lesions: Sequence[TrackedLesion]
) -> dict[str, Category | NoCategory]:
    """By its id, each confirmed finding's category, or why it has none. Empty with no guideline.

    `lesions` are all the organ's. A category rests on what the reader confirmed, and on the size
    that the reader can see.
    """
    if (guideline := guideline_of(organ, labels)) is None:
        return {}
    confirmed = [(its, f) for its in lesions for f in its.findings if f.status != "unreviewed"]
    seen = {f.id: _observed(organ, labels, lesion, f) for lesion, f in confirmed}
    not_benign = [f.id for _, f in confirmed if not organ.reading.is_benign(f)]
    categories: dict[str, Category | NoCategory] = {}
    for finding_id, observation in seen.items():
        others = tuple(seen[other] for other in not_benign if other != finding_id)
        try:
            categories[finding_id] = guideline.categorise(replace(observation, others=others))
        except NoCategory as reason:
            categories[finding_id] = reason
    return categories


def _observed(
    organ: Organ, labels: OrganLabels, lesion: TrackedLesion, finding: Finding
) -> Observation:
    enhancement = finding.measurements.enhancement if finding.measurements else ()
    return Observation(
        finding.form,
        finding.size,
        tuple(measured.phase for measured in enhancement),
        change=_change_of(labels, lesion),
        type=finding.type,
        is_estimated=organ.is_diameter_estimated(finding.size),
    )


def _change_of(labels: OrganLabels, lesion: TrackedLesion) -> IntervalChange | None:
    comparison, size = labels.comparison, lesion.size
    if comparison is None or size is None or lesion.change not in ("matched", "new"):
        return None
    if lesion.change == "new":
        return IntervalChange(size)
    studies = [(its.days_before, its.lesions_of(lesion.numbers)) for its in comparison.studies]
    earlier = tuple(
        (days, then)
        for days, pieces in (studies if lesion.is_measured_alike else ())
        if (then := size_of(pieces)) and are_measured_alike(lesion.findings, pieces)
    )
    return IntervalChange(size, earlier, lesion.earlier[0])
