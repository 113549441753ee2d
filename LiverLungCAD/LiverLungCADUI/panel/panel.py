"""The module's panel: a client of the logic, laid out by Resources/UI/LiverLungCAD.ui."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.workspace.store import conflict_copies

from ..logic.module_logic import LiverLungCADLogic
from .case_section import CaseSection
from .commands import Commands
from .details_section import DetailsSection
from .detect_section import DetectSection
from .export_section import ExportSection
from .findings_section import FindingsSection
from .follow_up_section import FollowUpSection
from .look_section import LookSection
from .message_line import MessageLine
from .report_section import ReportSection
from .slice_section import SliceSection
from .widgets import Action, guarded, load_form
from .worklist_section import WorklistSection

_ROOMY_PIXELS = 960
"""In a lower window, it would leave the list of findings three rows."""


class Panel:
    """Its sections, each of which adds its commands and refreshes its part of `ui`."""

    def __init__(self, logic: LiverLungCADLogic) -> None:
        self.logic = logic
        self.widget, self.ui = load_form("LiverLungCAD")
        self.commands = Commands(self.ui, self.guard)
        self.messages = MessageLine(self.ui)
        self._data_probe = DataProbe()
        parts = (self.ui, logic, self.commands, self.guard)
        self.case = CaseSection(*parts)
        self.worklist = WorklistSection(*parts)
        self.detect = DetectSection(*parts)
        self.look = LookSection(*parts)
        self.follow_up = FollowUpSection(*parts)
        self.findings = FindingsSection(*parts)
        self.details = DetailsSection(*parts)
        self.slices = SliceSection(*parts)
        self.report = ReportSection(*parts)
        self.export = ExportSection(*parts)
        self.commands.add_menu(
            self.ui.openButton, ("openFolder", "openFiles", "demo"), ("workspace",)
        )
        logic.cases.changed.connect(self._refresh)
        logic.cases.told.connect(self._show_state)
        logic.navigation.changed.connect(self._follow_views)
        logic.opener.undecided_changed.connect(self.case.refresh)
        self._refresh()
        self._follow_views()

    def guard(self, action: Action) -> Callable[..., None]:
        """Every button and key comes through here: half-made edits land first, errors are shown."""
        return guarded(self._refuse, self._end_last_step, action)

    def enter(self) -> None:
        """Take over the keys, until `exit`."""
        self.commands.take_keys(self.widget)
        self._data_probe.make_room()
        self.detect.processor.refresh()
        for step in (self.logic.resume, self.logic.models.read_store):  # Either may fail alone.
            guarded(self._refuse, step)()

    def exit(self) -> None:
        self.details.finish_note()
        guarded(self._refuse, self.look.finish_typing, self.report.finish_typing)()
        self.commands.release_keys()
        self._data_probe.give_back()
        self.logic.suspend()

    def _end_last_step(self) -> None:
        self.logic.overlay.flush()
        self.details.finish_note()
        if self.logic.cases.message:  # It was about that step.
            self.logic.cases.tell("")
        self.look.finish_typing()
        self.report.finish_typing()

    def _refresh(self) -> None:
        for part in (
            self.case,
            self.worklist,
            self.detect,
            self.findings,
            self.details,
            self.look,
            self.follow_up,
            self.report,
            self.export,
        ):
            part.refresh()

    def _refuse(self, cause: str) -> None:
        """The widget that asked goes back to what is true."""
        self.logic.cases.tell(cause)
        self.logic.cases.changed.emit()

    def _follow_views(self) -> None:
        self.slices.refresh()
        self._show_state()

    def _show_state(self) -> None:
        self.commands.refresh()
        self.messages.show(self.logic.cases.message, self._alarms(), self._notes())

    def _alarms(self) -> list[str]:
        """What puts the reader's work, or its patient, in doubt."""
        cases = self.logic.cases
        failure = _("NOT SAVED: {cause} Retrying; or choose another workspace.")
        alarms = [failure.format(cause=work.save_error) for work in cases.unsaved]
        if cases.current and not self.logic.navigation.scan_is_shown:
            alarms.append(_("The views show another scan. Click a row to return."))
        if cases.saved_elsewhere:
            alarms.append(
                _(
                    "Someone else has just saved this case. Click it in the worklist to load their "
                    "version. If you go on instead, theirs is kept as a copy."
                )
            )
        return alarms

    def _notes(self) -> list[str]:
        if (case := self.logic.cases.current) is None:
            return []
        notes, detection = list(case.work.notices), self.logic.review.labels.detection
        if not notes and (copies := conflict_copies(case.work.folder)):
            text = _("Readers worked on this case at once. Import adds the other version: {files}")
            notes.append(text.format(files=", ".join(copies[:3])))
        notes += [note for volume in case.volumes for note in volume.volume.notes]
        comparison = self.logic.follow_up.comparison
        notes += [note for part in (detection, comparison) if part for note in part.notes]
        return notes + [_("Left out: {what}").format(what=line) for line in case.left_out[:3]]


class DataProbe:
    """In a low window it is folded while our module is shown, unless the reader unfolds it."""

    def __init__(self) -> None:
        self._folded: Any = None
        self._is_wanted = False

    def make_room(self) -> None:
        window = slicer.util.mainWindow()
        if window and window.height < _ROOMY_PIXELS and not self._is_wanted:
            section = slicer.util.findChild(window, "DataProbeCollapsibleWidget")
            if not section.collapsed:
                self._folded, section.collapsed = section, True

    def give_back(self) -> None:
        if section := self._folded:
            self._is_wanted = not section.collapsed
            self._folded, section.collapsed = None, False
