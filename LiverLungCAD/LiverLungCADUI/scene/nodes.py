"""Nodes that only show the labels, which are the truth.

Other modules do not list them, so nothing there can delete, transform or refit a box.
"""

from collections.abc import Sequence
from typing import Any

import slicer

from LiverLungCADLib.core.volume import Volume

from .frame import flipped_affine
from .observers import remove_nodes
from .views import MEDIASTINAL_WINDOW_HU, set_window


def new_node(class_name: str, name: str) -> Any:
    """Add a node with its display node. Neither is saved with the scene."""
    node = getattr(slicer, class_name)()
    node.SetName(name)
    node.SetHideFromEditors(True)
    slicer.mrmlScene.AddNode(node)
    node.CreateDefaultDisplayNodes()
    for part in (node, node.GetDisplayNode()):
        part.SetSaveWithScene(False)
    return node


def new_volume(volume: Volume, name: str) -> Any:
    """Add a volume node that is only looked at, and is no scan to choose."""
    node = new_node("vtkMRMLScalarVolumeNode", name)
    fill_volume(node, volume)
    return node


def fill_volume(node: Any, volume: Volume) -> None:
    """Give an empty volume node its voxels."""
    # First, or Slicer would go through them all for a window that we replace anyway.
    set_window([node], MEDIASTINAL_WINDOW_HU)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(flipped_affine(volume.affine)))
    slicer.util.updateVolumeFromArray(node, volume.voxels)


def new_markup(class_name: str, name: str) -> Any:
    """Add a thin, unfilled and unlabelled markup. Slicer's place button keeps its own."""
    users = markup_to_place()
    node = new_node(class_name, name)
    set_markup_to_place(*users)
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetFillOpacity(0)
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(False)
        display.SetHandlesInteractive(False)
        display.SetRotationHandleVisibility(False)
        display.SetGlyphScale(1.5)
    return node


def markup_to_place() -> tuple[str | None, str | None]:
    """The class and id of the markup to which Slicer's place mode adds points."""
    selection = slicer.app.applicationLogic().GetSelectionNode()
    return selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()


def set_markup_to_place(class_name: str | None, node_id: str | None) -> None:
    selection = slicer.app.applicationLogic().GetSelectionNode()
    selection.SetReferenceActivePlaceNodeClassName(class_name)
    selection.SetReferenceActivePlaceNodeID(node_id)


def is_present(node: Any) -> bool:
    """False for None, and for a node that has left the scene."""
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def remove_node(node: Any) -> None:
    """With its display node, and any storage node. None is passed over."""
    if is_present(node):
        remove_nodes(node.GetDisplayNode(), node.GetStorageNode(), node)


def show_in(node: Any, views: Sequence[str]) -> None:
    """Show a node in the views with these ids alone."""
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetViewNodeIDs(list(views))
        display.SetVisibility(bool(views))  # An empty list would mean every view.


def colour_markup(node: Any, colour: Sequence[float]) -> None:
    with slicer.util.NodeModify(display := node.GetDisplayNode()):
        display.SetColor(*colour)
        display.SetSelectedColor(*colour)
        display.SetActiveColor(*(0.5 + part / 2 for part in colour))
