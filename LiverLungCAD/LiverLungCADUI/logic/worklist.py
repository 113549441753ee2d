"""The way through a workspace's cases: the filter, which comes next, and where one stopped."""

import hashlib
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.labels import CLOSED, CaseVolume, Labels, ReviewStatus
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.readers.source import Source
from LiverLungCADLib.organs import organ_names
from LiverLungCADLib.workspace.cases import WorklistEntry, in_order, read_entry, read_worklist
from LiverLungCADLib.workspace.location import (
    LOCATION_FILE,
    Location,
    read_location,
    read_stored_volumes,
)
from LiverLungCADLib.workspace.store import LABELS_FILE, read_labels

from ..scene.dicom_database import patient_in
from ..scene.observers import timer
from ..scene.views import wait_cursor
from ..scene.volume import add_scan, node_name
from ..words import patient_name
from .cases import Cases
from .review import ReviewSession
from .settings import Setting

Wanted = Callable[[WorklistEntry], bool]
_NOWHERE = Path()
_Scans = list[tuple[CaseVolume, Source, Volume]]


class Worklist:
    """The workspace's cases by their folders, and the steps from one to the next."""

    def __init__(self, cases: Cases, review: ReviewSession) -> None:
        self._cases, self._review = cases, review
        self.loader = CaseLoader(cases)
        self.entries: dict[Path, WorklistEntry] = {}
        self.statuses: tuple[ReviewStatus | None, ...] = ()
        """With `search`, the filter. Empty lets all through."""
        self.search = ""
        self._place = self._resume = _NOWHERE
        """The case that was opened or tried last, and the same unless it failed to open."""
        cases.opened.connect(self._note_place)
        cases.labels_changed.connect(self._follow_labels)
        cases.workspace_changed.connect(self.enter_workspace)
        review.organ_changed.connect(self.reload)

    @property
    def open_folder(self) -> Path | None:
        return self._cases.current.work.folder if self._cases.current else None

    @property
    def shown(self) -> list[WorklistEntry]:
        """The entries that pass the filter, and the open case's."""
        here = self.open_folder
        return [
            entry for entry in self.entries.values() if self._passes(entry) or entry.folder == here
        ]

    def enter_workspace(self) -> None:
        """List its cases. With none open, turn to the organ at which one stopped there."""
        self._resume, organ = self._stopped_at()
        self._place = self._resume
        self.reload()
        if organ and self._cases.current is None:
            self._review.set_organ(organ)
        self._note_place()

    def reload(self) -> None:
        self._list(read_named_worklist(self._cases.workspace, self._review.organ))

    def open(self, folder: Path, then: Wanted | None = None, way: int = 1) -> None:
        """`then` and `way` tell which case is likely to follow."""
        self._place, self._resume = folder, _NOWHERE  # If it fails, the next step goes past it.
        try:
            with wait_cursor():
                self.loader.open(folder)
        except (InputError, OSError) as error:
            text = _("{case} was not opened. {cause}")
            name = self._reread(folder).name
            raise InputError(text.format(case=name, cause=explain(error))) from error
        if following := self._following(way, then or self._awaits_me):
            self.loader.read_ahead(following)

    def step(self, way: int) -> None:
        """To the case below (1) or above (-1). With none open, resume."""
        if self._cases.current is None and way > 0:
            if self._resume in self.entries and self._awaits_me(self._reread(self._resume)):
                self.open(self._resume)
            else:
                self._go(1, self._awaits_me, _("No case awaits you."))
        else:
            self._go(way, lambda _entry: True, _("The list shows no other case."))

    def finish(self, status: ReviewStatus, on_finished: Callable[[], object] | None = None) -> None:
        """Give the status, call `on_finished`, and go to the next case that awaits this reader."""
        if case := self._cases.current:
            notices = len(case.work.notices)
            self._review.set_status(status)
            if on_finished:
                on_finished()
            # Stay if that save failed or met another reader's, so that it is seen.
            if not case.work.save_error and len(case.work.notices) == notices:
                self._go(1, self._awaits_me, _("No other case awaits you."))

    def _go(self, way: int, wanted: Wanted, otherwise: str) -> None:
        if (folder := self._following(way, wanted)) is None:
            self.reload()  # A batch may have added cases.
            folder = self._following(way, wanted)
        if folder is None:
            self._cases.tell(otherwise)
            self._cases.changed.emit()
        else:
            self.open(folder, wanted, way)

    def _following(self, way: int, wanted: Wanted) -> Path | None:
        """Round the list. Each candidate is read again, as another reader may have taken it."""
        folders, here = list(self.entries)[::way], self.open_folder
        start = folders.index(self._place) + 1 if self._place in self.entries else 0
        for folder in folders[start:] + folders[:start]:
            if folder != here and self._passes(old := self.entries[folder]) and wanted(old):
                if self._passes(fresh := self._reread(folder)) and wanted(fresh):
                    return folder
        return None

    def _passes(self, entry: WorklistEntry) -> bool:
        if self.statuses and entry.status not in self.statuses:
            return False
        text = f"{entry.name}\n{entry.folder.name}\n{entry.reader}"
        return self.search.strip().casefold() in text.casefold()

    def _awaits_me(self, entry: WorklistEntry) -> bool:
        mine = entry.reader == self._review.reader
        if entry.status == "in progress":
            return mine or not entry.reader
        return not mine if entry.status == "second opinion" else entry.status not in (None, *CLOSED)

    def _list(self, entries: list[WorklistEntry]) -> None:
        self.entries = {entry.folder: entry for entry in entries}

    def _reread(self, folder: Path) -> WorklistEntry:
        self.entries[folder] = named(read_entry(folder, self._review.organ))
        return self.entries[folder]

    def _update(self, folder: Path) -> None:
        """The open case's entry, without reading its labels back after each key."""
        labels = self._review.labels
        self.entries[folder] = replace(
            self.entries[folder],
            status=labels.review_status,
            reader=labels.last_reader,
            findings=len(labels.reported()),
            detected=bool(labels.detection),
        )

    def _follow_labels(self) -> None:
        case = self._cases.current
        if case and case.labels.modified and not case.work.save_error:
            if (folder := case.work.folder) in self.entries and not case.work.notices:
                self._update(folder)
            else:
                self._reread(folder)
                self._list(in_order(self.entries.values()))
            self._note_place()

    @property
    def _setting(self) -> Setting:
        """Where one stopped is kept on the reader's own machine, for each workspace."""
        workspace = hashlib.sha256(bytes(self._cases.workspace.absolute())).hexdigest()[:16]
        return Setting(f"StoppedAt/{workspace}")

    def _stopped_at(self) -> tuple[Path, OrganName | None]:
        organ, _slash, name = self._setting.get().partition("/")
        if name and organ in organ_names():
            return self._cases.workspace / name, organ
        # For a first visit, a batch's table tells which organ the workspace is about.
        tables = (
            name
            for name in organ_names()
            if (self._cases.workspace / f"summary-{name}.csv").exists()
        )
        return _NOWHERE, next(tables, None)

    def _note_place(self) -> None:
        if (folder := self.open_folder) and folder in self.entries:
            self._place = self._resume = folder
            if len(self.entries) > 1:  # Or each self-test's workspace would leave a setting.
                self._setting.set(f"{self._review.organ}/{folder.name}")


def named(entry: WorklistEntry) -> WorklistEntry:
    """Slicer's DICOM database names its folders by hashes, so a case there goes by its patient."""
    return replace(entry, name=patient_name(patient_in(Path(entry.scan))) or entry.name)


def read_named_worklist(workspace: Path, organ: OrganName) -> list[WorklistEntry]:
    return in_order(map(named, read_worklist(workspace, organ)))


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
