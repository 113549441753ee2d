"""The main window: the module's dock beside the views of the scene's layout."""

from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import slicer
import vtk
from PyQt5 import QtCore, QtWidgets

from .scripted import Module
from .views import SliceView, ThreeDView
from .widgets import Policy, ctkCollapsibleButton

MODULES = Path(__file__).parents[2] / "LiverLungCAD"
DOCK_SIZE = QtCore.QSize(400, 700)
"""What a 1080p screen leaves between Slicer's logo and its Data Probe."""


class Dock(QtWidgets.QScrollArea):
    """qSlicerModulePanel and its selector. It grows to a module's size hint, and never narrows."""

    def __init__(self):
        super().__init__()
        self.setFrameShape(self.NoFrame)
        self.setHorizontalScrollBarPolicy(QtCore.Qt.ScrollBarAlwaysOff)
        self.setWidgetResizable(True)
        self.setFixedSize(DOCK_SIZE)
        self.setWidget(contents := QtWidgets.QWidget())
        help_section = ctkCollapsibleButton()
        help_section.setText("Help & Acknowledgement")
        help_section.setSizePolicy(Policy.Ignored, Policy.Fixed)
        help_section.setCollapsed(True)
        QtWidgets.QVBoxLayout(contents).setContentsMargins(3, 0, 3, 0)
        contents.layout().addWidget(help_section)
        self.module, self.selectedModule, self._slots = None, "", []

    def connect(self, signature, slot):
        assert signature == "moduleSelected(QString)"
        self._slots.append(slot)

    def disconnect(self, _signature, slot):
        self._slots.remove(slot)

    def selectModule(self, name):
        if (
            module := slicer.app.moduleManager().module(name).widgetRepresentation()
        ) is self.module:
            return
        self.selectedModule = name
        if self.module is not None:
            self.module.exit()
            self.module.setParent(None)
        self.module = module
        module.setSizePolicy(Policy.Minimum, Policy.Preferred)
        self.widget().layout().addWidget(module, 1)
        module.show()
        module.enter()
        for slot in self._slots:
            slot(name)

    def event(self, event):
        if event.type() == event.LayoutRequest and self.widget() is not None:
            bar = self.horizontalScrollBar().sizeHint.height()
            self.setFixedWidth(max(self.minimumWidth, self.widget().minimumSizeHint.width() + bar))
        return super().event(event)


class MainWindow(QtWidgets.QWidget):
    def __init__(self):
        super().__init__()
        self.setObjectName("qSlicerMainWindow")
        self.setWindowTitle("LiverLungCAD on slicer-core")
        self.views, self._frames = {}, {}
        self.layout_manager = SimpleNamespace(sliceWidget=self._slice_widget)
        self._status = QtWidgets.QStatusBar()
        self._links, self._layouts = slicer.vtkMRMLSliceLinkLogic(), slicer.vtkMRMLLayoutLogic()
        self._links.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for logic in (self._links, self._layouts):
            logic.SetMRMLScene(slicer.mrmlScene)
        self._grid, self._shown = QtWidgets.QGridLayout(), None
        self._grid.setSpacing(2)
        layout = self._layouts.GetLayoutNode()
        layout.SetViewArrangement(layout.SlicerLayoutFourUpView)
        layout.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self._arrange())
        scene = slicer.mrmlScene
        scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self._arrange())
        self._arrange()
        self.dock = Dock()
        whole = QtWidgets.QHBoxLayout(self)
        whole.setContentsMargins(0, 0, 0, 0)
        whole.addWidget(self.dock, 0, QtCore.Qt.AlignTop)
        whole.addLayout(self._grid, 1)
        self.data_probe = ctkCollapsibleButton(self)  # The dock's size already allows for it.
        self.data_probe.setObjectName("DataProbeCollapsibleWidget")
        self.data_probe.setFixedWidth(0)
        self.resize(1200, DOCK_SIZE.height())
        self.show()
        self.activateWindow()
        for name in ("LiverLungCAD", "LiverLungCADTraining"):
            Module(MODULES / f"{name}.py")
        for name in ("Data", "SegmentEditor"):
            Module(Path(__file__).with_name(f"{name}.py"))
        slicer.app.complete_startup()
        self.dock.selectModule("LiverLungCAD")
        self.module = self.dock.module
        slicer.app.processEvents()

    def moduleSelector(self):
        return self.dock

    def statusBar(self):
        return self._status

    def _slice_widget(self, name):
        if name not in self.views:
            return None
        narrow = self._frames[name].setMinimumWidth
        return SimpleNamespace(sliceView=lambda: self.views[name], setMinimumWidth=narrow)

    @property
    def panel(self):
        return self.module.self().panel

    @property
    def logic(self):
        return self.module.self().logic

    def open_training(self):
        """Turn to the second module, and return its panel."""
        self.dock.selectModule("LiverLungCADTraining")
        return self.dock.module.self().panel

    def quit(self):
        for module in (slicer.modules.liverlungcad, slicer.modules.liverlungcadtraining):
            if module.widget is not None:
                module.widget.self().cleanup()

    def _arrange(self):
        """Rows of views, as the layout's description gives them."""
        layout = self._layouts.GetLayoutNode()
        description = layout.GetCurrentLayoutDescription()
        if slicer.mrmlScene.IsBatchProcessing():
            return
        rows = [
            [
                slicer.mrmlScene.GetSingletonNode(view.get("singletontag"), view.get("class"))
                for view in row.iter("view")
            ]
            for row in ElementTree.fromstring(description or "<layout/>")
        ]
        if layout.GetNumberOfMaximizedViewNodes():  # It stays so when the layout changes.
            rows = [[layout.GetMaximizedViewNode(0)]]
        nodes = [node for row in rows for node in row]
        if not all(nodes):
            return
        for node in {*nodes, *(view.node for view in self.views.values())}:
            node.SetMappedInLayout(node in nodes)
        if rows == self._shown:
            return
        self._shown = rows
        for frame in self._frames.values():
            self._grid.removeWidget(frame)
            frame.hide()
        for place, row in enumerate(rows):
            span = 60 // len(row)
            for number, node in enumerate(row):
                self._grid.addWidget(frame := self._frame(node), place, number * span, 1, span)
                frame.show()

    def _frame(self, node):
        """A view under a bar with its label."""
        if (name := node.GetSingletonTag()) not in self._frames:
            kind = SliceView if node.IsA("vtkMRMLSliceNode") else ThreeDView
            self.views[name], self._frames[name] = kind(node), QtWidgets.QWidget()
            self._frames[name].setSizePolicy(Policy.Ignored, Policy.Ignored)
            bar, layout = QtWidgets.QLabel(), QtWidgets.QVBoxLayout(self._frames[name])
            colour = ", ".join(str(round(255 * part)) for part in node.GetLayoutColor())
            bar.setStyleSheet(f"color: black; background: rgb({colour}); padding: 1px 6px")
            bar.setText(node.GetLayoutLabel())
            node.AddObserver("ModifiedEvent", lambda *_: bar.setText(node.GetLayoutLabel()))
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(0)
            layout.addWidget(bar)
            layout.addWidget(self.views[name], 1)
        return self._frames[name]
