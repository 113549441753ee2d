"""From a study and another program's mask to labels. No detector runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..core.labels import Labels, ModelUsed
from ..core.packed_maps import PackedMask, SegmentMap
from ..imaging.readers.source import Source
from ..imaging.study import Study
from ..importers.mask_files import read_segments
from ..importers.masks import LesionChoice
from ..importers.proposals import mask_proposals
from ..util.progress import Progress, silent
from .assess import Assessment, assess_all
from .model_set import ModelSet


@dataclass(frozen=True)
class GivenMask:
    """A mask, and what its user says of it."""

    mask: object
    """As `read_segments` takes it."""
    labels: Sequence[str] = ()
    made_by: str = ""
    own_types: Sequence[str] = ()
    made_on: Sequence[Source] = ()
    """Of several phases on one grid, these are meant."""
    notes: list[str] = field(default_factory=list)
    """Gains a sentence on the segments that were left out."""


def without_detectors(models: ModelSet) -> ModelSet:
    """The models that take part when the lesions come from a mask."""
    return replace(models, detectors=(), slice_model=None)


def propose(
    study: Study, given: GivenMask, models: ModelSet, progress: Progress = silent
) -> Labels:
    """New labels with a measured and classified proposal for each lesion of the mask."""
    scans = sorted(study.scans, key=lambda scan: scan.source not in given.made_on)
    found = read_segments(given.mask, [scan.source for scan in scans])
    labels = Labels(tuple(scan.record for scan in study.scans))
    choice = LesionChoice(models.organ, given.own_types, given.labels, given.notes)
    proposed = mask_proposals(found, scans, labels, choice, given.made_by)
    assert proposed.detection is not None
    assess = Assessment(study, models)
    ours = (ModelUsed(card.name, card.weights_sha256, card.licence) for card in models.cards)
    notes = [*study.notes, *(note for scan in study.scans for note in scan.volume.notes)]
    if (organ := study.reference.mask) is None:
        notes.append(f"No {models.organ} was found in this scan, so it may show only a part.")
    detection = replace(
        proposed.detection,
        models=(*proposed.detection.models, *ours),
        notes=tuple(dict.fromkeys(notes)),
        organ_mask=PackedMask.of(organ) if organ else None,
        segment_map=SegmentMap.of(assess.segments) if assess.segments else None,
    )
    findings = assess_all(proposed.findings, assess, progress)
    return labels.with_organ(
        models.organ, replace(proposed, findings=findings, detection=detection)
    )
