"""Keeping Slicer's Segment Editor on the selected finding, however the user gets there."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from .observers import Observers, timer

_MODULE = "SegmentEditor"


def editor_node() -> Any:
    """The state of Slicer's Segment Editor. None until that has been opened."""
    return slicer.mrmlScene.GetSingletonNode(_MODULE, "vtkMRMLSegmentEditorNode")


class SegmentEditorLink:
    """While the editor is shown and on our segmentation, its segment is the selected finding's.

    By itself it would start on the first segment, and let a stroke cut into all the others.
    """

    def __init__(self, on_choose: Callable[[str], None]) -> None:
        """`on_choose` gets the id of a segment that the user has turned to in the editor."""
        self._on_choose = on_choose
        self._node: Any = None
        self._wanted = ""
        self._users_mode: int | None = None
        """While the editor is on our segmentation: the overwrite mode that it had before."""
        self._observers = Observers()
        self._soon = timer(0, self._follow_editor)
        self._selector = slicer.util.mainWindow() and slicer.util.moduleSelector()
        if self._selector:
            self._selector.connect("moduleSelected(QString)", self._on_module)

    @property
    def segment(self) -> str:
        """The id of the segment that the editor's effects work on. Empty unless it is ours."""
        return (self._is_on_ours and editor_node().GetSelectedSegmentID()) or ""

    def offer(self, node: Any, segment_id: str) -> None:
        """Name our segmentation node, or None, and the segment to be edited."""
        if segment_id != self._wanted and self._is_on_ours:
            _widget().setUndoEnabled(True)  # It empties the history, which is another finding's.
        self._node, self._wanted = node, segment_id
        self._lead_editor()

    def withdraw(self) -> None:
        """Take our segmentation out of the editor, which logs errors if that is removed."""
        self._take_out()
        self.offer(None, "")

    def open(self) -> None:
        """Turn to Segment Editor, and to our segmentation even if the user has others."""
        slicer.util.selectModule(_MODULE)
        _widget().setSegmentationNode(self._node)
        self._lead_editor()

    def close(self) -> None:
        self._observers.clear()
        self._soon.stop()
        if self._selector:
            self._selector.disconnect("moduleSelected(QString)", self._on_module)

    @property
    def _is_shown(self) -> bool:
        return bool(self._selector and self._selector.selectedModule == _MODULE and editor_node())

    @property
    def _is_on_ours(self) -> bool:
        return bool(
            self._node and self._is_shown and editor_node().GetSegmentationNode() is self._node
        )

    def _on_module(self, _name: str) -> None:
        if not self._is_shown:
            self._take_out()
        self._lead_editor()

    def _take_out(self) -> None:
        if self._node and (editor := editor_node()) and editor.GetSegmentationNode() is self._node:
            editor.SetAndObserveSegmentationNode(None)

    def _follow_editor(self) -> None:
        has_turned = self._users_mode is not None and self.segment not in ("", self._wanted)
        # The editor also turns to the next segment by itself, when the user removes one.
        if has_turned and (
            not self._wanted or self._node.GetSegmentation().GetSegment(self._wanted)
        ):
            self._on_choose(self.segment)
        self._lead_editor()

    def _lead_editor(self) -> None:
        self._observers.clear()
        if (editor := editor_node()) is None:
            return
        if self._is_shown and self._node and editor.GetSegmentationNode() is None:
            _widget().setSegmentationNode(self._node)
        if self._is_on_ours:
            if self._users_mode is None:
                self._users_mode = editor.GetOverwriteMode()
                editor.SetOverwriteMode(editor.OverwriteNone)
                _widget().setSourceVolumeNode(_scan_of(self._node))
            editor.SetSelectedSegmentID(self._wanted)
        elif self._users_mode is not None:
            editor.SetOverwriteMode(self._users_mode)
            self._users_mode = None
        if self._is_shown:
            self._observers.add(editor, vtk.vtkCommand.ModifiedEvent, self._soon.start)


def _widget() -> Any:
    return slicer.util.getModuleWidget(_MODULE).editor


def _scan_of(segmentation: Any) -> Any:
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
