"""Knowing a scan by its content, whatever its path, format or axis order."""

import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from .cuboid import Point, as_point
from .volume import AIR_HU, Volume

# File formats round geometry differently, so it is compared and not hashed.
_SAME_PLACE_MM = 0.1


def instances_hash(uids: Iterable[str]) -> str:
    """The SHA-256 of DICOM images' UIDs, in any order."""
    return hashlib.sha256(" ".join(sorted(uids)).encode()).hexdigest()


def lasting_uid(*names: object) -> str:
    """A DICOM UID that is the same for the same names."""
    text = " ".join(map(str, ["LiverLungCAD", *names]))
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, text).int}"


@dataclass(frozen=True)
class ScanIdentity:
    """Hashes of a volume's voxels and images, and where it lies. It names no patient."""

    voxels_sha256: str
    corners: tuple[Point, Point, Point, Point]
    """The first voxel and the last along each axis, in standard order, in LPS millimetres."""
    instances_sha256: str | None = None
    """Of the sorted SOP Instance UIDs, when the scan came from DICOM."""

    @classmethod
    def of(cls, volume: Volume) -> Self:
        """The identity of a volume in Hounsfield units, whatever its axis order."""
        volume = volume.in_standard_order()
        digest = hashlib.sha256(",".join(map(str, volume.size)).encode())
        for plane in volume.voxels:
            # Readers differ in data type and in what they put outside the field of view.
            whole = np.rint(np.nan_to_num(plane, nan=AIR_HU)) if plane.dtype.kind == "f" else plane
            whole = whole if whole.dtype == np.int16 else whole.astype(np.int32)
            digest.update(np.ascontiguousarray(whole.clip(AIR_HU, 32767), "<i2").data)
        first, i, j, k = volume.to_patient(np.vstack([np.zeros(3), np.diag(volume.size - 1)]))
        # A UID that several images share, as in a multi-frame file, may be another volume's too.
        uids = set(volume.instance_uids) - {""}
        identifying = len(uids) == len(volume.instance_uids) > 1
        return cls(
            digest.hexdigest(),
            (as_point(first), as_point(i), as_point(j), as_point(k)),
            instances_hash(uids) if identifying else None,
        )

    @property
    def short(self) -> str:
        """Enough to tell scans apart in names and tables. The prefix keeps it text there."""
        return f"scan-{self.voxels_sha256[:12]}"

    def matches(self, other: "ScanIdentity") -> bool:
        """Whether cuboids drawn on one scan belong, unmoved, on the other."""
        if self.voxels_sha256 == other.voxels_sha256:
            return np.allclose(self.corners, other.corners, rtol=0, atol=_SAME_PLACE_MM)
        # Two readers may regrid the same tilted or uneven images differently.
        return self.instances_sha256 is not None and self.instances_sha256 == other.instances_sha256
