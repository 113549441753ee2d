"""Small made-up CT for tests: a cylinder with three bright boxes at known places."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from LiverLungCADLib.core.volume import Volume, grid_affine

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")

MARKERS = {1000: (-14.0, 10.0, -91.0), 1500: (20.0, 25.0, -73.0), 2000: (4.0, 45.0, -55.0)}
AFFINE = grid_affine((2, 2.5, 3), (-40, -20, -100))


def render(affine=AFFINE, size=(48, 40, 20), body=40):
    """The same patient, whatever the grid."""
    grid = Volume(np.empty(size[::-1]), affine)
    points = grid.to_patient(np.indices(size).T)
    voxels = np.where(np.hypot(points[..., 0] - 5, points[..., 1] - 27) < 38, body, -1000)
    for value, centre in MARKERS.items():
        voxels[(np.abs(points - centre) <= 4.6).all(axis=-1)] = value
    return Volume(voxels.astype(np.int16), affine)


def assert_markers_in_place(volume, tolerance_mm=0.1, markers=MARKERS):
    for value, centre in markers.items():
        found = np.argwhere(np.abs(volume.voxels - value) < 20)[:, ::-1]
        assert len(found), f"no voxel of {value} HU"
        np.testing.assert_allclose(volume.to_patient(found.mean(axis=0)), centre, atol=tolerance_mm)


def reordered(volume, order=(0, 1, 2), flips=(False, False, False)):
    """The same scan with its i, j and k stored in another order and direction."""
    voxels, affine = volume.voxels.T.transpose(order), volume.affine[:, [*order, 3]].copy()
    for axis in np.flatnonzero(flips):
        voxels = np.flip(voxels, axis)
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    return Volume(np.ascontiguousarray(voxels.T), affine)


def dicom_images(volume, **tags):
    series = generate_uid()
    return [_image(volume, k, {"SeriesInstanceUID": series, **tags}) for k in range(volume.size[2])]


def _image(volume, k, tags):
    image = pydicom.Dataset()
    image.file_meta = pydicom.FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    directions = volume.affine[:3, :2].T / volume.spacing[:2, None]
    image.update(
        {
            "SOPClassUID": CTImageStorage,
            "SOPInstanceUID": generate_uid(),
            "StudyInstanceUID": "2.25.7",
            "Modality": "CT",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "PatientName": "Phantom^Made",
            "PatientID": "MADE-1",
            "SeriesNumber": 1,
            "AcquisitionNumber": 1,
            "InstanceNumber": k + 1,
            "ImagePositionPatient": volume.to_patient((0, 0, k)).round(5).tolist(),
            "ImageOrientationPatient": directions.round(8).ravel().tolist(),
            "PixelSpacing": volume.spacing[1::-1].round(6).tolist(),
            "Rows": int(volume.size[1]),
            "Columns": int(volume.size[0]),
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": 1,
            "RescaleSlope": 1,
            "RescaleIntercept": -1024,
            "PixelData": (volume.voxels[k] + 1024).astype("<i2").tobytes(),
            **tags,
        }
    )
    return image


def write_dicom(images, folder, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, 1):
        image.save_as(folder / f"{prefix}{number:04}.dcm", enforce_file_format=True)
    return folder
