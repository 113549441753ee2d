"""Drawing the findings in the views, and only ever over the case's own scan."""

from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.followup.lesions import TrackedLesion

from ..logic.cases import Cases
from ..logic.follow_up import FollowUpSession
from ..logic.review import ReviewSession
from ..scene import views
from ..scene.boxes import Boxes
from ..scene.callipers import Callipers
from ..scene.captions import Captions, shows_patients
from ..scene.case import SceneCase
from ..scene.outlines import EditableOutlines
from ..scene.saved_outlines import drop_from_loaded_scenes
from ..scene.surfaces import BoxSurface, Overview
from ..words import unmarked_name
from .mouse_tools import MouseTools
from .navigation import Navigation, phase_names


class Overlay:
    """The boxes with their ids and outlines, the organ in 3D, and the callipers."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        follow_up: FollowUpSession,
        navigation: Navigation,
        tools: MouseTools,
    ) -> None:
        self._cases, self._review, self._follow_up = cases, review, follow_up
        self._navigation, self._tools = navigation, tools
        self.hidden = False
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
        self.callipers = Callipers(review.set_calliper)
        self.callipers.moved.connect(lambda: self._write_captions(cases.required()))
        cases.opened.connect(self._unhide)
        tools.started.connect(self._unhide)
        navigation.changed.connect(self.refresh)

    @property
    def reader_is_busy(self) -> bool:
        """Whether a box or calliper is being dragged or drawn, so that results must wait."""
        self.flush()
        return self.boxes.dragging or self.callipers.dragging or self._tools.is_drawing

    def flush(self) -> None:
        """Take the changes to ROIs and segments that are waiting."""
        self.outlines.flush()
        self.boxes.flush()

    def finish_edits(self) -> None:
        """The same, even in the middle of a drag, for a case that is about to close."""
        self.boxes.dragging = False
        self.flush()

    def toggle_hidden(self) -> None:
        self.hidden = not self.hidden
        self._navigation.changed.emit()

    def correct_outline(self) -> None:
        """Turn to Segment Editor. Each stroke there is an edit of the selected finding."""
        self._review.required()
        self.hidden = False
        self._navigation.changed.emit()
        self.outlines.editor.open()

    def refresh(self) -> None:
        """Draw the findings as they are now."""
        if (case := self._cases.current) is None:
            self._clear()
        elif all(volume.is_intact for volume in case.volumes):
            self._draw(case)

    def close(self) -> None:
        """Stop watching Segment Editor."""
        self.outlines.editor.close()

    def _unhide(self) -> None:
        self.hidden = False

    def _clear(self) -> None:
        """Not as the case closes: a note that is saved then would have it all drawn again."""
        self.boxes.clear()
        for shown in (self.outlines, self.places, self.callipers, self.captions, self.overview):
            shown.hide()

    def _draw(self, case: SceneCase) -> None:
        findings, current, frame = self._review.shown, self._review.current, case.frame
        slices = () if self.hidden else tuple(self._navigation.case_views)
        in_3d = views.views_in_3d() if slices else ()
        # Boxes would take the clicks that are meant for the tool in use.
        takes_mouse = not (
            self._navigation.calliper_shown or self._tools.is_active or self._navigation.is_away
        )
        measured = (
            current if self._navigation.calliper_shown and not self._navigation.is_away else None
        )
        self.boxes.show(findings, frame, current.id if current else None, slices, takes_mouse)
        self.outlines.show(
            findings, current, frame, case.leading(self._review.organ).node, (*slices, *in_3d)
        )
        self.overview.show(self._review.labels.organ_mask, findings, current, frame, in_3d)
        self.callipers.show(measured, frame, slices)
        self.places.show([its.place for its in self._lesions if not its.findings], frame, slices)
        self._write_captions(case)

    @property
    def _lesions(self) -> list[TrackedLesion]:
        return self._follow_up.lesions if self._follow_up.comparison else []

    def _write_captions(self, case: SceneCase) -> None:
        lesions, current = self._lesions, self._review.current
        unmarked = (lesion for lesion in lesions if not lesion.findings)
        boxes = [(unmarked_name(lesion), lesion.place) for lesion in unmarked]
        for finding in self._review.shown:
            name = self._follow_up.name_of(finding)
            text = self.callipers.caption(name) if finding is current else name
            boxes.append((text, finding.cuboid))
        patient = case.title if case.volumes[0].study.patient and shows_patients() else ""
        phases = phase_names(case)
        if len(phases) == 1 and not case.record(case.volumes[0]).phase:
            phases = {}
        titles = {
            view: (patient, phases.get(node, ""))
            for view, node in self._navigation.case_views.items()
        }
        self.captions.show([] if self.hidden else boxes, case.frame, titles)

    def _on_boxes_changed(self, reshaped: dict[str, Cuboid]) -> None:
        if case := self._cases.current:
            self._review.change_boxes(reshaped, case.unaligned(self._navigation.under_cursor()))
