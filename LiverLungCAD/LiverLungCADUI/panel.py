"""The module's panel: its sections put together, its messages and its keys."""

import getpass
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.labels.exchange import export_findings

from .cases import Cases
from .detect_section import DetectSection
from .detection import Detection, Worker
from .overlay import Overlay
from .review import Review
from .review_section import ReviewSection
from .scan_section import ScanSection
from .widgets import Action, button, column, label, row, show_text
from .worker_client import WorkerClient

_WORKSPACE_SETTING = "LiverLungCAD/Workspace"


class Panel:
    def __init__(self, workspace: Path, worker: Worker, reader: str) -> None:
        self.cases = cases = Cases(workspace)
        self.review = review = Review(cases, reader)
        self.overlay = overlay = Overlay(cases, review)
        self.scans = ScanSection(cases, overlay, self.guard)
        self.findings = ReviewSection(cases, review, overlay, self.guard)
        self.detection = Detection(
            cases, worker, lambda: overlay.reader_is_busy or self.findings.is_writing
        )
        self.detect = DetectSection(cases, review, overlay, self.detection, self.guard)
        self.unsaved = label(style="background: #b3261e; color: white; padding: 6px")
        self.message, self._saved_in = label(), label(style="color: gray")
        self.notes = label(style="background: #fff3cd; color: #4d3c00; padding: 4px")
        self._exchange = [
            button(_("Import..."), _("labels.json, .mrk.json or CSV"), self.guard(self._import)),
            button(_("Export..."), _(".mrk.json or CSV"), self.guard(self._export)),
        ]
        workspace_button = button(
            _("Workspace..."), _("Where labels are saved"), self.guard(self._choose_workspace)
        )
        self.widget = column(
            self.unsaved,
            self.scans.widget,
            self.detect.widget,
            self.message,
            self.notes,
            self.findings.widget,
            row(*self._exchange, workspace_button),
            self._saved_in,
        )
        self._shortcuts: list[Any] = []
        self.detection.arrived.connect(overlay.show_results)
        cases.changed.connect(self._refresh)
        cases.restore()
        self._refresh()

    @classmethod
    def with_defaults(cls) -> Self:
        workspace = slicer.util.settingsValue(_WORKSPACE_SETTING, str(Path.home() / "LiverLungCAD"))
        return cls(Path(workspace), WorkerClient(), getpass.getuser())

    def guard(self, action: Action) -> Callable[..., None]:
        """Every button and key comes through here: half-made edits land first, errors are shown."""

        def slot(*_arguments: object) -> None:
            try:
                self.overlay.boxes.flush()
                self.findings.finish_note()
                action()
            except (InputError, OSError, MemoryError, subprocess.CalledProcessError) as error:
                self.cases.tell(explain(error))

        return slot

    def enter(self) -> None:
        self.exit()
        for step in self.findings.steps.values():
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
        self.cases.shut_down()
        self.overlay.close()
        self.scans.close()

    def _refresh(self) -> None:
        for section in (self.scans, self.detect, self.findings):
            section.refresh()
        case = self.cases.current
        failure = _("NOT SAVED: {cause} Retrying; or choose another workspace.")
        causes = dict.fromkeys(failure.format(cause=work.save_error) for work in self.cases.unsaved)
        show_text(self.unsaved, "\n".join(causes))
        show_text(self.message, self.cases.message)
        show_text(self.notes, "\n".join(self._notes()))
        for one in self._exchange:
            one.setEnabled(case is not None)
        folder = case.work.folder if case and case.labels.modified else self.cases.workspace
        self._saved_in.setText(_("Labels go to {folder}").format(folder=folder))

    def _notes(self) -> list[str]:
        if (case := self.cases.current) is None:
            return []
        detection = self.review.labels.detection
        notes = [*case.work.notices, *(note for one in case.volumes for note in one.volume.notes)]
        if not self.overlay.scan_is_shown:
            notes.append(
                _("The views show another scan, so the boxes are hidden. Click a row to return.")
            )
        return list(dict.fromkeys([*notes, *(detection.notes if detection else ())]))

    def _import(self) -> None:
        kinds = _("Findings") + " (*.json *.csv)"
        if name := qt.QFileDialog.getOpenFileName(self.widget, _("Import findings"), "", kinds):
            self.review.import_file(Path(name))

    def _export(self) -> None:
        kinds = _("Findings") + " (*.csv *.mrk.json)"
        title = _("Export findings as .csv or .mrk.json")
        name = qt.QFileDialog.getSaveFileName(self.widget, title, "findings.csv", kinds)
        if name and (case := self.cases.current):
            export_findings(case.labels, Path(name))
            self.cases.tell(_("Exported to {path}").format(path=name))

    def _choose_workspace(self) -> None:
        title, before = _("Choose the folder for labels"), str(self.cases.workspace)
        if name := qt.QFileDialog.getExistingDirectory(self.widget, title, before):
            qt.QSettings().setValue(_WORKSPACE_SETTING, name)
            self.cases.set_workspace(Path(name))
