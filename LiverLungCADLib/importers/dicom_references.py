"""Which scan a DICOM SEG or RT Structure Set was made on, by the UIDs that it names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from pydicom import Dataset

from ..core.errors import InputError
from ..imaging.readers.dicom.frames import Frame
from ..imaging.readers.source import Source


@dataclass(frozen=True)
class References:
    """The UIDs by which a SEG or a structure set names its scan. Any of them may be missing."""

    drawn_on: frozenset[str]
    """The images that its frames or contours name."""
    listed: frozenset[str]
    """The images that it lists as a whole, which may be those of several phases."""
    series: frozenset[str]
    frames_of_reference: frozenset[str]
    study: str
    patient_id: str

    @classmethod
    def of(cls, tags: Dataset) -> Self:
        """From its header."""
        frames = _items([tags], "PerFrameFunctionalGroupsSequence", "DerivationImageSequence")
        contours = _items([tags], "ROIContourSequence", "ContourSequence", "ContourImageSequence")
        spaces = _items([tags], "ReferencedFrameOfReferenceSequence")
        series = _items([tags], "ReferencedSeriesSequence")
        series += _items(spaces, "RTReferencedStudySequence", "RTReferencedSeriesSequence")
        listed = _items(series, "ReferencedInstanceSequence")
        listed += _items(series, "ContourImageSequence")
        return cls(
            _uids(_items(frames, "SourceImageSequence") + contours, "ReferencedSOPInstanceUID"),
            _uids(listed, "ReferencedSOPInstanceUID"),
            _uids(series, "SeriesInstanceUID"),
            _uids([tags, *spaces], "FrameOfReferenceUID")
            | _uids(_items([tags], "StructureSetROISequence"), "ReferencedFrameOfReferenceUID"),
            str(tags.get("StudyInstanceUID") or ""),
            str(tags.get("PatientID") or ""),
        )

    def tied_to(self, scans: Sequence[Source]) -> list[Source]:
        """The scans with most of its images; else of its series; else in its frame of reference."""
        for uids in (self.drawn_on, self.listed):
            shared = [len(uids.intersection(scan.instance_uids)) for scan in scans]
            if any(shared):
                return [s for s, count in zip(scans, shared, strict=True) if count == max(shared)]
        tagged = [scan for scan in scans if scan.frames]
        in_series = [scan for scan in tagged if scan.frames[0].series[2] in self.series]
        return in_series or [scan for scan in tagged if self.shares_space_with(scan.frames[0])]

    def shares_space_with(self, image: Frame) -> bool:
        """Whether an image has its frame of reference, and also its study or its patient.

        Some anonymisers give all patients one frame of reference, so that does not do alone.
        """
        _, study, _, frame_of_reference = image.series
        is_patients = (
            bool(self.patient_id) and image.header.tags.get("PatientID") == self.patient_id
        )
        return frame_of_reference in self.frames_of_reference and (
            study == self.study or is_patients
        )

    def candidates(self, scans: Sequence[Source], name: str) -> tuple[list[Source], bool]:
        """The scans that it may belong to, and whether its UIDs tie it to them."""
        if tied := self.tied_to(scans):
            return tied, True
        untagged = [s for s in scans if not (s.study and self.study) or s.study == self.study]
        if scans and not untagged:
            raise InputError(f"{name} was made on another scan.")
        return untagged, False


def _items(datasets: list[Dataset], *keywords: str) -> list[Dataset]:
    for keyword in keywords:
        datasets = [item for dataset in datasets for item in dataset.get(keyword) or ()]
    return datasets


def _uids(datasets: Iterable[Dataset], keyword: str) -> frozenset[str]:
    return frozenset(str(uid) for dataset in datasets if (uid := dataset.get(keyword)))
