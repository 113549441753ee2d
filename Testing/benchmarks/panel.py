"""Selecting, editing and undoing with 100 findings, in the test host. Saving is included."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import clinical_size_scan, seconds
from LiverLungCADLib.core.cuboid import Cuboid
from made_labels import results_for
from slicer_host.application import start
from slicer_host.window import MainWindow

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
with TemporaryDirectory() as folder:
    application = start(Path(folder), testing=True)
    window = MainWindow()
    from LiverLungCADUI.scene.volume import add_scan

    panel, scan, rng = window.panel, clinical_size_scan(), np.random.default_rng(0)
    panel.cases.set_workspace(Path(folder))
    panel.cases.open([add_scan(scan, "scan")])
    places = rng.uniform((-130, -60, -50), (-30, 50, 45), (100, 3))
    cuboids = [Cuboid.centred(place, rng.uniform(8, 40, 3)) for place in places]
    panel.cases.current.work.merge(results_for(scan, cuboids, np.linspace(1, 0.5, 100).tolist()))
    print(f"show 100 findings: {1000 * seconds(panel.review.select_first_unreviewed):.0f} ms")
    for name in ("next", "accept", "grow", "undo"):
        step = panel.guard(panel.findings.steps[name].action)
        print(f"{name}: {1000 * seconds(step, repeats=15):.0f} ms")
    drawing = seconds(lambda: [view.pixels() for view in window.views.values()], repeats=5)
    print(f"draw three views in software: {1000 * drawing:.0f} ms")
    window.module.self().cleanup()
