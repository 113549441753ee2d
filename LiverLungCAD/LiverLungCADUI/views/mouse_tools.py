"""The tools that take the reader's next clicks in a view: drawing, cutting and outlining."""

import numpy as np
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid, Point
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.measurements import Calliper
from LiverLungCADLib.core.outline import Plane

from ..jobs.assessing import Assessor, ClickKind
from ..logic.cases import Cases
from ..logic.review import ReviewSession
from ..scene import views
from ..scene.observers import Signal
from ..scene.tools import ClickTool, CutTool, DrawTool, LineTool
from ..scene.volume import SceneVolume
from .navigation import Navigation


class MouseTools:
    """At most one is active. `started` signals that one has taken the mouse."""

    def __init__(
        self, cases: Cases, review: ReviewSession, assessor: Assessor, navigation: Navigation
    ) -> None:
        self._cases, self._review = cases, review
        self._assessor, self._navigation = assessor, navigation
        self.draw_tool = DrawTool(self._on_placed)
        self.cut_tool = CutTool(self._on_placed)
        self._click_tool = ClickTool(self._on_placed)
        self.viable_tool = LineTool(self._on_viable_part)
        self._tools = (self.draw_tool, self.cut_tool, self.viable_tool, self._click_tool)
        self._click_kind: ClickKind = "lesion"
        self.started = Signal()
        cases.closing.connect(self._release)

    @property
    def is_active(self) -> bool:
        """Whether a tool has the mouse."""
        return any(tool.active for tool in self._tools)

    @property
    def is_drawing(self) -> bool:
        """Whether a box, a cut or a calliper is half made."""
        return self.draw_tool.active or self.cut_tool.active or self.viable_tool.active

    @property
    def clicking(self) -> ClickKind | None:
        """What the next click in a view will do, if the reader has asked for one."""
        return self._click_kind if self._click_tool.active else None

    def toggle_drawing(self) -> None:
        if self.draw_tool.active:
            self.stop()
        elif self._cases.current:
            self._start(self.draw_tool, _("Click two opposite corners of the lesion."))

    def toggle_cutting(self) -> None:
        if self.cut_tool.active:
            self.stop()
        else:
            hint = _("Click twice, for a line across {id} where it is to be cut.")
            self._start(self.cut_tool, hint.format(id=self._review.required().id))

    def toggle_viable_part(self) -> None:
        if self.viable_tool.active:
            self.stop()
        else:
            self._review.required()
            self._start(self.viable_tool, _("Click both ends of the part that still enhances."))

    def toggle_clicking(self, kind: ClickKind) -> None:
        """Have the next click outline a lesion, or add or remove a part of the selected one."""
        if self.clicking == kind:
            self.stop()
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

    def move_to_cursor(self) -> None:
        """Centre the selected box on the mouse."""
        case, cursor = self._cases.current, views.cursor_position()
        if case and cursor and self._navigation.case_views:
            centre = case.frame.to_case(cursor)[0].tolist()
            self._review.move_to(centre, case.unaligned(self._aimed_at()))

    def stop(self) -> None:
        """Give the mouse back, and take the tool's hint away."""
        if self.is_active:
            self._release()
            self._show_hint("")

    def _release(self) -> None:
        for tool in self._tools:
            tool.stop()

    def _start(self, tool: DrawTool | CutTool | LineTool | ClickTool, hint: str) -> None:
        self._release()
        if not self._navigation.scan_is_shown or not self._navigation.case_views:
            self._navigation.show_scan()
        self.started.emit()
        tool.start(self._cases.required().frame, tuple(self._navigation.case_views))
        self._show_hint(f"{hint} " + _("Right-click to give up."))

    def _show_hint(self, hint: str) -> None:
        """A tool has taken the mouse from the boxes or, without a hint, has given it back."""
        self._cases.tell(hint)
        self._navigation.changed.emit()

    def _on_placed(self, placed: Cuboid | Plane | Point | None) -> None:
        self._show_hint("")
        if placed is None or (case := self._cases.current) is None:
            return
        try:
            volume = self._aimed_at()
            if isinstance(placed, Cuboid):
                self._review.draw(placed, case.unaligned(volume))
            elif isinstance(placed, Plane):
                self._review.cut(placed)
            else:
                self._assessor.click(placed, self._click_kind, volume)
        except InputError as error:
            self._cases.tell(explain(error))

    def _on_viable_part(self, line: Calliper | None) -> None:
        self._show_hint("")
        if line is None or (finding := self._review.current) is None:
            return
        try:
            self._aimed_at()
            if not finding.cuboid.contains(np.mean(line, axis=0)):
                raise InputError(_("That line lies outside the selected lesion."))
            self._navigation.calliper_shown = True
            self._review.set_calliper(line, "viable")
        except InputError as error:
            self._cases.tell(explain(error))

    def _aimed_at(self) -> SceneVolume:
        """The phase under the mouse. A place in the prior's view would be wrong in this scan."""
        if (volume := self._navigation.under_cursor()) is None:
            raise InputError(_("Point at a slice of this study. Nothing was changed."))
        return volume
