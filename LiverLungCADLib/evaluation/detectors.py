"""Scoring detection on labelled scans: by running the pipeline, or from stored findings.

Each scan is searched with models that never saw its patient.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from heapq import nlargest
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.finding import Finding, Proposal, Status
from ..core.identity import ScanIdentity
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..core.outline import Outline, Prompt
from ..core.phase import Phase
from ..core.volume import Volume
from ..datasets.recognition import Recogniser
from ..datasets.scans import DataSet, GroundTruth, LabelledScan
from ..imaging.study import Study
from ..inference.assess import Assessment
from ..inference.model_set import ModelSet
from ..registry.activation import leading_first, list_models
from ..reporting.pictures import key_image, png_bytes
from ..util.progress import Progress, silent, tracked
from ..workspace.saved_case import find_cases
from ..workspace.store import labels_in
from .evaluator import Evaluator, nobody_left
from .metrics import FalsePositive, Lesion, ScanResult, dice
from .outlines import long_axis_mm, outlined_lesions
from .studies import LabelledStudy, ScoredStudy, StudyLabels, score_study

MOST_PICTURED = 24
"""Of the misses, and of the false findings."""
Outliner = Callable[[Proposal], Outline | None]
_READERS = "readers"


class OutlineScore(NamedTuple):
    """How well the outline of a hit fits the lesion's true one."""

    dice: float
    long_axis_error: float
    """As a share of the true long axis."""


class Mistake(NamedTuple):
    """A miss or a false finding at the threshold, with its picture."""

    case: str
    size_mm: float
    score: float
    """Minus infinity for a lesion that nothing was proposed for."""
    png: bytes


@dataclass
class DetectorRun:
    """The folds of some detectors with one seed, or stored findings, on some studies."""

    organ: OrganName
    seed: int
    threshold: float = 0.5
    folds: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    results: list[ScanResult] = field(default_factory=list)
    organ_dice: list[float] = field(default_factory=list)
    seen_by_segmenter: int = 0
    """Scans for which every organ segmenter at hand had been trained on the patient."""
    trained_on: set[str] = field(default_factory=set)
    """The patients who are left out, since none of its folds held them out."""
    notes: list[str] = field(default_factory=list)
    outlines: list[OutlineScore] = field(default_factory=list)
    misses: list[Mistake] = field(default_factory=list)
    """The largest."""
    false_findings: list[Mistake] = field(default_factory=list)
    """The surest."""

    @property
    def name(self) -> str:
        """The names of its detectors, joined."""
        return " + ".join(self.folds) or "stored findings"

    def add(self, found: ScoredStudy, outline: Outliner) -> None:
        """Count one study. `outline` gives the outline of any of its proposals."""
        result, truth = found.result, found.study.truth
        self.results.append(result)
        self.notes += [f"{result.name}: {note}" for note in (*truth.notes, *found.study.notes)]
        shift = found.study.labels.shifts[truth.identity.voxels_sha256]
        masks = [mask.moved(shift) for mask in outlined_lesions(truth, 0)]
        for lesion in (lesion for lesion in result.lesions if lesion.score >= self.threshold):
            hits = (proposal for proposal in found.proposals if proposal.score == lesion.score)
            true = next((mask for mask in masks if mask.bounds.iou(lesion.cuboid) > 0.5), None)
            if true and (drawn := outline(max(hits, key=lambda p: p.cuboid.iou(lesion.cuboid)))):
                error = long_axis_mm(drawn.unpack()) / long_axis_mm(true) - 1
                self.outlines.append(OutlineScore(dice(drawn.unpack(), true), error))
        self._picture_mistakes(result, truth.image.moved(shift))

    def add_segmenter(self, study: LabelledStudy, models: ModelSet, hashes: Set[str]) -> None:
        """Score the organ's outline in a study of the patient whose scans have these `hashes`."""
        if models.segmenter and not hashes.isdisjoint(models.segmenter.card.training.scans):
            self.seen_by_segmenter += 1
        if study.truth.organ_is_labelled and study.truth.mask.voxels.any():
            found = study.scans[0].mask if study.scans else None
            self.organ_dice.append(dice(found, study.truth.mask))

    def _picture_mistakes(self, result: ScanResult, image: Volume) -> None:
        def pictured(box: Lesion | FalsePositive, status: Status) -> Mistake:
            picture = key_image(image, self.organ, Finding("", status, None, box.cuboid), "Axial")
            return Mistake(result.name, box.size_mm, box.score, png_bytes(picture))

        missed = (pictured(own, "drawn") for own in result.lesions if own.score < self.threshold)
        self.misses = nlargest(MOST_PICTURED, [*self.misses, *missed], lambda own: own.size_mm)
        shown = [own for own in result.false_positives if own.score >= self.threshold]
        false = [
            *self.false_findings,
            *(pictured(own, "rejected") for own in shown[:MOST_PICTURED]),
        ]
        self.false_findings = nlargest(MOST_PICTURED, false, lambda own: own.score)


def evaluate_detectors(
    evaluator: Evaluator,
    data: DataSet,
    together: bool = False,
    progress: Progress = silent,
    phase: Phase | None = None,
) -> list[DetectorRun]:
    """Score each detector, or all `together` as in `detect`; repeats apart.

    The phases of a study are fused, unless one `phase` is to be searched alone.
    """
    runs, hashes = _runs(evaluator, together), evaluator.recogniser.by_patient(data, progress)
    for study in tracked(data.studies, "Scoring scans", progress):
        own = hashes[study[0].patient]
        truths: list[tuple[LabelledScan, GroundTruth]] = []
        for run in runs:
            chosen = [evaluator.unseen(folders, own) for folders in run.folds.values()]
            if all(chosen):
                models = evaluator.models([*filter(None, chosen)], own)
                truths = truths or [(scan, scan.read()) for scan in study]
                if found := score_study(truths, models, phase):
                    assess = Assessment(Study(tuple(found.study.scans)), models)
                    run.add(found, partial(_outline_of, assess))
                    run.add_segmenter(found.study, models, own)
            else:
                run.trained_on.add(study[0].patient)
    for run in runs:
        if not run.results and phase:
            raise InputError(f"No patient that {run.name} has not seen has a {phase} phase here.")
        if not run.results:
            raise nobody_left(run.name)
    return runs


def _outline_of(assess: Assessment, proposal: Proposal) -> Outline | None:
    return assess.outline(Prompt(box=proposal.cuboid), proposal.phases)


def _runs(evaluator: Evaluator, together: bool) -> list[DetectorRun]:
    runs: dict[tuple[str, int], DetectorRun] = {}
    seeds = {(card.name, card.training.seed) for card in evaluator.cards.values()}
    has_repeats = len(seeds) > len(dict(seeds))
    for folder, card in leading_first(evaluator.cards).items():
        seed = card.training.seed
        key = ("" if together else card.name, seed if has_repeats else 0)
        run = runs.setdefault(key, DetectorRun(card.organ, seed, card.threshold))
        run.folds[card.name].append(folder)
    if not runs:
        raise InputError("None of these models is a detector.")
    return list(runs.values())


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
        for maker in sorted({proposal.model for proposal in outlines}):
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
