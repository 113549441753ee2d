"""Comparing the open case with the patient's prior: its lesions, their links, and RECIST."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from slicer.i18n import tr as _

from LiverLungCADLib.core.comparison import PriorComparison
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.labels import OrganLabels
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.followup.history import targets_of, with_comparison, without_comparison
from LiverLungCADLib.followup.lesions import TrackedLesion, changes_in
from LiverLungCADLib.followup.recist import Response, response_of, with_targets
from LiverLungCADLib.workspace.location import Location
from LiverLungCADLib.workspace.priors import (
    earlier_cases,
    find_prior,
    read_volume_showing,
    remember_prior,
    up_to_date,
)
from LiverLungCADLib.workspace.saved_case import SavedCase

from ..scene.views import wait_cursor
from .cases import Cases
from .review import ReviewSession


class FollowUpSession:
    """Every step is an edit of the open case. Nothing is ever written to the prior."""

    def __init__(self, cases: Cases, review: ReviewSession) -> None:
        self._cases, self._review = cases, review
        self.earlier: list[tuple[Path, Location]] = []
        """The workspace's other cases of this patient, the latest first."""
        self.lesions: list[TrackedLesion] = []
        """Those of this study and of the prior, by number."""
        self._by_finding: dict[str, TrackedLesion] = {}
        self._picked: tuple[int, ...] = ()
        self._prior: tuple[object, SavedCase | None] = (None, None)
        self._scan: tuple[object, Volume] | None = None
        review.finishing_checks.append(self._require_verdicts)
        cases.labels_changed.connect(self._track)
        review.organ_changed.connect(self._track)
        cases.opened.connect(self._on_opened)
        cases.closing.connect(self._forget)

    @property
    def comparison(self) -> PriorComparison | None:
        return self._review.labels.comparison

    @property
    def prior(self) -> SavedCase | None:
        """The case with which this one was compared, if its folder is found."""
        if (comparison := self.comparison) is None:
            return None
        if self._prior[0] != comparison.prior.scan:
            folder = self._cases.required().work.folder
            self._prior = (
                comparison.prior.scan,
                find_prior(folder, comparison.prior, self._review.organ),
            )
        return self._prior[1]

    @property
    def unmarked(self) -> TrackedLesion | None:
        """The selected lesion, if it is one of the prior's that nothing marks here."""
        lesion = self.lesion if self.comparison else None
        return lesion if lesion and not lesion.findings else None

    @property
    def lesion(self) -> TrackedLesion | None:
        """That of the selected finding or, with none, the unmarked one that was selected."""
        if finding := self._review.current:
            return self.lesion_of(finding)
        return next((lesion for lesion in self.lesions if lesion.numbers == self._picked), None)

    @property
    def targets(self) -> tuple[int, ...]:
        """The numbers of the organ's RECIST targets."""
        return targets_of(self._review.labels).numbers

    @property
    def response(self) -> Response | None:
        """By RECIST 1.1, of all organs' targets. None until targets are picked."""
        return response_of(self._cases.current.labels) if self._cases.current else None

    def lesion_of(self, finding: Finding) -> TrackedLesion | None:
        """None for a finding that is rejected, or below the model's threshold."""
        counted = self._review.labels.duplicates.get(finding.id, finding.id)
        return self._by_finding.get(counted)

    def name_of(self, finding: Finding) -> str:
        """Such as "#2", as the report numbers it. What is no lesion yet goes by its id."""
        if (lesion := self.lesion_of(finding)) is None:
            return finding.id
        if finding.status == "unreviewed":
            return f"{finding.id} #{lesion.name}" if lesion.earlier else finding.id
        return f"#{lesion.name}"

    def as_reported(self, finding: Finding) -> Finding:
        """With the type and the place that it inherits from the prior."""
        lesion = self.lesion_of(finding) if self.comparison else None
        return next((f for f in (lesion.findings if lesion else ()) if f.id == finding.id), finding)

    def mark_here(self) -> None:
        """Give the selected lesion of the prior a box at its proposed place, to be outlined."""
        if (lesion := self.unmarked) is None:
            raise InputError(_("Select a lesion of the prior that is not marked here."))

        def change(editor: Editor) -> OrganLabels:
            drawn = editor.draw(lesion.place)
            return replace(editor, labels=drawn).link(drawn.findings[-1].id, lesion.numbers)

        self._review.edit(change)
        self._review.select([self._review.labels.findings[-1].id], go_there=False)

    def mark_gone(self) -> None:
        """Say that the selected lesion of the prior has gone, and go on to the next such."""
        if (lesion := self.unmarked) is None or lesion.change != "gone":
            raise InputError(_("Select a lesion of the prior whose place this scan shows."))
        self._review.edit(lambda editor: editor.set_gone(lesion.numbers))
        if waiting := next((its for its in self.lesions if its.awaits_verdict), None):
            self.select(waiting)

    def _require_verdicts(self) -> None:
        if waiting := next((its for its in self.lesions if its.awaits_verdict), None):
            self.select(waiting)
            text = _("Is #{name} of the prior still here? Press A if so, and X if it has gone.")
            raise InputError(text.format(name=waiting.name))

    def take(
        self, folder: Path, organ: OrganName, comparison: PriorComparison, scan: Volume
    ) -> None:
        """A comparison with the case in `folder`, whose volume `scan` was registered."""
        prior = up_to_date(SavedCase.read(folder))
        self._prior = (comparison.prior.scan, prior)
        self._scan = ((comparison.prior.scan, organ), scan)
        self._review.edit(lambda editor: with_comparison(editor.labels, comparison), organ)
        remember_prior(self._cases.required().work.folder, prior)

    def remove(self) -> None:
        """Make it the patient's first study again."""
        self._review.edit(lambda editor: without_comparison(editor.labels))

    def prior_scan(self) -> Volume:
        """The prior's volume that was registered, in the frame of its labels. It is read once."""
        if (comparison := self.comparison) is None:
            raise InputError(_("Choose a prior under Follow-up first."))
        if (prior := self.prior) is None:
            raise InputError(_("The prior's folder was not found. Choose it again."))
        key = (comparison.prior.scan, self._review.organ)
        if self._scan is None or self._scan[0] != key:
            with wait_cursor():
                found = read_volume_showing(prior, key[1], [comparison.prior.phase])
            self._scan = (key, found.volume)
        return self._scan[1]

    def select(self, lesion: TrackedLesion) -> None:
        """Go to its finding or, if it has none here, to the place where it should lie."""
        self._picked = () if lesion.findings else lesion.numbers
        self._review.select([finding.id for finding in lesion.findings[:1]])
        if self._picked:
            self._review.moved_on.emit()

    def link(self, numbers: Collection[int] | None) -> None:
        """Say which earlier lesions the selected finding is: none if new, or None to guess."""
        finding = self._review.required()
        self._review.edit(lambda editor: editor.link(finding.id, numbers))

    def set_targets(self, numbers: Collection[int], baseline: str | None = None) -> None:
        """`baseline` is as for `with_targets`. None keeps it."""
        labels, kept = self._cases.required().labels, targets_of(self._review.labels).baseline
        since = kept if baseline is None else baseline
        self._review.edit(lambda editor: with_targets(labels, editor.organ, numbers, since))

    def toggle_target(self) -> None:
        """Make the selected lesion a RECIST target, or no longer one."""
        if lesion := self.lesion:
            others = set(self.targets) - set(lesion.numbers)
            was_target = len(others) < len(self.targets)
            self.set_targets(others if was_target else others | set(lesion.numbers))

    def _track(self) -> None:
        self.lesions = changes_in(self._review.labels)
        self._by_finding = {f.id: lesion for lesion in self.lesions for f in lesion.findings}

    def _on_opened(self) -> None:
        self._forget()
        case = self._cases.required()
        saved, source = case.as_saved(), case.volumes[0].source
        if source.patient or saved.patient:
            self.earlier = earlier_cases(self._cases.workspace, case.work.folder, source)
        for organ, its in up_to_date(saved).labels.organs.items():
            if its != case.labels.of(organ):
                case.work.edit(organ, its)
                self._cases.tell(_("The prior was changed, and the comparison has followed."))

    def _forget(self) -> None:
        self.earlier, self._picked, self._prior, self._scan = [], (), (None, None), None
