"""Masks as other programs write them, and scans to read them on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, SegmentationStorage, generate_uid

from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.imaging.survey import survey

ANATOMY, ALTERED = "123037004", "49755003"


def scans_at(ct):
    """Of a path or a volume."""
    if not isinstance(ct, Path):
        return [Scan.of(ct)]
    with survey([ct]) as found:
        return [replace(Scan.of(source.read_ct()), source=source) for source in found.sources]


def item(**values):
    dataset = pydicom.Dataset()
    dataset.update(values)
    return dataset


def _saved(path, image, **values):
    tags = {name: image.get(name) for name in ("StudyInstanceUID", "PatientID")}
    tags |= {"SOPClassUID": SegmentationStorage, "SOPInstanceUID": generate_uid()}
    dataset = item(**tags | values)
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_seg(path, images, segments, *, padded=False, placed=True, measures=None, **tags):
    """`segments` are a label, a category, a type, and the pixels on each of the images."""
    frames, planes, first = [], [], images[0]
    for number, (*_, pixels) in enumerate(segments, 1):
        for image, plane in zip(images, pixels, strict=True):
            if plane.any():
                source = item(ReferencedSOPInstanceUID=image.SOPInstanceUID)
                place = item(ImagePositionPatient=image.ImagePositionPatient)
                frame = item(
                    DerivationImageSequence=[item(SourceImageSequence=[source])],
                    SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
                    PlanePositionSequence=[place] if placed else [],
                )
                frames.append(frame)
                planes.append(plane.ravel() > 0)
    bits = np.packbits(planes, axis=1 if padded else None, bitorder="little").tobytes()
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, **measures or {})],
        PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
    )
    described = [
        item(
            SegmentNumber=number,
            SegmentLabel=label,
            SegmentedPropertyCategoryCodeSequence=[item(CodeValue=category)],
            SegmentedPropertyTypeCodeSequence=[item(CodeMeaning=kind)],
        )
        for number, (label, category, kind, _) in enumerate(segments, 1)
    ]
    return _saved(
        path,
        first,
        Modality="SEG",
        SegmentationType="BINARY",
        Rows=first.Rows,
        Columns=first.Columns,
        BitsAllocated=1,
        SegmentSequence=described,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        PixelData=bits + bytes(len(bits) % 2),
        **tags,
    )


def write_rt_struct(path, images, structures):
    """`structures` are a name, an interpreted type, and contours of points in LPS millimetres."""
    numbered = list(enumerate(structures, 1))

    def contour(points):
        data = np.round(points, 3).ravel().tolist()
        return item(ContourGeometricType="CLOSED_PLANAR", ContourData=data)

    series = item(SeriesInstanceUID=images[0].SeriesInstanceUID)
    study = item(RTReferencedSeriesSequence=[series])
    return _saved(
        path,
        images[0],
        Modality="RTSTRUCT",
        ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[item(ROINumber=n, ROIName=its[0]) for n, its in numbered],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=its[1]) for n, its in numbered
        ],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=[*map(contour, its[2])])
            for n, its in numbered
        ],
    )
