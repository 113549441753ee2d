"""What a mask holds, whatever its format: segments, and what it tells of its scan."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.volume import Volume
from ..imaging.readers.source import Source
from .box import Box

ESTIMATED = " (estimated)"
"""Ends the name of an exported segment whose shape comes from a box."""
SOFTWARE = "LiverLungCAD"
ANATOMY = "body structure"
"""Stands among a segment's codes for any category that is no lesion."""
_NO_LESIONS = {"123037004", "91723000", "T-D000A", "260787004", "A-00004", "91720002", "T-D0080"}
"""SNOMED's anatomical structure, physical object and body substance, in new and old codes."""


@dataclass(frozen=True)
class ExportRecord:
    """What an export of ours says of a segment, so that it comes back exactly."""

    name: str
    checksum: int
    """Of its voxels in the file, which shows whether someone has edited them."""
    box: Box


@dataclass(frozen=True)
class Segment:
    """One segment that holds at least one voxel."""

    name: str
    """Empty in a plain label map."""
    value: int
    """Its label value, which two layers may share; its channel; or in DICOM its number."""
    mask: Volume
    """0 and 1 on the file's own grid, cut to the segment."""
    codes: tuple[str, ...] = ()
    """What its codes say that it is, in words, the most telling first."""
    model: str = ""
    """The program that made it, if the file says."""
    record: ExportRecord | None = None
    is_edited: bool = False
    """Its voxels are no longer those of its `record`."""


@dataclass(frozen=True)
class Segmentation:
    """The content of one mask."""

    name: str
    """For messages."""
    segments: Sequence[Segment]
    grid: Volume | None
    """Where all its voxels lie; it holds no values. None for an empty one that does not say."""
    names: Sequence[str] = ()
    """Of all the segments that it lists, empty ones too."""
    scan: str = ""
    """The short identity of its scan, if it is an export of ours that says."""
    is_ours: bool = False
    sources: Sequence[Source] = ()
    """The scans that its DICOM references allow, the likeliest first."""
    is_tied: bool = False
    """Those references prove that it belongs to them."""


def code_words(category: str, meaning: str) -> tuple[str, ...]:
    """A segment's `codes`, from the value of its category and the meaning of its type."""
    if meaning.casefold() in ("", "tissue"):  # What Slicer and dcmqi write unless they are told.
        return ()
    return (meaning, ANATOMY) if category in _NO_LESIONS else (meaning,)
