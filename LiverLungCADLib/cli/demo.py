"""`demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..core.phase import Phase
from ..registry.activation import SHIPPED_ONLY
from ..util.files import scratch_folder
from .detect import detect
from .follow_up import show_changes
from .options import DeviceName
from .terminal import millimetres, say, show_table

_SCANS: dict[Phase, str] = {
    "portal": "phantom.nii.gz",
    "unenhanced": "phantom-unenhanced.nii.gz",
    "arterial": "phantom-arterial.nii.gz",
}


def demo(
    out: Annotated[Path, Option(help="The folder for the results.")] = Path("liverlungcad-demo"),
    device: DeviceName = "auto",
) -> None:
    """Generate a phantom with lesions at known places, and find, classify and follow them."""
    from ..imaging.readers.volume_files import write_volume
    from ..organs.liver import PHANTOM_MODEL
    from ..registry.store import SHIPPED
    from ..reporting.summary import FindingSummary
    from ..synthetic.phantom import DEMO_LESIONS, DEMO_NODULES, make_phantom
    from ..util.files import write_atomically
    from ..workspace.location import Location, write_location
    from ..workspace.results import OVERVIEW_FILE, check_folder
    from ..workspace.store import LABELS_FILE, read_labels

    check_folder(out)
    say("Generating a phantom of chest and abdomen in three phases...", error=True)
    with scratch_folder() as folder:
        scans = [folder / name for name in _SCANS.values()]
        for phase, scan in zip(_SCANS, scans, strict=True):
            write_volume(make_phantom(phase=phase).volume, scan)
        detect(scans[:1], "lung", out, model=[Path(SHIPPED_ONLY)], device=device)
        lung_overview = (out / OVERVIEW_FILE).read_bytes()
        detect(
            scans, "liver", out, model=[Path(SHIPPED_ONLY), SHIPPED / PHANTOM_MODEL], device=device
        )
        files = {out / scan.name: scan.read_bytes() for scan in scans}
    write_atomically({**files, out / "overview-lung.png": lung_overview})
    write_location(Location(tuple(_SCANS.values())), out)
    organs = read_labels(out / LABELS_FILE).organs.items()
    summaries = [FindingSummary.of(f, organ) for organ, its in organs for f in its.reported()]
    rows = []
    for lesion in (*DEMO_LESIONS, *DEMO_NODULES):
        hits = ((s.finding.cuboid.iou(lesion.cuboid), s.finding.id, s.type) for s in summaries)
        iou, found, kind = max((hit for hit in hits if hit[0]), default=(0.0, "missed", ""))
        rows.append([lesion.name, millimetres(lesion.centre), found, f"{iou:.2f}", kind])
    show_table(["Lesion put in", "Centre (LPS mm)", "Found as", "IoU", "Type"], rows)
    _follow_up(out, device)
    say(f"The scans are in {out} too. A phantom shows that the software works, not its accuracy.")


def _follow_up(out: Path, device: str) -> None:
    """The prior lies two folders down, so that `export` still takes `out` for one case."""
    from ..api import detection
    from ..api.follow_up import follow_up
    from ..imaging.readers.volume_files import write_volume
    from ..synthetic.phantom import PRIOR_DAYS, prior_phantom
    from ..workspace.location import Location, write_location

    say(f"Comparing with the same phantom {PRIOR_DAYS} days earlier...", error=True)
    prior = out / "follow-up" / "prior"
    write_location(Location((_SCANS["portal"],), name="phantom, prior"), prior)
    write_volume(prior_phantom().volume, scan := prior / _SCANS["portal"])
    for organ in ("lung", "liver"):
        detection.detect(scan, organ, models=SHIPPED_ONLY, device=device).save(prior)
    show_changes(follow_up(prior, out, prior.parent, days=PRIOR_DAYS))
