"""Watching Slicer's log, where errors in slots, observers and its own code end up."""

from collections.abc import Iterator
from contextlib import contextmanager

import ctk
import slicer

_ENTRY_ADDED = (
    "entryAdded(QDateTime,QString,ctkErrorLogLevel::LogLevel,QString,ctkErrorLogContext,QString)"
)


@contextmanager
def clean_log() -> Iterator[None]:
    """Raise AssertionError at the end if Slicer logged an error meanwhile, or VTK a warning."""
    faults: list[str] = []

    def note(_at: object, _thread: str, level: int, origin: str, _where: object, text: str) -> None:
        levels = ctk.ctkErrorLogLevel
        if level >= (levels.Warning if origin == "VTK" else levels.Error):
            faults.append(f"[{origin}] {text.strip()}")

    slicer.app.errorLogModel().connect(_ENTRY_ADDED, note)
    try:
        yield
        for _ in range(2):  # What is queued may fail, and then its entry is queued.
            slicer.app.processEvents()
    finally:
        slicer.app.errorLogModel().disconnect(_ENTRY_ADDED, note)
    if faults:
        raise AssertionError("\n".join(["Slicer's log has errors:", *faults[:20]]))
