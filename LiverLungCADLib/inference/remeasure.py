"""Outlining a prior's lesions as today's are, so that like is compared with like."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.comparison import EarlierLesion, Remeasured
from ..core.outline import Prompt
from ..workspace.measuring import measured
from ..workspace.saved_case import SavedCase
from .assess import Assessment
from .model_set import ModelSet


def remeasure(
    prior: SavedCase, lesions: Sequence[EarlierLesion], models: ModelSet
) -> tuple[Remeasured, ...]:
    """The sizes that outlines give to these of the prior's lesions. Nothing in it is changed."""
    study, sizes = prior.read_study(), []
    assessment, labels = Assessment(study, models), prior.labels.of(models.organ)
    findings = {finding.id: finding for finding in labels.reported()}
    for lesion in (lesion for lesion in lesions if lesion.finding_id in findings):
        finding = findings[lesion.finding_id]
        seen_in = finding.proposal.phases if finding.proposal else ()
        if outline := assessment.outline(Prompt(box=lesion.cuboid), seen_in):
            outlined = measured(replace(finding, outline=outline), models.organ, study)
            sizes.append(Remeasured(finding.id, lesion.cuboid, outlined.size))
    return tuple(sizes)
