"""NRRD and MetaImage files. SimpleITK reads them, but guesses at what their headers leave out."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ...core.errors import InputError
from ...core.volume import Array
from ...util.files import scratch_folder
from .limits import check_size
from .source import Source, file_sources, stated_affine

_MILLIMETRES = {"": 1, "?": 1, "mm": 1, "cm": 10, "m": 1000, "um": 0.001}
_DATA_FILE_KEYS = ("elementdatafile", "data file", "datafile")
_LONGEST_HEADER = 2**20


@dataclass(frozen=True)
class _Header:
    path: Path
    name: str
    lines: list[str]
    fields: dict[str, str]
    """By their keys in lower case."""

    @property
    def is_nrrd(self) -> bool:
        return self.path.suffix.lower() in (".nrrd", ".nhdr")

    def value(self, *keys: str) -> str:
        return next((self.fields[key] for key in keys if key in self.fields), "")


def _read_header(path: Path, name: str) -> _Header:
    lines: list[str] = []
    fields = {}
    with path.open("rb") as file:
        for line in file.read(_LONGEST_HEADER).decode(errors="replace").splitlines():
            if not line and lines[:1] and lines[0].startswith("NRRD"):
                break
            lines.append(line)
            if match := re.fullmatch(r"\s*([\w ]+?)\s*[:=](.*)", line[:2000]):
                fields[match[1].lower()] = match[2].strip()
            if "elementdatafile" in fields:
                break
    return _Header(path, name, lines, fields)


def itk_sources(path: Path, name: str, stated_axes: Array | None, is_mask: bool) -> list[Source]:
    """One source for each volume in the file. `stated_axes` serves if it has no orientation."""
    header = _read_header(path, name)
    with _reader(header) as reader:
        reader.ReadImageInformation()
    size = reader.GetSize()
    check_size(name, (*size, reader.GetNumberOfComponents()), is_mask=is_mask)
    if not header.value("space directions", "spacings", "elementspacing", "elementsize"):
        raise InputError(f"{name} states no voxel spacing, so sizes are unknown.")
    affine = itk_affine(reader)
    if not _has_orientation(header):
        affine[:3, :3] = stated_affine(stated_axes, np.array(reader.GetSpacing()[:3]), name)[:3, :3]
    affine[:3] *= _millimetres_per_unit(header)
    count = reader.GetNumberOfComponents() * int(np.prod(size[3:]))
    return file_sources(path, name, size[:3], affine, count, partial(_read_volume, header))


def itk_affine(image: Any) -> Array:
    """That of the first three axes of an image, or of a reader that has read the header."""
    affine, dimension = np.eye(4), image.GetDimension()
    directions = np.reshape(image.GetDirection(), (dimension, dimension))[:3, :3]
    affine[:3] = np.column_stack([directions * image.GetSpacing()[:3], image.GetOrigin()[:3]])
    return affine


def _has_orientation(header: _Header) -> bool:
    if header.is_nrrd:
        # A space such as "scanner-xyz" says nothing about the patient.
        is_anatomical = re.match("left|right|lps|ras|las", header.value("space").lower())
        return bool(is_anatomical and header.value("space directions"))
    # Without a matrix ITK assumes the axes that MetaImage calls RAI, whatever the file states.
    has_matrix = header.value("transformmatrix", "orientation", "rotation")
    return bool(has_matrix) or header.value("anatomicalorientation") == "RAI"


def _millimetres_per_unit(header: _Header) -> float:
    stated = header.value("space units", "units", "distanceunits")
    units = re.findall(r'[^\s"]+', stated.lower())[:3] or [""]
    # As in "millimeters", "centimetre" and "cm".
    symbols = {re.sub(r"^(?:(m)illi|(c)enti)?met(?:er|re)s?$", r"\1\2m", unit) for unit in units}
    if len(symbols) > 1 or not symbols <= _MILLIMETRES.keys():
        raise InputError(f"{header.name} gives its positions in {stated}; save it in millimetres.")
    return _MILLIMETRES[symbols.pop()]


def _read_volume(header: _Header, number: int) -> Array:
    with _reader(header) as reader:
        return volume_of(reader.Execute(), number)


def volume_of(image: sitk.Image, number: int) -> Array:
    """A copy of the voxels of one of its volumes or components, counted from 0."""
    voxels = sitk.GetArrayViewFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1:
        voxels = np.moveaxis(voxels, -1, 0)
    return np.array(voxels.reshape(-1, *voxels.shape[-3:])[number])


def _data_file(header: _Header) -> Path | None:
    """The one file that holds the voxels of a detached header, in whichever case it is spelt."""
    stated = header.value(*_DATA_FILE_KEYS)
    if not stated or re.match(r"local$|list\b|.*%\d*d", stated.lower()):
        return None
    beside = (path for path in header.path.parent.iterdir() if path.name.lower() == stated.lower())
    named = header.path.parent / stated
    if found := named if named.is_file() else next(beside, None):
        return found
    raise InputError(f"{header.name} keeps its voxels in {stated}, which is missing.")


@contextmanager
def _reader(header: _Header) -> Iterator[sitk.ImageFileReader]:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if header.is_nrrd else "MetaImageIO")
    path, data = header.path, _data_file(header)
    unspellable = not str(path).isascii() if os.name == "nt" else not str(path).isprintable()
    respelt = data is not None and data != path.parent / header.value(*_DATA_FILE_KEYS)
    with ExitStack() as stack:
        if unspellable or respelt or not path.suffix.islower():  # ITK cannot open such names.
            path = _plain_copy(header, data, stack.enter_context(scratch_folder()))
        reader.SetFileName(str(path))
        try:
            yield reader
        except (RuntimeError, UnicodeError) as error:
            cause = str(error).strip().splitlines()[-1].strip().rstrip(".")
            # MetaImage's reader quotes the system's last error, even if there was none.
            detail = "" if cause.startswith("Reason") else f" ({cause})"
            raise InputError(f"{header.name} is damaged or cut short{detail}.") from error


def _plain_copy(header: _Header, data: Path | None, folder: Path) -> Path:
    copy = folder / f"volume{header.path.suffix.lower()}"
    if data is None:
        return shutil.copyfile(header.path, copy)
    shutil.copyfile(data, folder / "voxels.raw")
    kept = [line for line in header.lines if not line.lower().lstrip().startswith(_DATA_FILE_KEYS)]
    last = "data file: voxels.raw" if header.is_nrrd else "ElementDataFile = voxels.raw"
    copy.write_bytes("\n".join([*kept, last, ""]).encode())
    return copy
