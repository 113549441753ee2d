"""Opening what the user has loaded with Slicer's own modules."""

import qt
import slicer
import vtk

from LiverLungCADLib.core.errors import InputError, explain

from ..scene.hierarchy import series_of
from ..scene.observers import Observers, timer
from ..scene.volume import scan_nodes
from .cases import Cases
from .opening import ScanOpener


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
