"""Has Slicer make the manual's pictures of the phantom: Testing/run slicer PATH --pictures"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import ctk
import slicer
from PIL import Image

from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom
from LiverLungCADUI.resources import RESOURCES
from LiverLungCADUI.selftests.support import clean_log, let_slicer_settle, open_panel, wait_for


def keep(panel, name):
    wait_for(panel)
    let_slicer_settle()
    path = RESOURCES / "Screenshots" / f"{name}.png"
    ctk.ctkWidgetsUtils.grabWidget(slicer.util.mainWindow()).save(str(path))
    Image.open(path).convert("RGB").save(path, optimize=True)


def show_a_case(panel):
    logic, ui, run = panel.logic, panel.ui, panel.commands.run
    logic.cases.set_workspace(Path("Labels"))
    run("demo")
    ui.caseSection.collapsed = True
    logic.detect("liver")
    run("accept")
    keep(panel, "review")

    run("phases")
    ids = [max(logic.findings, key=lambda f: f.cuboid.iou(its.cuboid)).id for its in DEMO_LESIONS]
    logic.review.select(ids[2:])
    keep(panel, "phases")
    run("phases")

    logic.review.select(ids)
    logic.review.accept()
    logic.review.reject_rest()
    logic.follow_up.select(logic.compare_with_demo()[0])
    logic.follow_up.toggle_target()
    for name in ("prior", "calliper"):
        run(name)
    keep(panel, "prior")
    run("prior")
    ui.followUpSection.collapsed = True


def show_a_worklist(panel):
    logic, ui, run = panel.logic, panel.ui, panel.commands.run
    slicer.mrmlScene.Clear(0)
    logic.cases.set_workspace(Path("Study"))
    for number in range(1, 5):
        write_volume(make_phantom(number + 2).volume, scan := Path(f"Phantom {number}.nrrd"))
        logic.open(scan)
        logic.detect()
    run("nextCase")
    logic.review.accept_rest()
    for name in ("done", "nextCase", "accept"):
        run(name)
    ui.detailsSection.collapsed = True
    run("case")
    keep(panel, "worklist")


def main():
    slicer.util.mainWindow().resize(1280, 860)
    slicer.util.setStatusBarVisible(False)
    let_slicer_settle()
    panel = open_panel("LiverLungCAD")
    panel.logic.review.reader = "Reader 1"
    with TemporaryDirectory() as folder, clean_log():
        os.chdir(folder)  # So that the panel shows a short path.
        show_a_case(panel)
        show_a_worklist(panel)
        slicer.mrmlScene.Clear(0)
        os.chdir(RESOURCES)
    slicer.util.exit()


main()
