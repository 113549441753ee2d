"""Importing findings, and exporting the open case in every format."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import NIFTI_SUFFIXES
from LiverLungCADLib.importers.findings import export_findings
from LiverLungCADLib.labels.export import SUFFIXES, ExportFormat

from ..jobs.install import Need
from ..logic.module_logic import LiverLungCADLogic
from ..logic.review import propose_from_segmentation
from ..scene.segmentations import others_segmentations
from .commands import Command, Commands
from .widgets import Action, Guard


class ExportSection:
    """The menus of files and of the DICOM database, and Import."""

    def __init__(self, ui: Any, logic: LiverLungCADLogic, commands: Commands, guard: Guard) -> None:
        self._ui, self._logic, self._cases, self._exporter = ui, logic, logic.cases, logic.exporter
        on_case = partial(Command, enabled=lambda: logic.cases.current)
        formats: dict[ExportFormat, str] = {
            "html": _("Report with pictures (HTML)..."),
            "text": _("Report as text..."),
            "sr": _("DICOM SR..."),
            "seg": _("DICOM SEG..."),
            "csv": _("Rows of a cohort table (CSV)..."),
            "labelmap": _("Label map..."),
            "outlines": _("Outlines..."),
            "monai": _("Boxes for MONAI..."),
        }
        commands.add(
            **{form: on_case(text, partial(self._export, form)) for form, text in formats.items()},
            table=on_case(_("Findings (CSV)..."), partial(self._export_findings, ".csv")),
            markups=on_case(
                _("Findings (Markups)..."), partial(self._export_findings, ".mrk.json")
            ),
            storeSr=on_case(_("DICOM SR"), partial(self._exporter.to_database, "sr")),
            storeSeg=on_case(_("DICOM SEG"), partial(self._exporter.to_database, "seg")),
            fromSegments=segmentation_command(ui.toFileButton, logic),
            importFile=on_case(_("Add the findings of a file"), self._import),
        )
        commands.add_menu(ui.toFileButton, list(formats), ("table", "markups"))
        commands.add_menu(ui.toDatabaseButton, ("storeSr", "storeSeg"))

    def refresh(self) -> None:
        for button in (self._ui.toFileButton, self._ui.toDatabaseButton):
            button.setEnabled(self._cases.current is not None)

    def _import(self) -> None:
        kinds = _("Findings") + " (*.json *.csv *.xlsx *.dcm *.nii *.nii.gz *.nrrd *.mha);;* (*)"
        start = str(self._cases.required().work.folder)
        if name := qt.QFileDialog.getOpenFileName(self._ui.toFileButton, _("Import"), start, kinds):
            packages = ("openpyxl>=3.1",) if name.lower().endswith(".xlsx") else ()
            need = Need(_("Reading a workbook"), packages)
            self._on_this_case(need, partial(self._logic.review.import_file, Path(name)))

    def _export_findings(self, suffix: str) -> None:
        if path := self._ask_path((suffix,)):
            export_findings(self._cases.required().labels, path)
            self._cases.tell(_("Exported to {path}.").format(path=path))

    def _export(self, form: ExportFormat) -> None:
        self._exporter.check(form)
        # NRRD first for a label map: it needs no install.
        suffixes = tuple(sorted(SUFFIXES[form], key=lambda suffix: suffix != ".nrrd"))
        if (path := self._ask_path(suffixes)) is None:
            return
        need = Need(_("The HTML report"), (("jinja2>=3.1",) if form == "html" else ()))
        if form == "monai" or path.name.lower().endswith(NIFTI_SUFFIXES):
            need = Need(_("Writing NIfTI"), ("nibabel>=5.2",))
        self._on_this_case(need, partial(self._exporter.to_file, form, path))

    def _on_this_case(self, need: Need, step: Action) -> None:
        """Take the step once the need is met, unless the reader has left the case by then."""
        case = self._cases.current
        self._logic.installer.ensure(need, lambda: self._cases.current is case and step())

    def _ask_path(self, suffixes: tuple[str, ...]) -> Path | None:
        kinds = " ".join(f"*{suffix}" for suffix in suffixes)
        usual = self._cases.required().labels.volumes[0].identity.short + suffixes[0]
        name = qt.QFileDialog.getSaveFileName(self._ui.toFileButton, _("Export"), usual, kinds)
        if name and not name.lower().endswith(suffixes):
            name += suffixes[0]
            if Path(name).exists():  # The dialog has not asked about this one.
                raise InputError(_("{path} exists. Choose it to replace it.").format(path=name))
        return Path(name).absolute() if name else None


def segmentation_command(parent: Any, logic: LiverLungCADLogic) -> Command:
    """It asks which segmentation is meant only if there are several."""

    def run() -> None:
        nodes = {f"{n}. {node.GetName()}": node for n, node in enumerate(others_segmentations(), 1)}
        if not nodes:
            raise InputError(_("The scene has no segmentation. Load one, or make one first."))
        chosen = next(iter(nodes))
        if len(nodes) > 1:
            question = (_("Proposals"), _("From the segmentation:"), list(nodes))
            chosen = qt.QInputDialog.getItem(parent, *question, len(nodes) - 1, False)
        if chosen:
            propose_from_segmentation(logic.cases, logic.review, nodes[chosen])

    text = _("Review the lesions that a segmentation of the scene shows. Your corrections are kept")
    return Command(text, run, enabled=lambda: logic.cases.current)
