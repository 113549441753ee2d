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

from LiverLungCADLib.labels.store import read_labels
from slicer_host.hands import press, settle, type_text, wait_until
from slicer_host.probes import rois, saved_findings, saved_statuses

pytestmark = pytest.mark.usefixtures("scan")


def reopen_scene(path):
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(path))
    settle()


def test_a_scene_carries_its_labels_to_another_workspace(window, panel, tmp_path):
    note = 'a "b"; c% <d> & größer'
    panel.review.set_note("liver-1", note)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert not rois()
    shutil.rmtree(panel.cases.workspace)
    slicer.util.reloadScriptedModule("LiverLungCAD")
    reopen_scene(tmp_path / "scene.mrb")
    assert saved_findings(window.panel)["liver-1"].note == note
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")) == 2


@pytest.mark.parametrize("closed_first", [True, False])
def test_an_old_scene_gives_way_to_newer_labels_and_is_kept(window, panel, tmp_path, closed_first):
    press(window, "A")
    slicer.util.saveScene(str(tmp_path / "old.mrb"))
    press(window, "X")
    if closed_first:
        slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "old.mrb"))
    settle()
    assert (
        [one.status for one in panel.review.shown]
        == saved_statuses(panel)[:2]
        == ["accepted", "rejected"]
    )
    (copy,) = panel.cases.workspace.glob("*/labels-older-*.json")
    assert read_labels(copy).of("liver").finding("liver-2").status == "unreviewed"
    assert copy.name in panel.notes.text


def test_reloading_the_module_keeps_the_case_and_its_keys(window):
    press(window, "A")
    slicer.util.reloadScriptedModule("LiverLungCAD")
    assert len(slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")) == 2
    press(window, "X")
    assert saved_statuses(window.panel) == ["accepted", "rejected", "unreviewed"]
    assert len(list(window.panel.cases.workspace.glob("*/*"))) == 1


def test_closing_the_scene_keeps_a_half_typed_note_and_a_fresh_change(window, panel):
    press(window, "E")
    type_text("unfinished")
    rois()["liver-2"].SetSize(20, 20, 20)
    slicer.mrmlScene.Clear(0)
    first, second, _ = saved_findings(panel).values()
    assert (first.note, second.cuboid.size) == ("unfinished", (20, 20, 20))


def full_disk(descriptor):
    raise OSError(28, "No space left on device")


def test_a_failed_save_is_shown_until_it_succeeds_even_after_the_scene_closes(
    window, panel, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        press(window, "A")
        slicer.mrmlScene.Clear(0)
        panel.cases.retry_saves()
        assert panel.unsaved.visible and "No space left" in panel.unsaved.text
    wait_until(lambda: not panel.unsaved.visible)
    assert saved_statuses(panel)[0] == "accepted"


def test_work_that_could_not_be_saved_follows_to_another_workspace(
    window, panel, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        press(window, "A")
    panel.cases.set_workspace(tmp_path / "elsewhere")
    assert not panel.unsaved.visible
    assert saved_statuses(panel)[0] == panel.review.shown[0].status == "accepted"


def test_damaged_labels_are_never_overwritten(window, panel, scan):
    (path,) = panel.cases.workspace.glob("*/labels.json")
    panel.cases.close()
    path.write_text("{ damaged")
    slicer.util.reloadScriptedModule("LiverLungCAD")
    assert window.panel.cases.current is None and str(path) in window.panel.message.text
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
window.panel.cases.open([add_scan(render(), "made")])
window.panel.review.draw(CUBOIDS[0])
for number in itertools.count():
    window.panel.review.set_note("liver-1", str(number))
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
