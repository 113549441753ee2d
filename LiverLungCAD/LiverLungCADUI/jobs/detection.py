"""Running detection for a case, and delivering the results to that case alone."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.worker.protocol import (
    Detected,
    DetectJob,
    Failed,
    ModelSelection,
    Progressed,
    Reply,
)
from LiverLungCADLib.workspace.open_case import OpenCase

from ..logic.cases import Cases
from ..scene.observers import Signal, timer
from .worker_client import WorkerClient


class DetectionRunner:
    """Has the worker search the open case. `arrived` signals that the results are merged."""

    def __init__(
        self, cases: Cases, worker: WorkerClient, reader_is_busy: Callable[[], bool]
    ) -> None:
        self._cases, self.worker, self._reader_is_busy = cases, worker, reader_is_busy
        self.progress: tuple[str, float] | None = None
        """The stage and its share done, while a job runs."""
        self.device = ""
        """Where the latest search ran."""
        self.error: str | None = None
        """Why the latest search gave no results."""
        self.progressed, self.arrived = Signal(), Signal()
        self._answer: tuple[OpenCase, Reply] | None = None
        self._sent: list[Scan] = []
        self._job: DetectJob | None = None
        self._wait = timer(100, self._deliver_when_idle)

    def start(self, choice: ModelSelection) -> None:
        """Returns at once. It does nothing without an open case, or while a search runs."""
        case = self._cases.current
        if case is None or self.progress is not None:
            return
        known = Labels(case.labels.volumes) if case.labels.modified else None
        self._job = DetectJob(case.for_job(case.volumes), choice, known)
        self.worker.submit(self._job, partial(self._on_reply, case.work), case.volumes)
        self._sent = list(case.work.scans)
        self.progress, self.error = (_("Starting"), 0.0), None
        self._cases.tell("")
        self.progressed.emit()

    def cancel(self) -> None:
        if self._job is not None:
            self.worker.cancel(self._job)
        self._answer, self.progress, self._sent = None, None, []
        self._fail(_("Detection was cancelled."))

    def close(self) -> None:
        self._wait.stop()

    def _fail(self, cause: str) -> None:
        self.error = cause
        self._cases.tell(cause)
        self.progressed.emit()

    def _on_reply(self, work: OpenCase, reply: Reply) -> None:
        if isinstance(reply, Progressed):
            self.progress = (reply.stage, reply.done)
            self.progressed.emit()
        else:
            self._answer = (work, reply)
            self._deliver_when_idle()

    def _deliver_when_idle(self) -> None:
        # Results must not replace a box while the reader is dragging it or writing its note.
        if self._answer is None or self._reader_is_busy():
            if self._answer is not None:
                self._wait.start()
            return
        (work, reply), self._answer, self.progress = self._answer, None, None
        sent, self._sent = self._sent, []
        if isinstance(reply, Failed):
            self._fail(reply.cause)
            return
        assert isinstance(reply, Detected)
        at_hand = work.scans
        work.scans = at_hand or sent  # Boxes are measured again, even in a case that was left.
        try:
            work.merge(reply.labels)
        except InputError as error:
            self._fail(explain(error))
            return
        finally:
            if not at_hand:
                work.close()
        if self._cases.current is not None and self._cases.current.work is work:
            # The lungs are searched in one volume, which says nothing against the others.
            if any(organ_named(organ).multiphase for organ in reply.labels.organs):
                self._drop_strangers(reply.labels, [scan.record.identity for scan in sent])
            self.device = reply.device
            self._cases.tell("")
            self.arrived.emit()
        else:
            self._cases.tell(_("Detection finished for the case that you left."))
        self._cases.changed.emit()

    def _drop_strangers(self, results: Labels, sent: list[ScanIdentity]) -> None:
        """A volume that detection could not match to the others may be another patient's."""
        for volume in self._cases.current.volumes[1:] if self._cases.current else ():
            was_sent = volume.identity in sent
            if was_sent and not volume.study.uid and not results.volume_matching(volume.identity):
                self._cases.drop(volume)
