"""Reading the scans of a worklist's cases, the next one in the background."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import CaseVolume, Labels
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.readers.source import Source
from LiverLungCADLib.workspace.location import (
    LOCATION_FILE,
    Location,
    read_location,
    read_stored_volumes,
)
from LiverLungCADLib.workspace.store import LABELS_FILE, read_labels

from ..scene.observers import timer
from ..scene.volume import add_scan, node_name
from .cases import Cases

_Scans = list[tuple[CaseVolume, Source, Volume]]


class CaseLoader:
    """The scene holds the scans of one case of the list, so memory does not grow with the day."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._nodes: list[Any] = []
        self._thread = ThreadPoolExecutor(1)
        self._ahead: tuple[object, Future[_Scans]] | None = None
        self._turns = timer(10, self._give_a_turn, repeating=True)

    @property
    def is_reading(self) -> bool:
        return self._ahead is not None and not self._ahead[1].done()

    def open(self, folder: Path) -> None:
        """If it cannot be read, the open case stays."""
        if (case := self._cases.current) and case.work.folder == folder:
            self._cases.open(case.nodes, folder)
            return
        labels, location = _described(folder)
        scans = None
        if self._ahead and self._ahead[0] == (folder, labels.volumes, location):
            with suppress(InputError, OSError, MemoryError):  # The cause may have passed.
                scans = self._ahead[1].result()
        self._forget()
        scans = scans or read_stored_volumes(labels, location, folder)
        paths = [folder / path for path in location.paths]
        self._nodes += (new := [add_scan(ct, node_name(s), s, paths) for _r, s, ct in scans])
        try:
            self._cases.open(new, folder)
        finally:
            self._cases.unload(self._nodes)
            in_use = self._cases.current.nodes if self._cases.current else []
            self._nodes = [node for node in self._nodes if node in in_use]
        if len(scans) < len(labels.volumes):
            text = _("Only {found} of this case's {all} volumes were found.")
            self._cases.tell(text.format(found=len(scans), all=len(labels.volumes)))

    def read_ahead(self, folder: Path) -> None:
        """Start reading a case's scans in the background, so that `open` finds them ready."""
        with suppress(InputError):  # Opening it will say so.
            labels, location = _described(folder)
            key = (folder, labels.volumes, location)
            if self._ahead is None or self._ahead[0] != key:
                self._forget()
                reading = self._thread.submit(read_stored_volumes, labels, location, folder)
                self._ahead = (key, reading)
                self._turns.start()

    def close(self) -> None:
        self._forget()
        self._turns.stop()
        self._thread.shutdown(wait=False)

    def _forget(self) -> None:
        if self._ahead is not None:
            self._ahead[1].cancel()
        self._ahead = None

    def _give_a_turn(self) -> None:
        # Slicer holds Python's lock while it idles, which would stall the thread.
        time.sleep(0.01)
        if not self.is_reading:
            self._turns.stop()


def _described(folder: Path) -> tuple[Labels, Location]:
    labels = read_labels(folder / LABELS_FILE)
    if not (folder / LOCATION_FILE).exists():
        raise InputError(_("Its scan's place is not known. Open the scan, and its labels return."))
    return labels, read_location(folder)
