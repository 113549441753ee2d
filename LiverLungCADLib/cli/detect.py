"""`detect` and `classify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.errors import InputError
from ..core.lesion_types import OrganName
from ..registry.store import label_of
from ..util.files import newer_version, open_elsewhere_notice
from .options import (
    DeviceName,
    FullPrecision,
    MadeBy,
    MaskLabels,
    MinScore,
    Models,
    OrganChoice,
    Orientation,
    SearchedOrgan,
)
from .terminal import millimetres, progress_bar, say, show_models, show_table

if TYPE_CHECKING:
    from ..api.detection import Result
    from ..core.finding import Finding
    from ..core.labels import OrganLabels

Ct = Annotated[
    list[Path],
    Argument(help="One case: a DICOM folder or zip, or a NIfTI, NRRD or MHA file a phase."),
]
Out = Annotated[Path, Option(help="The folder for the results. Corrections in it are kept.")]
Volumes = Annotated[
    list[int] | None, Option(help="Use only this volume, as `inspect` numbers it. Repeatable.")
]
Phases = Annotated[
    list[str] | None, Option(help="State a volume's phase, as in 2=arterial. Repeatable.")
]


def detect(
    ct: Ct,
    organ: SearchedOrgan,
    out: Out,
    mask: Annotated[
        Path | None, Option(help="Another program's mask, whose lesions become the proposals.")
    ] = None,
    label: MaskLabels = None,
    made_by: MadeBy = "",
    min_score: MinScore = None,
    model: Models = None,
    volume: Volumes = None,
    phase: Phases = None,
    orientation: Orientation = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Find lesions in a CT scan, and write them as cuboids."""
    from ..api import detection

    with progress_bar() as progress:
        result = detection.detect(
            ct,
            organ,
            mask=mask,
            labels=label or (),
            made_by=made_by,
            min_score=min_score,
            models=model or (),
            volumes=volume or (),
            phases=phase or (),
            orientation=orientation,
            known=out,
            device=device,
            full_precision=full_precision,
            progress=progress,
        )
        progress("Writing the results", 0)
        labels, notices = result.save(out)
    say(f"Ran on the {result.device}.")
    for line in result.searched:
        say(f"{'Measured on' if mask else 'Searched'} {line}.")
    _show_result(result, labels.of(organ), notices, out)


def classify(
    ct: Ct,
    organ: Annotated[OrganChoice, Option(case_sensitive=False, help="Where they lie.")],
    out: Out,
    boxes: Annotated[
        Path | None, Option(help="The cuboids: a .mrk.json, or a CSV with min_l to max_s.")
    ] = None,
    points: Annotated[
        Path | None, Option(help="A click on each lesion: a .mrk.json, or a CSV in LPS or RAS.")
    ] = None,
    model: Models = None,
    volume: Volumes = None,
    phase: Phases = None,
    orientation: Orientation = None,
    device: DeviceName = "auto",
) -> None:
    """Outline, measure and classify lesions that you mark, or with --model, pictures of slices."""
    from ..api import detection

    if boxes is None and points is None:
        _classify_pictures(ct, model or [], out, device)
        return
    with progress_bar() as progress:
        result = detection.classify(
            ct,
            organ,
            boxes or (),
            points=points or (),
            models=model or (),
            volumes=volume or (),
            phases=phase or (),
            orientation=orientation,
            known=out,
            device=device,
            progress=progress,
        )
    labels, notices = result.save(out)
    _show_result(result, labels.of(organ), notices, out)


def _classify_pictures(paths: list[Path], folders: list[Path], out: Path, device: str) -> None:
    from ..registry.store import find_models
    from ..workspace.results import SLICES_FILE, check_folder

    check_folder(out)
    cards = find_models(folders)
    if [card.task for card in cards.values()] != ["classify_slices"]:
        raise InputError("Give --boxes or --points, or one classifier of slices with --model.")
    from ..inference.slices import classify_pictures, pictures_in
    from ..models.device import choose_device
    from ..models.ready import ready_classifier

    model = ready_classifier(next(iter(cards)), choose_device(device))
    with progress_bar() as progress:
        rows = classify_pictures(pictures_in(paths), model, out, progress)
    show_table(["File", "Class", *model.card.classes], ([*map(str, row[:-1])] for row in rows))
    say(f"Note: {model.card.meaning}", "yellow")
    show_models([label_of(*member) for member in cards.items()])
    say(f"Wrote slices.csv and a heat map for each picture to {out}")
    for path in (out / SLICES_FILE, *(out / str(row[-1]) for row in rows)):
        if newer_version(path).exists():
            say(open_elsewhere_notice(path), "yellow")


def _show_result(
    result: "Result", labels: "OrganLabels", notices: Sequence[str], out: Path
) -> None:
    """Print the findings of the saved `labels`, their notes, and what wrote them where."""
    from ..reporting.wording import DISCLAIMER, NO_FINDINGS

    for line in result.left_out:
        say(f"Left out: {line}")
    if rows := [_cells(finding, result.organ) for finding in labels.reported()]:
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        show_table(columns, ([row[name] for name in columns] for row in rows))
    else:
        say(NO_FINDINGS, "bold")
    for note in labels.notes:
        say(f"Note: {note}", "yellow")
    say(DISCLAIMER, "dim")
    for notice in notices:
        say(notice, "yellow")
    say(f"Wrote labels.json, findings.csv, findings.mrk.json and overview.png to {out}")
    show_models(result.models)


def _cells(finding: "Finding", name: OrganName) -> dict[str, str]:
    from ..reporting.summary import FindingSummary

    words = FindingSummary.of(finding, name)
    sizes, second = finding.measurements, finding.prediction_on("lesion")
    opinion = (_share(second.probabilities.get("lesion")) or second.answer) if second else ""
    return {
        "Id": finding.id,
        "Status": finding.status,
        "Score": _share(finding.score),
        "2nd opinion": opinion,
        "Long axis": "" if words.mean_diameter else words.long_axis,
        "Mean diameter": words.mean_diameter,
        "Segment": "+".join(map(str, finding.segments)),
        "Centre (LPS mm)": millimetres(finding.cuboid.centre),
        "Type": words.type,
        "Malignancy": _share(finding.malignancy),
        "Side": f"{sizes.side} {name}" if sizes and sizes.side else "",
        "Look": words.enhancement,
        "Note": finding.note,
    }


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"
