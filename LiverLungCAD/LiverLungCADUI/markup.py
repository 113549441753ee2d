"""What our boxes and callipers have in common as Markups nodes."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from LiverLungCADLib.core.cuboid import Cuboid

from .frame import Frame


def new_markup(class_name: str, name: str) -> Any:
    """A thin, unlabelled markup. It is not saved with the scene: the labels are the truth."""
    node = slicer.mrmlScene.AddNewNodeByClass(class_name, name)
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    for part in (node, display):
        part.SetSaveWithScene(False)
    with slicer.util.NodeModify(display):
        display.SetFillOpacity(0)
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(False)
        display.SetHandlesInteractive(False)
        display.SetRotationHandleVisibility(False)
        display.SetInteractionHandleScale(1.8)
        display.SetGlyphScale(1.5)
    return node


def remove_markup(node: Any) -> None:
    for part in (node.GetDisplayNode(), node):
        if part is not None and slicer.mrmlScene.IsNodePresent(part):
            slicer.mrmlScene.RemoveNode(part)


def style(
    node: Any,
    colour: Sequence[float],
    views: Sequence[str],
    *,
    selected: bool = False,
    handles: bool = False,
) -> None:
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetColor(*colour)
        display.SetSelectedColor(*colour)
        display.SetActiveColor(*(0.5 + part / 2 for part in colour))
        display.SetHandlesInteractive(handles)
        # Only an ROI with a fill, however clear, takes clicks on its outline. On the selected
        # one they would be stolen from the handles and the calliper.
        display.SetFillVisibility(not selected)
        display.SetViewNodeIDs(list(views))
        display.SetVisibility(bool(views))  # An empty list would mean every view.


def place_roi(node: Any, cuboid: Cuboid, frame: Frame) -> None:
    with slicer.util.NodeModify(node):
        frame.adopt(node)
        node.GetObjectToNodeMatrix().Identity()
        node.SetCenter(*frame.to_local(cuboid.centre))
        node.SetSize(*cuboid.size)
    # The centre point would cover a small lesion.
    for point in range(node.GetNumberOfControlPoints()):
        node.SetNthControlPointVisibility(point, False)


def roi_cuboid(node: Any, frame: Frame) -> Cuboid | None:
    """The cuboid around the ROI, however it was turned or placed. None if it is flat."""
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * node.GetSize()
    matrix = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
    points = frame.to_case(
        corners @ matrix[:3, :3].T + matrix[:3, 3], node.GetParentTransformNode()
    )
    return Cuboid.around(points) if np.ptp(points, axis=0).min() >= 0.1 else None
