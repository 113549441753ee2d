"""The Open menu, and the section that chooses a case's volumes and names their phases."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.phase import PHASES
from LiverLungCADLib.imaging.survey import Survey, describe

from ..logic.module_logic import LiverLungCADLogic
from ..scene.layouts import MOST_PHASES
from ..words import phase_name
from .commands import Command, Commands
from .widgets import Guard, icon, load_form, on_choice, silenced, unfold

_PHASES = (None, *PHASES)


class CaseSection:
    """Opens files, the demo or a volume of the scene, and lists the case's phases."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._cases, self._opener = ui, logic.cases, logic.opener
        self._listed: Survey | None = None
        commands.add(
            openFiles=Command(_("Open files: NIfTI, NRRD, MHA or zip..."), self._ask_files),
            openFolder=Command(_("Open a DICOM folder..."), self._ask_folder),
            demo=Command(_("Demo: a generated phantom"), self._opener.open_demo),
            openChosen=Command(_("Open the selected volumes"), self._open_chosen),
            giveUp=Command(_("Open none of them"), self._give_up),
        )
        for selector, chosen in (
            (ui.volumeSelector, self._on_volume),
            (ui.phaseSelector, self._on_phase_added),
        ):
            selector.setMRMLScene(slicer.mrmlScene)
            selector.connect("nodeActivated(vtkMRMLNode*)", guard(chosen))
        self.rows = []
        for place in range(MOST_PHASES):
            widget, row = load_form("PhaseRow")
            ui.phaseRows.layout().addWidget(widget)
            names = [phase_name(phase) for phase in _PHASES]
            on_choice(row.phaseBox, guard(partial(self._on_phase, place)), names)
            row.removeButton.setIcon(icon("remove"))
            row.removeButton.clicked.connect(guard(partial(self._on_removed, place)))
            self.rows.append(row)

    def refresh(self) -> None:
        ui, case = self._ui, self._cases.current
        volumes = case.volumes if case else []
        with silenced(ui.volumeSelector, ui.phaseSelector):
            ui.volumeSelector.setCurrentNodeID(volumes[0].node.GetID() if volumes else "")
            ui.phaseSelector.setCurrentNodeID("")
        ui.phaseSelector.setEnabled(0 < len(volumes) < MOST_PHASES)
        for place, row in enumerate(self.rows):
            row.PhaseRow.setVisible(place < len(volumes))
            if case and place < len(volumes):
                volume = volumes[place]
                row.nameLabel.setText(", ".join(filter(None, [volume.name, volume.study.day])))
                row.phaseBox.setCurrentIndex(_PHASES.index(case.record(volume).phase))
                row.removeButton.setEnabled(len(volumes) > 1)
        found = self._opener.undecided
        ui.chooser.setVisible(found is not None)
        if found is not None and found is not self._listed:
            ui.choicesList.clear()
            ui.choicesList.addItems([describe(source) for source in found.sources])
            unfold(ui.sectionsArea, ui.caseSection)
        self._listed = found

    def _ask_files(self) -> None:
        kinds = _("CT volumes") + " (*.nii *.nii.gz *.nrrd *.nhdr *.mha *.mhd *.zip *.dcm);;* (*)"
        title = _("Open a CT volume, or one file for each phase")
        if names := qt.QFileDialog.getOpenFileNames(self._ui.openButton, title, "", kinds):
            self._opener.open_paths([Path(name) for name in names])

    def _ask_folder(self) -> None:
        title = _("Open a DICOM folder")
        if name := qt.QFileDialog.getExistingDirectory(self._ui.openButton, title):
            self._opener.open_paths([Path(name)])

    def _open_chosen(self) -> None:
        choices = self._ui.choicesList
        self._opener.choose(sorted(choices.row(item) + 1 for item in choices.selectedItems()))

    def _give_up(self) -> None:
        self._opener.give_up()
        self._cases.tell("")

    def _on_volume(self) -> None:
        if node := self._ui.volumeSelector.currentNode():
            self._opener.open_study(node)
        else:
            self._cases.close()

    def _on_phase_added(self) -> None:
        if node := self._ui.phaseSelector.currentNode():
            self._opener.open_nodes([*self._cases.required().nodes, node])

    def _on_removed(self, place: int) -> None:
        self._cases.drop(self._cases.required().volumes[place])

    def _on_phase(self, place: int) -> None:
        phase = _PHASES[self.rows[place].phaseBox.currentIndex]
        self._cases.set_phase(self._cases.required().volumes[place], phase)
