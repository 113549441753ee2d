"""Opening a worklist of 2,000 cases with 20 findings each, and moving on, in the test host."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import clinical_size_scan, seconds
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.open_case import OpenCase
from made_labels import results_for
from slicer_host.application import start
from slicer_host.hands import wait_until
from slicer_host.window import MainWindow

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
with TemporaryDirectory() as name:
    folder, scan, rng = Path(name), clinical_size_scan(), np.random.default_rng(0)
    write_volume(scan, folder / "scan.nrrd")
    places = rng.uniform((-130, -60, -50), (-30, 50, 45), (20, 3))
    cuboids = [Cuboid.centred(place, rng.uniform(8, 40, 3)) for place in places]
    results = results_for(scan, cuboids, np.linspace(1, 0.1, 20).tolist())
    first = OpenCase(folder / "first", Labels(results.volumes))
    first.scans = [Scan.of(scan)]
    first.merge(results)
    location = Location((str(folder / "scan.nrrd"),))
    for number in range(2000):
        case = shutil.copytree(first.folder, folder / "cases" / str(number))
        write_location(replace(location, name=f"case {number}"), case)
    application = start(folder, testing=True)
    window = MainWindow()
    panel, logic = window.panel, window.logic

    def show():
        logic.cases.set_workspace(folder / "cases")
        window.grab()

    size = (first.folder / "labels.json").stat().st_size / 1000
    print(f"list 2,000 cases of {size:.0f} kB, from the disk's cache: {seconds(show):.2f} s")
    assert panel.ui.casesTable.rowCount == 2000
    print(f"open the first: {seconds(lambda: logic.worklist.step(1)):.2f} s")
    wait_until(lambda: not logic.worklist.loader.is_reading)
    print(f"accept: {1000 * seconds(logic.review.accept, repeats=5):.0f} ms")
    print(f"open the next, which was read ahead: {seconds(lambda: logic.worklist.step(1)):.2f} s")
    window.quit()
