"""`detect` and `classify`."""

from __future__ import annotations

import getpass
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..core.errors import InputError
from ..core.phase import PHASES, Phase, phase_named
from ..inference.startup import import_torch
from .findings import show_results
from .options import DeviceName, FullPrecision, Models, OrganChoice, Orientation
from .terminal import progress_bar, say, show_table

if TYPE_CHECKING:
    from ..imaging.readers.source import Source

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
    organ: Annotated[OrganChoice, Option(case_sensitive=False, help="Where to search.")],
    out: Out,
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="Report from this score, not the model's own.")
    ] = None,
    model: Models = None,
    volume: Volumes = None,
    phase: Phases = None,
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
        import_torch()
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
    show_results(labels.of(organ), organ, copies, out)


def classify(
    ct: Ct,
    organ: Annotated[OrganChoice, Option(case_sensitive=False, help="Where they lie.")],
    out: Out,
    boxes: Annotated[
        Path | None, Option(help="The cuboids: a .mrk.json, or a CSV with min_l to max_s.")
    ] = None,
    model: Models = None,
    volume: Volumes = None,
    phase: Phases = None,
    orientation: Orientation = None,
    device: DeviceName = "auto",
) -> None:
    """Measure and classify cuboids that you supply, or with --model, pictures of slices."""
    from ..imaging.survey import survey
    from ..labels.results import check_folder, write_results

    known = check_folder(out)
    if boxes is None:
        _classify_pictures(ct, model or [], out, device)
        return
    if not boxes.is_file():
        raise InputError(f"There is no file of boxes at {boxes}.")
    with progress_bar() as progress, survey(ct, orientation, progress) as found:
        sources = found.choose(volume or ())
        stated = _stated_phases(phase or (), found.sources, sources)
        progress("Loading the models", 0)
        import_torch()
        from ..inference.given_boxes import classify_boxes
        from ..inference.model_set import ModelSet
        from ..models.device import choose_device

        models = ModelSet.load(organ, choose_device(device), model or ())
        reader = getpass.getuser()
        results, reference = classify_boxes(sources, boxes, models, reader, stated, known, progress)
        labels, copies = write_results(results, organ, reference, out)
    show_results(labels.of(organ), organ, copies, out)


def _classify_pictures(paths: list[Path], folders: list[Path], out: Path, device: str) -> None:
    from ..registry.store import find_models

    cards = find_models(folders)
    if [card.task for card in cards.values()] != ["classify_slices"]:
        raise InputError("Give the cuboids with --boxes, or one classifier of slices with --model.")
    from ..inference.model_set import ready_classifier
    from ..inference.slices import classify_pictures, pictures_in
    from ..models.device import choose_device

    model = ready_classifier(next(iter(cards)), choose_device(device))
    with progress_bar() as progress:
        rows = classify_pictures(pictures_in(paths), model, out, progress)
    show_table(["File", "Class", *model.card.classes], ([*map(str, row[:-1])] for row in rows))
    say(f"Note: {model.card.meaning}", "yellow")
    say(f"Wrote slices.csv and a heat map for each picture to {out}")


def _stated_phases(
    statements: Sequence[str], numbered: list[Source], chosen: list[Source]
) -> dict[Source, Phase]:
    """`2=arterial` names a volume; bare names go to the chosen volumes in their order."""
    stated = {}
    for place, statement in enumerate(statements):
        number, _, name = (part.strip().lower() for part in statement.rpartition("="))
        phase = phase_named(name)
        if phase is None:
            raise InputError(f"Unknown phase {name!r}: choose from {', '.join(PHASES)}.")
        if not number and len(statements) == len(chosen):
            stated[chosen[place]] = phase
        elif number.isdecimal() and 1 <= int(number) <= len(numbered):
            stated[numbered[int(number) - 1]] = phase
        else:
            raise InputError(f"Write --phase N={name}, with a volume from 1 to {len(numbered)}.")
    return stated
