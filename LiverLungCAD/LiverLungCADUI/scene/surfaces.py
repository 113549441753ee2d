"""Model nodes: the organ in the 3D view, and many boxes at the cost of one node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.reporting.markups import STATUS_COLOURS

from .frame import SceneFrame, corners_of
from .nodes import is_present, new_node, remove_node, show_in

_FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


class Surface:
    """A model node that is built again only when what it shows has changed."""

    def __init__(self, name: str, colour: Sequence[float]) -> None:
        self._name, self._colour = name, colour
        self.node: Any = None
        self._built: object = None
        self._views: Sequence[str] | None = None

    def show(self, content: Any, frame: SceneFrame, views: Sequence[str]) -> None:
        """Empty content hides it."""
        if not content:
            self.hide()
            return
        if not is_present(self.node):
            self.hide()
            self.node = new_node("vtkMRMLModelNode", self._name)
            self.node.SetSelectable(False)
            self.node.GetDisplayNode().SetColor(*self._colour)
            self._style(self.node.GetDisplayNode())
        if self._built != (content, frame):
            frame.adopt(self.node)
            self.node.SetAndObservePolyData(self._mesh(content, frame))
        if self._views != views:
            show_in(self.node, views)
        self._built, self._views = (content, frame), views

    def hide(self) -> None:
        node, self.node, self._built, self._views = self.node, None, None, None
        remove_node(node)

    def _style(self, display: Any) -> None:
        raise NotImplementedError

    def _mesh(self, content: Any, frame: SceneFrame) -> Any:
        raise NotImplementedError


class BoxSurface(Surface):
    """Cuboids that can be seen in every view, but not clicked or dragged."""

    def _style(self, display: Any) -> None:
        display.SetRepresentation(display.WireframeRepresentation)
        display.SetLighting(False)
        display.SetLineWidth(2)
        display.SetBackfaceCulling(False)
        display.SetVisibility2D(True)
        display.SetSliceIntersectionThickness(2)

    def _mesh(self, content: Sequence[Cuboid], frame: SceneFrame) -> Any:
        corners = np.add.outer(8 * np.arange(len(content)), np.ravel(_FACES)).astype(np.int64)
        mesh, points, faces = vtk.vtkPolyData(), vtk.vtkPoints(), vtk.vtkCellArray()
        points.SetData(numpy_to_vtk(frame.to_local(corners_of(content).reshape(-1, 3)), deep=True))
        faces.SetData(4, numpy_to_vtkIdTypeArray(corners.ravel(), deep=True))
        mesh.SetPoints(points)
        mesh.SetPolys(faces)
        return mesh


class PlainBoxes:
    """Findings in the colours of their statuses, with one node for each status."""

    def __init__(self, name: str) -> None:
        self._surfaces = {
            status: BoxSurface(f"{name}, {status}", colour)
            for status, colour in STATUS_COLOURS.items()
        }

    def show(self, findings: Sequence[Finding], frame: SceneFrame, views: Sequence[str]) -> None:
        for status, surface in self._surfaces.items():
            surface.show([f.cuboid for f in findings if f.status == status], frame, views)

    def hide(self) -> None:
        for surface in self._surfaces.values():
            surface.hide()


class OrganSurface(Surface):
    """The organ that was searched, clear enough to see the boxes in it."""

    def _style(self, display: Any) -> None:
        display.SetOpacity(0.25)

    def _mesh(self, content: PackedMask, frame: SceneFrame) -> Any:
        mask = content.unpack()
        padded = np.pad(mask.voxels.astype(np.uint8), 1)  # So that the surface is closed.
        image = vtk.vtkImageData()
        image.SetDimensions(*padded.shape[::-1])
        image.GetPointData().SetScalars(numpy_to_vtk(padded.ravel(), deep=True))
        first, second = frame.to_local(mask.to_patient([(-1, -1, -1), (0, 0, 0)]))
        placing = vtk.vtkTransform()
        placing.Translate(*first)
        placing.Scale(*(second - first))
        edges, smooth = vtk.vtkFlyingEdges3D(), vtk.vtkWindowedSincPolyDataFilter()
        placed, normals = vtk.vtkTransformPolyDataFilter(), vtk.vtkPolyDataNormals()
        edges.SetInputData(image)
        edges.SetValue(0, 0.5)
        edges.ComputeNormalsOff()
        smooth.SetInputConnection(edges.GetOutputPort())
        smooth.SetPassBand(0.01)
        smooth.NormalizeCoordinatesOn()
        placed.SetInputConnection(smooth.GetOutputPort())
        placed.SetTransform(placing)
        normals.SetInputConnection(placed.GetOutputPort())
        normals.SplittingOff()
        normals.Update()
        return normals.GetOutput()


class Overview:
    """The 3D view: the organ and every cuboid, the selected one in white. Nothing edits there."""

    def __init__(self) -> None:
        self.organ = OrganSurface(_("Searched organ"), (0.87, 0.6, 0.5))
        self._boxes = PlainBoxes(_("Findings in 3D"))
        self._selected = BoxSurface(_("Selected finding in 3D"), (1, 1, 1))

    def show(
        self,
        organ: PackedMask | None,
        findings: Sequence[Finding],
        selected: Finding | None,
        frame: SceneFrame,
        views: Sequence[str],
    ) -> None:
        self.organ.show(organ, frame, views)
        self._boxes.show([f for f in findings if f is not selected], frame, views)
        self._selected.show(selected and [selected.cuboid], frame, views)

    def hide(self) -> None:
        for part in (self.organ, self._boxes, self._selected):
            part.hide()
