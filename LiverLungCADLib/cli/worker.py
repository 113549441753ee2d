"""The process that runs detection for Slicer. It stays warm, and ends when its input closes."""

import json
import os
import queue
import shutil
import threading
import traceback
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ..core.card import CARD_FILE, Organ
from ..core.errors import InputError, explain
from ..core.jobs import Job, JobVolume, Reply, Request, to_line
from ..core.records import from_plain
from ..imaging.source import Acquisition, Source

if TYPE_CHECKING:
    from ..inference.model_set import ModelSet


class _Cancelled(Exception):
    pass


def main() -> None:
    # Private copies of both pipes: libraries print, and on Windows a loading DLL would wait on
    # a standard input that a thread is reading.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.Queue[Request] = queue.Queue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()

    def send(reply: Reply) -> None:
        replies.write(to_line(reply))
        replies.flush()

    while True:
        request = waiting.get()
        if request.job is not None:
            _serve(request.number, request.job, send, lambda: not waiting.empty())


def _listen(requests: BinaryIO, waiting: queue.Queue[Request]) -> None:
    folders = []
    try:
        for line in requests:
            request = from_plain(Request, json.loads(line))
            folders += [request.job.folder] if request.job else []
            waiting.put(request)
    finally:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # At once, even in the middle of a network.


def _serve(
    number: int, job: Job, send: Callable[[Reply], None], superseded: Callable[[], bool]
) -> None:
    def progress(stage: str, done: float) -> None:
        if superseded():
            raise _Cancelled
        send(Reply(number, stage, done))

    try:
        progress("Loading the models", 0)
        from ..inference.case import assemble_case
        from ..inference.pipeline import detect

        folders = tuple(map(Path, job.models))
        changed = tuple(c.stat().st_mtime for f in folders for c in f.rglob(CARD_FILE))
        models = _load(job.organ, job.device, folders, changed)
        sources = [_source(volume, Path(job.folder)) for volume in job.volumes]
        case = assemble_case(sources, models, known=job.known, progress=progress)
        reply = Reply(
            number, results=detect(case, models, progress=progress), device=str(models.device)
        )
    except _Cancelled:
        return
    except Exception as error:
        if not isinstance(error, InputError):
            traceback.print_exc()
        reply = Reply(number, error=explain(error))
    finally:
        shutil.rmtree(job.folder, ignore_errors=True)
    send(reply)


@lru_cache(maxsize=2)
def _load(
    organ: Organ, device: str, folders: tuple[Path, ...], changed: tuple[float, ...]
) -> "ModelSet":
    """`changed` only makes a model that was trained again miss the cache."""
    from ..inference.model_set import ModelSet
    from ..models.device import choose_device

    return ModelSet.load(organ, choose_device(device), folders)


def _source(volume: JobVolume, folder: Path) -> Source:
    slices, rows, columns = np.load(folder / volume.file, mmap_mode="r").shape
    return Source(
        volume.name,
        slices,
        (columns, rows),
        np.array(volume.affine),
        partial(np.load, folder / volume.file),
        from_plain(Acquisition, volume.acquisition),
        study=volume.study,
        instance_uids=volume.instance_uids,
        notes=volume.notes,
    )
