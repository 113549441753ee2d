"""What tests read back from the scene and the workspace."""

import numpy as np
import slicer

from LiverLungCADLib.labels.store import read_labels


def ras(lps):
    return np.multiply(lps, (-1, -1, 1))


def rois():
    return {node.GetName(): node for node in slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")}


def saved_findings(panel):
    (path,) = panel.cases.workspace.glob("*/labels.json")
    return {finding.id: finding for finding in read_labels(path).of("liver").findings}


def saved_statuses(panel):
    return [finding.status for finding in saved_findings(panel).values()]


def coloured(pixels):
    """The rows and columns of what is not grey, and so not the scan."""
    return np.argwhere(np.ptp(pixels, axis=-1) > 60)


def transform_node(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, np.array(matrix, float))
    return node
