"""`inspect` and `convert`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..core.errors import InputError
from ..core.phase import phase_in_words
from .options import Orientation
from .terminal import progress_bar, say, show_table

Input = Annotated[Path, Argument(help="A DICOM folder, zip or file, or a NIfTI, NRRD or MHA file.")]


def inspect(
    path: Input,
    as_json: Annotated[bool, Option("--json", help="Print JSON for other programs.")] = False,
    orientation: Orientation = None,
) -> None:
    """List the CT volumes in a file or folder, with their phases, and what was left out."""
    from ..imaging.survey import survey

    with progress_bar() as progress, survey([path], orientation, progress) as found:
        if not found.sources:
            found.choose()
        from ..inference.inventory import take_inventory

        volumes = take_inventory(found.sources, progress)
    if all(volume.refused for volume in volumes):
        raise InputError(" ".join(str(volume.refused) for volume in volumes))
    if as_json:
        print(json.dumps({"volumes": volumes, "left_out": found.left_out}, indent=1, default=vars))
        return
    rows = [
        [
            str(volume.number),
            " ".join(filter(None, [volume.patient, volume.study_date])),
            volume.name,
            f"{volume.columns} x {volume.rows} x {volume.slices}",
            " x ".join(f"{millimetres:.3g}" for millimetres in volume.spacing_mm),
            phase_in_words(volume.phase, volume.turn) or "unknown",
        ]
        for volume in volumes
    ]
    show_table(["N", "Patient and date", "Volume", "Voxels", "Spacing (mm)", "Phase"], rows)
    for volume in volumes:
        for note in filter(None, [volume.refused, *volume.notes]):
            say(f"Volume {volume.number}: {note}", "yellow")
    for line in found.left_out:
        say(f"Left out: {line}")


def convert(
    path: Input,
    out: Annotated[Path, Argument(help="The file to write: .nii.gz, .nii, .nrrd or .mha.")],
    volume: Annotated[int | None, Option(help="Which volume, as `inspect` numbers them.")] = None,
    orientation: Orientation = None,
) -> None:
    """Write one volume as the product reads it, in Hounsfield units."""
    from ..imaging.readers.volume_files import NIFTI_SUFFIXES, check_writable_format, write_volume
    from ..imaging.survey import one_source, survey

    check_writable_format(str(out))
    if out.exists() and path.exists() and out.samefile(path):
        raise InputError(f"{out} is the input; write to another file.")
    with progress_bar() as progress, survey([path], orientation, progress) as found:
        source = one_source(found, volume)
        ct = source.read_ct()
    write_volume(ct, out)
    for line in found.left_out:
        say(f"Left out: {line}")
    for note in ct.notes:
        say(f"Note: {note}", "yellow")
    if ct.is_sheared and out.name.lower().endswith(NIFTI_SUFFIXES):
        say("Note: The tilted grid was resampled to a square one; .nrrd would keep it.", "yellow")
    say(f"Wrote {source.name}, {source.slices} slices, to {out}")
