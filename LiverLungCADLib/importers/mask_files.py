"""Reading a mask of any format, from a file or from memory."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pydicom
from pydicom.misc import is_dicom

from ..core.errors import InputError
from ..imaging.readers.source import Source
from ..imaging.readers.volume_files import is_volume_file
from .dicom_references import References
from .dicom_seg import read_seg
from .label_maps import read_label_image, read_label_map
from .rt_struct import read_rt_struct
from .segments import Segmentation

_READERS = {"SEG": read_seg, "RTSTRUCT": read_rt_struct}


def read_segments(mask: object, scans: Sequence[Source] = ()) -> Segmentation:
    """Read a label map, a Slicer segmentation, a DICOM SEG or an RT Structure Set.

    Args:
        mask: Its `Path`; or a SimpleITK or nibabel image, or a `Volume`.
        scans: Those on which it may have been made. DICOM frames and contours are placed on the
            slices of theirs.
    """
    if not isinstance(mask, Path):
        return read_label_image(mask)
    if not mask.is_file():
        raise InputError(f"{mask} is not a file." if mask.exists() else f"{mask} does not exist.")
    if is_volume_file(mask):
        return read_label_map(mask)
    with _dicom_errors(mask):
        dataset = pydicom.dcmread(mask)
        if (read := _READERS.get(dataset.Modality)) is None:
            raise InputError(f"{mask} is not a segmentation: its modality is {dataset.Modality}.")
        return read(dataset, str(mask), scans)


def read_references(path: Path) -> References:
    """What a DICOM SEG or RT Structure Set says of its scan."""
    with _dicom_errors(path):
        return References.of(pydicom.dcmread(path, stop_before_pixels=True))


def is_mask_file(path: Path) -> bool:
    """Whether it is of a kind that `read_segments` takes."""
    if is_volume_file(path):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            tags = ["Modality"]
            return is_dicom(path) and pydicom.dcmread(path, specific_tags=tags).Modality in _READERS
    except Exception:  # Whoever reads it next names the damage.
        return False


@contextmanager
def _dicom_errors(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:  # pydicom raises whatever the broken bytes lead it to.
        raise InputError(
            f"{path} is no label map, DICOM SEG or RT Structure Set, or is damaged."
        ) from error
