"""The worklist: going through a workspace, finishing cases, and sharing them."""

import shutil
import threading
from dataclasses import replace

import pytest
import slicer

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.util.records import now
from LiverLungCADLib.workspace.location import Location, read_location, read_study, write_location
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_ct import dicom_images, render, write_dicom
from made_labels import CUBOIDS, results_for
from slicer_host.dicom import ctkDICOMDatabase, importDicom
from slicer_host.hands import choose, click_row, press, settle, type_text, wait_until
from slicer_host.probes import rois


@pytest.fixture
def folders(window, tmp_path):
    """Four cases as a batch leaves them. The body of case N has N HU."""
    made = []
    for number in range(1, 5):
        scan, folder = render(body=number), tmp_path / "batch" / f"scan-{9 - number}"
        write_volume(scan, tmp_path / f"{number}.nrrd")
        write_labels(replace(results_for(scan), modified=now()), folder)
        write_location(Location((str(tmp_path / f"{number}.nrrd"),), name=f"case {number}"), folder)
        made.append(folder)
    window.logic.cases.set_workspace(tmp_path / "batch")
    return made


def scan_in_the_views():
    (node,) = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    red = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    assert red.GetBackgroundVolumeID() == node.GetID()
    return slicer.util.arrayFromVolume(node)[0, 20, 24]


def listed(panel, column):
    table = panel.ui.casesTable
    return [table.item(row, column).text() for row in range(table.rowCount)]


def liver(folder):
    return read_labels(folder / "labels.json").of("liver")


def as_colleague(folder, change):
    work = OpenCase(folder, None)
    work.edit("liver", change(Editor("liver", work.labels.of("liver"), "colleague")))


def test_keys_lead_through_the_cases_and_finish_them(window, panel, logic, folders):
    press(window, "Shift+N")
    assert scan_in_the_views() == 1 and len(rois()) == 2
    nodes = slicer.mrmlScene.GetNumberOfNodes()
    logic.review.set_min_score(0.95)
    press(window, "K")
    assert "2 unreviewed" in panel.messages.text and scan_in_the_views() == 1
    for key in "AXO":
        press(window, key)
    assert "is not normal" in panel.messages.text
    for key in "KXXO":
        press(window, key)
    assert scan_in_the_views() == 3
    choose(panel.ui.statusBox, 4)
    assert listed(panel, 2) == ["done", "confirmed normal", "unusable", "unreviewed"]
    assert listed(panel, 4) == 3 * [logic.review.reader] + [""]
    assert "3 of 4" in panel.ui.worklistSection.text
    press(window, "Shift+P")
    assert scan_in_the_views() == 2
    logic.review.draw(CUBOIDS[2])
    assert listed(panel, 2)[1] == liver(folders[1]).review_status == "in progress"
    press(window, "Z")
    assert liver(folders[1]).review_status == "confirmed normal"
    click_row(panel.ui.casesTable, 0)
    assert scan_in_the_views() == 1 and panel.ui.statusBox.currentText == "done"
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes
    assert panel.ui.caseButton.text == "case 1"


def test_a_key_finishes_a_case_and_shows_its_report_and_then_copies_that(window, panel, folders):
    slicer.app.clipboard().setText("before")
    for key in ("Shift+N", "Shift+K"):
        press(window, key)
    assert slicer.app.clipboard().text() == "before" and "2 unreviewed" in panel.messages.text
    for key in ("A", "X", "Shift+K"):
        press(window, key)
    assert slicer.app.clipboard().text() == "before" and scan_in_the_views() == 1
    shown = panel.ui.reportLabel.text
    settle(0.1)
    press(window, "Shift+K")
    report = slicer.app.clipboard().text()
    assert report == shown
    assert "case 1" in report.splitlines()[0] and "NOT FINISHED" not in report
    assert scan_in_the_views() == 2 and "Copied the report of case 1" in panel.messages.text
    for key in ("X", "X", "Shift+O", "Shift+O"):
        press(window, key)
        settle(0.1)
    assert "case 2" in slicer.app.clipboard().text().splitlines()[0]
    assert liver(folders[1]).review_status == "confirmed normal"


def test_the_filter_narrows_the_list_and_the_keys(window, panel, logic, folders):
    as_colleague(folders[2], lambda editor: editor.set_status("second opinion"))
    logic.worklist.reload()
    choose(panel.ui.filterBox, 7)
    assert listed(panel, 0) == ["case 3"]
    press(window, "Shift+N")
    assert scan_in_the_views() == 3
    choose(panel.ui.filterBox, 0)
    panel.ui.searchField.setFocus()
    type_text("SE 4\r")
    press(window, "Shift+P")
    assert scan_in_the_views() == 4 and listed(panel, 0) == ["case 4"]


def test_the_next_day_resumes_where_one_stopped_under_ones_name(window, panel, folders):
    panel.ui.readerField.setFocus()
    panel.ui.readerField.selectAll()
    type_text("second reader\r")
    click_row(panel.ui.casesTable, 2)
    press(window, "A")
    slicer.mrmlScene.Clear(0)
    slicer.util.reloadScriptedModule("LiverLungCAD")
    window.logic.cases.set_workspace(folders[0].parent)
    assert window.panel.ui.nextCaseButton.text == "Resume"
    window.panel.ui.nextCaseButton.click()
    assert scan_in_the_views() == 3 and window.logic.review.current.id == "liver-2"
    assert window.logic.review.reader == listed(window.panel, 4)[2] == "second reader"


def test_a_workspace_suggests_its_organ_and_never_overrules_a_script(logic, tmp_path):
    (tmp_path / "summary-lung.csv").touch()
    script = type(logic)(tmp_path)
    assert script.review.organ == "lung"
    script.review.set_organ("liver")
    assert script.review.organ == "liver"
    script.close()


def test_the_next_case_is_read_ahead_but_its_labels_are_not(window, logic, folders, monkeypatch):
    from LiverLungCADUI.logic import worklist

    threads, read = [], worklist.read_stored_volumes

    def watched(labels, location, folder):
        threads.append((folder, threading.current_thread() is threading.main_thread()))
        return read(labels, location, folder)

    monkeypatch.setattr(worklist, "read_stored_volumes", watched)
    press(window, "Shift+N")
    wait_until(lambda: not logic.worklist.loader.is_reading)
    as_colleague(folders[1], lambda editor: editor.accept(["liver-1"]))
    press(window, "Shift+N")
    assert scan_in_the_views() == 2 and logic.review.shown[0].status == "accepted"
    assert [folder for folder, waited_for in threads if waited_for] == [folders[0]]


def test_a_case_that_cannot_be_opened_is_named_and_passed(window, panel, folders, tmp_path):
    shutil.copy(tmp_path / "4.nrrd", tmp_path / "2.nrrd")  # Another patient under its name.
    (folders[2] / "labels.json").write_text("{ damaged")
    press(window, "Shift+N")
    for name in ("case 2", "case 3"):
        press(window, "Shift+N")
        assert f"{name} was not opened" in panel.messages.text and scan_in_the_views() == 1
    press(window, "Shift+N")
    assert scan_in_the_views() == 4 and listed(panel, 2)[2] == "unreadable"


def test_finishing_skips_what_a_colleague_has_taken_meanwhile(window, panel, folders):
    press(window, "Shift+N")
    as_colleague(folders[1], lambda editor: editor.accept(["liver-1"]))
    for key in "AAK":
        press(window, key)
    assert scan_in_the_views() == 3 and listed(panel, 4)[1] == "colleague"


def test_two_readers_on_one_case_are_told_and_both_versions_survive(window, panel, logic, folders):
    press(window, "Shift+N")
    logic.review.accept_rest()
    as_colleague(folders[0], lambda editor: editor.reject(["liver-1"]))
    wait_until(lambda: "Someone else has just saved" in panel.messages.text, 10)
    press(window, "K")
    (copy,) = folders[0].glob("labels-conflict-*.json")
    assert scan_in_the_views() == 1 and copy.name in panel.messages.text
    assert "CONFLICT" in listed(panel, 2)[0]
    assert read_labels(copy).of("liver").finding("liver-1").status == "rejected"
    assert liver(folders[0]).finding("liver-1").status == "accepted"
    slicer.util.reloadScriptedModule("LiverLungCAD")
    window.logic.cases.set_workspace(folders[0].parent)
    assert copy.name in window.panel.messages.text


def test_undoing_past_a_colleagues_version_keeps_it(window, panel, logic, folders):
    press(window, "Shift+N")
    press(window, "A")
    as_colleague(folders[0], lambda editor: editor.set_note("liver-2", "theirs"))
    click_row(panel.ui.casesTable, 0)
    assert logic.review.labels.finding("liver-2").note == "theirs"
    press(window, "Z")
    (copy,) = folders[0].glob("labels-conflict-*.json")
    assert read_labels(copy).of("liver").finding("liver-2").note == "theirs"


@pytest.mark.parametrize("way", ["file", "DICOM", "Slicer's reader", "Slicer's database"])
def test_a_case_that_is_saved_says_where_its_scan_is(panel, logic, tmp_path, monkeypatch, way):
    from LiverLungCADUI.scene.volume import add_scan

    file, images = tmp_path / "scan.nrrd", dicom_images(render())
    write_volume(render(), file)
    study = write_dicom(images, tmp_path / "study")
    if way == "Slicer's reader":
        volumes = slicer.app.applicationLogic().GetModuleLogic("Volumes")
        logic.cases.open([volumes.AddArchetypeVolume(str(file), "scan", 0)])
    elif way == "Slicer's database":
        importDicom(study, database := ctkDICOMDatabase(tmp_path / "database"))
        uids = tuple(image.SOPInstanceUID for image in images)
        monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
        logic.cases.open([add_scan(replace(render(), instance_uids=uids), "series")])
    else:
        logic.opener.open_paths([file if way == "file" else study])
    assert not logic.cases.workspace.exists()
    logic.review.draw(CUBOIDS[0])
    (folder,) = logic.worklist.entries
    assert read_study(read_labels(folder / "labels.json"), read_location(folder), folder).scans
    slicer.mrmlScene.Clear(0)
    panel.ui.nextCaseButton.click()
    assert scan_in_the_views() == 40 and logic.review.shown[0].cuboid == CUBOIDS[0]
