"""Keeping each segment in a label map of its own."""

from typing import Any

from .observers import Observers, timer

LABELMAP = "Binary labelmap"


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
