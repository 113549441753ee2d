"""Reviewing a saved case from Python, with the panel's own edits."""

import getpass
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from ..core.cuboid import Cuboid
from ..core.edits import Editor
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.labels import OrganLabels, ReviewStatus
from ..core.lesion_types import OrganName
from ..organs import organ_named
from ..reporting.report import report_text, with_dictation
from ..workspace.cases import STATUSES
from ..workspace.lesion_types import lesion_types_in
from ..workspace.location import read_scans_of
from ..workspace.open_case import OpenCase
from ..workspace.priors import up_to_date
from ..workspace.saved_case import SavedCase
from . import Paths, StrPath, as_path, as_paths


def status_named(text: str) -> ReviewStatus:
    """The review status that a caller typed, as in "confirmed-normal". Any other is refused."""
    typed = " ".join(re.split(r"[\s_-]+", text.strip().lower()))
    for status in STATUSES:
        if status == typed:
            return status
    raise InputError(f"Unknown status {text!r}: choose from {', '.join(STATUSES)}.")


class CaseReview:
    """One organ of an open case. Each edit is measured, saved and signed at once."""

    def __init__(self, saved: SavedCase, organ: OrganName, reader: str) -> None:
        self._saved, self.organ, self.reader = saved, organ, reader
        self._case = OpenCase(saved.folder, saved.labels)

    def __repr__(self) -> str:
        return (
            f"CaseReview({self.organ}, {self.labels.review_status}, {len(self.findings)} findings)"
        )

    @property
    def labels(self) -> OrganLabels:
        """The organ's whole record, with the proposals below the threshold too."""
        return self._case.labels.of(self.organ)

    @property
    def findings(self) -> list[Finding]:
        """What is confirmed or awaits a verdict, the most worrying first."""
        return self.labels.reported()

    def accept(self, *ids: str) -> None:
        """Confirm the findings with these ids, such as "liver-1", as lesions."""
        self.edit(lambda editor: editor.accept(self._known(*ids)))

    def reject(self, *ids: str) -> None:
        """Mark findings as no lesions. Training learns from that."""
        self.edit(lambda editor: editor.reject(self._known(*ids)))

    def set_type(self, finding_id: str, kind: str | None) -> None:
        """Give a finding one of the organ's or the team's types, such as "HCC". None clears it."""
        types = lesion_types_in(self._saved.folder.resolve().parent, self.organ)
        named = next((own for own in types if kind and own.casefold() == kind.casefold()), None)
        if kind and not named:
            raise InputError(f"Unknown type {kind!r}: choose from {', '.join(types)}.")
        self.edit(lambda editor: editor.set_type(self._known(finding_id)[0], named))

    def set_note(self, finding_id: str, note: str) -> None:
        """Replace a finding's note."""
        self.edit(lambda editor: editor.set_note(self._known(finding_id)[0], note))

    def draw(self, box: Cuboid) -> Finding:
        """Add a lesion by its box in LPS millimetres. Its sizes are estimated from that."""
        self.edit(lambda editor: editor.draw(box))
        return self.labels.findings[-1]

    def set_gone(self, *numbers: int) -> None:
        """Say that these lesions of the prior, which nothing marks here, have gone."""
        self.edit(lambda editor: editor.set_gone(numbers))

    def write(self, *, impression: str | None = None, general_findings: str | None = None) -> None:
        """Put your own words into the report. An empty impression returns to the proposed one."""
        words = {"impression": impression, "general_findings": general_findings}
        self.edit(lambda _: with_dictation(self._case.labels, self.organ, **words))

    def set_status(self, status: ReviewStatus) -> None:
        """Such as "done". An InputError says why the findings do not allow it."""
        self.edit(lambda editor: editor.set_status(status_named(status)))

    def edit(self, change: Callable[[Editor], OrganLabels]) -> None:
        """Make any edit of `core.edits.Editor`, as in `lambda e: e.set_lobe(...)`, as one step."""
        changed = change(Editor(self.organ, self.labels, self.reader))
        is_unmeasured = any(not f.measurements and f.status != "deleted" for f in changed.findings)
        if is_unmeasured and not self._case.scans and self._saved.location.paths:
            self._case.scans = read_scans_of(
                self._case.labels, self._saved.location, self._saved.folder
            )
        self._case.edit(self.organ, changed)
        self._check_saved()

    def undo(self) -> None:
        """Take back the latest edit."""
        self._case.undo()
        self._check_saved()

    def report(self) -> str:
        """The report as text, as the panel copies it."""
        case = replace(self._saved, labels=self._case.labels)
        return report_text(up_to_date(case).labels, case.subject(by_name=False))

    def close(self) -> None:
        """Let go of the scans, and warn of any version that was set aside."""
        self._case.close()
        for notice in self._case.notices:
            warnings.warn(notice, stacklevel=2)

    def _known(self, *ids: str) -> tuple[str, ...]:
        present = [finding.id for finding in self.labels.findings if finding.status != "deleted"]
        if unknown := [name for name in ids if name not in present]:
            raise InputError(f"There is no finding {unknown[0]!r} in {self._saved.folder}.")
        return ids

    def _check_saved(self) -> None:
        if self._case.save_error:
            raise InputError(f"The edit was NOT SAVED: {self._case.save_error}")


@contextmanager
def review(
    folder: StrPath, organ: str, *, reader: str = "", ct: Paths = ()
) -> Iterator[CaseReview]:
    """Open a saved case for editing, in a `with` block.

    Args:
        folder: The case's results folder.
        organ: "liver" or "lung".
        reader: Who signs the edits. The default is the user's login name.
        ct: Its scan, if the folder has no location.json. Only measuring a new box needs it.
    """
    saved = SavedCase.read(as_path(folder), ct=as_paths(ct))
    with closing(
        CaseReview(saved, organ_named(organ).name, reader or getpass.getuser())
    ) as session:
        yield session
