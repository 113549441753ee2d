"""The main window: the module's panel beside the slice views of the scene's layout."""

from pathlib import Path
from xml.etree import ElementTree

import slicer
import vtk
from PyQt5 import QtWidgets

from .scripted import Module
from .slice_view import SliceView

MODULE_FILE = Path(__file__).parents[2] / "LiverLungCAD" / "LiverLungCAD.py"
TRAINING_FILE = MODULE_FILE.with_name("LiverLungCADTraining.py")
PANEL_WIDTH = 400


class MainWindow(QtWidgets.QWidget):
    def __init__(self, module_file=MODULE_FILE):
        super().__init__()
        self.setObjectName("qSlicerMainWindow")
        self.setWindowTitle("LiverLungCAD on slicer-core")
        self.views = {}
        self._links, self._layouts = slicer.vtkMRMLSliceLinkLogic(), slicer.vtkMRMLLayoutLogic()
        self._links.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for logic in (self._links, self._layouts):
            logic.SetMRMLScene(slicer.mrmlScene)
        self._grid, self._shown = QtWidgets.QGridLayout(), None
        self._grid.setSpacing(2)
        layout = self._layouts.GetLayoutNode()
        layout.SetViewArrangement(layout.SlicerLayoutFourUpView)
        layout.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self._arrange())
        self._arrange()
        self.module = Module(module_file).widgetRepresentation()
        self.module.setFixedWidth(PANEL_WIDTH)
        whole = QtWidgets.QHBoxLayout(self)
        whole.setContentsMargins(0, 0, 0, 0)
        whole.addWidget(self.module)
        whole.addLayout(self._grid, 1)
        self.resize(1400, 900)
        self.show()
        self.activateWindow()
        self.module.enter()
        slicer.app.processEvents()

    @property
    def panel(self):
        return self.module.self().panel

    def open_training(self):
        """The second module, in a window of its own. Each call is as after a start of Slicer."""
        module = Module(TRAINING_FILE).widgetRepresentation()
        module.resize(PANEL_WIDTH, 560)
        module.show()
        module.enter()
        return module

    def _arrange(self):
        """Rows of slice views, as the layout's description gives them. 3D views are left out."""
        description = self._layouts.GetLayoutNode().GetCurrentLayoutDescription()
        if not description or description == self._shown:
            return
        rows = [
            [view.get("singletontag") for view in row.iter("view") if "Slice" in view.get("class")]
            for row in ElementTree.fromstring(description)
        ]
        rows = [row for row in rows if row]
        nodes = {
            n: slicer.mrmlScene.GetSingletonNode(n, "vtkMRMLSliceNode") for r in rows for n in r
        }
        if not all(nodes.values()):
            return
        self._shown = description
        for view in self.views.values():
            self._grid.removeWidget(view)
            view.hide()
        for place, row in enumerate(rows):
            span = 12 // len(row)
            for number, name in enumerate(row):
                if name not in self.views:
                    self.views[name] = SliceView(nodes[name])
                self._grid.addWidget(self.views[name], place, number * span, 1, span)
                self.views[name].show()
