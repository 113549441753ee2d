"""The prior beside the open case, on the same lesion. It is only shown, and takes no edits."""

from typing import Any

import numpy as np
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.packed_maps import PackedWarp
from LiverLungCADLib.core.volume import Array, Volume
from LiverLungCADLib.followup.matching import from_prior, to_prior
from LiverLungCADLib.organs import organ_named

from ..logic.cases import Cases
from ..logic.follow_up import FollowUpSession
from ..logic.review import ReviewSession
from ..scene import views
from ..scene.callipers import Callipers
from ..scene.captions import Captions
from ..scene.case import SceneCase
from ..scene.frame import SceneFrame
from ..scene.layouts import PriorLayout
from ..scene.linked_views import LinkedViews
from ..scene.nodes import is_present, new_volume
from ..scene.observers import Observers
from ..scene.outlines import Outlines
from ..scene.surfaces import PlainBoxes
from ..scene.volume import remove_scan
from ..words import phase_name
from .navigation import Navigation
from .overlay import Overlay

_OWN_FRAME = SceneFrame(None, (0, 0, 0))


class PriorView:
    """Each study stays in its own millimetres, so no lesion is warped."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        follow_up: FollowUpSession,
        navigation: Navigation,
        overlay: Overlay,
    ) -> None:
        self._cases, self._review, self._follow_up = cases, review, follow_up
        self._navigation, self._overlay, self.layout = navigation, overlay, PriorLayout()
        self.node: Any = None
        """The prior's volume node, while it is shown."""
        self._scan: Volume | None = None
        self._was_shown = False
        self._linked: object = None
        self._views, self._window = LinkedViews(), Observers()
        self._boxes, self._outlines = PlainBoxes(_("Prior")), Outlines(_("Prior outlines"))
        self._captions, self.callipers = Captions(), Callipers()
        navigation.changed.connect(self._refresh)
        cases.closing.connect(self.hide)

    @property
    def is_shown(self) -> bool:
        return self.layout.is_shown

    def show(self) -> None:
        """Raises InputError without a prior, or if its scan cannot be read."""
        self._follow_up.prior_scan()
        self._navigation.leave_phases()
        self.layout.show()
        self._navigation.changed.emit()
        self._review.moved_on.emit()

    def hide(self) -> None:
        self.layout.hide()
        self._clear()

    def toggle(self) -> None:
        self.hide() if self.is_shown else self.show()

    def suspend(self) -> None:
        """Give the user's layout back, for another module or before Slicer quits."""
        self._was_shown = self.is_shown
        self.hide()

    def resume(self) -> None:
        if self._was_shown and self._follow_up.comparison:
            self.layout.show()
        self._was_shown = False

    def _clear(self) -> None:
        self._views.unlink()
        self._window.clear()
        for part in (self._boxes, self._outlines, self._captions, self.callipers):
            part.hide()
        node, self.node, self._scan, self._linked = self.node, None, None, None
        if node is not None:
            self.layout.release_views()
            remove_scan(node)

    def _refresh(self) -> None:
        """It follows the layout, which the user or a saved scene may have chosen."""
        case, comparison = self._cases.current, self._follow_up.comparison
        if not (case and self.is_shown):
            self._clear()
        elif comparison is None:
            self.hide()
        elif all(volume.is_intact for volume in case.volumes):
            try:
                scan = self._follow_up.prior_scan()
            except (InputError, OSError) as error:
                self.hide()
                self._cases.tell(explain(error))
                return
            if scan is not self._scan or not is_present(self.node):
                self._load(case, scan)
            self._draw(case.frame, comparison.warp)

    def _load(self, case: SceneCase, scan: Volume) -> None:
        comparison, organ = self._follow_up.comparison, self._review.organ
        assert comparison is not None
        self._clear()
        self.node, self._scan = new_volume(scan, _("Prior")), scan
        registered = (v for v in case.volumes if case.record(v).phase == comparison.phase)
        ours = next(registered if organ_named(organ).multiphase else iter(()), case.leading(organ))

        def follow_window() -> None:
            views.copy_window(ours.node, self.node)

        follow_window()
        self._window.add(ours.node.GetDisplayNode(), vtk.vtkCommand.ModifiedEvent, follow_window)
        self.layout.fill(self.node)
        views.set_slab(views.has_slab())
        views.show_scan(ours.node, fit=False)

    def _label(self) -> str:
        prior, comparison = self._follow_up.prior, self._follow_up.comparison
        assert prior is not None and comparison is not None
        phase = comparison.prior.phase
        parts = (_("prior"), prior.location.study_date, phase and phase_name(phase))
        return ", ".join(filter(None, parts))

    def _draw(self, frame: SceneFrame, warp: PackedWarp) -> None:
        prior, lesion = self._follow_up.prior, self._follow_up.lesion
        assert prior is not None
        stored = {finding.id: finding for finding in prior.labels.of(self._review.organ).reported()}
        marked = [
            (its, stored[earlier.finding_id])
            for its in self._follow_up.lesions
            for earlier in its.prior_findings
            if earlier.finding_id in stored
        ]
        findings = [finding for _its, finding in marked]
        chosen = next((finding for its, finding in marked if its is lesion), None)
        ids = () if self._overlay.hidden else self.layout.view_ids
        self._outlines.show(findings, chosen, _OWN_FRAME, self.node, ids)
        self._boxes.show([f for f in findings if not self._outlines.shows(f)], _OWN_FRAME, ids)
        self.callipers.show(chosen if self._navigation.calliper_shown else None, _OWN_FRAME, ids)
        names = [
            (self.callipers.caption(f"#{its.name}") if f is chosen else f"#{its.name}", f.cuboid)
            for its, f in marked
            if ids
        ]
        titles = dict.fromkeys(self.layout.view_ids, (self._label(),))
        self._captions.show(names, _OWN_FRAME, titles)
        self._link(frame, warp, chosen)

    def _link(self, frame: SceneFrame, warp: PackedWarp, chosen: Finding | None) -> None:
        """The registration may miss by millimetres, so the selected lesion's two places meet."""
        offset, current = np.zeros(3), self._review.current
        if chosen and current:
            here, there = map(self._navigation.middle_of, (current, chosen))
            offset = there - to_prior(warp, here)

        def there_from(ras: Array) -> Array:
            return _OWN_FRAME.to_local(to_prior(warp, frame.to_case(ras)[0]) + offset)

        def back_from(ras: Array) -> Array:
            here = from_prior(warp, _OWN_FRAME.to_case(ras)[0] - offset)
            return np.asarray(frame.to_world(here)[0])

        if self._linked != (linked := (frame, warp, offset.tolist())):
            self._linked = linked
            self._views.link(self.layout.pairs, there_from, back_from)
