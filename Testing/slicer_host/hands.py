"""A reader's hands: real Qt mouse and key events."""

import time

import numpy as np
import slicer
from PyQt5 import QtCore, QtGui, QtTest, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

Qt = QtCore.Qt


def settle(seconds=0.03):
    QtTest.QTest.qWait(round(1000 * seconds))


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Gave up waiting"
        settle()


def press(window, keys):
    """Such as "A" or "Ctrl+Z", sent to whichever widget has the focus."""
    window.activateWindow()
    slicer.app.processEvents()
    QtTest.QTest.keySequence(
        QtWidgets.QApplication.focusWidget() or window, QtGui.QKeySequence(keys)
    )
    settle()


def press_on_keypad(window, key):
    window.activateWindow()
    QtTest.QTest.keyClick(QtWidgets.QApplication.focusWidget() or window, key, Qt.KeypadModifier)
    settle()


def type_text(text):
    QtTest.QTest.keyClicks(QtWidgets.QApplication.focusWidget(), text)


def mouse(view, kind, pixel, button=Qt.LeftButton):
    """`kind` is "Move", "ButtonPress" or "ButtonRelease"."""
    button = Qt.NoButton if kind == "Move" else button
    event_type = getattr(QtCore.QEvent, f"Mouse{kind}")
    event = QtGui.QMouseEvent(event_type, QtCore.QPointF(*pixel), button, button, Qt.NoModifier)
    QtWidgets.QApplication.sendEvent(view, event)


def hover(view, pixel):
    view.pixels()
    mouse(view, "Move", (pixel[0] + 1, pixel[1]))
    mouse(view, "Move", pixel)


def click(view, pixel, button=Qt.LeftButton):
    hover(view, pixel)
    mouse(view, "ButtonPress", pixel, button)
    mouse(view, "ButtonRelease", pixel, button)
    settle()


def drag(view, start, end, *, release=True):
    hover(view, start)
    mouse(view, "ButtonPress", start)
    for step in range(1, 5):
        mouse(view, "Move", [a + (b - a) * step // 4 for a, b in zip(start, end, strict=True)])
    if release:
        mouse(view, "ButtonRelease", end)
    settle()


def paint(lps, radius_mm, erase=False):
    """One dab of a round brush in Segment Editor."""
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    effect = editor.effectByName("Erase" if erase else "Paint")
    brush, matrix = effect.defaultModifierLabelmap(), slicer.util.vtkMatrixFromArray(np.eye(4))
    brush.GetImageToWorldMatrix(matrix)
    to_lps = np.diag([-1, -1, 1, 1]) @ slicer.util.arrayFromVTKMatrix(matrix)
    indices = np.indices(brush.GetDimensions()).T.reshape(-1, 3) + brush.GetExtent()[::2]
    distances = np.linalg.norm(indices @ to_lps[:3, :3].T + to_lps[:3, 3] - lps, axis=1)
    vtk_to_numpy(brush.GetPointData().GetScalars())[:] = distances <= radius_mm
    brush.Modified()
    mode = effect.ModificationModeRemove if erase else effect.ModificationModeAdd
    editor.saveStateForUndo()
    effect.modifySelectedSegmentByLabelmap(brush, mode)
    settle(0.6)


def turn_wheel(widget):
    place, down = QtCore.QPointF(5, 5), QtCore.QPoint(0, -120)
    event = QtGui.QWheelEvent(
        place, place, down, down, Qt.NoButton, Qt.NoModifier, Qt.NoScrollPhase, False
    )
    QtWidgets.QApplication.sendEvent(widget, event)
    settle()


def click_row(table, row, modifier=Qt.NoModifier):
    middle = table.visualItemRect(table.item(row, 0)).center()
    QtTest.QTest.mouseClick(table.viewport(), Qt.LeftButton, modifier, middle)
    settle()


def tick_row(table, row):
    box = table.visualItemRect(table.item(row, 0))
    place = QtCore.QPoint(box.left() + 9, box.center().y())
    QtTest.QTest.mouseClick(table.viewport(), Qt.LeftButton, Qt.NoModifier, place)
    settle()


def choose(box, index):
    """In a combo box or a node selector."""
    box = getattr(box, "box", box)
    box.setCurrentIndex(index)
    box.activated.emit(index)
    settle()
