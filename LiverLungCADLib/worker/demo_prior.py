"""The demo's earlier study, as a finished case of the workspace."""

from dataclasses import replace
from pathlib import Path

from ..core.edits import Editor
from ..core.labels import Labels
from ..core.outline import Outline
from ..imaging.measure import ellipsoid_in
from ..imaging.readers.volume_files import write_volume
from ..imaging.study import Scan
from ..synthetic.phantom import DEMO_NODULES, prior_phantom
from ..workspace.location import Location, write_location
from ..workspace.open_case import OpenCase
from ..workspace.store import LABELS_FILE

_SCAN, _READER = "portal.nrrd", "demo"


def write_demo_prior(folder: Path) -> None:
    """Unless it is there already. Its outlines are the phantom's true ones."""
    if (folder / LABELS_FILE).exists():
        return
    phantom = prior_phantom()
    write_location(Location((_SCAN,), name="Phantom, prior"), folder)
    write_volume(phantom.volume, folder / _SCAN)
    scan = Scan.of(phantom.volume, "portal")
    work = OpenCase(folder, Labels((scan.record,)))
    work.scans, nodules = [scan], -len(DEMO_NODULES)
    for organ, lesions in ("liver", phantom.lesions[:nodules]), ("lung", phantom.lesions[nodules:]):
        editor = Editor(organ, work.labels.of(organ), _READER)
        for lesion in lesions:
            outline = Outline.of(ellipsoid_in(lesion.cuboid), reader=_READER)
            editor = replace(editor, labels=editor.draw(outline))
        work.edit(organ, editor.set_status("done"))
