"""Scoring the findings that lie in a workspace, whichever program or reader made them."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..core.finding import Proposal
from ..core.identity import ScanIdentity
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.outline import Outline
from ..datasets.recognition import Recogniser
from ..datasets.scans import DataSet, GroundTruth, LabelledScan
from ..registry.activation import list_models
from ..util.progress import Progress, silent, tracked
from ..workspace.saved_case import find_cases
from ..workspace.store import labels_in
from .detectors import DetectorRun
from .studies import LabelledStudy, ScoredStudy, StudyLabels

_READERS = "readers"


def evaluate_stored(
    workspace: Path, organ: OrganName, data: DataSet, progress: Progress = silent
) -> DetectorRun:
    """Match each labelled study to the workspace's case of the same scan, and score that.

    A case that was searched counts with its proposals as they were made, whatever a reader did with
    them since. Any other counts with the reader's findings. A patient is left out if a model that
    this machine knows both searched their case and learned from them.
    """
    cases = _cases_by_scan(workspace, organ)
    cards = {listed.card.weights_sha256: listed.card for listed in list_models()}
    hashes = Recogniser(cards.values()).by_patient(data, progress)
    run, thresholds = DetectorRun(organ, 0), set()
    for study in tracked(data.studies, "Scoring the stored findings", progress):
        truths = [scan.read() for scan in study]
        keys = (key for truth in truths for key in _keys(truth.identity))
        labels = next((cases[key] for key in keys if key in cases), None)
        if labels is None or not labels.belongs_to(truth.identity for truth in truths):
            run.notes.append(f"{study[0].name} is left out: {workspace} has no results for it.")
            continue
        stored, patient = labels.of(organ), study[0].patient
        used = (
            (cards.get(m.weights_sha256) for m in stored.detection.models)
            if stored.detection
            else ()
        )
        if any(c and c.task == "detect" and hashes[patient] & {*c.training.scans} for c in used):
            run.trained_on.add(patient)
            continue
        if not run.results:
            run.threshold = stored.threshold
        thresholds.add(stored.threshold)
        outlines = _proposals(stored)
        for maker in _makers(stored):
            run.folds.setdefault(maker, [])
        run.add(_scored(study, truths, labels, list(outlines), organ), outlines.get)
    if not run.results:
        seen = (
            f" The detector learned from {len(run.trained_on)} patient(s)."
            if run.trained_on
            else ""
        )
        raise InputError(f"{workspace} has no {organ} results that this data can test.{seen}")
    if len(thresholds) > 1:
        run.notes.append(f"The cases have several thresholds. All are scored at {run.threshold:g}.")
    return run


def _cases_by_scan(workspace: Path, organ: OrganName) -> dict[str, Labels]:
    """Of two folders of one scan, the one that changed last."""
    cases = (labels for folder in find_cases(workspace) if (labels := labels_in(folder)))
    return {
        key: labels
        for labels in sorted(cases, key=lambda labels: labels.modified)
        if organ in labels.organs
        for volume in labels.volumes
        for key in _keys(volume.identity)
    }


def _keys(scan: ScanIdentity) -> list[str]:
    return [key for key in (scan.voxels_sha256, scan.instances_sha256) if key]


def _proposals(stored: OrganLabels) -> dict[Proposal, Outline | None]:
    """Each with its maker's own outline, unless a reader has changed that or its box."""
    proposed = {
        finding.proposal: None if finding.readers_outline or finding.correction else finding.outline
        for finding in stored.findings
        if finding.proposal
    }
    if proposed or stored.detection:
        return proposed
    return {Proposal(f.cuboid, 1.0, _READERS): f.outline for f in stored.confirmed()}


def _makers(stored: OrganLabels) -> list[str]:
    return sorted({proposal.model for proposal in _proposals(stored)})


def _scored(
    scans: Sequence[LabelledScan],
    truths: Sequence[GroundTruth],
    labels: Labels,
    proposals: list[Proposal],
    organ: OrganName,
) -> ScoredStudy:
    """In the frame of the stored case. A labelled phase that it lacks is taken to lie there."""
    records = {truth: labels.volume_matching(truth.identity) for truth in truths}
    first = next(truth for truth in truths if records[truth])
    shifts = {
        truth: own.shift_mm if (own := records[truth]) else (0, 0, 0) for truth in (first, *truths)
    }
    wanted = StudyLabels.of(scans[truths.index(first)], shifts)
    return ScoredStudy(
        LabelledStudy(wanted, first, ()), proposals, wanted.matched(proposals, organ)
    )
