"""Another module's segmentation, and a mask file, in the panel."""

import numpy as np
import pytest
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk

from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.imaging.readers.nifti import FLIP_RAS_LPS
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from made_ct import render
from made_labels import CUBOIDS

SCAN = render()


def add_segmentation(scan, **values):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "theirs")
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
    for name, value in values.items():
        image, segment = slicer.vtkOrientedImageData(), slicer.vtkSegment()
        image.SetDimensions(*SCAN.size)
        image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(FLIP_RAS_LPS @ SCAN.affine))
        voxels = (SCAN.voxels == value).astype(np.uint8).ravel()
        image.GetPointData().SetScalars(numpy_to_vtk(voxels, deep=True))
        segment.SetName(name)
        segment.AddRepresentation("Binary labelmap", image)
        node.GetSegmentation().AddSegment(segment, name)
    return node


def test_a_segmentation_replaces_the_proposals_and_keeps_the_readers_work(panel, logic, scan):
    panel.commands.run("fromSegments")
    assert "no segmentation" in panel.messages.text
    logic.review.accept()
    node = add_segmentation(scan, liver=40, tumor=2000, unclear=1500)
    node.GetDisplayNode().SetSegmentVisibility("unclear", False)
    panel.ui.fromSegmentsButton.click()
    kept, new = logic.review.labels.findings
    assert (kept.id, kept.status, new.status) == ("liver-1", "accepted", "unreviewed")
    assert new.cuboid.centre == pytest.approx(CUBOIDS[2].centre, abs=1.3)
    assert new.volume_ml == pytest.approx((SCAN.voxels == 2000).sum() * SCAN.voxel_ml, abs=0.01)
    assert new.outline.model == "another program" and "'liver'" in panel.messages.text
    logic.review.undo()
    assert len(logic.review.labels.findings) == 3


def test_a_mask_file_is_imported(logic, scan, tmp_path):
    write_volume(Volume((SCAN.voxels == 2000).astype(np.uint8), SCAN.affine), tmp_path / "m.nrrd")
    logic.review.import_file(tmp_path / "m.nrrd")
    (drawn,) = logic.review.labels.confirmed()
    assert drawn.readers_outline.cuboid.centre == pytest.approx(CUBOIDS[2].centre, abs=1.3)
