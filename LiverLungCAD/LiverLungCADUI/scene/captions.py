"""Text in the slice views: each box's id, and in a corner what the view shows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Array

from .frame import SceneFrame, corners_of
from .layouts import slice_widget
from .observers import Observers

_MOST_IDS = 12
"""In one view, those nearest to its middle. More would cover the scan."""
_FONT_SIZE, _GAP = 13, 3


class Captions:
    """The texts of some slice views, which follow each view's slice and zoom.

    An ROI's own label would lie on the lesion, and only in its middle slice.
    """

    def __init__(self) -> None:
        self._pages: dict[str, _Page] = {}
        self._observers = Observers()
        self._texts: list[str] = []
        self._corners = np.empty((0, 8, 3))
        self._titles: Mapping[str, Sequence[str]] = {}

    def show(
        self,
        boxes: Sequence[tuple[str, Cuboid]],
        frame: SceneFrame,
        titles: Mapping[str, Sequence[str]],
    ) -> None:
        """Write each box's text beside it.

        `titles` holds the ids of the slice nodes to write in, each with the lines for its corner.
        """
        self._texts, self._titles = [text for text, _cuboid in boxes], titles
        corners = corners_of([cuboid for _text, cuboid in boxes])
        self._corners = frame.to_world(corners.reshape(-1, 3)).reshape(-1, 8, 3)
        views = [view for view in map(slicer.mrmlScene.GetNodeByID, titles) if _widget_of(view)]
        if [page.view for page in self._pages.values()] != views:
            self.hide()
            self._pages = {view.GetID(): _Page(view) for view in views}
            for view in views:
                self._observers.add(view, vtk.vtkCommand.ModifiedEvent, partial(self._write, view))
        for view in views:
            self._write(view)

    def hide(self) -> None:
        self._observers.clear()
        pages, self._pages = self._pages, {}
        for page in pages.values():
            page.write("", [])

    def _write(self, view: Any) -> None:
        to_pixels = vtk.vtkMatrix4x4()
        vtk.vtkMatrix4x4.Invert(view.GetXYToRAS(), to_pixels)
        matrix = slicer.util.arrayFromVTKMatrix(to_pixels)
        pixels = self._corners @ matrix[:3, :3].T + matrix[:3, 3]
        low, high, size = pixels.min(axis=1), pixels.max(axis=1), view.GetDimensions()[:2]
        in_view = np.flatnonzero((low <= (*size, 0)).all(axis=1) & (high >= 0).all(axis=1))
        off_centre = np.abs((low + high)[in_view, :2] - size).sum(axis=1)
        boxes = [
            (self._texts[box], round(low[box, 0]), round(low[box, 1]), round(high[box, 1]))
            for box in in_view[np.argsort(off_centre)[:_MOST_IDS]]
        ]
        title = "\n".join(filter(None, [*self._titles[view.GetID()], _projection(view)]))
        self._pages[view.GetID()].write(title, boxes)


def shows_patients() -> bool:
    """False if the user has switched off Slicer's annotations of the views."""
    return _annotation_setting("enabled", default=True)


class _Page:
    """The text actors of one view."""

    def __init__(self, view: Any) -> None:
        self.view = view
        self._renderer = _widget_of(view).renderWindow().GetRenderers().GetFirstRenderer()
        self._actors: dict[str, Any] = {}
        self._written: object = None

    def write(self, title: str, boxes: Sequence[tuple[str, int, int, int]]) -> None:
        """Each box is its text, and the pixels of its left, bottom and top. No texts overlap."""
        room = np.array(self.view.GetDimensions()[:2])
        if self._written == (wanted := (title, boxes, room.tolist())):
            return
        self._written = wanted
        taken: dict[str, Array] = {}
        if title:
            size = self._size_of(title)
            # Slicer's own text has the upper left if the user asks for it, and never this corner.
            lower_right, upper_left = (room[0], 0), (0, room[1])
            corner = lower_right if _annotation_setting("topLeft", default=False) else upper_left
            taken[title] = _within(room, corner, size)
        for text, left, bottom, top in boxes:
            size = self._size_of(text)
            heights = (top + _GAP, bottom - _GAP - size[1], top + 2 * _GAP + size[1])
            places = (_within(room, (left, height), size) for height in heights)
            free = (p for p in places if not any(_overlap(p, other) for other in taken.values()))
            if (place := next(free, None)) is not None:
                taken[text] = place
        for text in self._actors.keys() - taken.keys():
            self._renderer.RemoveViewProp(self._actors.pop(text))
        for text, place in taken.items():
            self._actors[text].SetPosition(*place[0])
        if widget := _widget_of(self.view):
            widget.scheduleRender()

    def _size_of(self, text: str) -> Array:
        """In pixels. The text gets its actor if it has none."""
        if text not in self._actors:
            self._actors[text] = actor = vtk.vtkTextActor()
            actor.SetInput(text)
            actor.PickableOff()
            style = actor.GetTextProperty()
            style.SetFontSize(_FONT_SIZE)
            style.SetBackgroundColor(0, 0, 0)  # For the lung window's white.
            style.SetBackgroundOpacity(0.6)
            self._renderer.AddViewProp(actor)
        self._actors[text].GetSize(self._renderer, size := [0.0, 0.0])
        return np.array(size)


def _widget_of(view: Any) -> Any:
    """The widget that draws a slice node. None until a layout has shown it."""
    widget = slice_widget(view.GetLayoutName())
    return widget and widget.sliceView()


def _projection(view: Any) -> str:
    if not view.GetSlabReconstructionEnabled():
        return ""
    names = {vtk.VTK_IMAGE_SLAB_MAX: _("MIP"), vtk.VTK_IMAGE_SLAB_MIN: _("MinIP")}
    name = names.get(view.GetSlabReconstructionType(), _("slab"))
    return f"{name} {view.GetSlabReconstructionThickness():g} mm"


def _annotation_setting(name: str, *, default: bool) -> bool:
    key = f"DataProbe/sliceViewAnnotations.{name}"
    return bool(slicer.util.settingsValue(key, int(default), converter=int))


def _within(room: Array, place: Sequence[float], size: Array) -> Array:
    """The lower left and upper right of a text at `place`, pushed into the view."""
    low = np.maximum(np.minimum(place, room - size - _GAP), _GAP)
    return np.array([low, low + size])


def _overlap(first: Array, other: Array) -> bool:
    return bool((first[0] < other[1] + _GAP).all() and (other[0] < first[1] + _GAP).all())
