"""No lost work."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import slicer

from LiverLungCADLib.workspace.store import read_labels
from slicer_host.hands import press, settle, type_text, wait_until
from slicer_host.probes import rois, saved_findings, saved_statuses

pytestmark = pytest.mark.usefixtures("scan")


def reopen_scene(path):
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(path))
    settle()


def test_a_scene_carries_its_labels_to_another_workspace(window, logic, tmp_path):
    note = 'a "b"; c% <d> & größer'
    logic.review.set_note("liver-1", note)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert not rois()
    shutil.rmtree(logic.cases.workspace)
    slicer.util.reloadScriptedModule("LiverLungCAD")
    reopen_scene(tmp_path / "scene.mrb")
    assert saved_findings(window.logic)["liver-1"].note == note
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")) == 2


@pytest.mark.parametrize("closed_first", [True, False])
def test_an_old_scene_gives_way_to_newer_labels_and_is_kept(
    window, panel, logic, tmp_path, closed_first
):
    press(window, "A")
    slicer.util.saveScene(str(tmp_path / "old.mrb"))
    press(window, "X")
    if closed_first:
        slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "old.mrb"))
    settle()
    assert (
        [one.status for one in logic.review.shown]
        == saved_statuses(logic)[:2]
        == ["accepted", "rejected"]
    )
    (copy,) = logic.cases.workspace.glob("*/labels-older-*.json")
    assert read_labels(copy).of("liver").finding("liver-2").status == "unreviewed"
    assert copy.name in panel.messages.text


def test_reloading_the_module_keeps_the_case_and_its_keys(window):
    press(window, "A")
    slicer.util.reloadScriptedModule("LiverLungCAD")
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")) == 2
    press(window, "X")
    assert saved_statuses(window.logic) == ["accepted", "rejected", "unreviewed"]
    assert len(list(window.logic.cases.workspace.glob("*/*"))) == 1


def test_closing_the_scene_keeps_a_half_typed_note_and_a_fresh_change(window, logic):
    press(window, "E")
    type_text("unfinished")
    rois()["liver-2"].SetSize(20, 20, 20)
    slicer.mrmlScene.Clear(0)
    first, second, _ = saved_findings(logic).values()
    assert (first.note, second.cuboid.size) == ("unfinished", (20, 20, 20))


def test_a_note_that_is_saved_as_its_case_closes_leaves_no_box_behind(window, logic):
    press(window, "E")
    type_text("unfinished")
    logic.cases.close()
    assert not rois() and logic.overlay.outlines.node is None


def full_disk(descriptor):
    raise OSError(28, "No space left on device")


def test_a_failed_save_is_shown_until_it_succeeds_even_after_the_scene_closes(
    window, panel, logic, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        press(window, "A")
        slicer.mrmlScene.Clear(0)
        logic.cases.retry_saves()
        assert panel.ui.messageButton.text.startswith("NOT SAVED: No space left")
    wait_until(lambda: "NOT SAVED" not in panel.messages.text)
    assert saved_statuses(logic)[0] == "accepted"


def test_work_that_could_not_be_saved_follows_to_another_workspace(
    window, panel, logic, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        press(window, "A")
    logic.cases.set_workspace(tmp_path / "elsewhere")
    assert "NOT SAVED" not in panel.messages.text
    assert saved_statuses(logic)[0] == logic.review.shown[0].status == "accepted"


def test_damaged_labels_are_never_overwritten(window, logic, scan):
    (path,) = logic.cases.workspace.glob("*/labels.json")
    logic.cases.close()
    path.write_text("{ damaged")
    slicer.util.reloadScriptedModule("LiverLungCAD")
    assert window.logic.cases.current is None and str(path) in window.panel.messages.text
    assert path.read_text() == "{ damaged"


EDIT_FOR_EVER = """
import itertools, sys
from pathlib import Path
from slicer_host.application import start
application = start(Path(sys.argv[1]), testing=True)
import qt
qt.QSettings().setValue("LiverLungCAD/Workspace", sys.argv[1])
from slicer_host.window import MainWindow
window = MainWindow()
from LiverLungCADUI.scene.volume import add_scan
from made_labels import CUBOIDS
from made_ct import render
window.logic.cases.open([add_scan(render(), "made")])
window.logic.review.draw(CUBOIDS[0])
for number in itertools.count():
    window.logic.review.set_note("liver-1", str(number))
    print(number, flush=True)
"""


@pytest.mark.parametrize("seed", range(3))
def test_being_killed_loses_no_finished_edit(tmp_path, seed):
    command, testing = [sys.executable, "-c", EDIT_FOR_EVER, tmp_path], Path(__file__).parents[1]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=testing) as process:
        assert process.stdout.readline() == b"0\n"
        time.sleep(random.Random(seed).uniform(0.05, 0.4))
        process.kill()
        finished = max(map(int, [0, *process.stdout.read().split()]))
    (path,) = tmp_path.glob("scan-*/labels.json")
    assert int(read_labels(path).of("liver").findings[0].note) in (finished, finished + 1)
