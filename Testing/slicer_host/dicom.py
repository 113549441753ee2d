"""Slicer's DICOM database, its indexer and DICOMLib.DICOMUtils, on pydicom."""

import shutil
import sys
import types
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

_TO_RAS = np.array([-1, -1, 1])


class ctkDICOMDatabase:
    isOpen = True

    def __init__(self, folder):
        self.databaseDirectory, self._images = str(folder), {}

    def _insert(self, path, copy):
        image = pydicom.dcmread(path, stop_before_pixels=True)
        if copy:
            folder = Path(self.databaseDirectory, "dicom", image.SeriesInstanceUID)
            folder.mkdir(parents=True, exist_ok=True)
            image.filename = str(shutil.copy(path, folder / f"{image.SOPInstanceUID}.dcm"))
        self._images[image.SOPInstanceUID] = image

    def _where(self, keyword, uid):
        return [image for image in self._images.values() if image.get(keyword) == uid]

    def fileForInstance(self, uid):
        return str(self._images[uid].filename) if uid in self._images else ""

    def filesForSeries(self, uid):
        return tuple(str(image.filename) for image in self._where("SeriesInstanceUID", uid))

    def instanceValue(self, uid, tag):
        element = self._images[uid].get(int(tag.replace(",", ""), 16))
        if element is None or element.is_empty:
            return ""
        return "\\".join(map(str, element.value if element.VM > 1 else [element.value]))

    def fileValue(self, file, tag):
        return self.instanceValue(pydicom.dcmread(file).SOPInstanceUID, tag)

    def studyForSeries(self, uid):
        return self._where("SeriesInstanceUID", uid)[0].StudyInstanceUID

    def seriesForStudy(self, uid):
        return tuple({image.SeriesInstanceUID for image in self._where("StudyInstanceUID", uid)})


class ctkDICOMIndexer:
    def addFile(self, database, path, copy=False):
        database._insert(path, copy)

    def waitForImportFinished(self):
        pass


@contextmanager
def TemporaryDICOMDatabase(directory):
    before, slicer.dicomDatabase = slicer.dicomDatabase, ctkDICOMDatabase(directory)
    try:
        yield slicer.dicomDatabase
    finally:
        slicer.dicomDatabase = before


def importDicom(folder, database, copyFiles=False):
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        database._insert(str(path), copyFiles)
    return True


def loadSeriesByUID(uids):
    """What DICOMScalarVolumePlugin leaves in the scene: a volume for each acquisition."""
    loaded = []
    for uid in uids:
        images = slicer.dicomDatabase._where("SeriesInstanceUID", uid)
        images.sort(key=lambda image: image.ImagePositionPatient[2])
        for number in sorted({image.get("AcquisitionNumber", 0) for image in images}):
            node = _load([image for image in images if image.get("AcquisitionNumber", 0) == number])
            loaded.append(node.GetID())
    return loaded


def _load(images):
    """On a square and even grid, which a transform then puts where the slices were taken."""
    first, logic = images[0], slicer.app.applicationLogic()
    across, down = np.reshape(first.ImageOrientationPatient, (2, 3)).astype(float)
    positions = np.array([image.ImagePositionPatient for image in images], float)
    normal = np.cross(across, down)
    step = normal * (normal @ (positions[-1] - positions[0]) / max(len(images) - 1, 1) or 1)
    affine = np.eye(4)
    edges = [across * first.PixelSpacing[1], down * first.PixelSpacing[0], step, positions[0]]
    affine[:3] = (np.array(edges, float) * _TO_RAS).T
    stored = [pydicom.dcmread(image.filename) for image in images]
    voxels = np.array([i.pixel_array * i.RescaleSlope + i.RescaleIntercept for i in stored], "i2")
    name = f"{first.SeriesNumber}: {first.get('SeriesDescription', 'Unnamed Series')}"
    node = slicer.util.addVolumeFromArray(voxels, affine, name)
    node.SetAttribute("DICOM.instanceUIDs", " ".join(image.SOPInstanceUID for image in images))
    _put_in_hierarchy(node, first)
    logic.GetSelectionNode().SetActiveVolumeID(node.GetID())
    logic.PropagateVolumeSelection()
    errors = positions - positions[0] - np.outer(range(len(images)), step)
    if np.abs(errors).max() > 1e-3:
        _add_acquisition_transform(node, errors * _TO_RAS)
    return node


def _put_in_hierarchy(node, image):
    tree = slicer.mrmlScene.GetSubjectHierarchyNode()
    series, uid = tree.GetItemByDataNode(node), image.SeriesInstanceUID
    tree.SetItemUID(series, "DICOM", uid)
    slicer.vtkSlicerSubjectHierarchyModuleLogic.InsertDicomSeriesInHierarchy(
        tree, image.PatientID, image.StudyInstanceUID, uid
    )
    patient = tree.GetItemParent(study := tree.GetItemParent(series))
    for item, keyword in ((patient, "PatientName"), (patient, "PatientID"), (study, "StudyDate")):
        tree.SetItemAttribute(item, f"DICOM.{keyword}", str(image.get(keyword, "")))


def _add_acquisition_transform(node, shifts):
    grid, warp, directions = (
        vtk.vtkImageData(),
        slicer.vtkOrientedGridTransform(),
        vtk.vtkMatrix4x4(),
    )
    grid.SetOrigin(node.GetOrigin())
    grid.SetDimensions(2, 2, len(shifts))
    grid.SetSpacing(np.multiply(node.GetSpacing(), (*node.GetImageData().GetDimensions()[:2], 1)))
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    vtk_to_numpy(grid.GetPointData().GetScalars())[:] = np.repeat(shifts, 4, axis=0)
    node.GetIJKToRASDirectionMatrix(directions)
    warp.SetGridDirectionMatrix(directions)
    warp.SetDisplacementGridData(grid)
    name = f"{node.GetName()} acquisition transform"
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode", name)
    parent.SetAndObserveTransformToParent(warp)
    node.SetAndObserveTransformNodeID(parent.GetID())


def install(folder):
    slicer.dicomDatabase = ctkDICOMDatabase(folder / "dicom")
    sys.modules["ctk"].ctkDICOMIndexer = ctkDICOMIndexer
    tools = (TemporaryDICOMDatabase, importDicom, loadSeriesByUID)
    utils = types.SimpleNamespace(**{tool.__name__: tool for tool in tools})
    sys.modules["DICOMLib"] = types.SimpleNamespace(DICOMUtils=utils)
