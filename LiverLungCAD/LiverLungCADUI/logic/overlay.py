"""Keeping the views in step with the review, and only ever over the case's own scan."""

from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid, Point
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.outline import Plane
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.core.volume import Array
from LiverLungCADLib.followup.lesions import TrackedLesion

from ..scene import sequences, views
from ..scene.boxes import Boxes
from ..scene.callipers import Callipers
from ..scene.captions import Captions, shows_patients
from ..scene.case import SceneCase
from ..scene.layouts import PhaseLayout, layout_node
from ..scene.observers import Observers, timer
from ..scene.outlines import EditableOutlines
from ..scene.saved_outlines import drop_from_loaded_scenes
from ..scene.surfaces import BoxSurface, Overview
from ..scene.tools import ClickTool, CutTool, DrawTool
from ..scene.volume import SceneVolume
from ..words import phase_name
from .assessing import Assessor, ClickKind
from .cases import Cases
from .follow_up import FollowUpSession
from .review import ReviewSession


class Overlay:
    """The boxes with their ids and outlines, the organ, the callipers and the mouse tools."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        assessor: Assessor,
        follow_up: FollowUpSession,
    ) -> None:
        self._cases, self._review = cases, review
        self._assessor, self._follow_up = assessor, follow_up
        self.hidden = self.calliper_shown = False
        self.boxes = Boxes(
            lambda finding_id: review.select([finding_id], go_there=False), self._on_boxes_changed
        )
        self.outlines = EditableOutlines(
            _("Outlines"), review.set_outlines, lambda finding_id: review.select([finding_id])
        )
        drop_from_loaded_scenes()  # A module that is added to a running Slicer missed its start.
        self.places = BoxSurface(_("Where the prior's lesions should lie"), (1, 1, 1))
        self.captions = Captions()
        self.overview = Overview()
        self.draw_tool = DrawTool(self._on_placed)
        self.cut_tool = CutTool(self._on_placed)
        self._click_tool = ClickTool(self._on_placed)
        self._tools = (self.draw_tool, self.cut_tool, self._click_tool)
        self._is_away = False
        """Another module is shown, and the mouse is that one's."""
        self._click_kind: ClickKind = "lesion"
        self.callipers = Callipers(review.set_calliper)
        self.phase_layout = PhaseLayout()
        self._wants_phases = False
        """Side by side goes on from case to case, and after a visit to another module."""
        self._views: dict[str, Any] = {}
        """The ids of the slice views that show the case, each with its volume node."""
        self._reference: object = None
        self._phases_shown: object = None
        self._observers, self._browsers = Observers(), Observers()
        self._observers.add_for_node(slicer.mrmlScene.NodeAddedEvent, self._watch_view)
        for node in views.composite_nodes():
            self._watch_view(node)
        self._arranged = timer(0, self._on_layout_changed)
        if layout := layout_node():
            self._observers.add(layout, vtk.vtkCommand.ModifiedEvent, self._arranged.start)
        cases.opened.connect(self._on_opened)
        cases.closing.connect(self._on_closing)
        cases.changed.connect(self._refresh)
        review.moved_on.connect(self._centre)
        self.callipers.moved.connect(lambda: self._write_captions(cases.required()))

    @property
    def reader_is_busy(self) -> bool:
        """Whether a box or calliper is being dragged or drawn, so that results must wait."""
        self.flush()
        is_drawing = self.draw_tool.active or self.cut_tool.active
        return self.boxes.dragging or self.callipers.dragging or is_drawing

    @property
    def clicking(self) -> ClickKind | None:
        """What the next click in a view will do, if the reader has asked for one."""
        return self._click_kind if self._click_tool.active else None

    @property
    def scan_is_shown(self) -> bool:
        return views.is_on_screen(self._views)

    def flush(self) -> None:
        """Take the changes to ROIs and segments that are waiting."""
        self.outlines.flush()
        self.boxes.flush()

    def middle_of(self, finding: Finding) -> Array:
        """Where the views go for it: to its long axis while the callipers are shown."""
        line = finding.long_axis if self.calliper_shown else None
        return np.asarray(np.mean(line or [finding.cuboid.centre], axis=0))

    def show_scan(self) -> None:
        if case := self._cases.current:
            views.show_scan(self._leading(case), fit=not self._views)

    def show_results(self) -> None:
        """Go to the first proposal or, with none to judge, to the organ that was searched."""
        self._review.select_first_unreviewed()
        if (case := self._cases.current) and (mask := self._organ_mask):
            bounds = mask.unpack().bounds
            middle = case.frame.to_world(bounds.centre)[0]
            views.face_in_3d(middle, max(bounds.size))
            if not self._review.current:
                views.centre_on(middle)

    def show_whole_scan(self) -> None:
        """Zoom out again, and stay on these slices."""
        if case := self._cases.current:
            views.zoom_out(case.frame.to_world(case.field.centre)[0], case.field.axial_edge_mm)

    def toggle_hidden(self) -> None:
        self.hidden = not self.hidden
        self._cases.changed.emit()

    def toggle_calliper(self) -> None:
        self.calliper_shown = not self.calliper_shown
        self._centre()
        self._cases.changed.emit()

    def toggle_drawing(self) -> None:
        if self.draw_tool.active:
            self._stop_tools()
        elif self._cases.current:
            self._start(self.draw_tool, _("Click two opposite corners of the lesion."))

    def toggle_cutting(self) -> None:
        if self.cut_tool.active:
            self._stop_tools()
        else:
            hint = _("Click twice, for a line across {id} where it is to be cut.")
            self._start(self.cut_tool, hint.format(id=self._review.required().id))

    def toggle_clicking(self, kind: ClickKind) -> None:
        """Have the next click outline a lesion, or add or remove a part of the selected one."""
        if self.clicking == kind:
            self._stop_tools()
            return
        self._assessor.check(kind)
        self._click_kind = kind
        hints = {
            "lesion": _("Click on the lesion."),
            "add": _("Click on the part to add."),
            "remove": _("Click on the part to remove."),
        }
        self._start(self._click_tool, hints[kind])
        self._assessor.warm_up()

    def correct_outline(self) -> None:
        """Turn to Segment Editor. Each stroke there is an edit of the selected finding."""
        self._review.required()
        self.hidden = False
        self._cases.changed.emit()
        self.outlines.editor.open()

    def leave_phases(self) -> None:
        self._wants_phases = False
        self._hide_phases()

    def toggle_phases(self) -> None:
        self._wants_phases = not self.phase_layout.is_shown
        self._arrange()

    def toggle_slab(self) -> None:
        views.set_slab(not views.has_slab())
        self._cases.changed.emit()

    def suspend(self) -> None:
        """Give the mouse and the user's layout back, for another module or before Slicer quits."""
        if self._has_tool:
            self._stop_tools()
        self._hide_phases()
        self._is_away = True
        self._refresh()

    def resume(self) -> None:
        """Take the mouse again, and show the layout that the reader wants."""
        self._is_away = False
        self._arrange()

    def move_to_cursor(self) -> None:
        """Centre the selected box on the mouse."""
        case, cursor = self._cases.current, views.cursor_position()
        if case and cursor and self._views:
            centre = case.frame.to_case(cursor)[0].tolist()
            self._review.move_to(centre, case.unaligned(self._aimed_at(case)))

    def close(self) -> None:
        self.outlines.editor.close()
        self._observers.clear()
        self._arranged.stop()

    @property
    def _organ_mask(self) -> PackedMask | None:
        detection = self._review.labels.detection
        return detection.organ_mask if detection else None

    @property
    def _has_tool(self) -> bool:
        return any(tool.active for tool in self._tools)

    def _start(self, tool: DrawTool | CutTool | ClickTool, hint: str) -> None:
        for other in self._tools:
            other.stop()
        if not self.scan_is_shown or not self._views:
            self.show_scan()
        self.hidden = False
        tool.start(self._cases.required().frame, tuple(self._views))
        self._cases.tell(f"{hint} " + _("Right-click to give up."))

    def _stop_tools(self) -> None:
        for tool in self._tools:
            tool.stop()
        self._cases.tell("")

    def _leading(self, case: SceneCase) -> object:
        return case.leading(self._review.organ).node

    def _arrange(self) -> None:
        case = self._cases.current
        if self._wants_phases and not self._is_away and case and len(case.volumes) > 1:
            self._show_phases(case)
        elif case:
            self._hide_phases()
        self._cases.changed.emit()

    def _show_phases(self, case: SceneCase) -> None:
        """It does nothing if the views have these volumes in this order already."""
        wanted = (list(_phase_names(case)), self._leading(case))
        if self._phases_shown != wanted:
            self._phases_shown = wanted
            self.show_scan()
            self.phase_layout.show(*wanted)
            views.set_slab(views.has_slab())  # In the new views too.

    def _hide_phases(self) -> None:
        self._phases_shown = None
        self.phase_layout.hide()

    def _on_layout_changed(self) -> None:
        if not self.phase_layout.is_shown:
            self._wants_phases &= self._phases_shown is None  # Unless the user chose another.
            self._hide_phases()
        self._cases.changed.emit()

    def _on_opened(self) -> None:
        case = self._cases.required()
        self._reference = self._leading(case)
        self.hidden = self.calliper_shown = False
        self._wants_phases |= self.phase_layout.is_shown  # As a saved scene had it.
        views.show_scan(self._reference, fit=True)
        for browser in {*map(sequences.browser_of, case.nodes)} - {None}:
            self._browsers.add(browser, vtk.vtkCommand.ModifiedEvent, self._follow_sequence)
        self._arrange()
        self.show_results()

    def _on_closing(self) -> None:
        self.boxes.dragging = False
        self.flush()
        for tool in self._tools:
            tool.stop()
        self._browsers.clear()
        self._hide_phases()

    def _clear(self) -> None:
        """Not as the case closes: a note that is saved then would have it all drawn again."""
        self.boxes.clear()
        for shown in (self.outlines, self.places, self.callipers, self.captions, self.overview):
            shown.hide()

    def _follow_sequence(self) -> None:
        """A step through the sequence shows that phase."""
        for node in filter(sequences.is_selected, self._cases.required().nodes):
            if not self.phase_layout.is_shown:
                views.show_scan(node, fit=False)

    def _refresh(self) -> None:
        case = self._cases.current
        self._views = views.views_showing(case.nodes) if case else {}
        if case is None:
            self._clear()
            return
        if not all(volume.is_intact for volume in case.volumes):
            return
        case.align_phases()
        # Detection has told which phase is the portal, or the reader has turned to the lungs.
        if self._reference is not (leading := self._leading(case)):
            self._reference = leading
            if self._views:
                self.show_scan()
        if self._phases_shown and self.phase_layout.is_shown:
            self._show_phases(case)
        self._draw(case)

    def _draw(self, case: SceneCase) -> None:
        findings, current, frame = self._review.shown, self._review.current, case.frame
        slices = () if self.hidden else tuple(self._views)
        in_3d = views.views_in_3d() if slices else ()
        # Boxes would take the clicks that are meant for the tool in use.
        takes_mouse = not (self.calliper_shown or self._has_tool or self._is_away)
        measured = current if self.calliper_shown and not self._is_away else None
        self.boxes.show(findings, frame, current.id if current else None, slices, takes_mouse)
        self.outlines.show(findings, current, frame, self._leading(case), (*slices, *in_3d))
        self.overview.show(self._organ_mask, findings, current, frame, in_3d)
        self.callipers.show(measured, frame, slices)
        self.places.show([its.place for its in self._lesions if not its.findings], frame, slices)
        self._write_captions(case)

    @property
    def _lesions(self) -> list[TrackedLesion]:
        return self._follow_up.lesions if self._follow_up.comparison else []

    def _write_captions(self, case: SceneCase) -> None:
        lesions, current = self._lesions, self._review.current
        numbers = {f.id: f" #{lesion.name}" for lesion in lesions for f in lesion.findings}
        boxes = [(f"#{lesion.name}?", lesion.place) for lesion in lesions if not lesion.findings]
        for finding in self._review.shown:
            name = finding.id + numbers.get(finding.id, "")
            text = self.callipers.caption(name) if finding is current else name
            boxes.append((text, finding.cuboid))
        patient = case.title if case.volumes[0].study.patient and shows_patients() else ""
        phases = _phase_names(case)
        if len(phases) == 1 and not case.record(case.volumes[0]).phase:
            phases = {}
        titles = {view: (patient, phases.get(node, "")) for view, node in self._views.items()}
        self.captions.show([] if self.hidden else boxes, case.frame, titles)

    def _centre(self) -> None:
        case, finding = self._cases.current, self._review.current
        if finding:
            box, centre = finding.cuboid, self.middle_of(finding)
        elif lesion := self._follow_up.lesion:
            box, centre = lesion.place, np.array(lesion.place.centre)
        else:
            return
        assert case is not None
        if not views.is_on_screen(views.views_showing(case.nodes)):
            self.show_scan()
        # Room around the box, and for a small lesion enough of the organ to place it.
        views.centre_on(case.frame.to_world(centre)[0], 1.4 * max(box.size) + 70)

    def _watch_view(self, node: object) -> None:
        if isinstance(node, slicer.vtkMRMLSliceCompositeNode):
            self._observers.add(node, vtk.vtkCommand.ModifiedEvent, self._on_view_changed)

    def _on_view_changed(self) -> None:
        case = self._cases.current
        if case and views.views_showing(case.nodes) != self._views:
            self._cases.changed.emit()

    def _on_boxes_changed(self, reshaped: dict[str, Cuboid]) -> None:
        if case := self._cases.current:
            self._review.change_boxes(reshaped, case.unaligned(self._under_cursor(case)))

    def _on_placed(self, placed: Cuboid | Plane | Point | None) -> None:
        self._cases.tell("")
        if placed is None or (case := self._cases.current) is None:
            return
        try:
            volume = self._aimed_at(case)
            if isinstance(placed, Cuboid):
                self._review.draw(placed, case.unaligned(volume))
            elif isinstance(placed, Plane):
                self._review.cut(placed)
            else:
                self._assessor.click(placed, self._click_kind, volume)
        except InputError as error:
            self._cases.tell(explain(error))

    def _under_cursor(self, case: SceneCase) -> SceneVolume | None:
        view = views.view_under_cursor()
        shown = self._views.get(view.GetID()) if view else None
        return next((volume for volume in case.volumes if volume.node is shown), None)

    def _aimed_at(self, case: SceneCase) -> SceneVolume:
        """The phase under the mouse. A place in the prior's view would be wrong in this scan."""
        if (volume := self._under_cursor(case)) is None:
            raise InputError(_("Point at a slice of this study. Nothing was changed."))
        return volume


def _phase_names(case: SceneCase) -> dict[Any, str]:
    """Each volume node's phase, or its name if that is unknown, in the order of time."""
    records = {volume.node: case.record(volume) for volume in case.volumes}
    return {
        node: phase_name(record.phase, record.turn) if record.phase else node.GetName()
        for node, record in sorted(records.items(), key=lambda item: item[1].time_order)
    }
