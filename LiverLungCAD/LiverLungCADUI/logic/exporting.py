"""Writing the open case as the reader sees it: to a file, the clipboard or the DICOM database."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.labels.export import SUFFIXES, ExportFormat
from LiverLungCADLib.reporting.report import Subject, report_text
from LiverLungCADLib.worker.protocol import Exported, ExportJob, Failed, Reply
from LiverLungCADLib.workspace.location import location_in
from LiverLungCADLib.workspace.priors import up_to_date

from ..jobs.worker_client import WorkerClient
from ..scene import dicom_database
from .cases import Cases
from .review import ReviewSession

_VOLUMES_NEEDED: dict[str, int | None] = {"html": None, "labelmap": 1, "outlines": 1, "monai": 1}
"""None stands for all."""


def is_dicom(form: ExportFormat) -> bool:
    return SUFFIXES[form][0] == ".dcm"


class Exporter:
    """Its exports return at once, and end with a message. `error` is the latest one's failure."""

    def __init__(self, cases: Cases, review: ReviewSession) -> None:
        self._cases, self._review = cases, review
        # One of its own, so that an export never waits for a detection.
        self.worker = WorkerClient()
        self.error: str | None = None

    def report(self) -> str:
        """The report as text. Its first line says whose it is."""
        case = self._cases.required()
        return report_text(up_to_date(case.as_saved()).labels, Subject(case.patient, case.date))

    def copy_report(self) -> str:
        """Put the report on the clipboard, and return a sentence that says whose it is."""
        slicer.app.clipboard().setText(self.report())
        return str(_("Copied the report of {case}.").format(case=self._cases.required().title))

    def check(self, form: ExportFormat) -> None:
        """Raise what is known to stand in the way, so that it is said before a file is named."""
        case = self._cases.required()
        if not case.labels.organs:
            raise InputError(
                _("There is nothing to export: no organ has been searched or reviewed.")
            )
        advice = _("Open its DICOM folder, or export another format.")
        if is_dicom(form) and not (case.work.paths or location_in(case.work.folder)):
            cause = _("This format points at DICOM files, and this volume came from no file.")
            raise InputError(f"{cause} {advice}")
        if is_dicom(form) and not any(volume.volume.instance_uids for volume in case.volumes):
            cause = _("This format points at DICOM images, and this scan is not DICOM.")
            raise InputError(f"{cause} {advice}")

    def to_file(self, form: ExportFormat, path: Path) -> None:
        self._start(form, path, lambda: _("Exported to {path}.").format(path=path))

    def to_database(self, form: ExportFormat) -> None:
        """Into Slicer's DICOM database, whose browser can send it to a PACS."""
        if not is_dicom(form):
            raise InputError(_("Only DICOM can go into the DICOM database."))
        self.check(form)
        dicom_database.require_database()
        # The folder goes when `store` is forgotten, whether the export worked or not.
        folder, title = TemporaryDirectory(prefix="liverlungcad-"), self._cases.required().title

        def store() -> str:
            with folder:
                dicom_database.add_copy(path)
            done = _("The {form} of {case} is in Slicer's DICOM database.")
            return str(done.format(form=form.upper(), case=title))

        self._start(form, path := Path(folder.name, f"{form}.dcm"), store)

    def _start(self, form: ExportFormat, path: Path, on_written: Callable[[], str]) -> None:
        self.check(form)
        case, organ = self._cases.required(), self._review.organ
        labels = case.labels
        if form == "monai":
            labels = replace(labels, organs={organ: labels.of(organ)})
        scans = case.volumes[: _VOLUMES_NEEDED.get(form, 0)]
        folder, paths = str(case.work.folder), tuple(map(str, case.work.paths))
        job = ExportJob(case.for_job(scans), labels, folder, form, str(path), paths)
        self.worker.submit(job, partial(self._on_reply, path, on_written), scans)
        self.error = None
        self._cases.tell(_("Exporting {name}...").format(name=path.name))

    def _on_reply(self, path: Path, on_written: Callable[[], str], reply: Reply) -> None:
        try:
            if isinstance(reply, Failed):
                raise InputError(reply.cause)
            if isinstance(reply, Exported):
                self._cases.tell(" ".join([on_written(), *reply.notes]))
        except (InputError, OSError) as error:
            text = _("{path} was NOT exported. {cause}")
            self.error = text.format(path=path.name, cause=explain(error))
            self._cases.tell(self.error)
