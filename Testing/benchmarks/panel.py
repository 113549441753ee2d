"""Each step of a reading: how long it blocks the window, and how long it takes, drawing included.

It reads the phantom as three DICOM series of 512 x 512 x 300 voxels, and then with 1,000 findings.
The arguments are a real liver study and its prior, as patterns such as "case/*.nii.gz", which are
read first. Keys are the median of 5 presses. Detect starts the worker, which is warm afterwards.
"""

import resource
import sys
from functools import partial
from itertools import cycle
from pathlib import Path

import slicer

from benchmarks.common import clinical_size_scan, earlier_scan, scattered_proposals
from benchmarks.window import HEADINGS, open_window, timed
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.imaging.measure import ellipsoid_in

MANY, PRESSES = 1000, 5


def settle():
    timed(lambda: None, lambda: logic.is_settled and not logic.worklist.loader.is_reading)


def row(name, action, is_finished=lambda: True, repeats=1):
    print(f"| {name} | {timed(action, is_finished, repeats)} |", flush=True)
    settle()


def key(name, repeats=PRESSES):
    row(name, partial(panel.commands.run, name), repeats=repeats)


def start_table(title):
    slicer.mrmlScene.Clear(0)
    print(f"\n| {title} | {HEADINGS}")


def read(title, paths, prior_paths):
    """Done leads on to the prior, which awaits a reader and has been read ahead."""
    from LiverLungCADUI.scene.layouts import PLANES, composite_node

    def show_phase():
        node = next(nodes)
        for name in PLANES:
            composite_node(name).SetBackgroundVolumeID(node.GetID())

    slicer.mrmlScene.Clear(0)
    logic.cases.set_workspace(folder / title)
    logic.open(*prior_paths)
    logic.detect("liver")
    prior = logic.save()
    logic.worker.close()
    start_table(title)
    row("open", partial(logic.open, *paths))
    row("Detect", partial(panel.commands.run, "detect"), lambda: not logic.detection.progress)
    logic.review.set_min_score(0)  # So that there are several to step through.
    settle()
    assert len(logic.findings) > 1, panel.messages.text
    key("next")
    first, nodes = logic.findings[0], cycle(logic.cases.current.nodes[::-1])
    logic.review.select([first.id])
    logic.review.delete()
    logic.assessor.warm_up()
    settle()
    click = partial(logic.assessor.click, first.cuboid.centre, "lesion")
    row("click", click, lambda: not logic.assessor.has_clicks)
    assert logic.assessor.error is None, logic.assessor.error
    key("accept", 1)
    row("another phase", show_phase, repeats=len(logic.cases.current.nodes))
    row("phases side by side", partial(panel.commands.run, "phases"))
    row("next, side by side", partial(panel.commands.run, "next"), repeats=PRESSES)
    row("back from side by side", partial(panel.commands.run, "phases"))
    compare = partial(panel.follow_up.compare, prior, 90, same_patient=True)
    row("compare", compare, lambda: not logic.comparer.is_running)
    assert logic.prior_view.is_shown, panel.messages.text
    row("next, beside the prior", partial(panel.commands.run, "next"), repeats=PRESSES)
    logic.review.accept_rest()
    row("show the report", partial(panel.commands.run, "copy"))
    logic.worklist.loader.read_ahead(prior)
    settle()
    row("Done, and the next case", partial(panel.commands.run, "done"))
    assert logic.worklist.open_folder == prior, panel.messages.text


def write_phantom():
    """Returns the folders of the study and of its prior."""
    from LiverLungCADUI.selftests.dicom import write_series

    for number, phase in enumerate(("unenhanced", "arterial", "portal"), 1):
        scan = clinical_size_scan(phase=phase)
        for month, volume in ((1, earlier_scan(scan)), (4, scan)):
            tags = {"StudyDate": f"20260{month}01", "StudyInstanceUID": f"2.25.{month}"}
            write_series(volume, number, folder / f"ct-{month}", SeriesDescription=phase, **tags)
    return [folder / "ct-4"], [folder / "ct-1"]


def read_many():
    from LiverLungCADUI.scene.volume import add_scan

    def outlined(finding):
        return finding.offered(Outline.of(ellipsoid_in(finding.cuboid), model="ellipsoid"))

    scan = clinical_size_scan()
    start_table(f"{MANY:,} findings")
    logic.cases.set_workspace(folder / "many")
    logic.open(add_scan(scan, "scan"))
    results = scattered_proposals(scan, MANY, (5, 20), 0.5)
    logic.cases.current.work.merge(results.map_findings(outlined))
    row("show them", logic.cases.opened.emit)
    logic.review.select([logic.findings[MANY // 2].id])
    for name in ("next", "accept", "reject", "type1", "grow", "delete", "undo", "redo", "hide"):
        key(name)


with open_window() as (panel, folder):
    logic = panel.logic
    if sys.argv[1:]:
        read("real", *(sorted(its.parent.glob(its.name)) for its in map(Path, sys.argv[1:])))
    read("phantom", *write_phantom())
    read_many()
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
