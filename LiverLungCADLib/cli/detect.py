"""`detect` and `demo`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.card import Organ
from ..core.errors import InputError
from ..core.phase import PHASES, Phase
from .options import DeviceName, FullPrecision, Orientation
from .terminal import progress_bar, say, show_table

if TYPE_CHECKING:
    from ..core.labels import OrganLabels
    from ..imaging.source import Source


def detect(
    ct: Annotated[
        list[Path],
        Argument(help="One case: a DICOM folder or zip, or a NIfTI, NRRD or MHA file a phase."),
    ],
    organ: Annotated[Organ, Option(case_sensitive=False, help="Where to search.")],
    out: Annotated[Path, Option(help="The folder for the results. Corrections in it are kept.")],
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="Report from this score, not the model's own.")
    ] = None,
    model: Annotated[
        list[Path] | None, Option(help="A model folder, or a folder of them, to use instead.")
    ] = None,
    volume: Annotated[
        list[int] | None, Option(help="Use only this volume, as `inspect` numbers it. Repeatable.")
    ] = None,
    phase: Annotated[
        list[str] | None, Option(help="State a volume's phase, as in 2=arterial. Repeatable.")
    ] = None,
    orientation: Orientation = None,
    device: DeviceName = "auto",
    full_precision: FullPrecision = False,
) -> None:
    """Find lesions in a CT scan, and write them as cuboids."""
    from ..imaging.survey import survey
    from ..labels.results import check_folder, check_same_case, write_results

    known = check_folder(out)
    with progress_bar() as progress, survey(ct, orientation, progress) as found:
        sources = found.choose(volume or ())
        stated = _stated_phases(phase or (), found.sources, sources)
        progress("Loading the models", 0)
        from ..inference import pipeline
        from ..inference.case import assemble_case
        from ..inference.model_set import ModelSet
        from ..models.device import choose_device

        processor = choose_device(device, full_precision=full_precision)
        models = ModelSet.load(organ, processor, model or ())
        case = assemble_case(sources, models, stated, known, progress)
        check_same_case(known, (scan.record.identity for scan in case.scans), out)
        results = pipeline.detect(case, models, min_score, progress)
        progress("Writing the results", 0)
        labels, copies = write_results(results, organ, case.scans[0].volume, out)
    say(f"Ran on the {processor}.")
    for scan in case.scans:
        shift = scan.record.shift_mm
        moved = f", moved by ({', '.join(f'{mm:g}' for mm in shift)}) mm" if any(shift) else ""
        say(f"Searched {scan.source.name}: {scan.title}{moved}.")
    for line in found.left_out:
        say(f"Left out: {line}")
    _show_findings(labels.of(organ), organ)
    for copy in copies:
        say(f"A results file had been edited. It is kept as {copy}.", "yellow")
    say(f"Wrote labels.json, findings.csv, findings.mrk.json and overview.png to {out}")


def demo(
    out: Annotated[Path, Option(help="The folder for the results.")] = Path("liverlungcad-demo"),
    device: DeviceName = "auto",
) -> None:
    """Generate a phantom with lesions at known places, and run detection on it."""
    from tempfile import TemporaryDirectory

    from ..core.files import write_atomically
    from ..imaging.phantom import make_phantom
    from ..imaging.volume_files import write_volume
    from ..labels.results import check_folder
    from ..labels.store import LABELS_FILE, read_labels

    check_folder(out)
    say("Generating a phantom of chest and abdomen...", error=True)
    phantom = make_phantom()
    with TemporaryDirectory(prefix="liverlungcad-") as folder:
        scan = Path(folder) / "phantom.nii.gz"
        write_volume(phantom.volume, scan)
        detect([scan], "liver", out, device=device)
        write_atomically({out / scan.name: scan.read_bytes()})
    findings = read_labels(out / LABELS_FILE).of("liver").reported()
    rows = []
    for lesion in phantom.lesions:
        iou, found = max(((f.cuboid.iou(lesion.cuboid), f.id) for f in findings), default=(0.0, ""))
        rows.append(
            [lesion.name, _millimetres(lesion.centre), found if iou else "missed", f"{iou:.2f}"]
        )
    show_table(["Lesion put in", "Centre (LPS mm)", "Found as", "IoU"], rows)
    say(
        f"The scan is {out / scan.name}. A phantom shows that the software works, not its accuracy."
    )


def _stated_phases(
    statements: Sequence[str], numbered: list[Source], chosen: list[Source]
) -> dict[Source, Phase]:
    """`2=arterial` names a volume; bare names go to the chosen volumes in their order."""
    stated = {}
    for place, statement in enumerate(statements):
        number, _, name = (part.strip().lower() for part in statement.rpartition("="))
        phase = next((phase for phase in PHASES if phase == name), None)
        if phase is None:
            raise InputError(f"Unknown phase {name!r}: choose from {', '.join(PHASES)}.")
        if not number and len(statements) == len(chosen):
            stated[chosen[place]] = phase
        elif number.isdecimal() and 1 <= int(number) <= len(numbered):
            stated[numbered[int(number) - 1]] = phase
        else:
            raise InputError(f"Write --phase N={name}, with a volume from 1 to {len(numbered)}.")
    return stated


def _show_findings(labels: OrganLabels, organ: Organ) -> None:
    from ..labels.overview import DISCLAIMER, NO_FINDINGS

    rows = [
        [
            finding.id,
            finding.status,
            "" if finding.score is None else f"{finding.score:.2f}",
            "" if finding.long_axis_mm is None else f"{finding.long_axis_mm:.0f} mm",
            _millimetres(finding.cuboid.centre),
            finding.type_in_words,
            finding.measurements.in_words(organ) if finding.measurements else "",
        ]
        for finding in labels.reported()
    ]
    if rows:
        show_table(["Id", "Status", "Score", "Long axis", "Centre (LPS mm)", "Type", "Look"], rows)
    else:
        say(NO_FINDINGS, "bold")
    for note in labels.detection.notes if labels.detection else ():
        say(f"Note: {note}", "yellow")
    say(DISCLAIMER, "dim")


def _millimetres(point: Sequence[float]) -> str:
    return ", ".join(str(round(value)) for value in point)
