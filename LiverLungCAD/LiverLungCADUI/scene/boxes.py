"""Showing findings as ROIs, and noticing what is done to those ROIs anywhere in Slicer."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import slicer
import vtk

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.labels.markups import STATUS_COLOURS

from .frame import SceneFrame
from .observers import Observers, remove_nodes, timer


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
    remove_nodes(node.GetDisplayNode(), node)


def style(
    node: Any,
    colour: Sequence[float],
    views: Sequence[str],
    *,
    selected: bool = False,
    handles: bool = False,
) -> None:
    """Colour a markup, and show it in the views with these ids alone."""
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


def place_roi(node: Any, cuboid: Cuboid, frame: SceneFrame) -> None:
    """Put an ROI node on a cuboid in the case's LPS millimetres."""
    with slicer.util.NodeModify(node):
        frame.adopt(node)
        node.GetObjectToNodeMatrix().Identity()
        node.SetCenter(*frame.to_local(cuboid.centre))
        node.SetSize(*cuboid.size)
    # The centre point would cover a small lesion.
    for point in range(node.GetNumberOfControlPoints()):
        node.SetNthControlPointVisibility(point, False)


def roi_cuboid(node: Any, frame: SceneFrame) -> Cuboid | None:
    """The cuboid around the ROI, however it was turned or placed. None if it is flat."""
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * node.GetSize()
    matrix = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
    points = frame.to_case(
        corners @ matrix[:3, :3].T + matrix[:3, 3], node.GetParentTransformNode()
    )
    return Cuboid.around(points) if np.ptp(points, axis=0).min() >= 0.1 else None


@dataclass
class _Box:
    node: Any
    observers: Observers = field(default_factory=Observers)
    placed: tuple[Cuboid, SceneFrame] | None = None
    styled: object = None
    touched: bool = False


class Boxes:
    """An ROI node for each finding that is shown."""

    def __init__(
        self,
        on_click: Callable[[str], None],
        on_edit: Callable[[dict[str, Cuboid], list[str]], None],
    ) -> None:
        """`on_edit` gets the cuboids that changed and the ids whose ROIs were deleted."""
        self._on_click, self._on_edit = on_click, on_edit
        self._boxes: dict[str, _Box] = {}
        self._showing = False
        self.dragging = False
        # A slider in the Markups module sends a stream of changes; they make one edit.
        self._settle = timer(300, self.flush)
        self._soon = timer(0, self.flush)
        self._scene = Observers()
        self._scene.add(slicer.mrmlScene, slicer.mrmlScene.NodeRemovedEvent, self._on_removal)

    def node(self, finding_id: str) -> Any:
        return self._boxes[finding_id].node

    def show(
        self,
        findings: Sequence[Finding],
        frame: SceneFrame,
        selected: str | None,
        views: Sequence[str],
        handles: bool,
    ) -> None:
        """Only what differs from the last call is touched, which keeps long lists quick."""
        self._showing = True
        try:
            self._remove(self._boxes.keys() - {finding.id for finding in findings})
            for finding in findings:
                box = self._boxes.get(finding.id) or self._add(finding.id)
                if box.touched or not slicer.mrmlScene.IsNodePresent(box.node):
                    continue
                if box.placed != (finding.cuboid, frame):
                    place_roi(box.node, finding.cuboid, frame)
                    box.placed = (finding.cuboid, frame)
                chosen = finding.id == selected
                look = (finding.status, tuple(views), chosen, chosen and handles)
                if box.styled != look:
                    style(
                        box.node,
                        STATUS_COLOURS[finding.status],
                        views,
                        selected=chosen,
                        handles=look[3],
                    )
                    box.styled = look
        finally:
            self._showing = False

    def flush(self) -> None:
        """Report the changes that are waiting, as one edit."""
        if self.dragging:
            return
        reshaped, deleted = {}, []
        for finding_id, box in self._boxes.items():
            if not slicer.mrmlScene.IsNodePresent(box.node):
                deleted.append(finding_id)
            elif box.touched and box.placed is not None:
                if cuboid := roi_cuboid(box.node, box.placed[1]):
                    reshaped[finding_id] = cuboid
        touched = [box for box in self._boxes.values() if box.touched]
        for box in touched:
            box.touched, box.placed = False, None
        self._remove(deleted)
        if touched or deleted:
            self._on_edit(reshaped, deleted)

    def clear(self) -> None:
        self.dragging = False
        self._remove(list(self._boxes))

    def close(self) -> None:
        self.clear()
        self._scene.clear()

    def _add(self, finding_id: str) -> _Box:
        box = self._boxes[finding_id] = _Box(new_markup("vtkMRMLMarkupsROINode", finding_id))
        node, display = box.node, box.node.GetDisplayNode()

        def touch() -> None:
            if not self._showing:
                box.touched = True
                self._settle.start()

        def drag(active: bool) -> None:
            self.dragging = active
            if not active:
                self._soon.start()

        box.observers.add(node, vtk.vtkCommand.ModifiedEvent, touch)
        box.observers.add(node, node.PointModifiedEvent, touch)
        box.observers.add(node, node.PointStartInteractionEvent, lambda: drag(True))
        box.observers.add(node, node.PointEndInteractionEvent, lambda: drag(False))
        box.observers.add(display, display.JumpToPointEvent, lambda: self._on_click(finding_id))
        return box

    def _remove(self, finding_ids: Collection[str]) -> None:
        for box in [self._boxes.pop(finding_id) for finding_id in finding_ids]:
            box.observers.clear()
            remove_markup(box.node)

    def _on_removal(self) -> None:
        if not self._showing and self._boxes:
            self._soon.start()
