"""Turning a segmentation of the scene into proposals of the open case."""

from dataclasses import replace
from typing import Any

from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.importers.masks import LesionChoice, mask_proposals
from LiverLungCADLib.workspace.lesion_types import own_types

from ..scene.segmentations import read_segmentation, scan_node_of
from .cases import Cases
from .review import ReviewSession


def propose_from_segmentation(
    cases: Cases, review: ReviewSession, node: Any, made_by: str = ""
) -> None:
    """Its shown lesions replace the unreviewed proposals, as one undoable step."""
    case, organ = cases.required(), review.organ
    if (scan := scan_node_of(node)) and not any(scan is volume.node for volume in case.volumes):
        raise InputError(_("{name} was made on another scan.").format(name=node.GetName()))
    choice = LesionChoice(organ, own_types(cases.workspace, organ))
    found, scans = read_segmentation(node, case.frame), [case.volumes[0].as_scan()]
    proposed = mask_proposals(found, scans, case.labels, choice, made_by)
    if (old := case.labels.of(organ).detection) and (new := proposed.detection):
        # What an earlier search learned of the organ still serves the measurements.
        kept = replace(new, notes=old.notes, organ_mask=old.organ_mask, segment_map=old.segment_map)
        proposed = replace(proposed, detection=kept)
    case.work.merge(Labels(case.labels.volumes, {organ: proposed}))
    count = _("{name} has {count} lesion(s).").format(name=found.name, count=len(proposed.findings))
    cases.tell(" ".join([count, *choice.notes]))
    review.select_first_unreviewed()
