"""Finished cases as a data list for MONAI's detection, in the conventions of its LUNA16 lists."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.lesion_types import OrganName
from ...imaging.readers.volume_files import write_volume
from ...imaging.resample import along_patient_axes
from ...util.files import read_limited
from ...util.records import MALFORMED
from ...workspace.saved_case import SavedCase, Unfinished
from . import LARGEST_LIST_MB

Entry = dict[str, Any]


def image_name(name: str) -> str:
    """The path of a case's image, from the list's folder."""
    return f"images/{name}.nii.gz"


def write_image(case: SavedCase, folder: Path, name: str) -> None:
    """Copy the scan as NIfTI: its path may name the patient, and a series hold several phases."""
    if not any(review.is_vouched_for for review in case.labels.organs.values()):
        raise Unfinished(
            f"The review in {case.folder} is not finished, so its boxes are not fit for training."
        )
    write_volume(along_patient_axes(case.read_reference()), folder / image_name(name))


class DataList:
    """The list at `path`, which need not exist yet. A user's split of its cases is kept."""

    def __init__(self, path: Path, organ: OrganName) -> None:
        self.path, self._organ = path, organ
        self._document: dict[str, Any] = {
            "description": f"Cuboids of {organ} lesions, from finished reviews in LiverLungCAD",
            "box_mode": "cccwhd",
            "box_coordinates": "LPS millimetres",
            "labels": {"0": f"{organ} lesion"},
            "training": [],
        }
        self._places: dict[str, list[tuple[list[Entry], Entry]]] = defaultdict(list)
        """Each entry and its split, by the `_key` of its image."""
        if path.exists() and path.stat().st_size:
            labels = self._document["labels"]
            try:
                self._document = json.loads(read_limited(path, LARGEST_LIST_MB))
                is_ours = (
                    self._document["labels"] == labels and type(self._document["training"]) is list
                )
                for split in self._splits():
                    for entry in split:
                        self._places[self._key(entry["image"])].append((split, entry))
            except MALFORMED:
                is_ours = False
            if not is_ours:
                raise InputError(f"{path} is no data list of the {organ}, so it is not replaced.")

    @property
    def case_count(self) -> int:
        return sum(map(len, self._splits()))

    def lists(self, name: str) -> bool:
        """Whether any split has an entry for the image of this name."""
        return bool(self._places[self._key(image_name(name))])

    def put(self, case: SavedCase, name: str) -> None:
        """Add or replace a case's entry, or remove it if its review is no longer finished."""
        labels, places = case.labels.of(self._organ), self._places[self._key(image_name(name))]
        findings = labels.confirmed()
        entry = {
            "image": image_name(name),
            "box": [[*f.cuboid.centre, *np.round(f.cuboid.size, 4)] for f in findings],
            "label": [0] * len(findings),
            "id": [finding.id for finding in findings],
            "readers_type": [finding.type or "" for finding in findings],
            "patient": case.patient,
        }
        for split, old in places:
            if labels.is_vouched_for:
                old |= entry | {"image": old["image"]}
            else:
                split.remove(old)
        if not labels.is_vouched_for:
            places.clear()
        elif not places:
            self._document["training"].append(entry)
            places.append((self._document["training"], entry))

    def to_bytes(self) -> bytes:
        return json.dumps(self._document, indent=1).encode()

    def _splits(self) -> list[list[Entry]]:
        return [self._document.get(split, []) for split in ("training", "validation", "test")]

    def _key(self, image: str) -> str:
        """An export of one organ has that in its names, and is still the same case."""
        return image.replace(f"-{self._organ}", "")
