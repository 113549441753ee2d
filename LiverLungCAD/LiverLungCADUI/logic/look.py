"""The selected finding's form, and the category that a guideline gives it."""

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.measurements import Form
from LiverLungCADLib.followup.categories import (
    categories_of,
    guideline_of,
    indication_of,
    suggested_form,
)
from LiverLungCADLib.followup.lesions import TrackedLesion
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.organs.reading import Category, FormField, NoCategory, ReportingTemplate

from .follow_up import FollowUpSession
from .review import ReviewSession

_LONGEST_MM = 500


class LookForm:
    """Measurements only fill the form in. A category needs the reader to confirm it."""

    def __init__(self, review: ReviewSession, follow_up: FollowUpSession) -> None:
        self._review, self._follow_up = review, follow_up

    @property
    def reading(self) -> ReportingTemplate:
        """The organ's fields and guidelines."""
        return organ_named(self._review.organ).reading

    @property
    def suggested(self) -> Form:
        finding, organ = self._review.required(), organ_named(self._review.organ)
        return suggested_form(organ, self._review.labels, self._lesion(finding), finding)

    @property
    def indication(self) -> str:
        """The case's own, or else the prior's."""
        return indication_of(self._review.labels)

    @property
    def form(self) -> Form:
        """The confirmed one, or else the suggested answers without the numbers behind them."""
        if confirmed := self._review.required().form:
            return confirmed
        form, keys = self.suggested, {asked.key for asked in self.reading.fields}
        return Form(form.answers, {key: mm for key, mm in form.numbers.items() if key in keys})

    @property
    def category(self) -> Category | NoCategory:
        """With its inputs, or why there is none."""
        finding, organ = self._review.required(), organ_named(self._review.organ)
        labels = self._review.labels
        if guideline_of(organ, labels) is None:
            return NoCategory(_("no indication is chosen"))
        categories = categories_of(organ, labels, self._follow_up.lesions)
        counted = labels.duplicates.get(finding.id, finding.id)
        return categories.get(counted) or NoCategory(_("its look is not confirmed"))

    def confirm(self, **changes: str | float | None) -> None:
        """Confirm `form`, with these answers or lengths by their keys. None leaves one open."""
        fields = {asked.key: asked for asked in self.reading.fields}
        for key, value in changes.items():
            if key not in fields or not (value is None or _fits(fields[key], value)):
                name = fields[key].caption if key in fields else key
                raise InputError(_('"{name}" cannot be {value}.').format(name=name, value=value))
        given = (self.form.answers | self.form.numbers | changes).items()
        answers = {key: value for key, value in given if isinstance(value, str)}
        lengths = {key: value for key, value in given if isinstance(value, int | float)}
        self._set(Form(answers, lengths))

    def withdraw(self) -> None:
        """Return to the suggested form."""
        self._set(None)

    def set_indication(self, indication: str) -> None:
        """Choose the case's guideline by one of `reading.guidelines`. Empty for none."""
        self._review.edit(lambda editor: editor.set_indication(indication))

    def _set(self, form: Form | None) -> None:
        finding = self._review.required()
        self._review.edit(lambda editor: editor.set_form(finding.id, form))

    def _lesion(self, finding: Finding) -> TrackedLesion:
        alone = TrackedLesion((), None, (finding,), (), finding.cuboid)
        return (self._follow_up.comparison and self._follow_up.lesion_of(finding)) or alone


def _fits(asked: FormField, value: str | float) -> bool:
    if isinstance(value, str):
        return value in asked.choices
    return not asked.choices and 0 < value <= _LONGEST_MM
