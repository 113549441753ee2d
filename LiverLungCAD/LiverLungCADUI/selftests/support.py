"""What the self-tests of both modules need."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import TestCase

import ctk
import slicer

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.registry.activation import SHIPPED_ONLY
from LiverLungCADLib.synthetic.phantom import PhantomLesion

from ..jobs.install import Need
from ..panel.panel import Panel
from ..scene.observers import timer, wait_until

PATIENCE_SECONDS = 600
SCREENSHOTS_VARIABLE = "LIVERLUNGCAD_SCREENSHOTS"
_ENTRY_ADDED = (
    "entryAdded(QDateTime,QString,ctkErrorLogLevel::LogLevel,QString,ctkErrorLogContext,QString)"
)


def can_test(test: TestCase, need: Need) -> bool:
    """If packages are missing, the test is skipped, and the user told why."""
    if missing := need.missing:
        reason = f"{need.purpose} is not tested: {', '.join(missing)} not installed."
        logging.warning(reason)
        if slicer.app.testingEnabled():
            test.skipTest(reason)
        slicer.util.delayDisplay(reason, 3000)  # "Reload and Test" would show a skip as a failure.
    return not missing


def open_panel(module: str) -> Any:
    """The panel that the user sees."""
    slicer.util.selectModule(module)
    return slicer.util.getModuleWidget(module).panel


def keep_screenshot(name: str) -> None:
    """Of the main window, in the folder that the variable names, or in Slicer's temporary one."""
    folder = Path(os.environ.get(SCREENSHOTS_VARIABLE) or slicer.app.temporaryPath)
    folder.mkdir(parents=True, exist_ok=True)
    slicer.app.processEvents()
    path = folder / f"LiverLungCAD-{name}.png"
    ctk.ctkWidgetsUtils.grabWidget(slicer.util.mainWindow()).save(str(path))
    logging.info("Screenshot: %s", path)


@contextmanager
def review_panel(test: TestCase) -> Iterator[Panel]:
    """With an empty scene and a temporary workspace. The user's choices return afterwards.

    Any error in Slicer's log fails the test.
    """
    panel = open_panel("LiverLungCAD")
    logic = panel.logic
    slicer.mrmlScene.Clear(0)
    test.assertFalse(logic.cases.unsaved, "Labels wait to be saved, so their workspace must stay.")
    workspace, organ = logic.cases.workspace, logic.review.organ
    picked = {name: logic.models.picked(name) for name in ("liver", "lung")}
    with (
        TemporaryDirectory(prefix="liverlungcad-", ignore_cleanup_errors=True) as folder,
        clean_log(),
    ):
        try:
            logic.cases.set_workspace(Path(folder))
            logic.review.set_organ("liver")
            logic.models.always = (SHIPPED_ONLY,)  # A user's own models need not know the phantom.
            for name in picked:
                logic.models.pick(name, None)
            yield panel
        finally:
            slicer.mrmlScene.Clear(0)
            logic.cases.set_workspace(workspace)
            logic.review.set_organ(organ)
            logic.models.always = ()
            for name, model in picked.items():
                logic.models.pick(name, model)


def wait_for(panel: Panel) -> None:
    """Until the panel has no job left."""
    wait_until(lambda: panel.logic.is_settled, PATIENCE_SECONDS)


def let_slicer_settle() -> None:
    """Give the timers and queued events their turn, as a pause of the user's would."""
    elapsed = timer(500, lambda: None)
    elapsed.start()
    wait_until(lambda: not elapsed.isActive())


def finding_on(test: TestCase, panel: Panel, lesion: PhantomLesion) -> Finding:
    """The listed finding whose box is that lesion's. The test fails without one."""
    hits = [finding for finding in panel.logic.findings if finding.cuboid.iou(lesion.cuboid) > 0.4]
    test.assertTrue(hits, f"Missed the lesion {lesion.name}. {panel.messages.text}")
    return hits[0]


@contextmanager
def clean_log() -> Iterator[None]:
    """Raise AssertionError at the end if Slicer logged an error meanwhile, or VTK a warning."""
    faults: list[str] = []

    def note(_at: object, _thread: str, level: int, origin: str, _where: object, text: str) -> None:
        levels = ctk.ctkErrorLogLevel
        if level >= (levels.Warning if origin == "VTK" else levels.Error):
            faults.append(f"[{origin}] {text.strip()}")

    slicer.app.errorLogModel().connect(_ENTRY_ADDED, note)
    try:
        yield
        for _ in range(2):  # What is queued may fail, and then its entry is queued.
            slicer.app.processEvents()
    finally:
        slicer.app.errorLogModel().disconnect(_ENTRY_ADDED, note)
    if faults:
        raise AssertionError("\n".join(["Slicer's log has errors:", *faults[:20]]))
