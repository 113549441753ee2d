"""The reader's own words in the open case's report."""

from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.reporting.report import OrganReport, Subject, with_dictation

from .cases import Cases
from .review import ReviewSession


class ReportEditor:
    """For the chosen organ. Each change is an edit, which is saved and can be undone."""

    def __init__(self, cases: Cases, review: ReviewSession) -> None:
        self._cases, self._review = cases, review

    @property
    def of_organ(self) -> OrganReport:
        """Its lesions, the proposed impression, and what the reader wrote."""
        labels = self._cases.required().labels
        return OrganReport(labels, organ_named(self._review.organ), Subject(), 0)

    def write(
        self,
        *,
        impression: str | None = None,
        general_findings: str | None = None,
        organ: str | None = None,
    ) -> None:
        """None keeps a text. An empty impression returns to the proposed one."""
        labels = self._cases.required().labels
        self._review.edit(
            lambda editor: with_dictation(
                labels, editor.organ, impression=impression, general_findings=general_findings
            ),
            organ,
        )

    def keep(self) -> None:
        """Say that the reader's words hold for the findings as they are now."""
        self.write(impression=self.of_organ.dictation.impression)
