"""A workspace's finished cases. What no reader vouched for is never truth."""

import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from ..core.errors import InputError
from ..core.finding import Finding
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..core.volume import Volume
from ..imaging.survey import survey
from ..inference.model_set import shipped_outline
from ..workspace.cases import case_folders_in
from ..workspace.location import read_location, read_study
from ..workspace.store import LABELS_FILE, read_labels
from .examples import Classes
from .folds import DEFAULT_FOLDS, patient_key, stable_number, unknown_patients
from .scans import DataSet, GroundTruth, KnownLesion, LabelledScan, mask_from_cuboids, with_outlines


def chosen_cases(workspace: Path, names: Sequence[str], organ: OrganName) -> list[Path]:
    """The folders of these names. Whoever names a case is told if it cannot train."""
    folders = {folder.name: folder for folder in case_folders_in(workspace)}
    wanted = dict.fromkeys(Path(name.strip()).name for name in names)
    for name in wanted:
        if name not in folders:
            raise InputError(f"{workspace} has no case folder {name}.")
        if not read_labels(folders[name] / LABELS_FILE).of(organ).is_vouched_for:
            raise InputError(f'{name} is not "done" or "confirmed normal" for the {organ}.')
    return sorted(folders[name] for name in wanted)


def read_reviewed(folders: Sequence[Path], organ: OrganName) -> DataSet:
    """Read the finished cases. A fold comes from the patient's ID, so it stays as cases arrive."""
    latest = _latest_copies(folders, organ)
    notes = [
        f"{folder} is left out: another folder holds later labels of its scan."
        for folder in folders
        if folder not in latest
    ]
    scans, unknown = [], 0
    for folder, labels in latest.items():
        if not (review := labels.of(organ)).is_vouched_for:
            notes.append(f"{folder} is left out: it is not finished ({review.review_status}).")
            continue
        known, name = _patient(folder, labels), labels.volumes[0].identity.short
        patient = known or name
        if not known:
            unknown += 1
        fold = stable_number(patient) % DEFAULT_FOLDS
        scans.append(LabelledScan(name, patient, fold, partial(_read, folder, labels, organ)))
    if not scans:
        raise InputError(
            f"None of the {len(folders)} cases is finished for the {organ}. Only cases marked "
            '"done" or "confirmed normal" train or test a model.'
        )
    notes += unknown_patients(unknown, "Give `batch` a list with a patient column.")
    return DataSet(f"{len(scans)} reviewed cases", tuple(scans), tuple(notes))


def _latest_copies(folders: Sequence[Path], organ: OrganName) -> dict[Path, Labels]:
    """Of a scan in several folders, the one that a reader worked on last."""

    def worth(case: tuple[Path, Labels]) -> tuple[bool, str]:
        return case[1].of(organ).review_status != "unreviewed", case[1].modified

    cases = sorted(((folder, read_labels(folder / LABELS_FILE)) for folder in folders), key=worth)
    latest = {case[1].volumes[0].identity.voxels_sha256: case for case in cases}
    return dict(sorted(latest.values(), key=lambda case: case[0]))


def _patient(folder: Path, labels: Labels) -> str:
    """The user's key, else the DICOM tags, else empty. It is never written anywhere."""
    location = read_location(folder)
    if location.patient:
        return patient_key(location.patient)
    # Another reader may have noted a place that this machine does not have.
    paths = [folder / path for path in location.paths if os.path.exists(folder / path)]  # noqa: PTH110
    with survey(paths, location.orientation) as found:
        patients = {source.patient for source in found.sources}
    if len(patients) > 1:
        patients = {read_study(labels, location, folder).reference.source.patient}
    return patient_key("".join(patients))


def _read(folder: Path, labels: Labels, organ: OrganName) -> GroundTruth:
    found, review = read_study(labels, read_location(folder), folder).scans, labels.of(organ)
    image, packed = found[0].volume, review.detection and review.detection.organ_mask
    outlines = [finding.outline for finding in review.confirmed() if finding.outline]
    boxes = [finding.cuboid for finding in review.confirmed() if not finding.outline]

    def mask() -> Volume:
        organ_mask = packed.unpack() if packed else shipped_outline(image, organ)
        guessed = mask_from_cuboids(image, organ_mask, boxes)
        return with_outlines(guessed, (outline.unpack() for outline in outlines))

    rejected = (finding.cuboid for finding in review.findings if finding.status == "rejected")
    classes = Classes(folder.parent, organ)
    lost = len(labels.volumes) - len(found)
    return GroundTruth(
        labels.volumes[0].identity,
        tuple((scan.phase, scan.volume) for scan in found),
        cache(mask),
        tuple(_lesion(finding, classes) for finding in review.confirmed()),
        rejected=tuple(rejected),
        organ_is_labelled=False,
        notes=(f"{lost} of its phases cannot be found, and are left out.",) if lost else (),
    )


def _lesion(finding: Finding, classes: Classes) -> KnownLesion:
    """A reader's outline is the truth, even if its box was moved."""
    outline, kind = finding.outline, finding.type
    cuboid = outline.cuboid if outline and outline.is_readers else finding.cuboid
    return KnownLesion(cuboid, kind and (classes.named(kind) or kind), outline is not None)
