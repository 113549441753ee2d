"""The scene, its logics, and `slicer.app`."""

import os
import sys
from pathlib import Path

import slicer
import vtk
from PyQt5 import QtCore, QtWidgets

from . import pythonqt, scripted


class SceneFiles:
    """qSlicerCoreIOManager, for .mrb scenes."""

    def saveNodes(self, file_type, properties, messages):
        assert file_type == "SceneFile"
        return slicer.mrmlScene.WriteToMRB(properties["fileName"], None, messages)

    def loadNodes(self, file_type, properties, loaded, messages):
        assert file_type == "SceneFile"
        clear = properties.get("clear", False)
        return slicer.mrmlScene.ReadFromMRB(properties["fileName"], clear, messages)


class Application:
    """qSlicerApplication."""

    applicationName = "Slicer"

    def __init__(self, folder, testing):
        self._testing = testing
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
        }.items():
            module.SetMRMLApplicationLogic(logic)
            module.SetMRMLScene(scene)
            logic.SetModuleLogic(name, module)
            self._kept.append(module)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(logic)
        for manager in ("Crosshair", "Markups"):
            factory.RegisterDisplayableManager(f"vtkMRML{manager}DisplayableManager")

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
    application.setStyleSheet("* { font-size: 12px }")
    pythonqt.install()
    scripted.install()
    slicer.app = Application(folder, testing)
    # Like Slicer's, this launcher stays as the interpreter's parent.
    launcher = folder / "PythonSlicer"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
    return application
