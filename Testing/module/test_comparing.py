"""The prior beside the case, links and RECIST, on the phantom."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import slicer

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS, make_phantom, prior_phantom
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.saved_case import SavedCase
from LiverLungCADLib.workspace.store import read_labels, write_labels
from made_ct import dicom_images, render, write_dicom
from made_labels import CUBOIDS
from slicer_host.hands import choose, click, click_row, press, settle, turn_wheel, wait_until
from slicer_host.probes import assert_fits, captions, ras


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("compared") / "workspace"


@pytest.fixture
def compared(logic, panel, saved):
    """The phantom's three lesions, beside the prior. Only the first test registers."""
    workspace = logic.cases.workspace
    if is_ready := saved.exists():
        shutil.copytree(saved, workspace, dirs_exist_ok=True)
    logic.opener.open_demo(["portal"])
    if is_ready:
        panel.commands.run("prior")
    else:
        for lesion in DEMO_LESIONS:
            logic.review.draw(lesion.cuboid)
        panel.ui.followUpSection.collapsed = False
        pick(panel.ui.priorBox, "Demo")
        wait_until(lambda: logic.is_settled)
        shutil.copytree(workspace, saved)
    logic.review.select(["liver-1"])
    prior = workspace / "phantom-prior"
    before = contents(prior)
    yield prior
    assert contents(prior) == before or (prior / "changed by the test").exists()


@pytest.fixture
def comparing(logic, panel):
    """A coarse phantom whose comparison with its prior has only just been asked for."""
    from LiverLungCADUI.scene.volume import add_scan

    logic.open(add_scan(make_phantom(spacing=(3, 3, 5)).volume, "now"))
    logic.review.draw(DEMO_LESIONS[0].cuboid)
    panel.ui.followUpSection.collapsed = False
    logic.comparer.start(None)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def pick(box, start):
    choose(box, next(n for n in range(box.count) if box.itemText(n).startswith(start)))


def column(panel, number):
    table = panel.ui.lesionsTable
    return [table.item(row, number).text() for row in range(table.rowCount)]


def assert_centred(view, lps, within_mm=0.5):
    to_world = slicer.util.arrayFromVTKMatrix(view.node.GetXYToRAS())
    middle = to_world[:3] @ (view.width / 2, view.height / 2, 0, 1)
    np.testing.assert_allclose(middle, ras(lps), atol=within_mm)


def test_both_studies_centre_on_one_lesion_and_scroll_together(window, panel, logic, compared):
    now, then = window.views["Red"], window.views["LiverLungCADPrior"]
    truth = prior_phantom(spacing=(5, 5, 5)).lesions
    assert_centred(now, DEMO_LESIONS[0].centre)
    assert_centred(then, truth[0].centre)
    assert "#1" in captions(then) and "#1" in captions(now)
    scan = logic.prior_view.node
    for leader in (now, then):
        before = np.array([view.node.GetSliceOffset() for view in (now, then)])
        for _ in range(4):
            turn_wheel(leader)
        steps = [view.node.GetSliceOffset() for view in (now, then)] - before
        # The view that follows stops on an acquired slice, so it may be half a slice off each time.
        assert abs(steps[0]) > 8 and abs(steps[1] - steps[0]) < scan.GetSpacing()[2]
        place = (then.node.GetSliceOffset() - scan.GetOrigin()[2]) / scan.GetSpacing()[2]
        assert place == pytest.approx(round(place), abs=0.001)
    press(window, "U")
    assert then.node.GetFieldOfView()[0] == pytest.approx(now.node.GetFieldOfView()[0], rel=0.01)
    press(window, "L")
    assert logic.prior_view.node.GetDisplayNode().GetWindow() == 1500
    click_row(panel.ui.lesionsTable, 2)
    assert_centred(then, truth[2].centre)
    assert "#3?" in captions(now) and logic.review.current is None
    assert_fits(window)


def test_links_can_be_corrected_and_a_marked_place_links_itself(window, panel, logic, compared):
    def stored():
        return read_labels(logic.save() / "labels.json").of("liver").comparison.corrections

    assert column(panel, 3)[2:] == ["not marked here", "new"]
    logic.review.select(["liver-3"])
    pick(panel.ui.linkBox, "It is #3")
    assert stored() == {"liver-3": (3,)} and column(panel, 0) == ["1", "2", "3"]
    press(window, "Z")
    assert stored() == {} and panel.ui.linkBox.currentIndex == 0
    logic.review.draw(logic.follow_up.lesions[2].place)
    assert column(panel, 3)[2].startswith("stable")
    pick(panel.ui.priorBox, "No prior")
    assert not logic.prior_view.is_shown and logic.prior_view.node is None


def test_targets_give_a_response_and_one_key_copies_it(window, panel, logic, compared):
    for finding_id in ("liver-1", "liver-3"):
        logic.review.select([finding_id])
        panel.ui.targetButton.click()
    assert "cannot be a target" in panel.messages.text and column(panel, 0)[0] == "1 T"
    assert "progressive disease" in panel.ui.responseLabel.text
    for _ in range(2):
        press(window, "Shift+C")
        settle(0.1)
    assert "progressive disease" in slicer.app.clipboard().text()
    pick(panel.ui.baselineBox, "Baseline: this study")
    assert logic.follow_up.response.verdict == "baseline"


def test_done_needs_a_verdict_on_each_lesion_of_the_prior(window, panel, logic, compared):
    press(window, "Shift+K")
    assert "Is #3 of the prior still here?" in panel.messages.text
    assert not logic.review.labels.is_finished and panel.ui.rejectButton.text == "Gone"
    place = logic.follow_up.lesion.place
    press(window, "X")
    assert column(panel, 3)[2] == "gone" and "3 of the prior has gone" in logic.exporter.report()
    press(window, "Z")
    press(window, "A")
    assert logic.review.current.cuboid == place and logic.follow_up.lesion.name == "3"
    press(window, "Shift+K")
    assert logic.review.labels.is_finished


def test_a_new_lesion_can_be_equivocal(panel, logic, compared):
    logic.follow_up.set_targets([2])
    logic.review.select(["liver-3"])
    assert "lesion 4 is new;" in panel.ui.responseLabel.text
    pick(panel.ui.progressionBox, "Equivocal")
    assert "lesion 4 is new but equivocal" in panel.ui.responseLabel.text


def test_a_click_on_the_prior_changes_nothing(window, logic, outliner, compared):
    press(window, "Space")
    click(window.views["LiverLungCADPrior"], (100, 100))
    assert logic.tools.clicking and not logic.assessor.has_clicks
    press(window, "J")
    assert "slice of this study" in logic.cases.message
    assert [finding.cuboid for finding in logic.findings] == [its.cuboid for its in DEMO_LESIONS]


def test_the_prior_leaves_with_the_module_and_the_case(window, logic, compared):
    window.open_training()
    assert not logic.prior_view.is_shown
    window.dock.selectModule("LiverLungCAD")
    assert "#1" in captions(window.views["LiverLungCADPrior"])
    scene = str(compared.parent / "scene.mrb")
    assert slicer.util.saveScene(scene)
    logic.cases.close()
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 1
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(scene)
    wait_until(lambda: logic.cases.current, 10)
    assert "#1" in captions(window.views["LiverLungCADPrior"])


def test_a_changed_prior_is_followed_and_a_lost_one_named(panel, logic, compared):
    nodes = logic.cases.current.nodes
    logic.cases.close()
    (compared / "changed by the test").touch()
    work = OpenCase(compared, None)
    work.edit("liver", Editor("liver", work.labels.of("liver"), "other").delete(["liver-3"]))
    logic.open(*nodes)
    assert "not marked here" not in column(panel, 3)
    logic.cases.close()
    (compared / "labels.json").unlink()
    next(compared.parent.glob("*/priors.json")).unlink()
    logic.open(*nodes)
    panel.commands.run("prior")
    assert "not found" in panel.messages.text and len(column(panel, 0)) == 3


def test_the_workspace_offers_this_patients_earlier_cases(panel, logic, tmp_path, monkeypatch):
    studies = [("A", "20250101"), ("B", "20250201"), ("A", "20270101"), ("A", "20260101")]
    for number, (patient, date) in enumerate(studies):
        tags = {"PatientID": patient, "StudyDate": date, "StudyInstanceUID": f"2.25.{number + 1}"}
        logic.open(write_dicom(dicom_images(render(body=number), **tags), tmp_path / str(number)))
        logic.review.draw(CUBOIDS[0])
    assert panel.ui.followUpSection.text == "Follow-up: 1 earlier case(s)"
    panel.ui.followUpSection.collapsed = False
    assert panel.ui.priorBox.itemText(1).startswith("2025-01-01") and panel.ui.priorBox.count == 3
    for number, cause in ((1, "another patient"), (2, "wrong order"), (3, "same study twice")):
        folder = next(f for f, e in logic.worklist.entries.items() if e.name == str(number))
        monkeypatch.setattr(
            sys.modules["qt"].QFileDialog, "getExistingDirectory", lambda *_, f=folder: str(f)
        )
        monkeypatch.setattr(sys.modules["qt"].QInputDialog, "getText", lambda *_: "")
        pick(panel.ui.priorBox, "Other folder")
        wait_until(lambda: logic.is_settled)
        assert cause in panel.messages.text and logic.follow_up.comparison is None


def test_the_reader_goes_on_while_the_prior_is_compared(panel, logic, comparing, monkeypatch):
    monkeypatch.delattr(SavedCase, "read_study")  # Only the worker may read the prior's scan.
    assert panel.ui.followUpSection.text == "Follow-up: comparing..."
    panel.commands.run("done")
    assert "still running" in panel.messages.text and not logic.review.labels.is_finished
    logic.review.draw(DEMO_LESIONS[1].cuboid)
    logic.review.set_organ("lung")
    wait_until(lambda: logic.is_settled)
    assert logic.follow_up.comparison is None
    logic.review.set_organ("liver")
    assert [its.change for its in logic.follow_up.lesions] == ["matched", "matched", "gone"]
    logic.prior_view.show()
    shown = slicer.util.arrayFromVolume(logic.prior_view.node)
    np.testing.assert_array_equal(shown, prior_phantom().volume.voxels)


@pytest.mark.parametrize("way_out", ["No prior", "another case"])
def test_a_comparison_that_was_given_up_changes_no_case(panel, logic, comparing, way_out):
    work = logic.cases.current.work
    wait_until(lambda: logic.worker.busy)
    if way_out == "No prior":
        pick(panel.ui.priorBox, way_out)
    else:
        logic.opener.open_demo(["portal"])
    wait_until(lambda: logic.is_settled and not logic.worker.busy)
    assert work.labels.of("liver").comparison is None and logic.follow_up.comparison is None
    assert "Comparing" not in panel.messages.text


def test_a_case_that_changed_meanwhile_is_compared_as_it_is_now(logic, comparing):
    wait_until(lambda: logic.worker.busy)
    logic.cases.set_phase(logic.cases.current.volumes[0], "arterial")
    wait_until(lambda: logic.is_settled)
    assert logic.follow_up.comparison.phase == "arterial"


def test_a_prior_without_outlines_is_outlined_for_the_comparison_alone(
    logic, with_runtime, compared
):
    (compared / "changed by the test").touch()
    labels = read_labels(compared / "labels.json")
    write_labels(
        labels.map_findings(lambda f: replace(f, outline=None, measurements=None)), compared
    )
    before, nodes = contents(compared), logic.cases.current.nodes
    logic.cases.close()
    logic.open(*nodes)
    wait_until(lambda: logic.is_settled)
    lesion = logic.follow_up.lesions[0]
    assert not lesion.size.estimated and not lesion.prior_size.estimated
    assert contents(compared) == before
