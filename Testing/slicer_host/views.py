"""The slice and 3D views: Slicer's own rendering and mouse handling, shown in a label."""

import numpy as np
import slicer
import vtk
from PyQt5 import QtCore, QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

_BUTTONS = {
    QtCore.Qt.LeftButton: "LeftButton",
    QtCore.Qt.MiddleButton: "MiddleButton",
    QtCore.Qt.RightButton: "RightButton",
}


class View(QtWidgets.QLabel):
    def __init__(self, node, factory):
        super().__init__()
        self.node = node
        self.setFocusPolicy(QtCore.Qt.ClickFocus)
        self.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Ignored)
        self._renderer = renderer = vtk.vtkRenderer()
        self._window = vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetMultiSamples(0)
        self._window.AddRenderer(renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.SetRenderWindow(self._window)
        self.interactor.EnableRenderOff()
        self.interactor.Initialize()
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory.GetInstance(), renderer)
        self._managers.SetMRMLDisplayableNode(node)
        self._soon = QtCore.QTimer()
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self.pixels)
        self._managers.AddObserver(vtk.vtkCommand.UpdateEvent, lambda *_: self._soon.start(15))

    def pixels(self):
        """Render now, and return (rows from the top, columns, RGB)."""
        self._soon.stop()
        self._window.Render()
        (width, height), data = self._window.GetSize(), vtk.vtkUnsignedCharArray()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 1, data, 0)
        rgb = np.ascontiguousarray(vtk_to_numpy(data).reshape(height, width, 3)[::-1])
        image = QtGui.QImage(rgb.data, width, height, 3 * width, QtGui.QImage.Format_RGB888)
        self.setPixmap(QtGui.QPixmap.fromImage(image))
        return rgb

    def renderWindow(self):
        return self._window

    def scheduleRender(self):
        self._soon.start(15)

    def _resize(self, width, height):
        self.interactor.UpdateSize(width, height)
        self._soon.start(15)

    def resizeEvent(self, event):
        self._resize(event.size().width(), event.size().height())


class ThreeDView(View):
    """It only draws."""

    def __init__(self, node):
        super().__init__(node, slicer.vtkMRMLThreeDViewDisplayableManagerFactory)
        self._renderer.SetGradientBackground(True)
        self._renderer.SetBackground(node.GetBackgroundColor())
        self._renderer.SetBackground2(node.GetBackgroundColor2())
        self._resize(400, 400)

    def pixels(self):
        self._renderer.ResetCameraClippingRange()
        return super().pixels()


class SliceView(View):
    def __init__(self, node):
        application = slicer.app.applicationLogic()
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        logic.SetSliceNode(node)
        application.GetSliceLogics().AddItem(logic)
        super().__init__(node, slicer.vtkMRMLSliceViewDisplayableManagerFactory)
        self.logic = logic
        self.setMouseTracking(True)
        self._mapper, self._image = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._image.SetMapper(self._mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        self._renderer.AddViewProp(self._image)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(logic)
        self._style.SetDisplayableManagers(self._managers)
        self._style.SetInteractor(self.interactor)
        logic.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self._soon.start(15))
        self._resize(100, 30)  # A new widget's size, until it is laid out.
        QtCore.QMetaObject.invokeMethod(self, "_take_slider_value", QtCore.Qt.QueuedConnection)

    @QtCore.pyqtSlot()
    def _take_slider_value(self):
        """A new view's controller has queued its slider's 0, which linked views follow."""
        self.logic.StartSliceOffsetInteraction()
        self.logic.SetSliceOffset(0)
        self.logic.EndSliceOffsetInteraction()

    def pixels(self):
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        return super().pixels()

    def pixel_of(self, ras):
        """The column and the row from the top at which a world point is drawn."""
        x, y, *_ = np.linalg.inv(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())) @ [*ras, 1]
        return round(x), self._window.GetSize()[1] - 1 - round(y)

    def _resize(self, width, height):
        super()._resize(width, height)
        self.logic.ResizeSliceNode(width, height)

    def _send(self, name, event):
        held = event.modifiers()
        control, shift = (
            bool(held & QtCore.Qt.ControlModifier),
            bool(held & QtCore.Qt.ShiftModifier),
        )
        self.interactor.SetEventInformationFlipY(event.x(), event.y(), control, shift)
        self.interactor.InvokeEvent(name)

    def mouseMoveEvent(self, event):
        self._send("MouseMoveEvent", event)

    def mousePressEvent(self, event):
        self._send(f"{_BUTTONS.get(event.button())}PressEvent", event)

    def mouseReleaseEvent(self, event):
        self._send(f"{_BUTTONS.get(event.button())}ReleaseEvent", event)

    def wheelEvent(self, event):
        way = "Forward" if event.angleDelta().y() > 0 else "Backward"
        self._send(f"MouseWheel{way}Event", event)

    def leaveEvent(self, event):
        self.interactor.InvokeEvent("LeaveEvent")
