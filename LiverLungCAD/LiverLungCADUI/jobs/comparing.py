"""Having the worker read a prior and register it to the open case, while the reader goes on."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain, option_of
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.synthetic.phantom import PRIOR_DAYS
from LiverLungCADLib.worker.protocol import Failed, PriorJob, Registered, Reply

from ..logic.cases import Cases
from ..logic.follow_up import FollowUpSession
from ..logic.review import ReviewSession
from ..scene.observers import timer
from .assessing import Assessor


class Comparer:
    """One comparison at a time, which a newer one or leaving the case cancels.

    `error` is why the latest was not made.
    """

    def __init__(
        self, cases: Cases, review: ReviewSession, follow_up: FollowUpSession, assessor: Assessor
    ) -> None:
        self._cases, self._review = cases, review
        self._follow_up, self._assessor = follow_up, assessor
        self.error: InputError | None = None
        self._job: PriorJob | None = None
        self._on_end: Callable[[], object] = lambda: None
        # Outside the queue's turn, since `on_end` may open a dialog.
        self._soon = timer(0, self._end)
        review.finishing_checks.append(self._require_an_end)
        cases.closing.connect(self.cancel)

    @property
    def is_running(self) -> bool:
        return self._job is not None

    def start(
        self,
        folder: Path | None,
        days: int | None = None,
        same_patient: bool = False,
        on_end: Callable[[], object] = lambda: None,
    ) -> None:
        """Returns at once. The options and errors are those of the library's `follow_up`.

        Without a folder it takes the phantom's earlier self, which becomes a case of the workspace.
        """
        case = self._cases.required()
        self.cancel()
        study = max((volume.study for volume in case.volumes), key=lambda its: bool(its.uid))
        # It goes when the queue forgets the job, whether that was answered or not.
        scratch = TemporaryDirectory(prefix="liverlungcad-")
        job = PriorJob(
            case.for_job(case.volumes),
            case.labels,
            str(case.work.folder),
            self._review.organ,
            study.patient,
            study.date,
            str(folder or self._cases.workspace / "phantom-prior"),
            days if folder else PRIOR_DAYS,
            same_patient,
            folder is None,
            str(Path(scratch.name, "prior.npy")),
        )
        self.error, self._on_end = None, on_end
        self._ask(job, scratch)
        self._cases.tell(_("Comparing with the prior..."))
        self._cases.changed.emit()

    def cancel(self) -> None:
        """Nothing more is heard of it."""
        if self._job is not None:
            self._job, self.error = None, InputError(_("The comparison was cancelled."))
            self._soon.stop()

    def _ask(self, job: PriorJob, scratch: TemporaryDirectory[str]) -> None:
        self._job = job
        take = partial(self._take, job, scratch)
        self._assessor.queue(job, take, self._cases.required().volumes)

    def _take(self, job: PriorJob, scratch: TemporaryDirectory[str], reply: Reply) -> None:
        if job is not self._job:
            return
        case = self._cases.required()
        if case.labels.volumes != job.labels.volumes:  # A detection has moved the case's frame.
            volumes = case.for_job(case.volumes)
            self._ask(replace(job, volumes=volumes, labels=case.labels), scratch)
            return
        self._cases.tell("")
        try:
            with scratch:
                if isinstance(reply, Failed):
                    raise InputError(reply.cause, reply.option)
                assert isinstance(reply, Registered)
                scan = Volume(np.load(job.voxels_file), np.array(reply.affine))
            self._follow_up.take(Path(job.prior_folder), job.organ, reply.comparison, scan)
        except (InputError, OSError) as error:
            self.error = InputError(explain(error), option_of(error))
        self._soon.start()

    def _end(self) -> None:
        self._job = None
        self._cases.changed.emit()
        self._on_end()

    def _require_an_end(self) -> None:
        if self.is_running:
            raise InputError(_("The comparison with the prior is still running."))
