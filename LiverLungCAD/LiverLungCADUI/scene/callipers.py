"""A finding's long and short axes in the slice views."""

from collections.abc import Callable, Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import as_point
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.measurements import Axis, Calliper, length_mm

from .frame import SceneFrame
from .nodes import colour_markup, is_present, new_markup, remove_node, show_in
from .observers import Observers, Signal, timer

_COLOUR, _VIABLE_COLOUR = (1.0, 0.55, 1.0), (1.0, 0.6, 0.2)


class _Line:
    """One axis: a hairline with a cross at each end."""

    def __init__(
        self, axis: Axis, on_drag: Callable[[Calliper, Axis], None] | None, moved: Signal
    ) -> None:
        self._axis, self._on_drag, self._moved = axis, on_drag, moved
        self.node: Any = None
        self.dragging = False
        self._shown: tuple[Calliper, SceneFrame, tuple[str, ...]] | None = None
        self._observers = Observers()
        self._soon = timer(0, self._report)

    @property
    def ends(self) -> Calliper | None:
        """As they are shown, also in the middle of a drag."""
        if self._shown is None:
            return None
        frame, ends = self._shown[1], slicer.util.arrayFromMarkupsControlPoints(self.node)
        start, end = frame.to_case(ends, frame.parent)
        return as_point(start), as_point(end)

    def show(self, calliper: Calliper, frame: SceneFrame, views: Sequence[str]) -> None:
        if not is_present(self.node):
            self.hide()
            self._add_node()
        if not self.dragging and self._shown != (calliper, frame, tuple(views)):
            frame.adopt(self.node)
            slicer.util.updateMarkupsControlPointsFromArray(self.node, frame.to_local(calliper))
            self.node.SetFixedNumberOfControlPoints(True)
            show_in(self.node, views)
            self._shown = (calliper, frame, tuple(views))

    def hide(self) -> None:
        self._observers.clear()
        remove_node(self.node)
        self.node, self._shown, self.dragging = None, None, False

    def _add_node(self) -> None:
        self.node = node = new_markup("vtkMRMLMarkupsLineNode", f"{self._axis} axis")
        node.SetLocked(not self._on_drag)
        colour_markup(node, _VIABLE_COLOUR if self._axis == "viable" else _COLOUR)
        with slicer.util.NodeModify(display := node.GetDisplayNode()):
            display.SetGlyphType(display.Cross2D)
            display.SetGlyphScale(2.2)
            display.SetLineThickness(0.08)
        self._observers.add(node, node.PointStartInteractionEvent, self._begin)
        self._observers.add(node, node.PointModifiedEvent, self._on_moved)
        self._observers.add(node, node.PointEndInteractionEvent, self._soon.start)

    def _begin(self) -> None:
        self.dragging = True

    def _on_moved(self) -> None:
        if self.dragging:
            self._moved.emit()

    def _report(self) -> None:
        self.dragging, ends = False, self.ends
        if self._shown and self._on_drag and ends and ends != self._shown[0]:
            self._shown = None  # The longer of the two may now be the other.
            self._on_drag(ends, self._axis)


class Callipers:
    """Both axes and the viable part. With `on_drag` their ends can be dragged: see `moved`."""

    def __init__(self, on_drag: Callable[[Calliper, Axis], None] | None = None) -> None:
        self.moved = Signal()
        self.long = _Line("long", on_drag, self.moved)
        self.short = _Line("short", on_drag, self.moved)
        self.viable = _Line("viable", on_drag, self.moved)
        self._lines = (self.long, self.short, self.viable)

    @property
    def dragging(self) -> bool:
        return any(line.dragging for line in self._lines)

    def caption(self, name: str) -> str:
        """A finding's name with the lengths that are shown. At their ends they would cover it."""
        lines = filter(None, [self.long.ends, self.short.ends])
        lengths = " x ".join(f"{length_mm(line):.1f}" for line in lines)
        text = _("{name}: {lengths} mm").format(name=name, lengths=lengths) if lengths else name
        if viable := self.viable.ends:
            text += _(", viable {mm:.1f} mm").format(mm=length_mm(viable))
        return str(text)

    def show(self, finding: Finding | None, frame: SceneFrame, views: Sequence[str]) -> None:
        axes = (
            (finding.long_axis, finding.short_axis, finding.viable_calliper)
            if finding
            else (None,) * 3
        )
        for line, axis in zip(self._lines, axes, strict=True):
            if axis:
                line.show(axis, frame, views)
            else:
                line.hide()

    def hide(self) -> None:
        for line in self._lines:
            line.hide()
