"""The process that works for Slicer. It stays warm, and ends when its input closes."""

import os
import queue
import shutil
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from ..core.errors import InputError, explain, option_of
from ..models.device import MissingPackage
from ..util.progress import Progress
from ..util.threads import tune_process
from . import jobs, protocol
from .protocol import Cancel, Failed, Job, LacksVolumes, Message, Progressed, Reply, ScanJob

_HANDLERS: dict[type[Job], Callable[[Any, Progress], Reply]] = {
    protocol.DetectJob: jobs.search,
    protocol.AssessJob: jobs.assess,
    protocol.OutlineJob: jobs.assess,
    protocol.PredictionJob: jobs.assess,
    protocol.RemeasureJob: jobs.remeasure_prior,
    protocol.PriorJob: jobs.register_prior,
    protocol.ExportJob: jobs.export,
    protocol.TrainJob: jobs.train,
    protocol.CompareJob: jobs.compare,
    protocol.ActivateJob: jobs.activate,
}


class _Cancelled(BaseException):
    """Unwinds a job from its next report of progress, past every handler of errors."""


def main() -> None:
    """Serve the requests on standard input in turn, until it closes."""
    tune_process()
    # Private copies of both pipes: libraries print, and on Windows a loading DLL would wait on
    # a standard input that a thread is reading.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.Queue[Message] = queue.Queue()
    cancelled: set[int] = set()
    threading.Thread(target=_listen, args=(requests, waiting, cancelled), daemon=True).start()
    while True:
        number, job, folder = waiting.get()

        def send(reply: Reply, number: int = number) -> None:
            if number in cancelled:
                raise _Cancelled
            replies.write(Message(number, reply).to_line())
            replies.flush()

        assert isinstance(job, Job)
        # Training caches prepared scans there, so they go even if it is stopped midway.
        tempfile.tempdir = folder
        with suppress(_Cancelled):
            send(serve(job, Path(folder), lambda stage, done: send(Progressed(stage, done))))


def _listen(requests: BinaryIO, waiting: queue.Queue[Message], cancelled: set[int]) -> None:
    folders = []
    try:
        for message in map(Message.from_line, requests):
            if isinstance(message.content, Cancel):
                cancelled.add(message.number)
            else:
                folders.append(message.folder)
                waiting.put(message)
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # At once, even in the middle of a network.


def serve(job: Job, folder: Path, progress: Progress) -> Reply:
    """Do a job, remove its temporary folder, and return its answer or its failure."""
    try:
        progress("Starting", 0)
        if isinstance(job, ScanJob) and not jobs.hold(job.volumes, folder):
            return LacksVolumes()
        return _HANDLERS[type(job)](job, progress)
    except (MissingPackage, ModuleNotFoundError) as error:
        return Failed(f"This needs {str(error.name).partition('.')[0]} to be installed.")
    except Exception as error:
        if not isinstance(error, InputError):
            traceback.print_exc()
        return Failed(explain(error), option_of(error))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
