"""Importing findings, and exporting the open case in every format."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import LABELS_VERSION
from LiverLungCADLib.core.records import to_json
from LiverLungCADLib.imaging.readers.volume_files import NIFTI_SUFFIXES
from LiverLungCADLib.labels.exchange import export_findings
from LiverLungCADLib.labels.export import SUFFIXES, ExportFormat
from LiverLungCADLib.labels.location import location_in
from LiverLungCADLib.labels.store import LABELS_FILE
from LiverLungCADLib.labels.wording import report_text
from LiverLungCADLib.worker.protocol import ExportJob, Reply

from ..logic.cases import Cases
from ..logic.install import ensure_package
from ..logic.review import ReviewSession
from ..logic.worker_client import JobDirectory, WorkerClient
from ..scene.case import SceneCase
from .widgets import Action, Guard, button, combo

_VOLUMES_NEEDED: dict[ExportFormat, int | None] = {"html": None, "labelmap": 1, "monai": 1}


class ExchangeSection:
    """The Import button and the Export menu."""

    def __init__(self, cases: Cases, review: ReviewSession, guard: Guard) -> None:
        self._cases, self._review = cases, review
        # One of its own, so that an export never waits for a detection.
        self.worker = WorkerClient()
        self._exports: dict[str, Action] = {
            _("Copy the report's text"): self._copy_text,
            _("Report with pictures (HTML)"): partial(self._export, "html"),
            _("Report as text"): partial(self._export, "text"),
            _("DICOM SR"): partial(self._export, "sr"),
            _("Findings (CSV)"): partial(self._export_findings, ".csv"),
            _("Findings (Markups)"): partial(self._export_findings, ".mrk.json"),
            _("Rows of a cohort table (CSV)"): partial(self._export, "csv"),
            _("Label map"): partial(self._export, "labelmap"),
            _("Boxes for MONAI"): partial(self._export, "monai"),
        }
        tip = _("labels.json, .mrk.json, CSV or DICOM SR")
        self.importer = button(_("Import..."), tip, guard(self._import))
        self.exporter = combo(guard(self._on_chosen), [_("Export..."), *self._exports])

    def refresh(self) -> None:
        for widget in (self.importer, self.exporter):
            widget.setEnabled(self._cases.current is not None)

    def _import(self) -> None:
        kinds = _("Findings") + " (*.json *.csv *.dcm);;* (*)"
        start = str(case.work.folder) if (case := self._cases.current) else ""
        if name := qt.QFileDialog.getOpenFileName(self.importer, _("Import"), start, kinds):
            self._review.import_file(Path(name))

    def _on_chosen(self) -> None:
        export = self._exports.get(self.exporter.currentText)
        self.exporter.setCurrentIndex(0)
        if export:
            export()

    def _copy_text(self) -> None:
        if case := self._cases.current:
            location = location_in(case.work.folder)
            text = report_text(case.labels, location.patient if location else "")
            slicer.app.clipboard().setText(text)
            self._cases.tell(_("The report's text is on the clipboard."))

    def _export_findings(self, suffix: str) -> None:
        if (case := self._cases.current) and (path := self._ask_path(case, (suffix,))):
            export_findings(case.labels, path)
            self._on_reply(path, Reply())

    def _export(self, form: ExportFormat) -> None:
        if (case := self._cases.current) is None:
            return
        _check(case, form)
        # NRRD first for a label map: it needs no install.
        suffixes = tuple(sorted(SUFFIXES[form], key=lambda suffix: suffix != ".nrrd"))
        if (path := self._ask_path(case, suffixes)) is None:
            return
        writes_nifti = form == "monai" or path.name.lower().endswith(NIFTI_SUFFIXES)
        if writes_nifti and not ensure_package("nibabel"):
            raise InputError(_("Writing NIfTI needs nibabel. A label map as .nrrd does not."))
        labels, organ = case.labels, self._review.organ
        if form == "monai":
            labels = replace(labels, organs={organ: labels.of(organ)})
        with JobDirectory() as directory:
            Path(directory.folder, LABELS_FILE).write_bytes(to_json(labels, LABELS_VERSION))
            volumes = {
                case.record(volume).identity.voxels_sha256: directory.scan(volume)
                for volume in case.volumes[: _VOLUMES_NEEDED.get(form, 0)]
            }
            places = (str(path), str(case.work.folder), tuple(map(str, case.work.paths)))
            job = ExportJob(form, *places, volumes, folder=directory.folder)
            self.worker.submit(job, partial(self._on_reply, path))
        self._cases.tell(_("Exporting to {path}...").format(path=path))

    def _ask_path(self, case: SceneCase, suffixes: tuple[str, ...]) -> Path | None:
        kinds = " ".join(f"*{suffix}" for suffix in suffixes)
        usual = case.labels.volumes[0].identity.short + suffixes[0]
        name = qt.QFileDialog.getSaveFileName(self.exporter, _("Export"), usual, kinds)
        if name and not name.lower().endswith(suffixes):
            name += suffixes[0]
            if Path(name).exists():  # The dialog has not asked about this one.
                raise InputError(_("{path} exists. Choose it to replace it.").format(path=name))
        return Path(name).absolute() if name else None

    def _on_reply(self, path: Path, reply: Reply) -> None:
        if reply.error is not None:
            text = _("{path} was NOT exported. {cause}")
            self._cases.tell(text.format(path=path.name, cause=reply.error))
        elif not reply.stage:
            self._cases.tell(" ".join([_("Exported to {path}.").format(path=path), *reply.notes]))


def _check(case: SceneCase, form: ExportFormat) -> None:
    """What is known to stand in the way is said before the user has named a file."""
    if not case.labels.organs:
        raise InputError(_("There is nothing to export: no organ has been searched or reviewed."))
    if form == "html" and not ensure_package("jinja2"):
        raise InputError(_("The report with pictures needs jinja2. The one as text does not."))
    if form == "sr" and not (case.work.paths or location_in(case.work.folder)):
        cause = _("A DICOM SR points at DICOM files, and this volume came from no file.")
        raise InputError(f"{cause} " + _("Open its DICOM folder, or export another format."))
    if form == "sr" and not any(volume.volume.instance_uids for volume in case.volumes):
        cause = _("A DICOM SR points at DICOM images, and this scan is not DICOM.")
        raise InputError(f"{cause} " + _("Open its DICOM folder, or export another format."))
