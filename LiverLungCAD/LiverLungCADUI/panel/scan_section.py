"""The top of the panel: choosing a scan and its phases."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.phase import PHASES, Phase
from LiverLungCADLib.imaging.readers.source import Source
from LiverLungCADLib.imaging.survey import SeveralCases, Survey, describe, survey

from ..logic.cases import Cases
from ..logic.overlay import Overlay
from ..scene.observers import Observers, timer
from ..scene.views import wait_cursor
from ..scene.volume import add_phantom, add_scan, node_name, scans_in_scene
from ..words import phase_name
from .widgets import Guard, button, column, combo, label, row, set_items

_MOST_PHASES = 6


class ScanSection:
    """Opens files, the demo or a volume of the scene, and lists the case's phases."""

    def __init__(self, cases: Cases, overlay: Overlay, guard: Guard) -> None:
        self._cases, self._overlay = cases, overlay
        self._scans: list[Any] = []
        self._addable: list[Any] = []
        self._survey: Survey | None = None
        self._paths: Sequence[Path] = ()
        self._unpacked = ExitStack()
        self.scan = combo(guard(self._on_scan_chosen))
        self.scan.setToolTip(_("A CT volume in the scene"))
        openers = row(
            button(
                _("Open file..."), _("NIfTI, NRRD, MHA or a zip of DICOM"), guard(self._ask_files)
            ),
            button(_("Open DICOM..."), _("A folder of DICOM files"), guard(self._ask_folder)),
            button(_("Demo"), _("A generated phantom with known lesions"), guard(self.open_demo)),
        )
        self.choices = qt.QListWidget()
        self.choices.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        self.choices.setWordWrap(True)
        self.open_chosen = button(
            _("Open"), _("Open the selected volumes"), guard(self._open_chosen)
        )
        give_up = button(_("Cancel"), "", guard(self._end_choosing))
        self.chooser = column(self.choices, row(self.open_chosen, give_up))
        self.chooser.setVisible(False)
        names = [phase_name(phase) for phase in (None, *PHASES)]
        self.phases = [combo(guard(partial(self._on_phase, n)), names) for n in range(_MOST_PHASES)]
        self._phase_names = [label() for _combo in self.phases]
        tip = _("Take this volume out of the case")
        self.removers = [
            button(_("Remove"), tip, guard(partial(self._on_removed, n)))
            for n in range(_MOST_PHASES)
        ]
        parts = zip(self._phase_names, self.phases, self.removers, strict=True)
        self._phase_rows = [row(*widgets, stretch=(8, 5, 3)) for widgets in parts]
        self.add_phase = combo(guard(self._on_phase_added))
        self.side_by_side = button(
            _("Side by side"),
            _("One linked view a phase"),
            guard(overlay.toggle_phases),
            checkable=True,
        )
        self._phase_tools = row(self.add_phase, self.side_by_side, stretch=(2, 1))
        self.choosing = column(openers, self.chooser, self.scan, *self._phase_rows)
        self.widget = column(self.choosing, self._phase_tools)
        self._soon, self._observers = timer(0, self.refresh), Observers()
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            self._observers.add(slicer.mrmlScene, event, self._soon.start)

    def open_demo(self, phases: Sequence[Phase] = ("portal", "unenhanced", "arterial")) -> None:
        with wait_cursor():
            self._cases.open([add_phantom(phase) for phase in phases])

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open the case in these files or folders, or let the user choose among several."""
        self._end_choosing()
        self._paths = paths
        with wait_cursor():
            self._survey = found = self._unpacked.enter_context(survey(paths))
        try:
            sources = found.choose()
        except SeveralCases:
            sources = []
        if 0 < len(sources) <= len(PHASES):
            self._load(sources)
            return
        self.choices.clear()
        self.choices.addItems([describe(source) for source in found.sources])
        self.chooser.setVisible(True)
        self._cases.tell(_("Select the volumes of one study. Ctrl-click for several phases."))

    def refresh(self) -> None:
        case, self._scans = self._cases.current, scans_in_scene()
        nodes, volumes = (case.nodes, case.volumes) if case else ([], [])
        current = self._scans.index(nodes[0]) + 1 if nodes and nodes[0] in self._scans else 0
        set_items(self.scan, [_("Choose a scan in the scene..."), *_names(self._scans)], current)
        self._addable = [node for node in self._scans if node not in nodes]
        set_items(self.add_phase, [_("Add a phase of this study..."), *_names(self._addable)], 0)
        self.add_phase.setEnabled(bool(self._addable) and len(nodes) < _MOST_PHASES)
        self.side_by_side.setEnabled(len(nodes) > 1)
        self.side_by_side.setChecked(self._overlay.phase_layout.is_shown)
        self._phase_tools.setVisible(bool(nodes) and len(self._scans) > 1)
        for place, holder in enumerate(self._phase_rows):
            holder.setVisible(place < len(volumes))
            self.removers[place].setVisible(len(volumes) > 1)
            if case and place < len(volumes):
                self._phase_names[place].setText(
                    volumes[place].name if len(nodes) > 1 else _("Phase")
                )
                self.phases[place].setCurrentIndex(
                    (None, *PHASES).index(case.record(volumes[place]).phase)
                )

    def close(self) -> None:
        self._observers.clear()
        self._soon.stop()
        self._unpacked.close()

    def _ask_files(self) -> None:
        kinds = _("CT volumes") + " (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd *.zip *.dcm);;* (*)"
        title = _("Open a CT volume, or one file for each phase")
        if names := qt.QFileDialog.getOpenFileNames(self.widget, title, "", kinds):
            self.open_paths([Path(name) for name in names])

    def _ask_folder(self) -> None:
        if name := qt.QFileDialog.getExistingDirectory(self.widget, _("Open a DICOM folder")):
            self.open_paths([Path(name)])

    def _open_chosen(self) -> None:
        numbers = sorted(self.choices.row(item) + 1 for item in self.choices.selectedItems())
        if self._survey is not None and numbers:
            self._load(self._survey.choose(numbers[:_MOST_PHASES]))

    def _load(self, sources: list[Source]) -> None:
        left_out = self._survey.left_out if self._survey else []
        # Until detection looks at them, the later of two unnamed passes is likelier the portal.
        sources = sorted(sources, key=lambda source: (source.preference, -sources.index(source)))
        with wait_cursor():
            scans = [(source.read_ct(), source) for source in sources]
            self._end_choosing()
            self._cases.open(
                [add_scan(ct, node_name(scan), scan, self._paths) for ct, scan in scans]
            )
        lines = [
            self._cases.message,
            *(_("Left out: {what}").format(what=line) for line in left_out[:3]),
        ]
        self._cases.tell("\n".join(filter(None, lines)))

    def _end_choosing(self) -> None:
        self._unpacked.close()
        self._survey = None
        self.chooser.setVisible(False)

    def _on_scan_chosen(self) -> None:
        if self.scan.currentIndex == 0:
            self._cases.close()
            return
        with wait_cursor():
            self._cases.open([self._scans[self.scan.currentIndex - 1]])

    def _on_phase_added(self) -> None:
        if (case := self._cases.current) and self.add_phase.currentIndex > 0:
            with wait_cursor():
                self._cases.open([*case.nodes, self._addable[self.add_phase.currentIndex - 1]])

    def _on_removed(self, place: int) -> None:
        if case := self._cases.current:
            self._cases.drop(case.volumes[place])

    def _on_phase(self, place: int) -> None:
        if case := self._cases.current:
            phase = (None, *PHASES)[self.phases[place].currentIndex]
            case.work.set_phase(case.volumes[place].identity, phase)
            self._cases.changed.emit()


def _names(nodes: Sequence[Any]) -> list[str]:
    return [node.GetName() for node in nodes]
