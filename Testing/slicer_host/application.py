"""The scene, its logics, and `slicer.app`."""

import os
import sys
import types
from pathlib import Path

import slicer
import vtk
from PyQt5 import QtCore, QtWidgets

from . import dicom, log, pythonqt, scripted, widgets
from .theme import set_theme


class SceneFiles:
    """qSlicerCoreIOManager, for .mrb scenes."""

    def saveNodes(self, file_type, properties, messages):
        assert file_type == "SceneFile"
        return slicer.mrmlScene.WriteToMRB(properties["fileName"], None, messages)

    def loadNodes(self, file_type, properties, loaded, messages):
        assert file_type == "SceneFile"
        clear = properties.get("clear", False)
        return slicer.mrmlScene.ReadFromMRB(properties["fileName"], clear, messages)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, _event, node):
    """As qSlicerSubjectHierarchyPluginLogic does."""
    if not scene.IsClosing() and not node.IsA("vtkMRMLSubjectHierarchyNode"):
        if item := (tree := scene.GetSubjectHierarchyNode()).GetItemByDataNode(node):
            tree.RemoveItem(item, False, False)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _add_item(scene, _event, node):
    """As qSlicerSubjectHierarchyPluginLogic does, for the nodes that have a plugin."""
    kinds = ("Volume", "Markups", "Model", "Segmentation", "Transform")
    if any(node.IsA(f"vtkMRML{kind}Node") for kind in kinds):
        if not (scene.IsImporting() or node.GetHideFromEditors()):
            (tree := scene.GetSubjectHierarchyNode()).CreateItem(tree.GetSceneItemID(), node)


class Application:
    """qSlicerApplication."""

    applicationName = "Slicer"

    def __init__(self, folder, testing):
        self._testing, self.temporaryPath, self._at_startup = testing, str(folder), []
        self._log = log.ctkErrorLogModel()
        self._environment = QtCore.QProcessEnvironment.systemEnvironment()
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self._logic = logic = slicer.vtkSlicerApplicationLogic()
        logic.SetMRMLScene(scene)
        (folder / "share" / "ColorFiles").mkdir(parents=True)
        logic.SetHomeDirectory(str(folder))
        logic.SetShareDirectory("share")
        logic.SetTemporaryPath(str(folder))
        logic.SetSliceLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        crosshair = slicer.vtkMRMLCrosshairNode()
        crosshair.SetCrosshairName("default")
        scene.AddNode(crosshair)
        remote, transfers = slicer.vtkMRMLRemoteIOLogic(), slicer.vtkDataIOManagerLogic()
        remote.SetMRMLScene(scene)
        remote.GetCacheManager().SetRemoteCacheDirectory(str(folder / "cache"))
        transfers.SetMRMLApplicationLogic(logic)
        transfers.SetAndObserveDataIOManager(remote.GetDataIOManager())
        logic.SetMRMLSceneDataIO(scene, remote, transfers)
        self._kept = [remote, transfers]
        for name, module in {
            "Colors": slicer.vtkSlicerColorLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
            "Transforms": slicer.vtkSlicerTransformLogic(),
            "Cameras": slicer.vtkSlicerCamerasModuleLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Sequences": slicer.vtkSlicerSequencesLogic(),
        }.items():
            module.SetMRMLApplicationLogic(logic)
            module.SetMRMLScene(scene)
            logic.SetModuleLogic(name, module)
            self._kept.append(module)
        for kind, managers in {
            "Slice": ("Crosshair", "ModelSlice", "Markups"),
            "ThreeD": ("Camera", "Model", "Markups"),
        }.items():
            factory = getattr(slicer, f"vtkMRML{kind}ViewDisplayableManagerFactory").GetInstance()
            factory.SetMRMLApplicationLogic(logic)
            for manager in managers:
                factory.RegisterDisplayableManager(f"vtkMRML{manager}DisplayableManager")
            space = "2D" if kind == "Slice" else "3D"
            factory.RegisterDisplayableManager(f"vtkMRMLSegmentationsDisplayableManager{space}")
        scene.AddObserver(scene.NodeAddedEvent, _add_item)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _remove_item)

    def connect(self, signature, slot):
        assert signature == "startupCompleted()"
        self._at_startup.append(slot)

    def complete_startup(self):
        """The host's own."""
        for slot in self._at_startup:
            slot()

    def errorLogModel(self):
        return self._log

    def layoutManager(self):
        window = slicer.util.mainWindow()
        return window and window.layout_manager

    def moduleManager(self):
        return types.SimpleNamespace(module=lambda name: getattr(slicer.modules, name.lower()))

    def startupEnvironment(self):
        return self._environment

    def applicationLogic(self):
        return self._logic

    def clipboard(self):
        return QtWidgets.QApplication.clipboard()

    def coreIOManager(self):
        return SceneFiles()

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def testingEnabled(self):
        return self._testing

    def topLevelWidgets(self):
        return QtWidgets.QApplication.topLevelWidgets()


def start(folder: Path, *, testing: bool) -> QtWidgets.QApplication:
    """Make `slicer` and `qt` whole. Temporary files, and settings while testing, go to `folder`."""
    QtCore.QCoreApplication.setOrganizationName("LiverLungCAD")
    QtCore.QCoreApplication.setApplicationName("test host")
    if testing:
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(
            QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, str(folder)
        )
    application = QtWidgets.QApplication(["Slicer"])
    font = application.font()
    font.setPixelSize(12)
    application.setFont(font)
    set_theme("default")
    pythonqt.install()
    scripted.install()
    widgets.install()
    dicom.install(folder)
    sys.modules["ctk"].ctkErrorLogLevel = log.ctkErrorLogLevel
    slicer.app = Application(folder, testing)
    # Like Slicer's, this launcher stays as the interpreter's parent.
    launcher = folder / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    return application
