"""The module's panel: its sections put together, its messages and its keys."""

import getpass
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.labels.store import conflict_copies

from ..logic.cases import Cases
from ..logic.detection import DetectionRunner
from ..logic.model_choice import ModelChoice
from ..logic.overlay import Overlay
from ..logic.predictions import Predictions
from ..logic.review import ReviewSession
from ..logic.worker_client import WorkerClient
from ..logic.worklist import Worklist
from .detect_section import DetectSection
from .exchange_section import ExchangeSection
from .review_section import ReviewSection
from .scan_section import ScanSection
from .slice_section import SliceSection
from .widgets import Action, button, column, guarded, label, row, show_text
from .worklist_section import READER_SETTING, WorklistSection

_WORKSPACE_SETTING = "LiverLungCAD/Workspace"


def saved_workspace() -> Path:
    """The folder for labels that the user last chose, else LiverLungCAD in the home folder."""
    return Path(slicer.util.settingsValue(_WORKSPACE_SETTING, str(Path.home() / "LiverLungCAD")))


class Panel:
    """The review module. Scripts reach its logic through `cases`, `review` and `detection`."""

    def __init__(self, workspace: Path, worker: WorkerClient, reader: str) -> None:
        self.cases = cases = Cases(workspace)
        self.review = review = ReviewSession(cases, reader)
        self.overlay = overlay = Overlay(cases, review)
        self.scans = ScanSection(cases, overlay, self.guard)
        self.models = models = ModelChoice()
        self.predictions = Predictions(cases, review, models, worker, self._reader_is_busy)
        self.findings = ReviewSection(cases, review, overlay, self.predictions, self.guard)
        self.detection = DetectionRunner(cases, worker, self._reader_is_busy)
        self.detect = DetectSection(cases, review, overlay, self.detection, models, self.guard)
        self.slices = SliceSection(cases, review, self.guard)
        self.exchange = ExchangeSection(cases, review, self.guard)
        self.worklist = Worklist(cases, review)
        self.listing = WorklistSection(
            cases, review, self.worklist, self.guard, self.scans.choosing.setHidden
        )
        self.unsaved = label(style="background: #b3261e; color: white; padding: 6px")
        self.message, self._saved_in = label(), label(style="color: gray")
        self.notes = label(style="background: #fff3cd; color: #4d3c00; padding: 4px")
        workspace_button = button(
            _("Workspace..."), _("Where labels are saved"), self.guard(self._choose_workspace)
        )
        self.widget = column(
            self.unsaved,
            self.listing.widget,
            self.scans.widget,
            self.detect.widget,
            self.message,
            self.notes,
            self.slices.widget,
            self.findings.widget,
            self.listing.verdicts,
            row(
                self.exchange.importer, self.exchange.exporter, workspace_button, stretch=(1, 2, 1)
            ),
            self._saved_in,
            growing=self.findings.widget,
        )
        self._shortcuts: list[Any] = []
        self.detection.arrived.connect(self.predictions.follow_detection)
        self.detection.arrived.connect(overlay.show_results)
        cases.changed.connect(self._refresh)
        cases.restore()
        self._refresh()

    @classmethod
    def with_defaults(cls) -> Self:
        """With the workspace and the reader's name from Slicer's settings."""
        reader = slicer.util.settingsValue(READER_SETTING, "") or getpass.getuser()
        return cls(saved_workspace(), WorkerClient(), reader)

    def guard(self, action: Action) -> Callable[..., None]:
        """Every button and key comes through here: half-made edits land first, errors are shown."""

        # The findings' section is made later than the first guards.
        finishing = (self.overlay.boxes.flush, lambda: self.findings.finish_note())
        return guarded(self.cases.tell, *finishing, action)

    def enter(self) -> None:
        """Take over the keyboard shortcuts, until `exit`."""
        self.exit()
        self.guard(self.models.read_store)()
        self.detect.refresh()
        for step in (*self.findings.steps.values(), *self.listing.steps.values()):
            for key in step.keys:
                shortcut = qt.QShortcut(slicer.util.mainWindow() or self.widget)
                shortcut.setKey(qt.QKeySequence(key))
                shortcut.setAutoRepeat(False)
                shortcut.activated.connect(self.guard(step.action))
                self._shortcuts.append(shortcut)

    def exit(self) -> None:
        self.findings.finish_note()
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
            shortcut.deleteLater()
        self._shortcuts.clear()

    def close(self) -> None:
        self.exit()
        self.detection.close()
        self.exchange.worker.close()
        self.worklist.loader.close()
        self.cases.shut_down()
        self.predictions.close()
        self.overlay.close()
        self.scans.close()

    def _reader_is_busy(self) -> bool:
        return self.overlay.reader_is_busy or self.findings.is_writing

    def _refresh(self) -> None:
        self.worklist.follow()
        sections = (self.scans, self.detect, self.slices, self.findings, self.exchange)
        for section in (self.listing, *sections):
            section.refresh()
        case = self.cases.current
        failure = _("NOT SAVED: {cause} Retrying; or choose another workspace.")
        causes = dict.fromkeys(failure.format(cause=work.save_error) for work in self.cases.unsaved)
        show_text(self.unsaved, "\n".join(causes))
        show_text(self.message, self.cases.message)
        show_text(self.notes, "\n".join(self._notes()))
        folder = case.work.folder if case and case.labels.modified else self.cases.workspace
        self._saved_in.setText(_("Labels go to {folder}").format(folder=folder))

    def _notes(self) -> list[str]:
        if (case := self.cases.current) is None:
            return []
        detection = self.review.labels.detection
        notes = [
            *case.work.notices,
            *(note for volume in case.volumes for note in volume.volume.notes),
        ]
        if self.cases.saved_elsewhere:
            notes.append(
                _(
                    "Someone else has just saved this case. Click it in the worklist to load their "
                    "version. If you go on instead, theirs is kept as a copy."
                )
            )
        if not case.work.notices and (copies := conflict_copies(case.work.folder)):
            text = _("Readers worked on this case at once. Import adds the other version: {files}")
            notes.append(text.format(files=", ".join(copies[:3])))
        if not self.overlay.scan_is_shown:
            notes.append(
                _("The views show another scan, so the boxes are hidden. Click a row to return.")
            )
        return list(dict.fromkeys([*notes, *(detection.notes if detection else ())]))

    def _choose_workspace(self) -> None:
        title, before = _("Choose the folder for labels"), str(self.cases.workspace)
        if name := qt.QFileDialog.getExistingDirectory(self.widget, title, before):
            qt.QSettings().setValue(_WORKSPACE_SETTING, name)
            self.cases.set_workspace(Path(name))
