"""A finding's form before a reader confirms it, and its category afterwards."""

from ..core.finding import Finding
from ..core.labels import OrganLabels
from ..core.measurements import Form
from ..organs.organ import Organ
from ..organs.reading import Category, IntervalChange, NoCategory, Observation
from .lesions import TrackedLesion


def suggested_form(organ: Organ, lesion: TrackedLesion, finding: Finding) -> Form:
    """The measured look of one of a lesion's findings, and its growth since the prior."""
    look = (finding.measurements and finding.measurements.suggested_form) or Form()
    course = None
    if lesion.change in ("matched", "new"):
        course = IntervalChange(lesion.size or finding.size, lesion.prior_size, lesion.days)
    return Form(look.answers | organ.reading.suggest_course(course), dict(look.numbers))


def category_of(
    organ: Organ, labels: OrganLabels, lesion: TrackedLesion, finding: Finding
) -> Category:
    """By the guideline of the reader's indication, from the confirmed form and the visible size.

    Raises:
        NoCategory: Something is not confirmed yet, or the guideline has no row for it.
    """
    if (guideline := organ.reading.guidelines.get(labels.indication)) is None:
        raise NoCategory("no indication is chosen")
    if finding.form is None or finding.status not in ("accepted", "drawn"):
        raise NoCategory("its look is not confirmed")
    if organ.is_diameter_estimated(finding.size):
        raise NoCategory("its size is only estimated from the box")
    enhancement = finding.measurements.enhancement if finding.measurements else ()
    others = (other.form or Form() for other in labels.confirmed() if other.id != finding.id)
    return guideline.categorise(
        Observation(
            finding.form,
            finding.size,
            tuple(measured.phase for measured in enhancement),
            tuple(others),
            has_prior=lesion.change in ("matched", "new"),
        )
    )
