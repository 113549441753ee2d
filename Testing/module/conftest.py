"""One window serves all tests. Each gets an empty scene, a new workspace and a reloaded module."""

import os
import sys

import pytest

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
    window.module.self().cleanup()
    application.quit()
    assert "torch" not in sys.modules


@pytest.fixture
def window(main_window, tmp_path, monkeypatch):
    import qt
    import slicer

    from LiverLungCADUI.logic import predictions

    # Errors in slots and observers never reach the caller.
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    # As without PyTorch, or every test that shows a box would start a worker.
    monkeypatch.setattr(predictions, "missing_packages", lambda: ["torch"])
    slicer.mrmlScene.Clear(0)
    qt.QSettings().setValue("LiverLungCAD/Workspace", str(tmp_path / "workspace"))
    slicer.util.reloadScriptedModule("LiverLungCAD")
    yield main_window
    for error in errors:
        raise error


@pytest.fixture
def with_torch(window, monkeypatch):
    monkeypatch.setattr("LiverLungCADUI.logic.predictions.missing_packages", list)


@pytest.fixture
def panel(window):
    return window.panel


@pytest.fixture
def scan(panel):
    """The small made-up CT, open, with three proposals of which two reach the threshold."""
    from LiverLungCADUI.scene.volume import add_scan
    from made_ct import render
    from made_labels import results_for

    node = add_scan(render(), "made")
    panel.cases.open([node])
    panel.cases.current.work.merge(results_for(render()))
    panel.review.select_first_unreviewed()
    return node
