"""Reading all the data before training, to say what a recipe will learn from it, and what not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..core.errors import InputError
from ..core.lesion_types import LESION_CLASS
from ..datasets.examples import Example
from ..datasets.folds import (
    case_name,
    check_no_scan_is_shared,
    patients_and_folds,
    split_by_fold,
    unknown_patients,
)
from ..datasets.landmarks import FingerprintIndex, Landmarks
from ..datasets.scans import DataSet, GroundTruth, LabelledScan
from ..datasets.summary import ImageAndMask, LesionRow, table_of, totals
from ..organs import organ_named
from ..util.progress import Progress, tracked
from .recipe import ClassifierRecipe, Recipe
from .samples.scans import phases_taught

_FAULTS_SHOWN = 20


@dataclass(frozen=True)
class Summary:
    """What was found in the data."""

    lines: list[str]
    lesions: Sequence[LesionRow] = ()
    rejected: int = 0
    """The places that a reader marked as no lesion."""


@dataclass(frozen=True)
class _Checked:
    scan: LabelledScan
    voxels_sha256: str
    landmarks: Landmarks | None
    lesions: list[LesionRow]
    doubtful: int
    rejected: int


def check_scans(
    data: DataSet, recipe: Recipe | ClassifierRecipe, fold: int | None, progress: Progress
) -> Summary:
    """Read every scan once. All those with a fault are named together."""
    data.split(fold)  # A wrong fold is refused before the long read.
    checked, notes, faults = [], list(data.notes), []
    has_organ_labels = False
    for scan in tracked(data.scans, "Checking the data", progress):
        try:
            truth = scan.read()
        except InputError as error:
            faults.append(str(error))
            continue
        has_organ_labels |= truth.organ_is_labelled and scan.fold != fold
        if isinstance(recipe, Recipe) and not phases_taught(truth, recipe):
            notes.append(f"{scan.name} is left out: the recipe takes {', '.join(recipe.phases)}.")
            continue
        lesions, left_out = _lesions(scan, truth, recipe, fold)
        notes += [f"{scan.name}: {note}" for note in (*truth.notes, *left_out)]
        landmarks = None if fold is None else Landmarks.of(truth.image)
        counts = len(truth.doubtful), len(truth.rejected)
        checked.append(_Checked(scan, truth.identity.voxels_sha256, landmarks, lesions, *counts))
    if faults:
        heading = (
            [f"{len(faults)} of {len(data.scans)} scans cannot be used:"] if len(faults) > 1 else []
        )
        raise InputError("\n".join([*heading, *list(dict.fromkeys(faults))[:_FAULTS_SHOWN]]))
    if isinstance(recipe, Recipe) and recipe.architecture.task == "find_organ":
        if not has_organ_labels:
            raise InputError("An organ segmenter needs organ outlines that people drew or checked.")
    return _summary_of(data.description, checked, notes, fold)


def _lesions(
    scan: LabelledScan, truth: GroundTruth, recipe: Recipe | ClassifierRecipe, fold: int | None
) -> tuple[list[LesionRow], list[str]]:
    """Those that the recipe learns from, and a note for the others of each reason."""
    lesions, reasons = [], Counter[str]()
    for lesion in truth.lesions:
        label, reason = lesion.type, None
        if isinstance(recipe, ClassifierRecipe):
            label = recipe.wanted.class_of(label)
            reason = recipe.wanted.why_left_out(label, lesion.cuboid.axial_edge_mm)
            reason = "the recipe learns from simulated lesions" if recipe.simulated else reason
        if reason:
            reasons[reason] += 1
        else:
            row = scan.name, label or LESION_CLASS, lesion.cuboid, scan.fold == fold
            lesions.append(LesionRow(*row, partial(_sight, scan)))
    return lesions, [f"{count} lesion(s) left out: {why}." for why, count in reasons.items()]


def _sight(scan: LabelledScan) -> ImageAndMask:
    truth = scan.read()
    return truth.image, truth.mask


def _summary_of(
    description: str, checked: Sequence[_Checked], notes: Sequence[str], fold: int | None
) -> Summary:
    def counted(own: Sequence[_Checked]) -> str:
        scans = [(entry.scan.patient, entry.scan.name) for entry in own]
        return totals(scans, sum(len(entry.lesions) for entry in own))

    used = [entry for entry in checked if entry.scan.fold != fold]
    spared = [entry for entry in checked if entry.scan.fold == fold]
    check_no_scan_is_shared(*((e.voxels_sha256 for e in side) for side in (used, spared)))
    lesions = [lesion for entry in checked for lesion in entry.lesions]
    lines = [f"{description}: {counted(checked)}.", *table_of(lesions)]
    if fold is not None:
        lines += [f"Fold {fold} holds out {counted(spared)}.", *_copies(used, spared)]
    rejected = sum(entry.rejected for entry in checked)
    counts = {
        "scan(s) have no lesion to learn from": sum(not entry.lesions for entry in checked),
        "further place(s) are doubtful, and count in no score": sum(e.doubtful for e in checked),
        "box(es) are marked as no lesion": rejected,
    }
    lines += [f"{count} {words}." for words, count in counts.items() if count]
    return Summary([*lines, *notes], lesions, rejected)


def _copies(used: Sequence[_Checked], spared: Sequence[_Checked]) -> Iterator[str]:
    index = FingerprintIndex({e.scan.name: e.landmarks.fingerprint for e in used if e.landmarks})
    for entry in spared:
        if entry.landmarks and (names := index.matches(entry.landmarks)):
            yield (
                f"{entry.scan.name} is a copy of {min(names)}, which trains, so `evaluate` will "
                "not count its patient as held out. Give both one patient."
            )


def check_examples(
    description: str, examples: Sequence[Example], notes: Sequence[str], fold: int | None
) -> Summary:
    """Of the examples of a manifest, of class folders or of crops, which are read already."""

    def counted(own: Sequence[Example]) -> str:
        return totals([(example.patient, example.scan) for example in own], len(own), "example")

    def listed(example: Example) -> LesionRow:
        part = next(iter(example.parts.values()))
        row = example.where, example.label, example.cuboid, example.fold == fold
        return LesionRow(*row, lambda: (part, None), has_size=not example.is_picture)

    spared, lesions = split_by_fold(examples, fold)[1], [*map(listed, examples)]
    lines = [f"{description}: {counted(examples)}.", *table_of(lesions)]
    lines += [f"Fold {fold} holds out {counted(spared)}."] if spared else []
    return Summary([*lines, *notes], lesions)


def check_classes(recipe: ClassifierRecipe, lesions: Sequence[LesionRow]) -> list[str]:
    """Refuse a class of the recipe that nothing knows. Returns notes on what it does not learn."""
    present = {lesion.label for lesion in lesions}
    if (
        name := min(
            set(recipe.classes) - present - set(known := organ_named(recipe.organ).classes),
            default=None,
        )
    ) is not None:
        raise InputError(
            f"The recipe's class {name!r} is not in the data, nor one of {', '.join(known)}."
        )
    taught = {lesion.label for lesion in lesions if not lesion.is_held_out}
    notes = [
        f"{name} is not learned: all its patients are held out."
        for name in sorted(present - taught)
    ]
    if recipe.checking_share:
        notes.append(
            f"About {recipe.checking_share:.0%} of the training patients teach nothing, and "
            "calibrate the answers instead (checking_share)."
        )
    return notes


def check_label_maps(folder: Path, fold: int | None) -> Summary:
    """Of the Couinaud segments' recipe, which needs no scan and has no lesions."""
    cases = patients_and_folds(folder, [case_name(path.name) for path in folder.glob("*.nii*")])
    patients = {case.patient for case in cases.values()}
    spared = sum(case.fold == fold for case in cases.values())
    line = (
        f"{folder}: {len(cases)} label maps of {len(patients)} patients, {spared} held out. "
        "Their values are checked when training begins."
    )
    unknown = sum(not case.is_known for case in cases.values())
    return Summary([line, *unknown_patients(unknown, "Add cases.csv.")])
