"""A volume sequence's frames as the phases of a case."""

from pathlib import Path
from typing import Any

import slicer

from .hierarchy import parent_item, put_under
from .layouts import MOST_PHASES
from .volume import note_frame

_BROWSER, _FRAME = "LiverLungCAD.browser", "LiverLungCAD.frame"


def frames_of(node: Any) -> list[Any]:
    """The volume nodes that stand for a node: itself, unless it is a sequence's proxy.

    A proxy's voxels change with each step through its sequence, so each frame gets a node of its
    own. Of a sequence that is too long to be phases, only the frame in view does.
    """
    if (browser := browser_showing(node)) is None:
        return [node]
    count, shown = browser.GetSequenceNode(node).GetNumberOfDataNodes(), _selected(browser)
    others = [number for number in range(count) if number != shown] if count <= MOST_PHASES else []
    return [_frame(browser, node, number) for number in (shown, *others)]


def browser_showing(node: Any) -> Any:
    """The sequence browser whose proxy a node is, or None."""
    browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode")
    return next((browser for browser in browsers if browser.GetSequenceNode(node)), None)


def dicom_files_behind(node: Any) -> list[Path]:
    """Those of all frames, if a node is the proxy of a sequence that the DICOM module loaded.

    The frames may be of several series, and the proxy names only the first.
    """
    browser = browser_showing(node)
    names = browser and browser.GetSequenceNode(node).GetAttribute("MultiVolume.FrameFileList")
    return [Path(name) for name in (names or "").split(",") if Path(name).is_file()]


def browser_of(frame: Any) -> Any:
    """The sequence browser from which `frames_of` took this node, or None."""
    return frame.GetNodeReference(_BROWSER)


def is_selected(frame: Any) -> bool:
    """Whether its sequence browser has stepped to it."""
    browser = browser_of(frame)
    return bool(browser and frame.GetAttribute(_FRAME) == str(_selected(browser)))


def _selected(browser: Any) -> int:
    return max(int(browser.GetSelectedItemNumber()), 0)


def _frame(browser: Any, proxy: Any, number: int) -> Any:
    sequence = browser.GetSequenceNode(proxy)
    name = f"{sequence.GetName()}, frame {number + 1}"
    for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        if browser_of(node) is browser and node.GetName() == name:
            return node
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.CopyContent(sequence.GetNthDataNode(number))
    node.SetAndObserveTransformNodeID(proxy.GetTransformNodeID())
    node.SetNodeReferenceID(_BROWSER, browser.GetID())
    node.SetAttribute(_FRAME, str(number))
    storage = sequence.GetStorageNode()
    note_frame(node, number, storage.GetFileName() if storage else None)
    put_under(parent_item(proxy), node)
    return node
