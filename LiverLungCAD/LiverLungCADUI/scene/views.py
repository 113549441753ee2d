"""The slice views, driven through MRML."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import qt
import slicer

from LiverLungCADLib.core.volume import Array

_PLANES = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
_PHASE_VIEW = "LiverLungCADPhase"
_FIRST_LAYOUT_ID = 7410
_READING_FIELD_MM = 230


def composite_nodes() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def _slice_node(name: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def _composite_node(name: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def main_view() -> Any:
    """The slice node of the view that starts out axial, if a layout has shown it."""
    return _slice_node("Red")


def points_in_plane(view: Any) -> Array:
    """The middle of a view's slice in the world, and a point 10 mm along each of its axes."""
    to_world = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    return np.asarray(to_world[:3, 3] + 10 * np.vstack([np.zeros(3), to_world[:3, :2].T]))


def views_showing(volumes: Sequence[Any]) -> tuple[str, ...]:
    """The ids of the slice nodes whose background is one of `volumes`."""
    ids = {volume.GetID() for volume in volumes}
    names = [
        view.GetLayoutName() for view in composite_nodes() if view.GetBackgroundVolumeID() in ids
    ]
    return tuple(node.GetID() for node in map(_slice_node, names) if node)


def show_scan(volume: Any, *, fit: bool) -> None:
    """Put a volume node behind the three views. `fit` also resets their planes and zoom."""
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
    for name, plane in _PLANES.items():
        # A view exists only once a layout has shown it.
        if (composite := _composite_node(name)) is None:
            continue
        composite.SetBackgroundVolumeID(volume.GetID())
        if fit:
            # What was laid over another scan does not belong on this one.
            composite.SetForegroundVolumeID(None)
            composite.SetLabelVolumeID(None)
            _slice_node(name).SetOrientation(plane)
    if fit:
        logic.FitSliceToAll()


def centre_on(ras: Array, *, zoom_in: bool) -> None:
    """Centre every slice view on a point of the world. `zoom_in` narrows wide views."""
    for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        width, height, depth = node.GetFieldOfView()
        if zoom_in and (scale := _READING_FIELD_MM / min(width, height)) < 1:
            node.SetFieldOfView(scale * width, scale * height, depth)
        node.JumpSliceByCentering(*ras)


def cursor_position() -> list[float] | None:
    """Where the mouse is in the world, if it is over a view."""
    ras = [0.0, 0.0, 0.0]
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    return ras if crosshair and crosshair.GetCursorPositionRAS(ras) else None


def volume_under_cursor() -> str | None:
    """The id of the background volume of the view that the mouse is over."""
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    view = crosshair and crosshair.GetCursorPositionXYZ([0.0, 0.0, 0.0])
    return str(_composite_node(view.GetLayoutName()).GetBackgroundVolumeID()) if view else None


def set_window(volumes: Sequence[Any], window_hu: tuple[int, int]) -> None:
    for volume in volumes:
        volume.CreateDefaultDisplayNodes()
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevelMinMax(*window_hu)


class PhaseLayout:
    """One axial view for each phase, linked, above the sagittal and coronal views."""

    def __init__(self) -> None:
        self._before: int | None = None
        self._linked: dict[str, bool] = {}

    @property
    def is_shown(self) -> bool:
        return self._before is not None

    def show(self, volumes: Sequence[Any], reference: Any) -> None:
        """`volumes` from left to right. The reference keeps the red view."""
        layout = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
        names = [
            "Red" if scan is reference else f"{_PHASE_VIEW}{n}" for n, scan in enumerate(volumes)
        ]
        layout_id = _FIRST_LAYOUT_ID + 10 * len(names) + names.index("Red")
        if not layout.IsLayoutDescription(layout_id):
            layout.AddLayoutDescription(layout_id, _description(names))
        if self._before is None:
            self._before = layout.GetViewArrangement()
        layout.SetViewArrangement(layout_id)
        red = _slice_node("Red")
        for name, volume in zip(names, volumes, strict=True):
            composite, view = _composite_node(name), _slice_node(name)
            self._linked.setdefault(name, bool(composite.GetLinkedControl()))
            composite.SetBackgroundVolumeID(volume.GetID())
            composite.SetLinkedControl(True)
            composite.SetHotLinkedControl(True)
            if view is not red:
                width, height, _depth = view.GetDimensions()
                field = red.GetFieldOfView()
                view.SetFieldOfView(field[0], field[0] * height / width, field[2])
                view.SetXYZOrigin(*red.GetXYZOrigin())
                view.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
                view.UpdateMatrices()

    def hide(self) -> None:
        if self._before is not None:
            slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode").SetViewArrangement(
                self._before
            )
        for name, was_linked in self._linked.items():
            if composite := _composite_node(name):
                composite.SetLinkedControl(was_linked)
        self._before, self._linked = None, {}


def _description(axial_views: Sequence[str]) -> str:
    def row(names: Sequence[str]) -> str:
        views = "".join(
            f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">'
            f'<property name="orientation" action="default">{_PLANES.get(name, "Axial")}</property>'
            '<property name="viewlabel" action="default">'
            f"{name[0] if name in _PLANES else name[-1]}</property></view></item>"
            for name in names
        )
        return f'<item><layout type="horizontal">{views}</layout></item>'

    return f'<layout type="vertical">{row(axial_views)}{row(["Yellow", "Green"])}</layout>'


@contextmanager
def wait_cursor() -> Iterator[None]:
    qt.QApplication.setOverrideCursor(qt.QCursor(qt.Qt.WaitCursor))
    try:
        yield
    finally:
        qt.QApplication.restoreOverrideCursor()
