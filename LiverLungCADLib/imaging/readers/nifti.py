"""NIfTI files, single or as a .hdr and .img pair.

The header is read here because SimpleITK turns NaN into water and squares or refuses a sheared
grid, and Slicer does not bundle nibabel.
"""

import gzip
import math
import zlib
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.volume import Array
from .limits import check_size
from .source import Source, file_sources, stated_affine

try:  # Twice as fast. Slicer does not bundle it, and opening a scan there needs no install.
    from isal import isal_zlib as inflater
except ImportError:
    import zlib as inflater  # type: ignore[no-redef]

_FIELDS = "dim datatype pixdim offset scale units codes quatern srow magic".split()
_LAYOUTS = {  # By the header's size: NIfTI-1 and NIfTI-2.
    348: (
        ("8i2", "i2", "8f4", "f4", "2f4", "u1", "2i2", "6f4", "(3,4)f4", "S3"),
        (40, 70, 76, 108, 112, 123, 252, 256, 280, 344),
    ),
    540: (
        ("8i8", "i2", "8f8", "i8", "2f8", "i4", "2i4", "6f8", "(3,4)f8", "S3"),
        (16, 12, 104, 168, 176, 500, 344, 352, 400, 4),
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
    1280: "u8",
}
MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}
PIECE_BYTES = 2**22
PAIR_SUFFIXES = (".hdr", ".hdr.gz")
FLIP_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@np.errstate(all="ignore")  # Numbers that make no sense are refused by `Source`.
def nifti_sources(
    path: Path, name: str, stated_axes: Array | None, is_mask: bool = False
) -> list[Source]:
    """One source for each volume in the file. `stated_axes` serves if it has no orientation."""
    header, header_size = _read_header(path, name)
    dimensions = header["dim"][1 : header["dim"][0] + 1].tolist()
    check_size(name, dimensions, is_mask=is_mask)
    if header["datatype"] not in _TYPES:
        raise InputError(f"{name} holds colour or complex values, not CT.")
    affine, notes = _geometry(header, name, stated_axes)
    offset = int(header["offset"])
    if path.name.lower().endswith(PAIR_SUFFIXES):
        path = _image_file(path, name)
    else:
        offset = max(offset, header_size + 4)  # Many programs leave it at 0.
    count = math.prod(dimensions[3:])
    read = partial(_read_voxels, path, name, header, offset)
    return file_sources(path, name, dimensions, affine, count, read, notes)


def nifti_extensions(path: Path, name: str) -> list[bytes]:
    """The content of each extension between a single file's header and its voxels."""
    header, header_size = _read_header(path, name)
    try:
        with _open(path) as file:
            rest = file.read(min(int(header["offset"]), PIECE_BYTES))[header_size:]
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is damaged or cut short: {error}.") from error
    extensions, at, length = [], 4, header.dtype["datatype"].byteorder + "i4"
    while any(rest[:1]) and at + 8 <= len(rest):
        size = max(8, int(np.frombuffer(rest, length, 1, at)[0]))
        extensions.append(rest[at + 8 : at + size])
        at += size
    return extensions


def _image_file(header: Path, name: str) -> Path:
    stem = header.name[: header.name.lower().rindex(".hdr")]
    names = {f"{stem}{suffix}".lower() for suffix in (".img", ".img.gz")}
    for path in sorted(header.parent.iterdir()):
        if path.name.lower() in names:
            return path
    raise InputError(f"{name} keeps its voxels in {stem}.img, which is missing.")


def _open(path: Path) -> BufferedIOBase:
    """By its content, since browsers and scripts unpack files without renaming them."""
    with path.open("rb") as file:
        is_packed = file.read(3) == b"\x1f\x8b\x08"
    return gzip.open(path) if is_packed else path.open("rb")


def _read_header(path: Path, name: str) -> tuple[np.void, int]:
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
                if 0 <= header["offset"] < 2**40 and 0 < header["dim"][0] < 8:
                    return header, size
    raise InputError(f"{name} has no valid NIfTI header.")


def _geometry(
    header: np.void, name: str, stated_axes: Array | None
) -> tuple[Array, tuple[str, ...]]:
    # Analyze, the older format of .hdr files, has no magic and other fields in these places.
    has_qform, has_sform = (header["codes"] > 0) & header["magic"].startswith((b"n+", b"ni"))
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
    affine[:3] *= MILLIMETRES_PER_UNIT.get(int(header["units"]) & 7, 1.0)
    return affine, tuple(notes)


@np.errstate(all="ignore")
def _read_voxels(path: Path, name: str, header: np.void, offset: int, number: int) -> Array:
    """The first volume's voxels start at `offset`, and any others follow it."""
    dtype = header.dtype["datatype"].byteorder + _TYPES[int(header["datatype"])]
    voxels = np.empty(header["dim"][3:0:-1], dtype)
    try:
        with _open(path) as file:
            start, content = offset + number * voxels.nbytes, voxels.reshape(-1).view(np.uint8)
            if isinstance(file, gzip.GzipFile):
                filled = _fill(content, _inflated(path), start)
            else:
                file.seek(start)
                filled = file.readinto(content.data)
        if filled < voxels.nbytes:
            raise EOFError("it ends before its last slice")
    except (OSError, EOFError, inflater.error) as error:  # type: ignore[misc]
        raise InputError(f"{name} is damaged or cut short: {error}.") from error
    slope, intercept = np.nan_to_num(header["scale"], posinf=0, neginf=0).tolist()
    if slope and (slope, intercept) != (1, 0):  # A slope of 0 means no scaling.
        voxels = voxels.astype(np.float32, copy=False)
        voxels *= np.float32(slope)
        voxels += np.float32(intercept)
    return voxels.astype(voxels.dtype.newbyteorder("="), copy=False)


def _fill(content: Array, pieces: Iterator[bytes], start: int) -> int:
    """Copy a stream from `start` on, and say how many bytes it had for `content`."""
    at = -start
    for piece in pieces:
        wanted = np.frombuffer(piece, np.uint8)[max(-at, 0) : len(content) - at]
        content[max(at, 0) :][: len(wanted)] = wanted
        at += len(piece)
        if at > len(content):  # And no sooner: the checksum follows the last voxel.
            break
    return min(at, len(content))


def _inflated(path: Path) -> Iterator[bytes]:
    """In large pieces. `gzip` takes Python's lock for every few kilobytes, and so blocks others."""
    with path.open("rb") as file:
        packed = b""
        while packed := packed or file.read(PIECE_BYTES // 2):
            if not (packed := packed.lstrip(b"\0")):  # Zeros may pad each member.
                continue
            member = inflater.decompressobj(zlib.MAX_WBITS | 16)
            while not member.eof:
                packed = packed or file.read(PIECE_BYTES // 2)
                piece = member.decompress(packed, PIECE_BYTES)
                if not (packed or piece or member.eof):
                    raise EOFError("it ends before its checksum")
                yield piece
                packed = member.unused_data or member.unconsumed_tail
