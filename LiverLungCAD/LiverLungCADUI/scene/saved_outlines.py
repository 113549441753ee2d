"""A saved scene holds a copy of our outlines, which the labels replace when it is loaded.

Slicer imports this as it starts, so keep it light.
"""

from functools import cache
from typing import Any

import slicer

from .observers import Observers, remove_nodes

_NAME = "LiverLungCAD.name"


def mark_as_ours(node: Any) -> None:
    """Mark a segmentation as only showing the labels. Renamed or cloned, it is the user's."""
    node.SetAttribute(_NAME, node.GetName())


def is_ours(node: Any) -> bool:
    """Whether a segmentation only shows the labels."""
    return bool(node.GetAttribute(_NAME) == node.GetName())


@cache
def drop_from_loaded_scenes() -> None:
    """From now on. Left there, a user would correct an outline that is no finding's."""
    scene, observers = slicer.mrmlScene, Observers()
    before: set[str] = set()

    def drop() -> None:
        for node in _marked():
            if node.GetID() not in before:
                remove_nodes(node.GetDisplayNode(), node.GetStorageNode(), node)
        before.clear()

    observers.add(
        scene, scene.StartImportEvent, lambda: before.update(n.GetID() for n in _marked())
    )
    observers.add(scene, scene.EndImportEvent, drop)


def _marked() -> list[Any]:
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if is_ours(node)]
