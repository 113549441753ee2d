"""What tests read back from the scene and the workspace."""

from itertools import combinations

import numpy as np
import slicer
from PyQt5 import QtWidgets

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.workspace.store import read_labels

from .hands import settle
from .widgets import ctkCollapsibleButton, ctkPushButton
from .window import DOCK_SIZE


def ras(lps):
    return np.multiply(lps, (-1, -1, 1))


def rois():
    return {node.GetName(): node for node in slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")}


def segment_boxes(logic):
    """By its id, the cuboid around each segment's voxels, as Slicer finds it in the world."""
    node, boxes = logic.overlay.outlines.node, {}
    for name in node.GetSegmentation().GetSegmentIDs() if node else ():
        image, bounds = slicer.vtkOrientedImageData(), [0.0] * 6
        slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(
            node, name, image
        )
        if not image.IsEmpty():
            image.GetBounds(bounds)
            boxes[name] = Cuboid.around(ras(np.reshape(bounds, (3, 2)).T))
    return boxes


def captions(view):
    """Each text in a slice view, and its left, top, right and bottom in pixels."""
    window, texts = view.renderWindow(), {}
    renderer, height = window.GetRenderers().GetFirstRenderer(), window.GetSize()[1]
    for actor in renderer.GetViewProps():
        if actor.IsA("vtkTextActor"):
            actor.GetSize(renderer, size := [0.0, 0.0])
            left, bottom = map(round, actor.GetPosition())
            right, top = left + round(size[0]), bottom + round(size[1])
            texts[actor.GetInput()] = (left, height - 1 - top, right, height - 1 - bottom)
    return texts


def saved_findings(logic):
    (path,) = logic.cases.workspace.glob("*/labels.json")
    return {finding.id: finding for finding in read_labels(path).of("liver").findings}


def saved_statuses(logic):
    return [finding.status for finding in saved_findings(logic).values()]


def coloured(pixels):
    """The rows and columns of what is not grey, and so not the scan."""
    return np.argwhere(np.ptp(pixels, axis=-1) > 60)


def assert_fits(window):
    """The dock has not grown and need not scroll, and no control overlaps another or is cut off."""
    settle(0.1)
    assert window.dock.size == DOCK_SIZE and window.dock.verticalScrollBar().maximum == 0
    _assert_parts_fit(window.dock.module)


def _assert_parts_fit(widget):
    if isinstance(widget, QtWidgets.QScrollArea):
        assert widget.widget().width <= widget.viewport().width
        _assert_parts_fit(widget.widget())
    elif isinstance(widget, QtWidgets.QTableWidget):
        assert widget.horizontalHeader().length() <= widget.viewport().width, widget.name
    elif isinstance(widget, QtWidgets.QLabel):
        if widget.wordWrap:
            assert widget.heightForWidth(widget.width) <= widget.height, widget.name
        else:
            assert widget.sizeHint.width() <= widget.width, widget.name
    elif isinstance(widget, QtWidgets.QPushButton | QtWidgets.QToolButton | QtWidgets.QCheckBox):
        elides = isinstance(widget, ctkPushButton)
        assert elides or widget.sizeHint.width() <= widget.width, widget.name
    elif widget.layout() and not (isinstance(widget, ctkCollapsibleButton) and widget.collapsed):
        parts = [c for c in widget.children() if isinstance(c, QtWidgets.QWidget) and c.visible]
        for part, other in combinations(parts, 2):
            assert not part.geometry.intersects(other.geometry), (part.name, other.name)
        for part in parts:
            assert widget.rect.contains(part.geometry), part.name
            _assert_parts_fit(part)


def transform_node(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, np.array(matrix, float))
    return node
