"""Findings as the rows of a table."""

from ..core.finding import Finding
from ..core.labels import CaseVolume, Labels
from ..core.lesion_types import OrganName
from ..core.merge import revision
from ..core.packed_maps import SliceReading
from ..core.phase import PHASES
from ..util.records import once_per_record
from ..util.tables import csv_line, to_csv
from .summary import FindingSummary, prediction_in_words

BY_READER = "reader"
COORDINATES = ("min_l", "min_p", "min_s", "max_l", "max_p", "max_s")
COLUMNS = (
    *("id", "organ", "status", "score", "type", "malignancy", *COORDINATES),
    *("long_axis_mm", "short_axis_mm", "volume_ml", "lesion_hu", "organ_hu"),
    *(f"{tissue}_hu_{phase}" for phase in PHASES for tissue in ("lesion", "organ")),
    *("enhancement", "seen_in", "note", "scan"),
    *("side", "mean_diameter_mm", "type_by", "suggested_type", "probabilities", "second_opinion"),
    *("size_from", "revision", "lobe", "segment", "series", "image"),
)


def findings_csv(labels: Labels) -> bytes:
    """The content of findings.csv: a row for each reported finding."""
    lines = (
        _line(finding, organ, labels.volumes)
        for organ, organ_labels in labels.organs.items()
        for finding in organ_labels.reported()
    )
    return b"".join([csv_line(COLUMNS), *lines])


@once_per_record
def _line(finding: Finding, organ: OrganName, volumes: tuple[CaseVolume, ...]) -> bytes:
    return csv_line(map(finding_cells(finding, organ, Labels(volumes)).get, COLUMNS))


def finding_cells(finding: Finding, organ: OrganName, labels: Labels) -> dict[str, object]:
    """A finding's row, by the `COLUMNS`. Those that do not apply may be absent."""
    words = FindingSummary.of(finding, organ)
    cells: dict[str, object] = {
        "id": finding.id,
        "organ": organ,
        "status": finding.status,
        "score": finding.score,
        "type": words.type,
        "malignancy": finding.malignancy,
        **dict(zip(COORDINATES, (*finding.cuboid.low, *finding.cuboid.high), strict=True)),
        "long_axis_mm": finding.long_axis_mm,
        "short_axis_mm": finding.short_axis_mm,
        "mean_diameter_mm": finding.mean_diameter_mm,
        "volume_ml": finding.volume_ml,
        "seen_in": " ".join(finding.proposal.phases) if finding.proposal else "",
        "note": finding.note,
        "scan": labels.volumes[0].identity.short,
        "size_from": words.size_source,
        "revision": revision(finding),
        "lobe": finding.lobe,
        "segment": "+".join(map(str, finding.segments)),
        **dict(zip(("series", "image"), labels.series_and_image(finding), strict=True)),
    }
    if finding.type:
        cells["type_by"] = BY_READER
    if prediction := finding.suggestion:
        cells.setdefault("type_by", prediction.model)
        cells["suggested_type"] = prediction_in_words(prediction)
        cells["probabilities"] = ", ".join(
            f"{n} {p:.2f}" for n, p in prediction.probabilities.items()
        )
    if (prediction := finding.prediction_on("lesion")) and not prediction.simulated:
        cells["second_opinion"] = prediction.probabilities.get("lesion")
    if sizes := finding.measurements:
        cells |= {"side": sizes.side, "enhancement": words.enhancement}
        reference = labels.volumes[0]
        for enhancement in sizes.enhancement:  # Of several volumes of a phase, the last stays.
            leads = enhancement.phase == reference.phase and reference.turn in (0, enhancement.turn)
            suffixes = [f"_{enhancement.phase}"] + ([""] if leads else [])
            for suffix in suffixes:
                cells |= {
                    f"lesion_hu{suffix}": enhancement.lesion_hu,
                    f"organ_hu{suffix}": enhancement.organ_hu,
                }
    return cells


def slices_csv(reading: SliceReading) -> bytes:
    """The content of slices.csv: each slice's height in mm, class and probabilities."""
    first, step = reading.heat_map.first_voxel[2], reading.heat_map.spacing[2]
    rows = (
        [
            round(first + number * step, 2),
            reading.classes[probabilities.index(max(probabilities))],
            *probabilities,
        ]
        for number, probabilities in enumerate(reading.probabilities)
    )
    return to_csv(["s", "class", *reading.classes], rows)
