"""What `run`, beside this file, has Slicer do. A skip fails, and so does an error in the log."""

import logging
import os
import sys
import tempfile
import traceback
import unittest
from pathlib import Path

import slicer

from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS
from LiverLungCADUI.jobs.install import Installer, for_detection, for_training
from LiverLungCADUI.jobs.worker_client import WorkerClient
from LiverLungCADUI.logic.settings import OTHER_PYTHON
from LiverLungCADUI.scene.observers import wait_until
from LiverLungCADUI.selftests.support import (
    SCREENSHOTS_VARIABLE,
    clean_log,
    let_slicer_settle,
    open_panel,
)


def passes(module, need, python, log):
    OTHER_PYTHON.set(python)  # With --testing, Slicer's settings are temporary.
    if os.environ.get("LIVERLUNGCAD_INSTALL") and not need.is_met:
        installer = Installer(lambda message: print(message, file=log), WorkerClient())
        installer.install(need)
        wait_until(lambda: installer.progress is None)
    tests = unittest.defaultTestLoader.loadTestsFromName(f"{module}.{module}Test")
    result = unittest.TextTestRunner(log, verbosity=2).run(tests)
    return result.wasSuccessful() and result.testsRun > 0 and not result.skipped


def leave_a_case_open(workspace):
    """With phases side by side, after Segment Editor: what Slicer has most to take down."""
    panel = open_panel("LiverLungCAD")
    panel.logic.cases.set_workspace(workspace)
    panel.logic.opener.open_demo()
    panel.logic.review.draw(DEMO_LESIONS[0].cuboid)
    panel.commands.run("correct")
    open_panel("LiverLungCAD").commands.run("phases")
    let_slicer_settle()


def main():
    out = Path(os.environ[SCREENSHOTS_VARIABLE])
    os.chdir(slicer.app.temporaryPath)  # A temporary DICOM database leaves files where Slicer runs.
    training_python = os.environ.get("LIVERLUNGCAD_TRAINING_PYTHON", "")
    with (out / "log.txt").open("w", 1, "utf-8") as log:
        try:
            with clean_log():
                reading = passes("LiverLungCAD", for_detection(), "", log)
                passed = (
                    passes("LiverLungCADTraining", for_training(), training_python, log) and reading
                )
                leave_a_case_open(Path(tempfile.mkdtemp(prefix="workspace-", dir=out)))
        except Exception:
            traceback.print_exc(file=log)
            passed = False
        print("PASSED" if passed else "FAILED: a test failed or was skipped.", file=log)
    logging.getLogger().addHandler(errors := logging.StreamHandler(sys.__stderr__))
    errors.setLevel(logging.ERROR)
    print("Quitting", file=sys.__stderr__, flush=True)
    slicer.util.exit(0 if passed else 1)


main()
