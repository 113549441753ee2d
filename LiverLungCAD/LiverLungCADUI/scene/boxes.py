"""Showing findings as ROIs, and noticing when those are clicked or changed."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding, Status
from LiverLungCADLib.reporting.markups import STATUS_COLOURS

from .frame import SceneFrame
from .nodes import colour_markup, is_present, new_markup, remove_node, show_in
from .observers import Observers, timer
from .surfaces import PlainBoxes

MOST_ROIS = 25
"""An ROI costs megabytes and slows each view, so in a longer list the rest are plain boxes."""
_SMALL_MM = 20


@dataclass(frozen=True)
class _Style:
    """How an ROI looks, and what it does with the mouse."""

    status: Status
    views: tuple[str, ...]
    has_handles: bool
    takes_clicks: bool
    is_large: bool
    is_outlined: bool

    @classmethod
    def of(cls, finding: Finding, views: tuple[str, ...], selected: bool, mouse: bool) -> Self:
        looks = (min(finding.cuboid.size) >= _SMALL_MM, finding.outline is not None)
        # On the selected one, clicks would be stolen from the handles and the callipers.
        return cls(finding.status, views, mouse and selected, mouse and not selected, *looks)

    def apply(self, node: Any) -> None:
        with slicer.util.NodeModify(display := node.GetDisplayNode()):
            colour_markup(node, STATUS_COLOURS[self.status])
            show_in(node, self.views)
            display.SetHandlesInteractive(self.has_handles)
            # Once there is an outline, that is what the reader judges.
            display.SetOutlineOpacity(0.3 if self.is_outlined else 1)
            display.SetInteractionHandleScale(1 if self.is_outlined else 1.5)
            # Handles in the corners or the middle would cover a small lesion.
            has_all = self.is_large and not self.is_outlined
            display.SetScaleHandleComponentVisibility(True, True, True, has_all)
            display.SetTranslationHandleComponentVisibility(False, False, False, has_all)
            # Only an ROI with a fill, however clear, takes clicks on its outline.
            display.SetFillVisibility(self.takes_clicks)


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


def roi_cuboid(node: Any, frame: SceneFrame, under: Any) -> Cuboid | None:
    """The cuboid around an ROI that was placed under this transform. None if it is flat."""
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * node.GetSize()
    matrix = slicer.util.arrayFromVTKMatrix(node.GetObjectToNodeMatrix())
    points = frame.to_case(corners @ matrix[:3, :3].T + matrix[:3, 3], under)
    return Cuboid.around(points) if np.ptp(points, axis=0).min() >= 0.1 else None


@dataclass
class _Box:
    node: Any
    observers: Observers = field(default_factory=Observers)
    placed: tuple[Cuboid, SceneFrame] | None = None
    style: _Style | None = None
    touched: bool = False


class Boxes:
    """An ROI node for the selected finding and the first others, and a plain box for the rest."""

    def __init__(
        self,
        on_click: Callable[[str], None],
        on_edit: Callable[[dict[str, Cuboid]], None],
    ) -> None:
        """`on_edit` gets the cuboids that changed, by their findings' ids."""
        self._on_click, self._on_edit = on_click, on_edit
        self._boxes: dict[str, _Box] = {}
        self._plain = PlainBoxes(_("More findings"))
        self._showing = False
        self.dragging = False
        # A script sets the centre and the size in turn; they make one edit.
        self._settle = timer(300, self.flush)
        self._soon = timer(0, self.flush)

    def node(self, finding_id: str) -> Any:
        return self._boxes[finding_id].node

    def show(
        self,
        findings: Sequence[Finding],
        frame: SceneFrame,
        selected: str | None,
        views: Sequence[str],
        takes_mouse: bool,
    ) -> None:
        """Only what differs from the last call is touched, which keeps long lists quick."""
        as_rois = [*findings[:MOST_ROIS], *(f for f in findings[MOST_ROIS:] if f.id == selected)]
        rest = [finding for finding in findings[MOST_ROIS:] if finding.id != selected]
        self._showing = True
        try:
            self._keep_only([finding.id for finding in as_rois])
            for finding in as_rois:
                style = _Style.of(finding, tuple(views), finding.id == selected, takes_mouse)
                self._show_roi(finding, frame, style)
            self._plain.show(rest, frame, views)
        finally:
            self._showing = False

    def flush(self) -> None:
        """Report the changes that are waiting, as one edit."""
        if self.dragging:
            return
        touched = {finding_id: box for finding_id, box in self._boxes.items() if box.touched}
        reshaped = {}
        for finding_id, box in touched.items():
            if box.placed and is_present(box.node):
                frame = box.placed[1]
                # Not the ROI's parent, which it loses when the scan's transform is deleted.
                if cuboid := roi_cuboid(box.node, frame, frame.parent):
                    reshaped[finding_id] = cuboid
            box.touched, box.placed = False, None
        if touched:
            self._on_edit(reshaped)

    def clear(self) -> None:
        self.dragging = False
        self._remove(list(self._boxes))
        self._plain.hide()

    def _keep_only(self, ids: Sequence[str]) -> None:
        """An ROI that is no longer needed goes to a finding that has none, which is far quicker."""
        self._remove([old for old, box in self._boxes.items() if not is_present(box.node)])
        spare = [old for old, box in self._boxes.items() if old not in ids and not box.touched]
        for old, new in zip(spare, [new for new in ids if new not in self._boxes], strict=False):
            self._boxes[new] = self._boxes.pop(old)
            self._boxes[new].node.SetName(new)
        self._remove(self._boxes.keys() - set(ids))

    def _show_roi(self, finding: Finding, frame: SceneFrame, style: _Style) -> None:
        box = self._boxes.get(finding.id) or self._add(finding.id)
        if box.touched:
            return
        if box.placed != (finding.cuboid, frame):
            place_roi(box.node, finding.cuboid, frame)
            box.placed = (finding.cuboid, frame)
        if box.style != style:
            style.apply(box.node)
            box.style = style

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

        def click() -> None:
            self._on_click(next(its for its, other in self._boxes.items() if other is box))

        box.observers.add(node, vtk.vtkCommand.ModifiedEvent, touch)
        box.observers.add(node, node.PointModifiedEvent, touch)
        box.observers.add(node, node.PointStartInteractionEvent, lambda: drag(True))
        box.observers.add(node, node.PointEndInteractionEvent, lambda: drag(False))
        box.observers.add(display, display.JumpToPointEvent, click)
        return box

    def _remove(self, finding_ids: Collection[str]) -> None:
        for box in [self._boxes.pop(finding_id) for finding_id in finding_ids]:
            box.observers.clear()
            remove_node(box.node)
