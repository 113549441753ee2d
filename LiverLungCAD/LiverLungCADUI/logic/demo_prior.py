"""The demo's earlier study, as a finished case of the workspace."""

from dataclasses import replace
from pathlib import Path

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.synthetic.phantom import DEMO_NODULES, prior_phantom
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import LABELS_FILE

from ..scene.views import wait_cursor

_SCAN, _READER = "portal.nrrd", "demo"


def demo_prior(workspace: Path) -> Path:
    """Its folder, which is written the first time. Its outlines are the phantom's true ones."""
    folder = workspace / "phantom-prior"
    if (folder / LABELS_FILE).exists():
        return folder
    with wait_cursor():
        _write(folder)
    return folder


def _write(folder: Path) -> None:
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
