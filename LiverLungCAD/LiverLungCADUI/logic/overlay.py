"""Keeping the views in step with the review, and only ever over the case's own scan."""

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.measurements import Calliper
from LiverLungCADLib.organs import organ_named

from ..scene import views
from ..scene.boxes import Boxes
from ..scene.case import SceneCase
from ..scene.observers import Observers
from ..scene.tools import CalliperTool, DrawTool
from .cases import Cases
from .review import ReviewSession


class Overlay:
    """The boxes, the calliper and the drawing tool in the slice views."""

    def __init__(self, cases: Cases, review: ReviewSession) -> None:
        self._cases, self._review = cases, review
        self.hidden = self.calliper_shown = self._zoomed = False
        self.boxes = Boxes(
            lambda finding_id: review.select([finding_id], go_there=False), self._on_boxes_changed
        )
        self.draw_tool = DrawTool(self._on_drawn)
        self.calliper = CalliperTool(review.set_calliper)
        self.phase_layout = views.PhaseLayout()
        self._views: tuple[str, ...] = ()
        self._reference: object = None
        self._observers = Observers()
        self._observers.add_for_node(slicer.mrmlScene.NodeAddedEvent, self._watch_view)
        for node in views.composite_nodes():
            self._watch_view(node)
        cases.opened.connect(self._on_opened)
        cases.closing.connect(self._on_closing)
        cases.changed.connect(self._refresh)
        review.moved_on.connect(self._centre)

    @property
    def reader_is_busy(self) -> bool:
        """Whether a box or calliper is being dragged or drawn, so that results must wait."""
        self.boxes.flush()
        return self.boxes.dragging or self.calliper.dragging or self.draw_tool.active

    @property
    def scan_is_shown(self) -> bool:
        return bool(self._views)

    def show_scan(self) -> None:
        if case := self._cases.current:
            views.show_scan(self._leading(case), fit=not self.scan_is_shown)

    def show_results(self) -> None:
        """Go to the first proposal or, with none to judge, to the organ that was searched."""
        self._review.select_first_unreviewed()
        case, detection = self._cases.current, self._review.labels.detection
        if case and detection and detection.organ_mask and not self._review.current:
            middle = detection.organ_mask.unpack().bounds.centre
            views.centre_on(case.frame.to_world(middle)[0], zoom_in=False)

    def toggle_hidden(self) -> None:
        self.hidden = not self.hidden
        self._cases.changed.emit()

    def toggle_calliper(self) -> None:
        self.calliper_shown = not self.calliper_shown
        self._centre()
        self._cases.changed.emit()

    def toggle_drawing(self) -> None:
        if self.draw_tool.active:
            self.draw_tool.stop()
            self._cases.tell("")
        elif case := self._cases.current:
            self.show_scan()
            self.hidden = False
            self.draw_tool.start(case.frame, self._views)
            self._cases.tell(_("Click two opposite corners of the lesion. Right-click to give up."))

    def toggle_phases(self) -> None:
        if self.phase_layout.is_shown:
            self.phase_layout.hide()
        else:
            self._show_phases()
        self._cases.changed.emit()

    def set_window(self, window_hu: tuple[int, int]) -> None:
        if case := self._cases.current:
            views.set_window(case.nodes, window_hu)

    def move_to_cursor(self) -> None:
        """Centre the selected box on the mouse."""
        case, cursor = self._cases.current, views.cursor_position()
        if case and cursor and self.scan_is_shown:
            centre = case.frame.to_case(cursor)[0].tolist()
            self._review.move_to(centre, _unaligned_phase_under_cursor(case))

    def close(self) -> None:
        self.boxes.close()
        self._observers.clear()

    def _leading(self, case: SceneCase) -> object:
        return case.leading(self._review.organ).node

    def _show_phases(self) -> None:
        case = self._cases.current
        if case and len(case.volumes) > 1:
            self.show_scan()
            in_time = sorted(case.volumes, key=lambda v: case.record(v).time_order)
            self.phase_layout.show([volume.node for volume in in_time], self._leading(case))

    def _on_opened(self) -> None:
        if case := self._cases.current:
            self._reference = self._leading(case)
            self.hidden = self.calliper_shown = self._zoomed = False
            self.set_window(organ_named(self._review.organ).window_hu)
            views.show_scan(self._reference, fit=True)
            self.show_results()

    def _on_closing(self) -> None:
        self.boxes.dragging = False
        self.boxes.flush()
        self.draw_tool.stop()
        self.phase_layout.hide()
        self.boxes.clear()
        self.calliper.hide()

    def _refresh(self) -> None:
        case, current = self._cases.current, self._review.current
        self._views = views.views_showing(case.nodes) if case else ()
        if case is None or not all(volume.is_intact for volume in case.volumes):
            return
        case.align_phases()
        # Detection has told which phase is the portal, or the reader has turned to the lungs.
        if self._reference is not (leading := self._leading(case)):
            self._reference = leading
            if self.scan_is_shown:
                self.show_scan()
            if self.phase_layout.is_shown:
                self._show_phases()
        shown_in = () if self.hidden else self._views
        # Handles would take the clicks that are meant for the tool in use.
        handles = not (self.calliper_shown or self.draw_tool.active)
        selected = current.id if current else None
        self.boxes.show(self._review.shown, case.frame, selected, shown_in, handles)
        if line := self._long_axis():
            self.calliper.show(line, case.frame, shown_in)
        else:
            self.calliper.hide()

    def _long_axis(self) -> Calliper | None:
        finding = self._review.current
        if finding is None or not self.calliper_shown:
            return None
        sizes = finding.measurements
        return finding.calliper or (sizes.long_axis if sizes else None)

    def _centre(self) -> None:
        case, finding = self._cases.current, self._review.current
        if case and finding:
            if not views.views_showing(case.nodes):
                self.show_scan()
            line = self._long_axis()
            centre = np.mean(line, axis=0) if line else finding.cuboid.centre
            # Only the first time: after that the zoom is the reader's.
            views.centre_on(case.frame.to_world(centre)[0], zoom_in=not self._zoomed)
            self._zoomed = True

    def _watch_view(self, node: object) -> None:
        if isinstance(node, slicer.vtkMRMLSliceCompositeNode):
            self._observers.add(node, vtk.vtkCommand.ModifiedEvent, self._on_view_changed)

    def _on_view_changed(self) -> None:
        case = self._cases.current
        if case and views.views_showing(case.nodes) != self._views:
            self._cases.changed.emit()

    def _on_boxes_changed(self, reshaped: dict[str, Cuboid], deleted: list[str]) -> None:
        case = self._cases.current
        # Deleting a whole patient in the Data module takes our ROIs along; that is no verdict.
        if case and all(volume.is_intact for volume in case.volumes):
            self._review.change_boxes(reshaped, deleted, _unaligned_phase_under_cursor(case))

    def _on_drawn(self, cuboid: Cuboid | None) -> None:
        self._cases.tell("")
        if cuboid is not None and (case := self._cases.current):
            self._review.draw(cuboid, _unaligned_phase_under_cursor(case))


def _unaligned_phase_under_cursor(case: SceneCase) -> str:
    """Its short identity, so that a box which is placed on it can follow its alignment."""
    shown = views.volume_under_cursor()
    records = (case.record(volume) for volume in case.volumes if volume.node.GetID() == shown)
    return next((record.identity.short for record in records if record.awaits_alignment), "")
