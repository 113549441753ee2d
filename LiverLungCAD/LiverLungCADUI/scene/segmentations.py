"""Reading the scene's segmentations, and keeping each segment in a label map of its own."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import vtk_to_numpy

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.importers.segment_names import terminology_codes
from LiverLungCADLib.importers.segments import Segment, Segmentation

from .frame import SceneFrame, flipped, flipped_affine
from .observers import Observers, timer
from .saved_outlines import is_ours

LABELMAP = "Binary labelmap"


def others_segmentations() -> list[Any]:
    """All but those that show our own outlines."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if not is_ours(node)]


def scan_node_of(node: Any) -> Any:
    """The volume on which a segmentation was made, or None if it does not say."""
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def segment_mask(node: Any, segment_id: str) -> Volume | None:
    """In LPS millimetres under the node's transform, cut to the segment. None if it is empty."""
    image, matrix = slicer.vtkOrientedImageData(), slicer.util.vtkMatrixFromArray(np.eye(4))
    node.GetBinaryLabelmapRepresentation(segment_id, image)
    if image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return None
    image.GetImageToWorldMatrix(matrix)
    affine = flipped_affine(slicer.util.arrayFromVTKMatrix(matrix))
    affine[:, 3] = affine @ (*image.GetExtent()[::2], 1)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()) > 0
    return Volume(voxels.reshape(image.GetDimensions()[::-1]).astype(np.uint8), affine).trimmed()


def read_segmentation(node: Any, frame: SceneFrame) -> Segmentation:
    """The segments that are shown, where they are shown, in the millimetres of the frame's scan."""
    parent, display = node.GetParentTransformNode(), node.GetDisplayNode()
    if parent and parent is not frame.parent and not parent.IsTransformToWorldLinear():
        raise InputError(_("Harden the transform of {name} first.").format(name=node.GetName()))
    origin, *ends = frame.to_case(flipped([(0, 0, 0), *np.eye(3)]), parent) - frame.shift_mm
    placement = np.eye(4)
    placement[:3] = np.column_stack([*(ends - origin), origin])
    node.CreateBinaryLabelmapRepresentation()
    segments = []
    for number, segment_id in enumerate(node.GetSegmentation().GetSegmentIDs(), 1):
        is_shown = display is None or display.GetSegmentVisibility(segment_id)
        if is_shown and (mask := segment_mask(node, segment_id)):
            segment = node.GetSegmentation().GetSegment(segment_id)
            placed = Volume(mask.voxels.copy(), placement @ mask.affine)
            codes = terminology_codes(segment.GetTerminology())
            segments.append(Segment(segment.GetName(), number, placed, codes))
    return Segmentation(node.GetName(), segments, grid=None)


class SeparateLabelmaps:
    """Saving a segmentation merges its segments onto the first one's voxels, in the scene too.

    That changes those on other voxels, so each gets its former label map back.
    """

    def __init__(self) -> None:
        self._segmentation: Any = None
        self._known: dict[str, tuple[Any, int]] = {}
        """Each segment's label map, and its value there."""
        self._observers = Observers()
        self._soon = timer(0, self.part)

    def watch(self, segmentation: Any) -> None:
        """None stops that."""
        self._observers.clear()
        self._segmentation, self._known = segmentation, {}
        if segmentation is not None:
            for event in ("SourceRepresentationModified", "SegmentAdded", "SegmentRemoved"):
                self._observers.add(segmentation, getattr(segmentation, event), self._remember)
            # A merge sends only this, as does Segment Editor's undo.
            self._observers.add(segmentation, segmentation.SegmentModified, self._soon.start)

    def part(self) -> None:
        """Take back a merge, if there has been one."""
        if self._segmentation is None:
            return
        known = self._known
        layers = {id(image) for image, _value in known.values()}
        if self._segmentation.GetNumberOfLayers(LABELMAP) < len(layers):
            for segment_id, (image, value) in known.items():
                segment = self._segmentation.GetSegment(segment_id)
                segment.SetLabelValue(value)
                segment.AddRepresentation(LABELMAP, image)
        self._remember()

    def _remember(self) -> None:
        segments = {
            its: self._segmentation.GetSegment(its) for its in self._segmentation.GetSegmentIDs()
        }
        self._known = {
            its: (image, segment.GetLabelValue())
            for its, segment in segments.items()
            if (image := segment.GetRepresentation(LABELMAP))
        }
