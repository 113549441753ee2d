"""The ways to open a case: files, volumes or a study in the scene, and the phantom."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.phase import PHASES, Phase
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.readers.source import Source
from LiverLungCADLib.imaging.survey import SeveralCases, Survey, survey

from ..scene.dicom_database import files_of_series
from ..scene.hierarchy import series_of, study_of
from ..scene.layouts import MOST_PHASES
from ..scene.observers import Observers, Signal, timer
from ..scene.sequences import browser_showing, dicom_files_behind, frames_of
from ..scene.views import wait_cursor
from ..scene.volume import add_phantom, add_scan, instance_uids, node_name, note_source, scan_nodes
from .cases import Cases


class ScanOpener:
    """Brings scans into the scene, and opens them as one case."""

    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self.undecided: Survey | None = None
        """What `open_paths` found, until the user has chosen among its volumes."""
        self.undecided_changed = Signal()
        self._paths: Sequence[Path] = ()
        self._loaded: dict[frozenset[str], Any] = {}
        """The nodes that hold some of those volumes already, by their images' UIDs."""
        self._unpacked = ExitStack()

    def open_demo(self, phases: Sequence[Phase] = ("portal", "unenhanced", "arterial")) -> None:
        with wait_cursor():
            self.open_nodes([add_phantom(phase) for phase in phases])

    def open_nodes(self, nodes: Sequence[Any]) -> None:
        """Volumes of the scene, as the phases of one case. A sequence stands for its frames."""
        with wait_cursor():
            volumes = list(dict.fromkeys(frame for node in nodes for frame in frames_of(node)))
            _check_count(volumes)
            self._cases.open(volumes)

    def open_study(self, node: Any) -> None:
        """Open a volume, and if Slicer's DICOM module loaded it, its study's other loaded series.

        Our reader looks at their files. It leaves out scouts and reports, knows the times that
        name the phases, and parts phases that share a series.
        """
        study = [other for other in scan_nodes() if study_of(other).uid == study_of(node).uid]
        files = files_of_series(filter(None, dict.fromkeys(map(series_of, study))))
        files = list(dict.fromkeys(chain(files, *map(dicom_files_behind, study))))
        if not (series_of(node) and files):
            self.open_nodes([node])
            return
        found = self._survey(files)
        found.where, self._paths = _("this study"), [*dict.fromkeys(f.parent for f in files)]
        plain = (other for other in (*study[::-1], node) if not browser_showing(other))
        self._loaded = {frozenset(instance_uids(other)): other for other in plain}
        self._open_if_clear(found)

    def open_paths(self, paths: Sequence[Path], numbers: Sequence[int] = ()) -> None:
        """Open the case in these files or folders. If they hold several, `choose` must follow."""
        found, self._paths = self._survey(paths), paths
        if numbers:
            self._load(found, found.choose(numbers))
        else:
            self._open_if_clear(found)

    def choose(self, numbers: Sequence[int]) -> None:
        """Open these volumes of `undecided`, counted from 1."""
        if self.undecided is not None and numbers:
            self._load(self.undecided, self.undecided.choose(numbers))

    def give_up(self) -> None:
        self._unpacked.close()
        self.undecided, self._loaded = None, {}
        self.undecided_changed.emit()

    def _survey(self, paths: Sequence[Path]) -> Survey:
        self.give_up()
        with wait_cursor():
            return self._unpacked.enter_context(survey(paths))

    def _open_if_clear(self, found: Survey) -> None:
        try:
            sources = found.choose()
        except SeveralCases:
            sources = []
        if 0 < len(sources) <= len(PHASES):
            self._load(found, sources)
        else:
            self.undecided = found
            self.undecided_changed.emit()
            self._cases.tell(_("Select the volumes of one study. Ctrl-click for several phases."))

    def _load(self, found: Survey, sources: list[Source]) -> None:
        _check_count(sources)
        # Until detection looks at them, the later of two unnamed passes is likelier the portal.
        sources = sorted(sources, key=lambda source: (source.preference, -sources.index(source)))
        with wait_cursor():
            # All are read first, so that one that is refused leaves nothing in the scene.
            scans = {s: s.read_ct() for s in sources if self._node_of(s) is None}
            nodes = [self._in_scene(source, scans.get(source)) for source in sources]
            self.give_up()
            self._cases.open(nodes, left_out=found.left_out)

    def _node_of(self, source: Source) -> Any:
        return self._loaded.get(frozenset(source.instance_uids))

    def _in_scene(self, source: Source, scan: Volume | None) -> Any:
        if scan is not None:
            return add_scan(scan, node_name(source), source, self._paths)
        note_source(node := self._node_of(source), source, self._paths)
        return node


def _check_count(volumes: Sequence[object]) -> None:
    if len(volumes) > MOST_PHASES:
        raise InputError(_("A case has at most {count} volumes.").format(count=MOST_PHASES))


class Arrivals:
    """A DICOM study that is new in the scene opens as a case; so does any scan if none is open."""

    def __init__(self, cases: Cases, opener: ScanOpener) -> None:
        self._cases, self._opener = cases, opener
        self._seen: set[str] = set()
        self._scene, self._selection = Observers(), Observers()
        self._soon = timer(200, self._open_new)
        self._scene.add(slicer.mrmlScene, slicer.mrmlScene.EndCloseEvent, self._seen.clear)
        cases.opened.connect(self._see_all)

    def resume(self) -> None:
        """Open what was loaded while the module was away, and watch for more."""
        self.suspend()
        selection = slicer.app.applicationLogic().GetSelectionNode()
        self._selection.add(selection, vtk.vtkCommand.ModifiedEvent, self._soon.start)
        self._open_new()

    def suspend(self) -> None:
        self._selection.clear()
        self._soon.stop()

    def close(self) -> None:
        self.suspend()
        self._scene.clear()

    def _see_all(self) -> None:
        self._seen.update(node.GetID() for node in scan_nodes())

    def _open_new(self) -> None:
        """The latest to be loaded, which is the one that Slicer shows."""
        if slicer.mrmlScene.IsBatchProcessing() or qt.QApplication.activeModalWidget():
            self._soon.start()  # Slicer may still be loading.
            return
        new = [node for node in scan_nodes() if node.GetID() not in self._seen]
        if scans := [node for node in new if series_of(node) or self._cases.current is None]:
            self._see_all()
            try:
                self._opener.open_study(scans[-1])
            except (InputError, OSError, MemoryError) as error:
                self._cases.tell(explain(error))
