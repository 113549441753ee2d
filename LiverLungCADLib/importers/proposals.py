"""Another program's mask as unreviewed proposals, which keep its outlines."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.finding import Finding, Proposal
from ..core.labels import Detection, Labels, ModelUsed, OrganLabels
from ..imaging.study import Scan
from ..util.records import now
from .masks import LesionChoice, mask_boxes
from .segments import Segmentation

UNKNOWN_MAKER = "another program"
"""A file's name is never used for this, since it may name the patient."""
_SCORE, _THRESHOLD = 1.0, 0.5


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
