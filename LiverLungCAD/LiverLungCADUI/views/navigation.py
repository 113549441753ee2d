"""Which scans the views show, how they are laid out, and where they look."""

from typing import Any

import numpy as np
import slicer
import vtk

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.volume import Array

from ..logic.cases import Cases
from ..logic.follow_up import FollowUpSession
from ..logic.review import ReviewSession
from ..scene import sequences, views
from ..scene.case import SceneCase
from ..scene.layouts import PhaseLayout, layout_node
from ..scene.observers import Observers, Signal, timer
from ..scene.volume import SceneVolume
from ..words import phase_name


class Navigation:
    """Puts the open case into the views, alone or with its phases side by side."""

    def __init__(self, cases: Cases, review: ReviewSession, follow_up: FollowUpSession) -> None:
        self._cases, self._review, self._follow_up = cases, review, follow_up
        self.case_views: dict[str, Any] = {}
        """The ids of the slice views that show the case, each with its volume node."""
        self.changed = Signal()
        """The views, the mouse or the case have changed: for all that is drawn in the views."""
        self.calliper_shown = False
        self.is_away = False
        """Another module is shown, and the layout and the mouse are that one's."""
        self.phase_layout = PhaseLayout()
        self._wants_phases = False
        """Side by side goes on from case to case, and after a visit to another module."""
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
        cases.changed.connect(self.changed.emit)
        self.changed.connect(self._follow_case)
        review.moved_on.connect(self._centre)

    @property
    def scan_is_shown(self) -> bool:
        return views.is_on_screen(self.case_views)

    def middle_of(self, finding: Finding) -> Array:
        """Where the views go for it: to its long axis while the callipers are shown."""
        line = finding.long_axis if self.calliper_shown else None
        return np.asarray(np.mean(line or [finding.cuboid.centre], axis=0))

    def show_scan(self) -> None:
        if case := self._cases.current:
            views.show_scan(self._leading(case), fit=not self.case_views)

    def show_results(self) -> None:
        """Go to the first proposal or, with none to judge, to the organ that was searched."""
        self._review.select_first_unreviewed()
        if (case := self._cases.current) and (mask := self._review.labels.organ_mask):
            bounds = mask.unpack().bounds
            middle = case.frame.to_world(bounds.centre)[0]
            views.face_in_3d(middle, max(bounds.size))
            if not self._review.current:
                views.centre_on(middle)

    def show_whole_scan(self) -> None:
        """Zoom out again, and stay on these slices."""
        if case := self._cases.current:
            views.zoom_out(case.frame.to_world(case.field.centre)[0], case.field.axial_edge_mm)

    def toggle_calliper(self) -> None:
        self.calliper_shown = not self.calliper_shown
        self._centre()
        self.changed.emit()

    def leave_phases(self) -> None:
        self._wants_phases = False
        self._hide_phases()

    def toggle_phases(self) -> None:
        self._wants_phases = not self.phase_layout.is_shown
        self._arrange()

    def toggle_slab(self) -> None:
        views.set_slab(not views.has_slab())
        self.changed.emit()

    def suspend(self) -> None:
        """Give the user's layout back, for another module or before Slicer quits."""
        self._hide_phases()
        self.is_away = True
        self._follow_case()

    def resume(self) -> None:
        """Show the layout that the reader wants again."""
        self.is_away = False
        self._arrange()

    def under_cursor(self) -> SceneVolume | None:
        """The case's volume in the view under the mouse."""
        view = views.view_under_cursor()
        shown = self.case_views.get(view.GetID()) if view else None
        return next((v for v in self._cases.required().volumes if v.node is shown), None)

    def close(self) -> None:
        """Stop watching the scene."""
        self._observers.clear()
        self._arranged.stop()

    def _leading(self, case: SceneCase) -> object:
        return case.leading(self._review.organ).node

    def _arrange(self) -> None:
        case = self._cases.current
        if self._wants_phases and not self.is_away and case and len(case.volumes) > 1:
            self._show_phases(case)
        elif case:
            self._hide_phases()
        self.changed.emit()

    def _show_phases(self, case: SceneCase) -> None:
        """It does nothing if the views have these volumes in this order already."""
        wanted = (list(phase_names(case)), self._leading(case))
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
        self.changed.emit()

    def _on_opened(self) -> None:
        case = self._cases.required()
        self._reference = self._leading(case)
        self.calliper_shown = False
        self._wants_phases |= self.phase_layout.is_shown  # As a saved scene had it.
        views.show_scan(self._reference, fit=True)
        for browser in {*map(sequences.browser_of, case.nodes)} - {None}:
            self._browsers.add(browser, vtk.vtkCommand.ModifiedEvent, self._follow_sequence)
        self._arrange()
        self.show_results()

    def _on_closing(self) -> None:
        self._browsers.clear()
        self._hide_phases()

    def _follow_sequence(self) -> None:
        """A step through the sequence shows that phase."""
        for node in filter(sequences.is_selected, self._cases.required().nodes):
            if not self.phase_layout.is_shown:
                views.show_scan(node, fit=False)

    def _follow_case(self) -> None:
        case = self._cases.current
        self.case_views = views.views_showing(case.nodes) if case else {}
        if case is None or not all(volume.is_intact for volume in case.volumes):
            return
        case.align_phases()
        # Detection has told which phase is the portal, or the reader has turned to the lungs.
        if self._reference is not (leading := self._leading(case)):
            self._reference = leading
            if self.case_views:
                self.show_scan()
        if self._phases_shown and self.phase_layout.is_shown:
            self._show_phases(case)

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
        if case and views.views_showing(case.nodes) != self.case_views:
            self.changed.emit()


def phase_names(case: SceneCase) -> dict[Any, str]:
    """Each volume node's phase, or its name if that is unknown, in the order of time."""
    records = {volume.node: case.record(volume) for volume in case.volumes}
    return {
        node: phase_name(record.phase, record.turn) if record.phase else node.GetName()
        for node, record in sorted(records.items(), key=lambda item: item[1].time_order)
    }
