"""The lesions of a mask file, as boxes with outlines to import."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.identity import ScanIdentity, instances_hash
from ..core.labels import CaseVolume, Labels
from ..core.lesion_types import OrganName
from ..core.outline import Outline
from ..core.volume import Volume
from ..imaging.masks import number_lesions, parts_by_value
from ..imaging.resample import along_patient_axes
from .box import MOST_BOXES, Box
from .segment_names import Meaning, exported_as, meaning_of
from .segments import ESTIMATED, Segment, read_segments

_SMALLEST_ORGAN_ML, _LARGEST_UNNAMED_LESION_ML = 300, 800
_SLACK_MM, _THICKEST_SLICE_MM = 1, 10
_UID = re.compile(r"\d+(\.\d+){2,}")


def read_mask_boxes(
    path: Path,
    into: Labels,
    organ: OrganName,
    reader: str,
    names: Collection[str] = (),
    own_types: Sequence[str] = (),
) -> list[Box]:
    """A box for each connected lesion, in the frame of `into`. Organs and anatomy are left out."""
    segments = read_segments(path)
    if not (lesions := _lesions(segments, organ, own_types, path)):
        held = ", ".join(repr(s.name) if s.name else f"value {s.value}" for s in segments[:8])
        raise InputError(f"{path} holds no lesion" + (f", only {held}." if held else "."))
    shift = _volume_of(lesions[0][0], into, names, path).shift_mm
    return [
        box.moved(shift)
        for segment, meaning in lesions
        for box in _boxes(segment, meaning.organ or organ, meaning.type, reader, path)
    ]


def _lesions(
    segments: Sequence[Segment], organ: OrganName, own_types: Sequence[str], path: Path
) -> list[tuple[Segment, Meaning]]:
    lesions, has_organ = [], _first_is_organ(segments)
    for segment in segments:
        meaning = meaning_of(segment.name, organ, own_types)
        if meaning.role == "unknown":
            raise InputError(
                f"{path} has a segment {segment.name!r}, which may or may not be a lesion. "
                f"Name it '{segment.name} lesion', or remove it."
            )
        is_unnamed = meaning.role == "unnamed" and not (has_organ and segment is segments[0])
        if is_unnamed and not has_organ and _volume_ml(segment) > _LARGEST_UNNAMED_LESION_ML:
            raise InputError(
                f"The value {segment.value} of {path} fills {_volume_ml(segment):,.0f} ml, so "
                f"it may be the {organ}. Save it as a .seg.nrrd whose segments have names."
            )
        if is_unnamed or meaning.role == "lesion":
            lesions.append((segment, meaning))
    return lesions


def _first_is_organ(segments: Sequence[Segment]) -> bool:
    """As in LiTS, where 1 is the liver and 2 its tumours: it is large, and holds all others."""
    if len(segments) < 2 or _volume_ml(segments[0]) < _SMALLEST_ORGAN_ML:
        return False
    first, *others = (segment.mask.bounds for segment in segments)
    return all(other.share_inside(first) > 0.5 for other in others)


def _volume_ml(segment: Segment) -> float:
    return int(np.count_nonzero(segment.mask.voxels)) * segment.mask.voxel_ml


def _boxes(
    segment: Segment, organ: OrganName, kind: str | None, reader: str, path: Path
) -> Iterator[Box]:
    if exported := exported_as(segment.name):
        finding_id, organ, kind = exported.groups()
        parts = [segment.mask]
    else:
        finding_id, numbered = "", number_lesions(segment.mask.voxels)
        if (count := numbered.max()) > MOST_BOXES:
            raise InputError(f"{path} has {count:,} separate parts; the limit is {MOST_BOXES}.")
        parts = [part for _, part in parts_by_value(Volume(numbered, segment.mask.affine))]
    for part in parts:
        outline = Outline.of(along_patient_axes(part, is_mask=True), reader=reader)
        drawn = None if segment.name.endswith(ESTIMATED) else outline
        yield Box(outline.cuboid, organ, type=kind, id=finding_id, outline=drawn, from_mask=True)


def _volume_of(segment: Segment, into: Labels, names: Collection[str], path: Path) -> CaseVolume:
    """The volume on which it was drawn. A mask of another patient must not pass for this one's."""
    drawn_on, studies = segment.drawn_on, list(filter(_UID.fullmatch, names))
    images = instances_hash(drawn_on.instance_uids)
    named = [
        volume
        for volume in into.volumes
        if drawn_on.scan == volume.identity.short or images == volume.identity.instances_sha256
    ]
    is_foreign = drawn_on.scan or (drawn_on.study and studies and drawn_on.study not in studies)
    fitting = [volume for volume in into.volumes if _fits(segment, volume.identity)]
    if found := named or ([] if is_foreign else fitting):
        return found[0]
    if is_foreign:
        raise InputError(f"{path} was made on another scan.")
    raise InputError(f"{path} does not fit this scan's grid. Was it made on another scan?")


def _fits(segment: Segment, scan: ScanIdentity) -> bool:
    """Whether its grid is the scan's field. Slicer and SEG may crop it, on the scan's voxels."""
    first, *ends = corners = np.array(scan.corners)
    places, field = segment.mask.to_index(corners), segment.drawn_on.field
    scanned = Cuboid.around(first + np.array([*product((0, 1), repeat=3)]) @ (ends - first))
    slack = _SLACK_MM + segment.mask.spacing / 2
    is_crop = segment.name != "" and np.allclose(places, places.round(), rtol=0, atol=0.05)
    fills_it = scanned.share_inside(field.grown(slack)) > 0.999
    return field.share_inside(scanned.grown(slack + _THICKEST_SLICE_MM / 2)) > 0.999 and (
        is_crop or fills_it
    )
