"""Outlines as a DICOM SEG, whose segments share their tracking UIDs with the SR."""

from collections.abc import Iterable

import numpy as np
from highdicom import UID, AlgorithmIdentificationSequence, seg
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.valuerep import format_number_as_ds

from ... import __version__
from ...core.errors import InputError
from ...core.finding import Finding
from ...core.identity import lasting_uid
from ...core.labels import Labels
from ...core.lesion_types import OrganName
from ...core.volume import Array, empty_grid
from ...followup.history import tracking_uid
from ...imaging.readers.dicom.frames import Frame
from ...imaging.readers.dicom.index import stack_source
from ...importers.dicom_seg import add_record, segment_checksums
from ...importers.masks import SHORTENED
from ...importers.segments import SOFTWARE, ExportRecord
from ...workspace.saved_case import SavedCase, Unfinished
from .dicom import (
    Slices,
    dicom_file,
    dicom_text,
    organ_code,
    series_description,
    type_code,
)
from .label_map import exported_box, numbered_findings, outlined_by, painted, segment_name

_SERIES_NUMBER = 9002
_LONGEST_LABEL = 64


def segmentation(case: SavedCase) -> tuple[bytes, list[str]]:
    """Make a case's DICOM SEG. Returns the file, and notes for the user."""
    if not (values := numbered_findings(case)):
        raise Unfinished(f"{case.folder} has no accepted or drawn finding, and a SEG needs one.")

    def build(slices: Slices, images: list[Dataset]) -> Dataset:
        affine = stack_source([slices.frames], 0, ()).affine
        planes = np.rint(
            [np.linalg.solve(affine, [*f.position, 1])[2] for f in slices.frames]
        ).astype(int)
        grid = empty_grid((*slices.frames[0].shape[::-1], planes.max() + 1), affine)
        pixels = painted(grid, values).voxels[planes]
        if not pixels.any():
            raise Unfinished(f"No image of the reference phase of {case.folder} shows a finding.")
        order = _add_geometry(images, slices.frames, case.scan.voxels_sha256)
        result = seg.Segmentation(
            images,
            pixels[order],
            seg.SegmentationTypeValues.BINARY,
            [_description(case.labels, number, *value) for number, value in values.items()],
            series_instance_uid=UID(),
            series_number=_SERIES_NUMBER,
            sop_instance_uid=UID(),
            instance_number=1,
            manufacturer=SOFTWARE,
            manufacturer_model_name=SOFTWARE,
            software_versions=__version__,
            device_serial_number="0",
            series_description=series_description(case.labels),
            content_label="LESIONS",
            content_qualification="RESEARCH",
        )
        result.ContentCreatorName = ""  # dcmqi asks for the tag.
        checksums = segment_checksums(result)
        for item, (organ, finding) in zip(result.SegmentSequence, values.values(), strict=True):
            box = exported_box(case, organ, finding, finding.outline)
            add_record(
                item, ExportRecord(item.SegmentLabel, checksums.get(item.SegmentNumber, 0), box)
            )
        return result

    return dicom_file(case, build)


def _description(
    labels: Labels, number: int, organ: OrganName, finding: Finding
) -> seg.SegmentDescription:
    kinds = seg.SegmentAlgorithmTypeValues
    is_readers, is_placed = finding.readers_outline is not None, finding.correction is not None
    name = _one_line(outlined_by(finding))
    algorithm = AlgorithmIdentificationSequence(
        name,
        codes.DCM.ArtificialIntelligence if finding.outline else codes.DCM.ManualProcessing,
        __version__,
    )
    return seg.SegmentDescription(
        number,
        _one_line(segment_name(finding, is_outline=finding.outline is not None)),
        codes.SCT.MorphologicallyAbnormalStructure,
        type_code(finding),
        kinds.MANUAL if is_readers else kinds.SEMIAUTOMATIC if is_placed else kinds.AUTOMATIC,
        None if is_readers else algorithm,
        tracking_uid(labels, organ, finding),
        dicom_text(finding.id),
        [organ_code(organ)],
    )


def _one_line(text: str) -> str:
    """Cut in the middle, since a name's end says whether the shape is estimated."""
    content = dicom_text(text).replace("\\", "/").encode()
    if len(content) > _LONGEST_LABEL:
        content = content[:40] + SHORTENED.encode() + content[-21:]
    return content.decode(errors="ignore")


def _add_geometry(images: list[Dataset], frames: list[Frame], scan: str) -> Array:
    """Tell highdicom where the images lie. Returns the order in which it expects the frames."""
    first = frames[0]
    spacing = np.linalg.norm(first.steps, axis=1)
    normal = np.cross(*(first.steps / spacing[:, None]))
    gaps = np.abs(np.diff([frame.position @ normal for frame in frames]))
    measures = {"PixelSpacing": _ds(spacing[::-1]), "SliceThickness": _ds([np.median(gaps)])}
    orientation = {"ImageOrientationPatient": _ds((first.steps / spacing[:, None]).ravel())}
    for image, frame in zip(images, frames, strict=False):
        image.Modality, (image.Rows, image.Columns) = "CT", first.shape
        image.FrameOfReferenceUID = first.series[3] or lasting_uid(scan, "frame of reference")
        image.PositionReferenceIndicator = ""
        if not first.shares_its_file:
            image.update(
                *_item(**measures, **orientation, ImagePositionPatient=_ds(frame.position))
            )
    if not first.shares_its_file:
        return np.arange(len(frames))
    order = np.argsort([frame.index for frame in frames])
    (image, *others) = images
    if others or int(first.header.tags["NumberOfFrames"]) != len(frames):
        raise InputError(
            f"{first.name} is a multi-frame file that is not one whole volume, so it gets no SEG."
        )
    image.NumberOfFrames = len(frames)
    image.SharedFunctionalGroupsSequence = _item(
        PixelMeasuresSequence=_item(**measures), PlaneOrientationSequence=_item(**orientation)
    )
    image.PerFrameFunctionalGroupsSequence = [
        _item(PlanePositionSequence=_item(ImagePositionPatient=_ds(frames[n].position)))[0]
        for n in order
    ]
    return order


def _ds(values: Iterable[float]) -> list[str]:
    return [format_number_as_ds(round(float(value), 8)) for value in values]


def _item(**values: object) -> list[Dataset]:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return [item]
