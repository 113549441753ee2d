"""Finished cases as a data list for MONAI's detection, in the conventions of its LUNA16 lists."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core.files import write_atomically
from ...core.lesion_types import OrganName
from ...imaging.resample import along_patient_axes
from .case import SavedCase, Unfinished
from .label_map import volume_bytes

Entry = dict[str, object]


def write_entries(case: SavedCase, folder: Path, name: str) -> dict[OrganName, Entry]:
    """An entry for each finished organ. Writes their image under `folder`, as `name`."""
    finished = {organ: review for organ, review in case.labels.organs.items() if review.is_finished}
    if not finished:
        raise Unfinished(
            f"The review in {case.folder} is not finished, so its boxes are not fit for training."
        )
    # A copy, because a path may name the patient, and a DICOM series may hold several phases.
    image = f"images/{name}.nii.gz"
    volume = along_patient_axes(case.read_reference())
    write_atomically({folder / image: volume_bytes(volume, image)})
    entries: dict[OrganName, Entry] = {}
    for organ, labels in finished.items():
        findings = labels.confirmed()
        entries[organ] = {
            "image": image,
            "box": [
                [*finding.cuboid.centre, *np.round(finding.cuboid.size, 4)] for finding in findings
            ],
            "label": [0] * len(findings),
            "id": [finding.id for finding in findings],
            "readers_type": [finding.type or "" for finding in findings],
            "patient": case.location.patient,
        }
    return entries


def data_list(organ: OrganName, entries: Sequence[Entry]) -> bytes:
    document = {
        "description": f"Cuboids of {organ} lesions, from finished reviews in LiverLungCAD",
        "box_mode": "cccwhd",
        "box_coordinates": "LPS millimetres",
        "labels": {"0": f"{organ} lesion"},
        "training": entries,
    }
    return json.dumps(document, indent=1).encode()
