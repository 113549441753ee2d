"""NIfTI files.

The header is read here because SimpleITK turns NaN into water and squares or refuses a sheared
grid, and Slicer does not bundle nibabel.
"""

import gzip
import math
import zlib
from dataclasses import dataclass
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.volume import Array
from .limits import check_size
from .source import Acquisition, Source

_FIELDS = ("dim", "datatype", "pixdim", "offset", "scale", "units", "codes", "quatern", "srow")
_LAYOUTS = {  # By the header's size: NIfTI-1 and NIfTI-2.
    348: (
        ("8i2", "i2", "8f4", "f4", "2f4", "u1", "2i2", "6f4", "(3,4)f4"),
        (40, 70, 76, 108, 112, 123, 252, 256, 280),
    ),
    540: (
        ("8i8", "i2", "8f8", "i8", "2f8", "i4", "2i4", "6f8", "(3,4)f8"),
        (16, 12, 104, 168, 176, 500, 344, 352, 400),
    ),
}
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
}
_MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}
FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class _Block:
    """Where one volume's voxels lie in the file."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    offset: int
    slope: float
    intercept: float


def nifti_sources(path: Path, name: str, stated_axes: Array | None) -> list[Source]:
    """One source for each volume in the file. `stated_axes` serves if it has no orientation."""
    header, byte_order = _read_header(path, name)
    dimensions = header["dim"][1 : header["dim"][0] + 1].tolist()
    check_size(name, dimensions)
    if header["datatype"] not in _TYPES:
        raise InputError(f"{name} holds colour or complex values, not CT.")
    dtype = np.dtype(byte_order + _TYPES[int(header["datatype"])])
    affine, notes = _geometry(header, name, stated_axes)
    slope, intercept = np.nan_to_num(header["scale"]).tolist()
    count, shape = math.prod(dimensions[3:]), tuple(dimensions[2::-1])
    sources = []
    for number in range(count):
        offset = int(header["offset"]) + number * math.prod(shape) * dtype.itemsize
        block = _Block(shape, dtype, offset, slope or 1.0, intercept if slope else 0.0)
        sources.append(
            Source(
                name if count == 1 else f"{name}, volume {number + 1}",
                dimensions[2],
                (dimensions[0], dimensions[1]),
                affine,
                partial(_read_block, path, name, block),
                Acquisition(path.name) if count == 1 else Acquisition(order=(number,)),
                notes=notes,
            )
        )
    return sources


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_header(path: Path, name: str) -> tuple[np.void, str]:
    try:
        with _open(path) as file:
            start = file.read(max(_LAYOUTS))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be read as NIfTI: {error}.") from error
    for size, (formats, offsets) in _LAYOUTS.items():
        for order, mark in (("<", size.to_bytes(4, "little")), (">", size.to_bytes(4, "big"))):
            if start.startswith(mark) and len(start) >= size:
                layout = np.dtype({"names": _FIELDS, "formats": formats, "offsets": offsets})
                header = np.frombuffer(start, layout.newbyteorder(order), 1)[0]  # type: ignore[arg-type]
                if size <= header["offset"] < 2**40 and 0 < header["dim"][0] < 8:
                    return header, order
    raise InputError(f"{name} has no valid NIfTI header.")


def _geometry(
    header: np.void, name: str, stated_axes: Array | None
) -> tuple[Array, tuple[str, ...]]:
    has_qform, has_sform = header["codes"] > 0
    spacing = np.abs(header["pixdim"][1:4])
    sform, qform, notes = np.eye(4), np.eye(4), []
    sform[:3] = header["srow"]
    b, c, d = header["quatern"][:3].astype(float)
    # Rounding in the three stored parts would otherwise tilt an exact half turn.
    a = math.sqrt(rest) if (rest := 1 - b * b - c * c - d * d) > 2e-7 else 0.0
    cross = np.array([[0, -d, c], [d, 0, -b], [-c, b, 0]])
    rotation = np.eye(3) + 2 * (a * cross + cross @ cross) / (a * a + b * b + c * c + d * d)
    qform[:3, :3] = rotation * spacing * (1, 1, -1 if header["pixdim"][0] < 0 else 1)
    qform[:3, 3] = header["quatern"][3:]
    if has_sform and has_qform:
        ends = np.array([[0, 0, 0, 1], [*header["dim"][1:4], 1]]).T
        apart = np.linalg.norm((sform - qform) @ ends, axis=0).max()
        if apart > 0.5:
            notes.append(f"The file's sform and qform differ by {apart:.0f} mm; the sform is used.")
    if has_sform or has_qform:
        affine = FLIP_RAS_LPS @ (sform if has_sform else qform)
    else:
        affine = stated_affine(stated_axes, spacing, name)
    affine[:3] *= _MILLIMETRES_PER_UNIT.get(int(header["units"]) & 7, 1.0)
    return affine, tuple(notes)


def stated_affine(axes: Array | None, spacing: Array, name: str) -> Array:
    """The geometry of a file that has none, from the axes that the user stated."""
    if axes is None:
        raise InputError(
            f"{name} has no orientation, so left and right are unknown. State where its three "
            "axes point, such as LPS.",
            "--orientation LPS",
        )
    affine = np.eye(4)
    affine[:3, :3] = axes * spacing
    return affine


def _read_block(path: Path, name: str, block: _Block) -> Array:
    voxels = np.empty(block.shape, block.dtype)
    try:
        with _open(path) as file:
            file.seek(block.offset)
            for plane in voxels:
                if file.readinto(plane.view(np.uint8).data) < plane.nbytes:
                    raise EOFError("it ends before its last slice")
            file.read(1)  # At the end of the stream, gzip verifies its checksum.
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged or cut short: {error}.") from error
    if (block.slope, block.intercept) != (1, 0):
        voxels = voxels.astype(np.float32, copy=False)
        voxels *= np.float32(block.slope)
        voxels += np.float32(block.intercept)
    return voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
