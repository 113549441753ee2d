"""The mouse tools: drawing a box, clicking on a lesion, measuring it, and cutting it in two."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import slicer

from LiverLungCADLib.core.cuboid import Cuboid, Point, as_point
from LiverLungCADLib.core.measurements import Calliper
from LiverLungCADLib.core.outline import Plane
from LiverLungCADLib.reporting.markups import STATUS_COLOURS

from .boxes import roi_cuboid
from .frame import SceneFrame
from .nodes import (
    colour_markup,
    markup_to_place,
    new_markup,
    remove_node,
    set_markup_to_place,
    show_in,
)
from .observers import Observers, timer
from .views import points_in_plane, view_under_cursor

Placed = TypeVar("Placed")


class _PlaceTool(Generic[Placed]):
    """Slicer's own placing of a markup. `on_done` gets None if it was given up."""

    _MARKUP: str

    def __init__(self, on_done: Callable[[Placed | None], None]) -> None:
        self._on_done = on_done
        self._placing: tuple[Any, SceneFrame] | None = None
        self._users_markup = markup_to_place()
        self._observers = Observers()
        self._soon = timer(0, self._check)

    @property
    def active(self) -> bool:
        return self._placing is not None

    def start(self, frame: SceneFrame, views: Sequence[str]) -> None:
        node = new_markup(self._MARKUP, "new finding")
        colour_markup(node, STATUS_COLOURS["drawn"])
        show_in(node, views)
        self._placing, self._users_markup = (node, frame), markup_to_place()
        set_markup_to_place(node.GetClassName(), node.GetID())
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        interaction.SwitchToSinglePlaceMode()
        self._observers.add(interaction, interaction.InteractionModeChangedEvent, self._soon.start)

    def stop(self) -> None:
        if self._placing is not None:
            (node, _frame), self._placing = self._placing, None
            self._observers.clear()
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
            set_markup_to_place(*self._users_markup)
            remove_node(node)

    def _read(self, node: Any, frame: SceneFrame) -> Placed | None:
        raise NotImplementedError

    def _check(self) -> None:
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        if self._placing and interaction.GetCurrentInteractionMode() != interaction.Place:
            placed = self._read(*self._placing)
            self.stop()
            self._on_done(placed)


class DrawTool(_PlaceTool[Cuboid]):
    """Two opposite corners of a box."""

    _MARKUP = "vtkMRMLMarkupsROINode"

    def _read(self, node: Any, frame: SceneFrame) -> Cuboid | None:
        return roi_cuboid(node, frame, None) if node.GetControlPointPlacementComplete() else None


class ClickTool(_PlaceTool[Point]):
    """One point."""

    _MARKUP = "vtkMRMLMarkupsFiducialNode"

    def _read(self, node: Any, frame: SceneFrame) -> Point | None:
        if not node.GetNumberOfDefinedControlPoints():
            return None
        return as_point(frame.to_case(node.GetNthControlPointPositionWorld(0)))


class LineTool(_PlaceTool[Calliper]):
    """The two ends of a calliper."""

    _MARKUP = "vtkMRMLMarkupsLineNode"

    def _read(self, node: Any, frame: SceneFrame) -> Calliper | None:
        if not node.GetControlPointPlacementComplete():
            return None
        start, end = frame.to_case(slicer.util.arrayFromMarkupsControlPoints(node, world=True))
        return as_point(start), as_point(end)


class CutTool(_PlaceTool[Plane]):
    """A line across a slice. It stands for the plane that runs through it, away from the reader."""

    _MARKUP = "vtkMRMLMarkupsLineNode"

    def _read(self, node: Any, frame: SceneFrame) -> Plane | None:
        if not (node.GetControlPointPlacementComplete() and (view := view_under_cursor())):
            return None
        start, end = frame.to_case(slicer.util.arrayFromMarkupsControlPoints(node, world=True))
        middle, across, up = frame.to_case(points_in_plane(view))
        normal = np.cross(end - start, np.cross(across - middle, up - middle))
        return Plane(as_point(start), as_point(normal))
