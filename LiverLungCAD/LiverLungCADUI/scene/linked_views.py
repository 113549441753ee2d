"""Slice views of two studies that scroll, pan and zoom together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk

from LiverLungCADLib.core.volume import Array

from .observers import Observers
from .views import snap_to_slice

Carry = Callable[[Array], Array]
"""From a point of the world in one study to that of the same tissue in the other."""


class LinkedViews:
    """Slicer's own linking would need both studies in one frame, and so a warped prior."""

    def __init__(self) -> None:
        self._observers = Observers()
        self._seen: dict[Any, tuple[object, object]] = {}
        self._is_moving = False

    def link(self, pairs: Sequence[tuple[Any, Any]], there: Carry, back: Carry) -> None:
        """Each pair is a slice node of this study and one of the prior, which follows at once."""
        self.unlink()
        for ours, theirs in pairs:
            follow = partial(self._move, ours, theirs, there)
            lead = partial(self._move, theirs, ours, back)
            follow()
            # A view that is only resized must not move the other study.
            for view, on_move in ((ours, follow), (theirs, lead)):
                handler = partial(self._on_modified, view, on_move, follow)
                self._observers.add(view, vtk.vtkCommand.ModifiedEvent, handler)

    def unlink(self) -> None:
        self._observers.clear()
        self._seen = {}

    def _on_modified(
        self, view: Any, on_move: Callable[[], None], on_resize: Callable[[], None]
    ) -> None:
        if not self._is_moving and (now := _state(view)) != self._seen[view]:
            (on_move if now[0] == self._seen[view][0] else on_resize)()

    def _move(self, leader: Any, follower: Any, carry: Carry) -> None:
        width, height, _depth = leader.GetDimensions()
        to_world = slicer.util.arrayFromVTKMatrix(leader.GetXYToRAS())
        plane = slicer.util.arrayFromVTKMatrix(leader.GetSliceToRAS())
        plane[:3, 3] = carry(to_world[:3] @ (width / 2, height / 2, 0, 1))
        field = np.multiply(follower.GetDimensions()[:2], leader.GetFieldOfView()[0] / width)
        self._is_moving = True
        try:
            with slicer.util.NodeModify(follower):
                follower.SetXYZOrigin(0, 0, 0)
                follower.SetFieldOfView(*field, follower.GetFieldOfView()[2])
                slicer.util.updateVTKMatrixFromArray(follower.GetSliceToRAS(), plane)
                follower.UpdateMatrices()
            snap_to_slice(follower)
        finally:
            self._is_moving = False
        self._seen |= {view: _state(view) for view in (leader, follower)}


def _state(view: Any) -> tuple[object, object]:
    return view.GetDimensions(), slicer.util.arrayFromVTKMatrix(view.GetXYToRAS()).round(4).tolist()
