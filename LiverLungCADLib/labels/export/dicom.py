"""What an SR and a SEG share: the images that they point at, and the tags that they inherit."""

import io
import unicodedata
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from ...core.cuboid import Cuboid, Point
from ...core.errors import InputError
from ...core.finding import Finding
from ...core.identity import ScanIdentity
from ...core.labels import Labels
from ...core.lesion_types import OrganName
from ...core.measurements import Calliper
from ...core.volume import Array
from ...imaging.readers.dicom.frames import Frame
from ...imaging.readers.source import Source
from ...importers.segments import SOFTWARE
from ...organs import organ_named
from ...workspace.location import survey_at
from ...workspace.saved_case import SavedCase

# Corners are numbered so that the ends of an edge differ in one bit.
_EDGES = np.array([pair for pair in combinations(range(8), 2) if pair[0] ^ pair[1] in (1, 2, 4)])
_TOUCHING_MM = 0.01

_UTF_8 = "ISO_IR 192"
# DICOM's part of SNOMED has no HCC, ICC or FNH, so those get a broader code beside their name.
_TYPES = {
    "HCC": codes.SCT.NeoplasmPrimary,
    "ICC": codes.SCT.NeoplasmPrimary,
    "metastasis": codes.SCT.NeoplasmSecondary,
    "hemangioma": codes.SCT.Hemangioma,
    "FNH": codes.SCT.Hyperplasia,
    "cyst": codes.SCT.Cyst,
}
_REQUIRED = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_INVALID_UIDS = "The scan's UIDs are invalid, so a PACS may reject the file, which repeats them."


@dataclass(frozen=True, eq=False)
class Slices:
    """The DICOM images of a reference volume, and the tags that a report inherits."""

    frames: list[Frame]
    """In order along the stack. Their files may be gone."""
    tags: pydicom.Dataset
    """Of the first."""

    def rectangle(self, cuboid: Cuboid, near: Point) -> tuple[Frame, Array] | None:
        """Of the images that cut the cuboid the nearest to a point, and a line around the cut.

        The line is closed, in columns and rows. (0, 0) is the outer corner of the first pixel.
        """
        seen = np.array(
            [_seen_from(frame, np.vstack([cuboid.corners, near])) for frame in self.frames]
        )
        corners, distances = seen[:, :8], np.abs(seen[:, 8, 2])
        clearance = np.maximum(corners[..., 2].min(axis=1), -corners[..., 2].max(axis=1))
        half_slice = np.median(np.abs(np.diff(seen[:, 8, 2]))) / 2
        if (cutting := np.flatnonzero(clearance < -_TOUCHING_MM)).size:
            number = cutting[distances[cutting].argmin()]
            points = _section(corners[number])
        elif clearance.min() < half_slice:  # Thinner than the slice that shows it.
            number = distances.argmin()
            points = corners[number, :, :2]
        else:
            return None
        frame = self.frames[number]
        points = np.clip(points + 0.5, 0, frame.shape[::-1])
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        line = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        return (frame, np.array(line)) if left < right and top < bottom else None

    def line(self, ends: Calliper) -> tuple[Frame, Array] | None:
        """The image in which a line lies, and its ends in columns and rows. None if it crosses."""
        seen = np.array([_seen_from(frame, np.array(ends)) for frame in self.frames])
        number = np.abs(seen[..., 2]).max(axis=1).argmin()
        half_slice = np.median(np.abs(np.diff(seen[:, 0, 2]))) / 2
        if np.abs(seen[number, :, 2]).max() > half_slice + _TOUCHING_MM:
            return None
        frame, points = self.frames[number], seen[number, :, :2] + 0.5
        return (frame, points) if ((points >= 0) & (points <= frame.shape[::-1])).all() else None


def _seen_from(frame: Frame, points: Array) -> Array:
    """As column, row, and millimetres off the image's plane."""
    normal = np.cross(*frame.steps)
    axes = np.vstack([frame.steps, normal / np.linalg.norm(normal)])
    return np.asarray((points - frame.position) @ np.linalg.inv(axes))


def _section(corners: Array) -> Array:
    """The columns and rows at which the cuboid's edges pass through the plane."""
    above = corners[_EDGES, 2] > 0
    start, end = corners[_EDGES[above[:, 0] != above[:, 1]].T]
    share = start[:, 2:] / (start[:, 2:] - end[:, 2:])
    return np.asarray(start + share * (end - start))[:, :2]


def _read_dicom_slices(case: SavedCase) -> Slices:
    """Find the reference's DICOM images by their content. Raises if it has none."""
    with survey_at(case.known_location(), case.folder) as found:
        matching = [own for own in found.sources if own.frames and _is_reference(own, case)]
        # An anonymised copy has the same voxels, and a report must not go to the wrong record.
        if len({(source.patient, source.study) for source in matching}) > 1:
            raise InputError(
                f"The scan of {case.folder} is filed under several patients or studies. "
                "Name the folder of one.",
                "--ct PATH",
            )
        if matching:
            frames = list(matching[0].frames)
            with warnings.catch_warnings(action="ignore"):
                tags = pydicom.dcmread(frames[0].path, stop_before_pixels=True, force=True)
            return Slices(frames, tags)
    case.read_reference()  # Says so if the scan is not there in any format.
    raise InputError(
        f"A DICOM SR or SEG points at DICOM images, and the scan of {case.folder} is not DICOM. "
        "Name the DICOM series that it was converted from, or choose another format.",
        "--ct PATH",
    )


def _is_reference(source: Source, case: SavedCase) -> bool:
    try:
        identity = ScanIdentity.of(source.read_ct())
    except InputError:  # A study may hold series of no use.
        return False
    return case.labels.volume_matching(identity) == case.labels.volumes[0]


def dicom_file(
    case: SavedCase, build: Callable[[Slices, list[Dataset]], Dataset]
) -> tuple[bytes, list[str]]:
    """The file that `build` makes of the scan's images and their tags, and notes for the user."""
    # The warnings are about the scanner's tags and about login names, and would print them.
    with warnings.catch_warnings(action="ignore"):
        slices = _read_dicom_slices(case)
        images = _evidence(slices)
        valid = all(image[keyword].value.is_valid for image in images for keyword in _UIDS)
        dataset = build(slices, images)
        dataset.SpecificCharacterSet = _UTF_8
        dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue(), [] if valid else [_INVALID_UIDS]


def series_description(labels: Labels) -> str:
    """A PACS lists it, so it says whether the review is finished."""
    finished = all(its.is_finished for its in labels.organs.values())
    return f"{SOFTWARE}, review {'finished' if finished else 'unfinished'}"


def type_code(finding: Finding) -> Code:
    """The reader's word alone is coded: a program would take a model's for a diagnosis."""
    code: Code = _TYPES.get(finding.type or "", codes.SCT.Lesion)
    return code


def organ_code(organ: OrganName) -> Code:
    """In SNOMED CT."""
    return Code(organ_named(organ).snomed_code, "SCT", organ.capitalize())


def _evidence(slices: Slices) -> list[Dataset]:
    """One for each file. The first has every tag that both need, if only as an empty one."""
    images = []
    for frame in {frame.path: frame for frame in slices.frames}.values():
        image = Dataset()
        for keyword in _UIDS:
            if not frame.header.tags.get(keyword):
                raise InputError(
                    f"{frame.name} has no {keyword}, so an SR or SEG cannot point at it."
                )
            setattr(image, keyword, frame.header.tags[keyword])
        if "CT Image" not in image.SOPClassUID.name:
            raise InputError(
                f"{frame.name} has the SOP class {image.SOPClassUID.name}, which is not that of a "
                "CT image, so an SR or SEG cannot point at it."
            )
        images.append(image)
    if len({image.SOPInstanceUID for image in images}) < len(images):
        raise InputError(
            f"{slices.frames[0].name} is of a series whose images share a SOPInstanceUID, "
            "so an SR or SEG cannot tell them apart."
        )
    for keyword, value in _patient_and_study(slices.tags).items():
        setattr(images[0], keyword, value)
    return images


def _patient_and_study(tags: Dataset) -> dict[str, str]:
    # As text, so that names are encoded anew whatever the scan's character set was.
    values = {keyword: str(tags.get(keyword) or "") for keyword in _REQUIRED}
    values |= {keyword: str(tags.get(keyword)) for keyword in _OPTIONAL if tags.get(keyword)}
    sex = str(tags.get("PatientSex")).upper()
    return values | {
        "SpecificCharacterSet": _UTF_8,
        "PatientSex": sex if sex in ("M", "F", "O") else "",
        "PatientBirthDate": _if_valid(DA, tags.get("PatientBirthDate"), "."),
        "StudyDate": _if_valid(DA, tags.get("StudyDate"), "."),
        "StudyTime": _if_valid(TM, tags.get("StudyTime"), ":"),
    }


def _if_valid(kind: type[DA | TM], value: object, old_separator: str) -> str:
    """Anonymisers leave dates such as 00000000, which become "unknown"."""
    with suppress(ValueError):
        return str(kind(str(value or "").replace(old_separator, "")) or "")
    return ""


def dicom_text(text: str) -> str:
    """DICOM's text allows line breaks, and no other control code."""
    lines = (
        "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in line)
        for line in text.splitlines()
    )
    return "\r\n".join(lines).strip()
