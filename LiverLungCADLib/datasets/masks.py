"""From a scan's masks to its lesions, by what the masks' names mean."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from ..core.cuboid import Cuboid
from ..core.errors import InputError
from ..core.identity import ScanIdentity
from ..core.lesion_types import OrganName
from ..core.packed_maps import PackedMask
from ..core.phase import Phase
from ..core.volume import Volume, grid_over
from ..imaging.masks import separate_lesions
from ..imaging.resample import along_patient_axes, mask_on_grid
from ..importers.mask_fit import fits
from ..importers.segment_names import BACKGROUND, Meaning, meaning_of, organs_in, telling_name
from ..importers.segments import Segmentation
from ..inference.model_set import shipped_outline
from ..util.tables import read_rows
from ..workspace.lesion_types import own_types
from .folds import table_in
from .scans import (
    LESION,
    NAME_COLUMNS,
    NAMES_FILE,
    ORGAN,
    GroundTruth,
    KnownLesion,
    mask_from_cuboids,
    with_outlines,
)

_LEAST_IN_SCAN = 0.9
_NEAR_ORGAN_MM = 5
_LARGEST_DOUBTFUL_MM, _LEAST_FILLED, _IGNORED_GRID_MM = 60, 0.4, 1.5


@dataclass(frozen=True)
class Label:
    """All the voxels of one name."""

    name: str
    meaning: Meaning
    masks: Sequence[Volume]
    is_one_lesion: bool = False
    """As in an instance mask. Otherwise each connected piece is a lesion of its own."""


class LabelNames:
    """What the names in a data set mean. Its `segments.csv` can explain those of its own."""

    def __init__(self, folder: Path, organ: OrganName) -> None:
        self.organ, self.own_types = organ, own_types(folder, organ)
        table = table_in(folder, NAMES_FILE)
        rows = read_rows(table, NAME_COLUMNS) if table else []
        self.explained = {row.text("name").casefold(): row.text("meaning") for row in rows}
        self.table = table or folder / NAMES_FILE

    def meanings(self, names: Collection[str], where: Path) -> dict[str, Meaning]:
        """Those of one file's names, which are read together: "cancer" beside "pancreas"."""
        texts = {name: self.explained.get(name.strip().casefold(), name) for name in names}
        organs = {organ for text in texts.values() for organ in organs_in(text)}
        self.check_organ(organs, where)
        return {name: self._meaning(text, len(organs) > 1, where) for name, text in texts.items()}

    def check_organ(self, organs: Collection[str], where: Path) -> None:
        """Refuse what speaks of other organs, and not of this one."""
        if organs and self.organ not in organs:
            raise InputError(f"{where} holds labels of the {min(organs)}, not the {self.organ}.")

    def _meaning(self, text: str, among_organs: bool, where: Path) -> Meaning:
        """A lesion is this organ's, unless it names none among the labels of several organs."""
        meaning = meaning_of(text, self.organ, self.own_types)
        if meaning.role in ("unknown", "unnamed"):
            raise InputError(
                f"{where}: nothing says what the label {text!r} is. Rename it, or list it in "
                f"{self.table} with the columns name and meaning: {self.organ}, lesion, a class, "
                f"ignore or {BACKGROUND}."
            )
        if meaning.organ not in (None, self.organ):
            return Meaning("other")
        return meaning if among_organs else replace(meaning, organ=self.organ)

    def labels_of(self, found: Segmentation, scan: Volume, path: Path) -> list[Label]:
        """Those of a Slicer segmentation or a DICOM file, whose grid need not be the scan's."""
        if not found.segments or found.grid is None:
            return []
        is_within = found.grid.bounds.share_inside(scan.bounds) >= _LEAST_IN_SCAN
        if not (is_within or found.is_tied or fits(found.grid, scan)):
            raise InputError(f"{path} reaches far beyond its scan. Was it made on another?")
        names = [
            segment.name
            if segment.name.strip().casefold() in self.explained
            else telling_name(segment, self.organ, self.own_types)
            for segment in found.segments
        ]
        meanings, named = self.meanings(names, path), zip(names, found.segments, strict=True)
        return [Label(s.name or name, meanings[name], [s.mask]) for name, s in named]


def check_grid(scan: Volume, other: Volume, path: Path) -> None:
    """Refuse a volume that is not on the scan's grid."""
    spacings = [volume.in_standard_order().spacing for volume in (scan, other)]
    drift = np.abs(scan.bounds.corners - other.bounds.corners).max()
    if not np.allclose(spacings[0], spacings[1], rtol=0.01) or drift > scan.spacing.min() / 2:
        raise InputError(f"{path} does not lie on the grid of its scan.")


def truth_of(
    stored: Sequence[tuple[Phase | None, Volume]], labels: Sequence[Label], organ: OrganName
) -> GroundTruth:
    """Split `labels` into an organ and lesions. `stored` are the phases, the reference first."""
    phases = tuple((phase, along_patient_axes(volume)) for phase, volume in stored)
    image = phases[0][1]
    organs = [label for label in labels if label.meaning.role == "organ"]
    mask = with_outlines(_blank(image), (m for label in organs for m in label.masks), ORGAN)
    found = [
        (label, piece)
        for label in labels
        if label.meaning.role in ("lesion", "ignored")
        for piece in _pieces(label, image)
    ]
    lesions, outlines, notes = [], [], []
    # The largest first, so that a core or a second outline is known to lie in a lesion.
    for label, piece in sorted(found, key=lambda pair: -pair[1].voxels.sum(dtype=int)):
        if label.meaning.role == "ignored":
            continue
        if reason := _why_no_lesion(piece, label.meaning, mask, organ):
            notes.append(f"{label.name!r} at {piece.bounds.centre} is left out: {reason}.")
            continue
        lesions.append(KnownLesion(piece.bounds, label.meaning.type))
        outlines.append(piece)
        with_outlines(mask, [piece])

    ignored = [piece for label, piece in found if label.meaning.role == "ignored"]

    def with_found_organ() -> Volume:
        return with_outlines(mask_from_cuboids(image, shipped_outline(image, organ), ()), outlines)

    return GroundTruth(
        ScanIdentity.of(stored[0][1]),
        phases,
        mask if organs else cache(with_found_organ),
        tuple(sorted(lesions, key=lambda lesion: lesion.cuboid.low[::-1])),
        tuple(piece.bounds for piece in ignored if _is_like_a_lesion(piece)),
        ignored=_coarsely_packed(ignored, image),
        organ_is_labelled=bool(organs),
        notes=tuple(notes),
    )


def _is_like_a_lesion(piece: Volume) -> bool:
    """The box around any other shape would hide what is labelled beside it."""
    return max(piece.bounds.size) <= _LARGEST_DOUBTFUL_MM and piece.voxels.mean() >= _LEAST_FILLED


def _coarsely_packed(pieces: Sequence[Volume], image: Volume) -> PackedMask | None:
    if not pieces:
        return None
    grid = grid_over(image.bounds, np.maximum(image.spacing, _IGNORED_GRID_MM))
    return PackedMask.of(with_outlines(_blank(grid), pieces))


def _blank(grid: Volume) -> Volume:
    return Volume(np.zeros(grid.voxels.shape, np.uint8), grid.affine)


def _pieces(label: Label, image: Volume) -> list[Volume]:
    """On the image's grid, each cut to its bounds."""
    if not label.masks:
        return []
    around = Cuboid.around(np.vstack([mask.bounds.corners for mask in label.masks]))
    whole = with_outlines(_blank(image.cropped(around)), label.masks, 1)
    return [*filter(None, [whole.trimmed()])] if label.is_one_lesion else separate_lesions(whole)


def _why_no_lesion(piece: Volume, meaning: Meaning, mask: Volume, organ: OrganName) -> str | None:
    if (mask_on_grid(mask, piece)[piece.voxels > 0] == LESION).mean() > 0.5:
        return "it lies within another lesion"
    near = mask.cropped(piece.bounds.grown(_NEAR_ORGAN_MM)).voxels
    if meaning.organ is None and ORGAN not in near:
        return f"it does not touch the {organ}"
    return None
