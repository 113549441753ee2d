"""Make the manual's pictures: Testing/run tool python -m slicer_host.screenshots"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer

from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom

from .application import start
from .hands import press, screenshot, wait_until
from .window import MainWindow

PICTURES = Path(__file__).parents[2] / "Resources" / "Screenshots"


def detect():
    panel.detect.start.click()
    wait_until(lambda: panel.detection.progress is None and panel.predictions.is_settled)


os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
with TemporaryDirectory() as folder:
    os.chdir(folder)  # So that the panel shows a short path.
    application = start(Path(folder), testing=True)
    window = MainWindow()
    from LiverLungCADUI.scene.volume import add_scan

    panel = window.panel
    panel.cases.set_workspace(Path("Labels"))
    panel.scans.open_demo()
    detect()
    press(window, "1")
    screenshot(window, PICTURES / "review.png")

    phases = ("portal", "unenhanced", "arterial")
    panel.cases.open([add_scan(make_phantom(2, one).volume, f"Phantom, {one}") for one in phases])
    detect()
    panel.scans.side_by_side.click()
    panel.review.select(
        [max(panel.review.shown, key=lambda one: one.cuboid.iou(DEMO_LESIONS[2].cuboid)).id]
    )
    press(window, "C")
    screenshot(window, PICTURES / "phases.png")

    for number in range(1, 7):
        write_volume(make_phantom(number + 2).volume, Path(f"Phantom {number}.nii"))
    batch = ["batch", ".", "--organ", "liver", "--out", "Study"]
    subprocess.run([sys.executable, "-m", "LiverLungCADLib", *batch], check=True)
    slicer.mrmlScene.Clear(0)
    panel.cases.set_workspace(Path("Study"))
    panel.listing.reader.setText("Reader 1")
    panel.listing.reader.editingFinished.emit()
    press(window, "Shift+N")
    panel.review.accept_rest()
    press(window, "K")
    panel.review.set_status("second opinion")
    press(window, "Shift+N")
    press(window, "A")
    screenshot(window, PICTURES / "worklist.png")
    window.module.self().cleanup()
