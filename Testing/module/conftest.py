"""One window serves all tests. Each gets an empty scene, a new workspace and a reloaded module."""

import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PyQt5 import QtCore

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.masks import radii_in
from LiverLungCADLib.worker.protocol import Assessed, OutlineJob

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


@pytest.fixture(scope="session")
def main_window(tmp_path_factory):
    from slicer_host.application import start
    from slicer_host.window import MainWindow

    folder = tmp_path_factory.mktemp("slicer")
    application = start(folder, testing=True)
    import qt

    qt.QSettings().setValue("LiverLungCAD/Workspace", str(folder))
    window = MainWindow()
    yield window
    window.quit()
    application.quit()
    assert not {"torch", "onnxruntime"} & sys.modules.keys()


@pytest.fixture
def window(main_window, tmp_path, monkeypatch):
    import qt
    import slicer

    from LiverLungCADUI.jobs import assessing
    from LiverLungCADUI.scene.views import set_slab
    from LiverLungCADUI.selftests.support import clean_log

    # Errors in slots and observers never reach the caller.
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    # As without ONNX Runtime, or every test that shows a box would start a worker.
    monkeypatch.setattr(assessing, "for_detection", lambda: SimpleNamespace(is_met=False))
    main_window.dock.selectModule("LiverLungCAD")
    slicer.mrmlScene.Clear(0)
    main_window.logic.getParameterNode().UnsetAllParameters()
    set_slab(False)
    qt.QSettings().setValue("LiverLungCAD/Workspace", str(tmp_path / "workspace"))
    slicer.util.reloadScriptedModule("LiverLungCAD")
    slicer.app.processEvents()
    with clean_log():
        yield main_window
    for error in errors:
        raise error


@pytest.fixture
def with_runtime(window, monkeypatch):
    from LiverLungCADUI.jobs import assessing, install

    monkeypatch.setattr(assessing, "for_detection", install.for_detection)


class BallWorker:
    """Stands in for the outliner: a ball in a box, or one of 12 mm at each click."""

    def __init__(self):
        self.jobs, self.waiting, self.is_paused = [], [], False

    def submit(self, job, on_reply, scans=()):
        self.jobs.append(job)
        self.waiting.append((job, on_reply))
        QtCore.QTimer.singleShot(0, lambda: self.is_paused or self.answer())

    def cancel(self, job):
        self.waiting = [pair for pair in self.waiting if pair[0] is not job]

    def answer(self):
        if self.waiting:
            job, on_reply = self.waiting.pop(0)
            on_reply(self.reply_to(job))

    def reply_to(self, job):
        if not isinstance(job, OutlineJob):
            return Assessed()
        prompt = job.prompt
        balls = [Cuboid.centred(click, (12, 12, 12)) for click in prompt.inside]
        balls += [prompt.box] if prompt.box else []
        around = Cuboid.around(np.concatenate([ball.corners for ball in balls]))
        size = np.ceil(around.size).astype(int)
        grid = Volume(np.empty(size[::-1]), grid_affine((1, 1, 1), np.add(around.low, 0.5)))
        inside = np.any([radii_in(grid, ball) <= 1 for ball in balls], axis=0)
        for click in prompt.outside:
            inside &= radii_in(grid, Cuboid.centred(click, (14, 14, 14))) > 1
        mask, clicks = Volume(inside, grid.affine), prompt if prompt.inside else None
        return Assessed(
            outline=Outline.of(mask, model="balls", prompt=clicks) if inside.any() else None
        )


@pytest.fixture
def outliner(logic, with_runtime, monkeypatch):
    monkeypatch.setattr(logic.assessor, "worker", worker := BallWorker())
    return worker


@pytest.fixture
def logic(window):
    return window.logic


@pytest.fixture
def panel(window):
    return window.panel


@pytest.fixture
def scan(logic):
    """The small made-up CT, open, with three proposals of which two reach the threshold."""
    from LiverLungCADUI.scene.volume import add_scan
    from made_ct import render
    from made_labels import results_for

    node = add_scan(render(), "made")
    logic.cases.open([node])
    logic.cases.current.work.merge(results_for(render()))
    logic.review.select_first_unreviewed()
    return node


@pytest.fixture
def outlined(logic, outliner, scan):
    """The two listed proposals, once their boxes have been outlined."""
    from slicer_host.hands import wait_until

    wait_until(lambda: logic.assessor.is_settled, 10)
