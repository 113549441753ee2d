"""The one job that the training module runs at a time, and what it tells the user."""

from collections.abc import Callable
from functools import partial

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.worker.protocol import Job, Progressed, Reply, Trained

from ..scene.observers import Signal
from .install import Installer
from .worker_client import WorkerClient


class Activity:
    """Runs one job at a time. `progressed` signals its stages, and `changed` its messages."""

    def __init__(self, worker: WorkerClient) -> None:
        self.worker = worker
        self.job: Job | None = None
        self.stage, self.done = "", 0.0
        self.message = ""
        self.notes: tuple[str, ...] = ()
        """The latest job's, such as which cases a training left out."""
        self.device = "auto"
        self.progressed, self.changed = Signal(), Signal()
        self.installer = Installer(self.tell, worker)

    @property
    def is_idle(self) -> bool:
        return self.job is None and self.installer.progress is None

    def tell(self, message: str) -> None:
        """Show a message in the panel. An empty one clears it."""
        self.message = message
        self.changed.emit()

    def start(self, job: Job, on_end: Callable[[Reply], str]) -> None:
        """`on_end` hears the answer or the error, and says what to tell the user."""
        self.worker.submit(job, partial(self._on_reply, on_end))
        self.job, self.stage, self.done, self.notes = job, _("Starting"), 0.0, ()
        self.tell("")

    def end(self) -> None:
        """The process ends with each job: at once, and giving back the GPU's memory."""
        self.worker.close()
        self.job = None

    def _on_reply(self, on_end: Callable[[Reply], str], reply: Reply) -> None:
        if isinstance(reply, Progressed):
            self.stage, self.done = reply.stage, reply.done
            self.progressed.emit()
            return
        self.end()
        self.notes = reply.notes if isinstance(reply, Trained) else ()
        try:
            self.tell(on_end(reply))
        except (InputError, OSError) as error:
            self.tell(explain(error))
