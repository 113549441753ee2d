"""The lesions of a mask, as boxes with outlines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.errors import InputError
from ..core.finding import Finding, Proposal
from ..core.labels import Detection, Labels, ModelUsed, OrganLabels
from ..core.lesion_types import OrganName
from ..core.merge import EARLY_EXPORT
from ..core.outline import Outline
from ..core.volume import Volume
from ..imaging.masks import number_lesions, parts_by_value
from ..imaging.resample import along_patient_axes, mask_on_grid
from ..imaging.study import Scan
from ..util.records import now
from .box import MOST_BOXES, Box
from .mask_fit import scan_of
from .segment_names import Meaning, exported_as, is_same_name, meaning_of, telling_name
from .segments import ESTIMATED, Segment, Segmentation

SHORTENED = "..."
"""Stands for the middle of a name that was too long for a SEG."""
_SMALLEST_ORGAN_ML, _LARGEST_UNNAMED_LESION_ML = 300, 800
_ORGAN_DICE = 0.8
_PICK = "--label NAME_OR_VALUE, of `detect --mask` and `batch`"

UNKNOWN_MAKER = "another program"
"""A file's name is never used for this, since it may name the patient."""
_SCORE, _THRESHOLD = 1.0, 0.5


@dataclass(frozen=True)
class LesionChoice:
    """Which segments of a mask are lesions."""

    organ: OrganName
    own_types: Sequence[str] = ()
    """The team's lesion types, by which segments may be named."""
    labels: Sequence[str] = ()
    """Exactly these names and values. Without any, names, codes and sizes decide."""
    notes: list[str] = field(default_factory=list)
    """Gains a sentence on what was left out."""


def mask_boxes(
    found: Segmentation, scans: Sequence[Scan], into: Labels, choice: LesionChoice, reader: str
) -> list[Box]:
    """A box for each connected lesion, in the frame of `into`, whose volumes the `scans` are."""
    scan = scan_of(found, scans)
    shift = (into.volume_matching(scan.record.identity) or scan.record).shift_mm
    organ_mask = scan.mask and scan.mask.moved(np.negative(shift))
    lesions = _picked(found, choice) if choice.labels else _lesions(found, choice, organ_mask)
    kept = {id(segment) for segment, _ in lesions}
    if others := [segment for segment in found.segments if id(segment) not in kept]:
        choice.notes.append(f"These segments are not taken for lesions: {listing(others)}.")
    boxes: list[Box] = []
    for segment, meaning in lesions:
        if exported := exported_as(segment.name):
            boxes.append(_exported_box(segment, exported, found.is_ours, reader))
        else:
            parts = _connected_parts(segment, found.name, MOST_BOXES - len(boxes))
            outlines = (_outline(part, reader) for part in parts)
            organ, kind = meaning.organ or choice.organ, meaning.type
            boxes += [Box(o.cuboid, organ, type=kind, outline=o, from_mask=True) for o in outlines]
    if not all(box.cuboid.overlap_mm3(scan.source.grid.bounds) for box in boxes):
        raise InputError(f"{found.name} has a lesion outside this scan.")
    if any(box.revision == EARLY_EXPORT for box in boxes):
        choice.notes.append(
            "This export does not say from which state of the labels it is, so it changes no "
            "known finding. To have a label map do so, remove the .json file beside it."
        )
    return [box.moved(shift) for box in boxes]


def listing(segments: Sequence[Segment]) -> str:
    """The first few names or values, for a message."""
    shown = ", ".join(repr(s.name) if s.name else f"value {s.value}" for s in segments[:8])
    return shown + (f" and {len(segments) - 8} more" if len(segments) > 8 else "")


def _picked(found: Segmentation, choice: LesionChoice) -> list[tuple[Segment, Meaning]]:
    """A value may be absent, as in a case without lesions. A name must at least be listed."""

    def is_meant(segment: Segment, label: str) -> bool:
        return (
            segment.value == int(label) if label.isdecimal() else is_same_name(segment.name, label)
        )

    for label in choice.labels:
        if not (label.isdecimal() or any(is_same_name(name, label) for name in found.names)):
            names = ", ".join(map(repr, filter(None, found.names)))
            hint = f"Its names are {names}." if names else "It has no names, so give a value."
            raise InputError(f"{found.name} has no segment named {label!r}. {hint}")
    picked = (s for s in found.segments if any(is_meant(s, label) for label in choice.labels))
    return [(segment, Meaning("lesion")) for segment in picked]


def _lesions(
    found: Segmentation, choice: LesionChoice, organ_mask: Volume | None
) -> list[tuple[Segment, Meaning]]:
    lesions, organ, own_types = [], choice.organ, choice.own_types
    segments = found.segments
    whole = segments[0] if _first_is_organ(segments) else None
    for segment in segments:
        meaning = meaning_of(telling_name(segment, organ, own_types), organ, own_types)
        if meaning.role == "unknown":
            raise InputError(
                f"{found.name} has a segment {segment.name!r}, which may or may not be a lesion. "
                f"Name it '{segment.name} lesion', or remove it. In Slicer, hiding it will do.",
                _PICK,
            )
        is_unnamed = meaning.role == "unnamed" and segment is not whole
        is_unnamed = is_unnamed and not (len(segments) == 1 and _is_organ(segment, organ_mask))
        if is_unnamed and not whole and segment.mask.filled_ml > _LARGEST_UNNAMED_LESION_ML:
            raise InputError(
                f"The value {segment.value} of {found.name} fills "
                f"{segment.mask.filled_ml:,.0f} ml, so it may be the {organ}. Say which values "
                "are lesions, or save it as a .seg.nrrd whose segments have names.",
                _PICK,
            )
        if is_unnamed or meaning.role == "lesion":
            lesions.append((segment, meaning))
    return lesions


def _first_is_organ(segments: Sequence[Segment]) -> bool:
    """As in LiTS, where 1 is the liver and 2 its tumours: it is large, and holds all others."""
    if len(segments) < 2 or segments[0].mask.filled_ml < _SMALLEST_ORGAN_ML:
        return False
    first, *others = (segment.mask.bounds for segment in segments)
    return all(other.share_inside(first) > 0.5 for other in others)


def _is_organ(segment: Segment, organ: Volume | None) -> bool:
    """Whether it is the organ as we found it, as in such a map of a case without tumours."""
    if organ is None:
        return False
    shared = Volume(mask_on_grid(segment.mask, organ) * (organ.voxels > 0), organ.affine)
    return 2 * shared.filled_ml > _ORGAN_DICE * (segment.mask.filled_ml + organ.filled_ml)


def _connected_parts(segment: Segment, name: str, most: int) -> Iterator[Volume]:
    numbered = number_lesions(segment.mask.voxels)
    if (count := numbered.max()) > most:
        count += MOST_BOXES - most
        raise InputError(f"{name} has {count:,} separate parts; the limit is {MOST_BOXES}.")
    return (part for _, part in parts_by_value(Volume(numbered, segment.mask.affine)))


def _outline(mask: Volume, reader: str, model: str = "") -> Outline:
    aligned = along_patient_axes(mask, is_mask=True)
    return Outline.of(aligned, model=model, reader="" if model else reader)


def _exported_box(segment: Segment, exported: re.Match[str], is_ours: bool, reader: str) -> Box:
    """What nobody has changed in the file comes from its record, exactly as it was exported."""
    finding_id, organ, kind = exported.groups()
    if kind and SHORTENED in kind:
        kind = None
    if record := segment.record:
        box = replace(record.box, scan="", from_mask=True)
        box = box if segment.name == record.name else replace(box, type=kind)
        if not segment.is_edited:
            return box
        outline = _outline(segment.mask, reader)
        return replace(box, cuboid=outline.cuboid, outline=outline)
    outline = _outline(segment.mask, reader, segment.model if is_ours else "")
    return Box(
        outline.cuboid,
        organ,
        type=kind,
        id=finding_id,
        revision=EARLY_EXPORT if is_ours else "",
        outline=None if segment.name.endswith(ESTIMATED) else outline,
        from_mask=True,
    )


def mask_proposals(
    found: Segmentation,
    scans: Sequence[Scan],
    into: Labels,
    choice: LesionChoice,
    made_by: str = "",
) -> OrganLabels:
    """The results of a search, not yet measured. A mask has no scores, so each lesion gets 1.

    Args:
        found: The mask.
        scans: Those on which it may have been made, the likeliest first.
        into: Labels with the volumes of these scans. The results lie in their frame.
        choice: Which segments are lesions.
        made_by: The program's name. The default is the one that the file states.
    """
    stated = (segment.model for segment in found.segments if segment.model)
    maker = " ".join(made_by.split()) or next(stated, UNKNOWN_MAKER)
    boxes = mask_boxes(found, scans, into, choice, maker)
    own = [box for box in boxes if box.organ == choice.organ]
    if len(own) < len(boxes):
        choice.notes.append(f"{len(boxes) - len(own)} lesion(s) of the mask are another organ's.")
    findings = tuple(
        Finding(
            f"{choice.organ}-{number}",
            "unreviewed",
            Proposal(box.cuboid, _SCORE, maker),
            outline=box.outline and replace(box.outline, model=maker, reader="", prompt=None),
        )
        for number, box in enumerate(own, 1)
    )
    detection = Detection(now(), maker, (ModelUsed(maker, "", ""),), _THRESHOLD)
    return OrganLabels(findings, detection, len(findings))
