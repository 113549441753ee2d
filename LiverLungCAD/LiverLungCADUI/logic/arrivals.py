"""Opening what the user has loaded with Slicer's own modules."""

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
        self._soon = timer(200, lambda: self._open_new(only_dicom=True))
        self._scene.add(slicer.mrmlScene, slicer.mrmlScene.EndCloseEvent, self._seen.clear)
        cases.opened.connect(self._see_all)

    def resume(self) -> None:
        """Open what was loaded while the module was away, and watch for more."""
        self.suspend()
        selection = slicer.app.applicationLogic().GetSelectionNode()
        self._selection.add(selection, vtk.vtkCommand.ModifiedEvent, self._soon.start)
        self._open_new(only_dicom=self._cases.current is not None)

    def suspend(self) -> None:
        self._selection.clear()
        self._soon.stop()

    def close(self) -> None:
        self.suspend()
        self._scene.clear()

    def _see_all(self) -> None:
        self._seen.update(node.GetID() for node in scan_nodes())

    def _open_new(self, *, only_dicom: bool) -> None:
        """The latest to be loaded, which is the one that Slicer shows."""
        new = [node for node in scan_nodes() if node.GetID() not in self._seen]
        if scans := [node for node in new if series_of(node) or not only_dicom]:
            self._see_all()
            try:
                self._opener.open_study(scans[-1])
            except (InputError, OSError, MemoryError) as error:
                self._cases.tell(explain(error))
