"""The slice views and the 3D view, driven through MRML."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from LiverLungCADLib.core.volume import Array

from .layouts import PLANES, PRIOR_VIEWS, composite_node, level_phase_views, slice_node

MEDIASTINAL_WINDOW_HU = (-160, 240)
_SLAB_MM = 10


def composite_nodes() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def main_view() -> Any:
    """The slice node of the view that starts out axial, if a layout has shown it."""
    return slice_node("Red")


def points_in_plane(view: Any) -> Array:
    """The middle of a view's slice in the world, and a point 10 mm along each of its axes."""
    to_world = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    return np.asarray(to_world[:3, 3] + 10 * np.vstack([np.zeros(3), to_world[:3, :2].T]))


def views_showing(volumes: Sequence[Any]) -> dict[str, Any]:
    """The ids of the slice nodes whose background is one of `volumes`, each with that volume."""
    by_id = {volume.GetID(): volume for volume in volumes}
    return {
        view.GetID(): by_id[composite.GetBackgroundVolumeID()]
        for composite in composite_nodes()
        if composite.GetBackgroundVolumeID() in by_id
        and (view := slice_node(composite.GetLayoutName()))
    }


def is_on_screen(views: Collection[str]) -> bool:
    """Whether the layout shows any of the slice views with these ids, or else no slice view."""
    shown = {node.GetID() for node in _own_views() if node.IsMappedInLayout()}
    return not shown or not shown.isdisjoint(views)


def views_in_3d() -> tuple[str, ...]:
    return tuple(node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLViewNode"))


def show_scan(volume: Any, *, fit: bool) -> None:
    """Put a volume node behind the three views. `fit` also resets their planes and zoom."""
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
    for name, plane in PLANES.items():
        # A view exists only once a layout has shown it.
        if (composite := composite_node(name)) is None:
            continue
        composite.SetBackgroundVolumeID(volume.GetID())
        if fit:
            # What was laid over another scan does not belong on this one.
            composite.SetForegroundVolumeID(None)
            composite.SetLabelVolumeID(None)
            slice_node(name).SetOrientation(plane)
    if fit:
        # Turned to a volume's own planes, a view of one under a grid transform has no depth.
        logic.FitSliceToAll(False, False)


def _own_views() -> list[Any]:
    """The slice nodes but for the prior's, which follow them."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    return [node for node in nodes if node.GetLayoutName() not in PRIOR_VIEWS]


def centre_on(ras: Array, field_mm: float | None = None) -> None:
    """Centre every slice view on a point of the world, with `field_mm` across its shorter side."""
    for node in _own_views():
        with slicer.util.NodeModify(node):
            width, height, depth = node.GetFieldOfView()
            if field_mm:
                scale = field_mm / min(width, height)
                node.SetFieldOfView(scale * width, scale * height, depth)
            node.JumpSliceByCentering(*ras)
        snap_to_slice(node)
    level_phase_views()


def snap_to_slice(view: Any) -> None:
    """Move a slice node to the nearest of its volume's slices, so that it blends no two."""
    logic = slicer.app.applicationLogic().GetSliceLogic(view)
    if logic and logic.GetBackgroundLayer().GetVolumeNode():
        logic.SnapSliceOffsetToIJK()


def zoom_out(ras: Array, field_mm: float) -> None:
    """As `centre_on`, but each view stays on its slice."""
    nodes = _own_views()
    offsets = [node.GetSliceOffset() for node in nodes]
    centre_on(ras, field_mm)
    for node, offset in zip(nodes, offsets, strict=True):
        node.SetSliceOffset(offset)


def face_in_3d(ras: Array, size_mm: float) -> None:
    """Look at something of this size from the front."""
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        view.InvokeEvent(view.ResetFocalPointRequestedEvent)  # It moves Slicer's axis labels.
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.SetFocalPoint(ras.tolist())
        camera.SetPosition(np.add(ras, (0, 2.8 * size_mm, 0)).tolist())
        camera.SetViewUp((0, 0, 1))
        camera.ResetClippingRange()


def has_slab() -> bool:
    return bool((view := main_view()) and view.GetSlabReconstructionEnabled())


def set_slab(enabled: bool) -> None:
    """A thin-slab maximum intensity projection, in every slice view."""
    for node in (nodes := slicer.util.getNodesByClass("vtkMRMLSliceNode")):
        with slicer.util.NodeModify(node):
            node.SetSlabReconstructionEnabled(enabled)
            # With Slicer's usual factor of 2, the samples span only half the thickness.
            node.SetSlabReconstructionOversamplingFactor(1 if enabled else 2)
            if enabled:
                node.SetSlabReconstructionType(vtk.VTK_IMAGE_SLAB_MAX)
                node.SetSlabReconstructionThickness(_SLAB_MM)
    # Slicer has switched on lines for each slab's faces, which would cross the lesion.
    for display in slicer.util.getNodesByClass("vtkMRMLSliceDisplayNode"):
        display.SetIntersectingThickSlabVisibility(False)
    for node in nodes:
        node.Modified()  # Only then are those lines drawn anew.


def cursor_position() -> list[float] | None:
    """Where the mouse is in the world, if it is over a view."""
    ras = [0.0, 0.0, 0.0]
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    return ras if crosshair and crosshair.GetCursorPositionRAS(ras) else None


def view_under_cursor() -> Any:
    """The slice node of the view that the mouse is over, if any."""
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    return crosshair and crosshair.GetCursorPositionXYZ([0.0, 0.0, 0.0])


def window_of(volume: Any) -> tuple[float, float]:
    """The values that a volume node shows as black and as white."""
    display = volume.GetDisplayNode()
    return display.GetWindowLevelMin(), display.GetWindowLevelMax()


def set_window(volumes: Sequence[Any], window_hu: tuple[float, float]) -> None:
    for volume in volumes:
        volume.CreateDefaultDisplayNodes()
        volume.GetDisplayNode().SetAutoWindowLevel(False)
        volume.GetDisplayNode().SetWindowLevelMinMax(*window_hu)


def copy_window(source: Any, target: Any) -> None:
    """From one volume node to another."""
    set_window([target], window_of(source))


@contextmanager
def wait_cursor() -> Iterator[None]:
    qt.QApplication.setOverrideCursor(qt.QCursor(qt.Qt.WaitCursor))
    try:
        yield
    finally:
        qt.QApplication.restoreOverrideCursor()
