"""A slice classifier's heat map, laid over the views that show its scan."""

from collections.abc import Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.packed_maps import HeatMap

from .frame import SceneFrame
from .nodes import new_volume
from .views import composite_nodes
from .volume import remove_scan

_OPACITY = 0.4
_CLEAR_BELOW = 0.15


class HeatLayer:
    """The heat map as a volume node, in the foreground of the slice views."""

    def __init__(self) -> None:
        self.node: Any = None
        self._placed: tuple[HeatMap, SceneFrame] | None = None
        # What each view had as its foreground, to give it back.
        self._covered: dict[Any, tuple[str | None, float]] = {}

    def show(self, heat: HeatMap, frame: SceneFrame, scans: Sequence[Any]) -> None:
        if self._placed != (heat, frame) or not slicer.mrmlScene.IsNodePresent(self.node):
            self.hide()
            self.node, self._placed = _heat_node(heat, frame), (heat, frame)
        ids = {scan.GetID() for scan in scans}
        for view in composite_nodes():
            if view.GetBackgroundVolumeID() not in ids:
                self._uncover(view)
            elif view not in self._covered:
                self._covered[view] = (view.GetForegroundVolumeID(), view.GetForegroundOpacity())
                view.SetForegroundVolumeID(self.node.GetID())
                view.SetForegroundOpacity(_OPACITY)

    def hide(self) -> None:
        for view in list(self._covered):
            self._uncover(view)
        node, self.node, self._placed = self.node, None, None
        if node is not None:
            remove_scan(node)

    def _uncover(self, view: Any) -> None:
        before = self._covered.pop(view, None)
        if before and view.GetForegroundVolumeID() == self.node.GetID():
            view.SetForegroundVolumeID(before[0])
            view.SetForegroundOpacity(before[1])


def _heat_node(heat: HeatMap, frame: SceneFrame) -> Any:
    node = new_volume(heat.unpack().moved([-part for part in frame.shift_mm]), _("Heat map"))
    frame.adopt(node)
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, 1)
    display.SetApplyThreshold(True)
    display.SetThreshold(_CLEAR_BELOW, 2)
    return node
