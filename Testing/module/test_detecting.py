"""The worker, and what happens while it runs."""

import ast
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.labels import CaseVolume, Detection, OrganLabels
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.synthetic.phantom.scanner import make_phantom
from LiverLungCADLib.worker.protocol import (
    ActivateJob,
    Assessed,
    AssessJob,
    Detected,
    ModelSelection,
)
from LiverLungCADLib.workspace.store import labels_in, read_labels
from made_ct import render
from made_labels import CUBOIDS, results_for
from slicer_host.hands import choose, click, drag, mouse, press, settle, wait_until
from slicer_host.probes import ras, rois, saved_findings, saved_statuses

ROOT = Path(__file__).parents[2]


class HeldWorker:
    """Answers when the test says so."""

    def submit(self, job, on_reply, scans=()):
        self.answer = lambda results: on_reply(Detected(results, "test"))

    def close(self):
        pass


@pytest.fixture
def held(panel, logic, scan, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(logic.detection, "worker", worker := HeldWorker())
    panel.ui.detectButton.click()
    return worker


def descendants(logic):
    launcher = logic.worker.process.pid
    children = Path(f"/proc/{launcher}/task/{launcher}/children")
    wait_until(lambda: children.read_text())
    return [Path("/proc", pid) for pid in children.read_text().split()]


def is_gone(process):
    return not process.exists() or "zombie" in (process / "status").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "annotation_is_saved_and_restored",
        "a_scene_reopens_with_its_views",
        pytest.param(
            "a_three_phase_study_goes_from_dicom_to_an_sr_and_a_seg", marks=pytest.mark.slow
        ),
        "a_tilted_and_uneven_series_opens",
        "segment_editor_corrects_only_the_selected_finding",
        "tidying_the_scene_changes_no_label",
        "phases_side_by_side_stay_on_the_lesion",
        "data_probe_does_not_move_the_verdicts",
        pytest.param("detection_finds_the_known_lesions", marks=pytest.mark.slow),
        "detection_finds_the_known_nodules",
        "a_click_outlines_a_lesion",
        "a_prior_lies_beside_the_case",
    ],
)
def test_the_modules_own_self_tests(window, with_runtime, store, name):
    store.mkdir()
    (store / "history.json").write_text("Whatever is activated, they must not look at it.")
    case = sys.modules["LiverLungCAD"].LiverLungCADTest(f"test_{name}")
    case.debug()
    assert window.logic.review.organ == "liver" and window.logic.cases.current is None
    assert not window.logic.cases.workspace.exists()


def test_edits_made_meanwhile_survive_and_rejections_stay(window, logic, held):
    press(window, "X")
    press(window, ".")
    held.answer(results_for(render(), [cuboid.moved(1) for cuboid in CUBOIDS]))
    first, second, third = saved_findings(logic).values()
    assert (first.status, second.cuboid, third.cuboid) == (
        "rejected",
        CUBOIDS[1].grown(1),
        CUBOIDS[2].moved(1),
    )
    press(window, "Z")
    assert saved_findings(logic)["liver-3"].cuboid == CUBOIDS[2]


def test_results_wait_for_a_drag_to_end(window, logic, held):
    view = window.views["Red"]
    start, end = (view.pixel_of(ras(np.add(CUBOIDS[0].centre, (x, 0, 0)))) for x in (5, 12))
    drag(view, start, end, release=False)
    held.answer(results_for(render(), []))
    mouse(view, "ButtonRelease", end)
    wait_until(lambda: logic.detection.progress is None)
    (kept,) = saved_findings(logic).values()
    assert kept.cuboid.size[0] == pytest.approx(17, abs=0.4)


def test_results_go_to_the_case_that_asked(logic, held):
    from LiverLungCADUI.scene.volume import add_scan

    logic.cases.open([add_scan(render(body=90), "another patient")])
    held.answer(results_for(render(), CUBOIDS[:1]))
    assert not rois() and not logic.review.labels.findings
    (path,) = logic.cases.workspace.glob("*/labels.json")
    assert read_labels(path).belongs_to([results_for(render()).volumes[0].identity])
    assert saved_statuses(logic) == ["unreviewed"]


@pytest.mark.parametrize(("view", "is_left"), [("Red", False), ("LiverLungCADPhase0", True)])
def test_a_box_drawn_before_detect_stays_on_its_lesion(
    window, panel, logic, scan, held, view, is_left
):
    from LiverLungCADUI.scene.volume import add_scan

    held.answer(results_for(render(), []))
    early = render(body=70).moved((0, 20, 0))
    logic.cases.open([scan, add_scan(early, "arterial")])
    panel.ui.detectButton.click()
    panel.commands.run("phases")
    settle()
    seen = CUBOIDS[0].moved((0, 20 * (view != "Red"), 0))
    window.views["Red"].node.JumpSliceByCentering(*ras(seen.centre))
    (view := window.views[view]).node.JumpSliceByCentering(*ras(seen.centre))
    press(window, "D")
    for corner in (seen.low, seen.high):
        click(view, view.pixel_of(ras((*corner[:2], seen.centre[2]))))
    assert "not aligned" in panel.ui.sizeLabel.text
    if is_left:
        logic.cases.close()
    results = results_for(render(), [])
    aligned = CaseVolume(results_for(early).volumes[0].identity, "arterial", (0, -20, 0))
    held.answer(replace(results, volumes=(*results.volumes, aligned)))
    (drawn,) = saved_findings(logic).values()
    assert drawn.cuboid.iou(CUBOIDS[0]) > 0.7 and drawn.measurements.phases_aligned
    assert [phase.comparison for phase in drawn.measurements.enhancement] == ["brighter"] * 2


def test_a_volume_that_detection_could_not_match_leaves_the_case(panel, logic, scan, held):
    from LiverLungCADUI.scene.volume import add_scan

    held.answer(results_for(render()))
    logic.cases.open([scan, add_scan(render(body=90), "another patient")])
    panel.ui.detectButton.click()
    held.answer(results_for(render()))
    assert logic.cases.current.nodes == [scan] and len(logic.cases.current.labels.volumes) == 1


def test_a_search_of_the_lungs_keeps_the_phases_and_shows_the_volume_that_it_used(
    panel, logic, scan, held
):
    from LiverLungCADUI.scene.volume import add_scan

    held.answer(results_for(render()))
    chest = render().moved((0, 0, 50))
    logic.cases.open([scan, node := add_scan(chest, "chest")])
    choose(panel.ui.organBox, 1)
    panel.ui.detectButton.click()
    detection = Detection("", "", (), 0.5, organ_mask=PackedMask.of(chest))
    held.answer(replace(results_for(chest), organs={"lung": OrganLabels(detection=detection)}))
    red = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    assert logic.cases.current.nodes == [scan, node]
    assert red.GetBackgroundVolumeID() == node.GetID()
    assert node.GetDisplayNode().GetWindowLevelMin() == -1350
    choose(panel.ui.organBox, 0)
    assert red.GetBackgroundVolumeID() == scan.GetID()


def test_a_dead_worker_is_reported_and_replaced_and_a_live_one_stays_warm(panel, logic, scan):
    panel.ui.detectButton.click()
    subprocess.run(["kill", "-9", descendants(logic)[0].name], check=True)
    wait_until(lambda: logic.detection.progress is None)
    assert "process stopped" in panel.messages.text
    panel.ui.detectButton.click()
    (worker,) = descendants(logic)
    panel.ui.cancelButton.click()
    assert "cancelled" in panel.messages.text
    panel.ui.detectButton.click()
    wait_until(lambda: logic.detection.progress is None)
    assert "No liver was found" in panel.messages.text
    assert descendants(logic) == [worker] and len(saved_findings(logic)) == 3


def test_a_worker_and_its_copy_of_the_scan_do_not_outlive_slicer(
    panel, logic, scan, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    panel.ui.detectButton.click()
    (worker,), (copy,) = descendants(logic), tmp_path.glob("liverlungcad-*")
    logic.worker._poll.stop()
    logic.worker._outbox.join()
    logic.worker.process.stdin.close()  # As the system does when Slicer is killed.
    wait_until(lambda: is_gone(worker))
    assert not copy.exists()


def test_a_scan_travels_once_and_again_to_a_worker_that_let_go_of_it(logic, scan, monkeypatch):
    from LiverLungCADUI.scene.volume import SceneVolume, add_scan

    saved, save = [], np.save
    monkeypatch.setattr(np, "save", lambda path, voxels: saved.append(path) or save(path, voxels))
    volumes, replies = [SceneVolume(add_scan(render(body=hu), "made")) for hu in range(5)], []
    described = logic.cases.current.for_job(logic.cases.current.volumes)[0]
    for volume in [volumes[0], *volumes, volumes[0]]:
        job = AssessJob((replace(described, key=volume.key),), ModelSelection("lung"), None)
        logic.worker.submit(job, replies.append, [volume])
    wait_until(lambda: not logic.worker.busy)
    assert replies.count(Assessed()) == 7 and len(saved) == 6


def test_the_worker_starts_with_the_library_not_installed():
    from LiverLungCADUI.jobs.worker_client import START_SCRIPT

    # Without `site`, the editable install's path file is not read.
    packages = [path for path in sys.path if path.endswith(("site-packages", "as-in-slicer"))]
    command = [sys.executable, "-S", "-c", START_SCRIPT, ROOT]
    environment = {"PYTHONPATH": ":".join(packages)}
    subprocess.run(command, input=b"", env=environment, cwd="/", check=True)


def test_a_worker_that_is_still_starting_does_not_hold_up_slicer(logic, tmp_path):
    """This one reads nothing until the test goes on, so a blocked write would never return."""
    import qt

    gate, python = tmp_path / "gate", tmp_path / "python"
    os.mkfifo(gate)
    python.write_text(f'#!/bin/sh\nread -r line < "{gate}"\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    qt.QSettings().setValue("LiverLungCAD/Python", str(python))
    replies = []
    try:
        logic.worker.submit(ActivateJob(str(tmp_path) + "/." * 2**19), replies.append)
    finally:
        qt.QSettings().remove("LiverLungCAD/Python")
    gate.write_text("go\n")
    wait_until(lambda: not logic.worker.busy)
    assert replies[0].stage and "stopped" not in replies[-1].cause


def test_slicers_process_imports_only_the_layers_that_need_no_install():
    imported = {
        node.module.split(".")[1]
        for path in (ROOT / "LiverLungCAD").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("LiverLungCADLib.")
    }
    assert imported == {
        "core",
        "followup",
        "imaging",
        "importers",
        "labels",
        "organs",
        "registry",
        "reporting",
        "synthetic",
        "util",
        "worker",
        "workspace",
    }


@pytest.mark.slow
def test_the_panel_the_command_and_a_call_give_one_result(logic, with_runtime, tmp_path):
    """Each searches the same files, and then outlines and classifies the same box."""
    scans = [str(tmp_path / f"{phase}.nrrd") for phase in ("portal", "arterial")]
    for path in map(Path, scans):
        write_volume(make_phantom(phase=path.stem, spacing=(2, 2, 4)).volume, path)
    model, box = "liver-second-opinion", Cuboid.centred((-120, -10, 20), (16, 16, 16))
    options = ["--organ", "liver", "--model", model, "--out", tmp_path / "command"]
    subprocess.run(
        [sys.executable, "-m", "LiverLungCADLib", "detect", *scans, *options], check=True
    )
    call = (
        "import LiverLungCADLib as cad; from LiverLungCADLib import Cuboid\n"
        f"cad.detect({scans}, 'liver', models={model!r}).save('call')\n"
        f"cad.classify({scans}, 'liver', {box}, models={model!r}).save('boxed')"
    )
    subprocess.run([sys.executable, "-c", call], cwd=tmp_path, check=True)
    command, called, boxed = (
        labels_in(tmp_path / name).of("liver").findings for name in ("command", "call", "boxed")
    )
    logic.open(*scans)
    logic.models.pick("liver", SHIPPED / model)
    logic.detect("liver")
    assert logic.review.labels.findings == command == called and command
    logic.review.draw(box)
    wait_until(lambda: logic.is_settled)
    drawn = logic.review.current
    assert (drawn.outline, drawn.measurements) == (boxed[0].outline, boxed[0].measurements)
    (ours,), (theirs,) = drawn.predictions, boxed[0].predictions
    assert ours.probabilities == pytest.approx(theirs.probabilities, abs=0.02)
