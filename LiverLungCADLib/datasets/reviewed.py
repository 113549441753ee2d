"""A workspace's finished cases. What no reader vouched for is never truth."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..core.errors import InputError
from ..core.labels import Labels
from ..core.lesion_types import OrganName
from ..imaging.survey import survey
from ..labels.location import read_location, read_volumes
from ..labels.store import LABELS_FILE, read_labels
from ..labels.workspace import case_folders_in
from ..organs import organ_named
from .folds import DEFAULT_FOLDS, patient_key, stable_number
from .scans import DataSet, GroundTruth, KnownLesion, LabelledScan, mask_from_cuboids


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
    """A patient's fold depends on nothing else, so it stays as the workspace grows."""
    scans = []
    for folder, labels in _latest_copies(folders, organ):
        if labels.of(organ).is_vouched_for:
            patient, name = _patient(folder, labels), labels.volumes[0].identity.short
            fold = stable_number(patient) % DEFAULT_FOLDS
            scans.append(LabelledScan(name, patient, fold, partial(_read, folder, labels, organ)))
    if not scans:
        raise InputError(
            f"None of the {len(folders)} cases is finished for the {organ}. Only cases marked "
            '"done" or "confirmed normal" train or test a model.'
        )
    return DataSet(f"{len(scans)} reviewed cases", tuple(scans))


def _latest_copies(folders: Sequence[Path], organ: OrganName) -> list[tuple[Path, Labels]]:
    """Of a scan in several folders, the one that a reader worked on last."""

    def worth(case: tuple[Path, Labels]) -> tuple[bool, str]:
        return case[1].of(organ).review_status != "unreviewed", case[1].modified

    cases = sorted(((folder, read_labels(folder / LABELS_FILE)) for folder in folders), key=worth)
    latest = {case[1].volumes[0].identity.voxels_sha256: case for case in cases}
    return sorted(latest.values(), key=lambda case: case[0])


def _patient(folder: Path, labels: Labels) -> str:
    """The user's key, else the DICOM tags, else the scan. It is never written anywhere."""
    location = read_location(folder)
    if location.patient:
        return patient_key(location.patient)
    with survey([folder / path for path in location.paths], location.orientation) as found:
        patients = {source.patient for source in found.sources}
    if len(patients) > 1:
        patients = {read_volumes(labels, location, folder)[0].source.patient}
    return patient_key("".join(patients)) or labels.volumes[0].identity.short


def _read(folder: Path, labels: Labels, organ: OrganName) -> GroundTruth:
    found, review = read_volumes(labels, read_location(folder), folder), labels.of(organ)
    image, packed = found[0].volume, review.detection and review.detection.organ_mask
    segment = organ_named(organ).segment
    outline = packed.unpack() if packed else segment(image) if segment else None
    if outline is None:
        raise InputError(
            f"{folder} has no outline of the {organ}. Run detection on it once: corrections stay."
        )
    lesions = tuple(KnownLesion(finding.cuboid, finding.type) for finding in review.confirmed())
    rejected = (finding.cuboid for finding in review.findings if finding.status == "rejected")
    return GroundTruth(
        labels.volumes[0].identity,
        tuple((volume.record.phase, volume.volume) for volume in found),
        mask_from_cuboids(image, outline, [lesion.cuboid for lesion in lesions]),
        lesions,
        rejected=tuple(rejected),
        organ_is_labelled=False,
        lesions_are_outlined=False,
    )
