"""Showing outlines in a Segmentation node, and taking corrections from Segment Editor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtkmodules.util.numpy_support import numpy_to_vtk

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.resample import along_patient_axes, mask_on_grid
from LiverLungCADLib.reporting.markups import STATUS_COLOURS

from .boxes import MOST_ROIS
from .frame import SceneFrame, flipped_affine
from .hierarchy import parent_item, put_under
from .nodes import is_present, remove_node, show_in
from .observers import Observers, timer
from .saved_outlines import mark_as_ours
from .segment_editor import SegmentEditorLink, editor_node
from .segmentations import LABELMAP, SeparateLabelmaps, segment_mask

_LONG_LIST = 200
"""Beyond it the list itself takes most of a key's time, and only the selected outline shows."""
# Segment Editor's own undo sends only the second.
_EVENTS = ("SourceRepresentationModified", "SegmentModified", "SegmentAdded", "SegmentRemoved")


@dataclass
class _Segment:
    mask: Volume | None
    """What the segment held when it was last written or read, in the case's frame."""
    outline: Outline | None
    written: int


class Outlines:
    """A segment for each finding, under its id. The selected one has one even if it is empty."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.node: Any = None
        self._segments: dict[str, _Segment] = {}
        self._placed: tuple[SceneFrame, Any] | None = None
        self._views: Sequence[str] | None = None

    def show(
        self,
        findings: Sequence[Finding],
        selected: Finding | None,
        frame: SceneFrame,
        scan: Any,
        views: Sequence[str],
    ) -> None:
        """Corrections are made on the voxels of the volume node `scan`.

        Each segment slows every view, so a long list shows only those that have an ROI.
        """
        first = findings[:MOST_ROIS] if len(findings) <= _LONG_LIST else ()
        wanted = {finding.id: finding for finding in first if finding.outline}
        wanted |= {selected.id: selected} if selected else {}
        if not (wanted and is_present(self.node) and self._placed == (frame, scan)):
            self.hide()
            if not wanted:
                return
            self._add_node(frame, scan)
        # Or each change would redraw every segment in every view.
        with slicer.util.NodeModify(self.node), slicer.util.NodeModify(self.node.GetDisplayNode()):
            for finding in wanted.values():
                self._show(finding, frame)
        # Not within that block: Slicer's trees would log errors, and its views miss the change.
        for finding_id in self._segments.keys() - wanted.keys():
            self._remove(finding_id)
        if self._views != views:
            show_in(self.node, views)
            self._views = views

    def shows(self, finding: Finding) -> bool:
        return finding.outline is not None and finding.id in self._segments

    def hide(self) -> None:
        remove_node(self._let_go())

    def _let_go(self) -> Any:
        """Forget the node, and return it."""
        node, self.node, self._segments = self.node, None, {}
        self._placed = self._views = None
        return node

    def _add_node(self, frame: SceneFrame, scan: Any) -> None:
        # Slicer logs errors for a segmentation that is hidden, or left out of a saved scene.
        self.node = node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", self._name)
        self._placed = (frame, scan)
        mark_as_ours(node)
        put_under(parent_item(scan), node)
        frame.adopt(node)
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
        node.GetDisplayNode().SetVisibility2DFill(False)
        node.GetDisplayNode().SetPreferredDisplayRepresentationName2D(LABELMAP)

    def _show(self, finding: Finding, frame: SceneFrame) -> None:
        segment = self._segments.get(finding.id)
        if segment is None or segment.outline != finding.outline:
            mask = finding.outline.unpack() if finding.outline else None
            # The reader's correction is there already, and Segment Editor is at work on it.
            if segment is None or not _is_same(mask, segment.mask):
                segment = self._write(finding, mask, frame)
            segment.outline = finding.outline
        shown = self.node.GetSegmentation().GetSegment(finding.id)
        # Segment Editor rounds the colour, and setting it again would end its redo.
        if not np.allclose(shown.GetColor(), colour := STATUS_COLOURS[finding.status], atol=0.01):
            shown.SetColor(*colour)

    def _write(self, finding: Finding, mask: Volume | None, frame: SceneFrame) -> _Segment:
        self._remove(finding.id)
        image, new = slicer.vtkOrientedImageData(), slicer.vtkSegment()
        if mask:
            affine = flipped_affine(mask.moved(np.negative(frame.shift_mm)).affine)
            image.SetDimensions(*mask.size)
            image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(affine))
            image.GetPointData().SetScalars(numpy_to_vtk(mask.voxels.ravel(), deep=True))
        else:
            image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
        new.SetName(finding.id)
        new.SetColor(*STATUS_COLOURS[finding.status])
        new.AddRepresentation(LABELMAP, image)
        self.node.GetSegmentation().AddSegment(new, finding.id)
        segment = _Segment(mask, finding.outline, self._written(finding.id))
        self._segments[finding.id] = segment
        return segment

    def _remove(self, finding_id: str) -> None:
        if self._segments.pop(finding_id, None):
            self.node.RemoveSegment(finding_id)

    def _written(self, finding_id: str) -> int:
        image = self.node.GetSegmentation().GetSegment(finding_id).GetRepresentation(LABELMAP)
        return int(image.GetMTime()) if image else 0


class EditableOutlines(Outlines):
    """Only Segment Editor's work on the selected finding is a correction.

    Whatever else is done to the node, anywhere in Slicer, is undone by drawing it again.
    """

    def __init__(
        self,
        name: str,
        on_edit: Callable[[dict[str, Volume | None]], None],
        on_choose: Callable[[str], None],
    ) -> None:
        """`on_edit` gets the corrected masks, and `on_choose` a finding chosen in the editor."""
        super().__init__(name)
        self._on_edit, self._on_choose = on_edit, on_choose
        self.editor = SegmentEditorLink(self._choose)
        self._observers = Observers()
        self._labelmaps = SeparateLabelmaps()
        self._showing = False
        self._touched: set[str] = set()
        """Since the last flush: the editor's segment at each change, or "" if it had none."""
        self._settle = timer(300, self.flush)

    @property
    def is_being_edited(self) -> bool:
        """Whether a tool of Segment Editor is in use on them."""
        return bool(self._touched or (self.editor.segment and editor_node().GetActiveEffectName()))

    def show(
        self,
        findings: Sequence[Finding],
        selected: Finding | None,
        frame: SceneFrame,
        scan: Any,
        views: Sequence[str],
    ) -> None:
        if self._touched:  # They are drawn again once that change has been dealt with.
            return
        self._showing = True
        try:
            super().show(findings, selected, frame, scan, views)
            self.editor.offer(self.node, selected.id if selected else "")
        finally:
            self._showing = False

    def flush(self) -> None:
        """Report the corrections that are waiting, as one edit."""
        self._labelmaps.part()
        touched, self._touched = self._touched, set()
        if not (touched and self._placed):
            return
        frame, node = self._placed[0], self.node
        held = set(node.GetSegmentation().GetSegmentIDs()) if is_present(node) else set()
        changed = self._read_changes(held, frame)
        corrected = {its: mask for its, mask in changed.items() if its in touched}
        is_moved = node.GetParentTransformNode() is not frame.parent
        if held - self._segments.keys():
            self._give_away()
        elif is_moved or held != self._segments.keys() or len(corrected) < len(changed):
            self.hide()
            _say(_("LiverLungCAD put its outlines back. Only Segment Editor's tools correct them."))
        if corrected:
            _say(_("Saved the outline of {ids}.").format(ids=", ".join(corrected)))
        self._on_edit(corrected)

    def hide(self) -> None:
        self._observers.clear()
        self.editor.withdraw()
        super().hide()

    def _let_go(self) -> Any:
        self._observers.clear()
        self._labelmaps.watch(None)
        self._settle.stop()
        self._touched = set()
        return super()._let_go()

    def _add_node(self, frame: SceneFrame, scan: Any) -> None:
        super()._add_node(frame, scan)
        segments = self.node.GetSegmentation()
        self._labelmaps.watch(segments)
        for event in _EVENTS:
            self._observers.add(segments, getattr(segments, event), self._touch)
        self._observers.add(self.node, self.node.TransformModifiedEvent, self._touch)

    def _write(self, finding: Finding, mask: Volume | None, frame: SceneFrame) -> _Segment:
        segment = super()._write(finding, mask, frame)
        self.node.CreateClosedSurfaceRepresentation()  # For the 3D view.
        return segment

    def _touch(self) -> None:
        if not self._showing:
            self._touched.add(self.editor.segment)
            self._settle.start()

    def _choose(self, segment_id: str) -> None:
        self.flush()
        if segment_id in self._segments:
            self._on_choose(segment_id)

    def _give_away(self) -> None:
        """Segment Editor opens on any segmentation, and what a user adds there must stay."""
        ours, node = list(self._segments), self._let_go()
        self.editor.offer(None, "")
        for finding_id in set(ours) & set(node.GetSegmentation().GetSegmentIDs()):
            node.RemoveSegment(finding_id)
        node.SetName(slicer.mrmlScene.GenerateUniqueName(_("Segmentation")))
        node.GetDisplayNode().SetVisibility2DFill(True)
        node.GetDisplayNode().RemoveAllViewNodeIDs()

    def _read_changes(self, held: set[str], frame: SceneFrame) -> dict[str, Volume | None]:
        """The masks of the `held` segments that differ from what was last written or read."""
        changed = {}
        for finding_id in held & self._segments.keys():
            segment = self._segments[finding_id]
            if segment.written != (written := self._written(finding_id)):
                mask = self._read(finding_id, frame)
                if not _is_same(segment.mask, mask):
                    changed[finding_id] = mask
                segment.mask, segment.written = mask, written
        return changed

    def _read(self, finding_id: str, frame: SceneFrame) -> Volume | None:
        mask = segment_mask(self.node, finding_id)
        return mask and along_patient_axes(mask, is_mask=True).moved(frame.shift_mm).trimmed()


def _is_same(old: Volume | None, new: Volume | None) -> bool:
    """Segment Editor may put a segment on the scan's voxels although no stroke has touched it."""
    if old is None or new is None:
        return old is new
    is_whole = old.bounds.share_inside(new.bounds.grown(0.75 * new.spacing)) > 0.9999
    return is_whole and np.array_equal(mask_on_grid(old, new), new.voxels)


def _say(message: str) -> None:
    """In the status bar, since our panel is not shown meanwhile."""
    slicer.util.showStatusMessage(message, 8000)
