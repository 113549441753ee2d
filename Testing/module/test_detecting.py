"""The worker, and what happens while it runs."""

import ast
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import slicer

from LiverLungCADLib.core.labels import CaseVolume, Detection, OrganLabels
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.labels.store import read_labels
from LiverLungCADLib.worker.protocol import Reply
from made_ct import render
from made_labels import CUBOIDS, results_for
from slicer_host.hands import choose, click, drag, mouse, press, settle, wait_until
from slicer_host.probes import ras, rois, saved_findings, saved_statuses

ROOT = Path(__file__).parents[2]


class HeldWorker:
    """Answers when the test says so."""

    def submit(self, job, on_reply):
        self.answer = lambda results: on_reply(Reply(1, results=results, device="test"))

    def close(self):
        pass


@pytest.fixture
def held(panel, scan, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(panel.detection, "_worker", worker := HeldWorker())
    panel.detect.start.click()
    return worker


def descendants(panel):
    launcher = panel.detection._worker.process.pid
    children = Path(f"/proc/{launcher}/task/{launcher}/children")
    wait_until(lambda: children.read_text())
    return [Path("/proc", pid) for pid in children.read_text().split()]


def is_gone(process):
    return not process.exists() or "zombie" in (process / "status").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "annotation_is_saved_and_restored",
        pytest.param("detection_finds_the_known_lesions", marks=pytest.mark.slow),
        "detection_finds_the_known_nodules",
    ],
)
def test_the_modules_own_self_tests(window, with_torch, store, name):
    store.mkdir()
    (store / "history.json").write_text("Whatever is activated, they must not look at it.")
    case = sys.modules["LiverLungCAD"].LiverLungCADTest(f"test_{name}")
    case.debug()
    assert not window.panel.cases.workspace.exists()


def test_edits_made_meanwhile_survive_and_rejections_stay(window, panel, held):
    press(window, "X")
    press(window, "=")
    held.answer(results_for(render(), [cuboid.moved(1) for cuboid in CUBOIDS]))
    first, second, third = saved_findings(panel).values()
    assert (first.status, second.cuboid, third.cuboid) == (
        "rejected",
        CUBOIDS[1].grown(1),
        CUBOIDS[2].moved(1),
    )
    press(window, "Z")
    assert saved_findings(panel)["liver-3"].cuboid == CUBOIDS[2]


def test_results_wait_for_a_drag_to_end(window, panel, held):
    view = window.views["Red"]
    start, end = (view.pixel_of(ras(np.add(CUBOIDS[0].centre, (x, 0, 0)))) for x in (5, 12))
    drag(view, start, end, release=False)
    held.answer(results_for(render(), []))
    mouse(view, "ButtonRelease", end)
    wait_until(lambda: panel.detection.progress is None)
    (kept,) = saved_findings(panel).values()
    assert kept.cuboid.size[0] == pytest.approx(17, abs=0.4)


def test_results_go_to_the_case_that_asked(panel, held):
    from LiverLungCADUI.scene.volume import add_scan

    panel.cases.open([add_scan(render(body=90), "another patient")])
    held.answer(results_for(render(), CUBOIDS[:1]))
    assert not rois() and not panel.review.labels.findings
    (path,) = panel.cases.workspace.glob("*/labels.json")
    assert read_labels(path).belongs_to([results_for(render()).volumes[0].identity])
    assert saved_statuses(panel) == ["unreviewed"]


@pytest.mark.parametrize(("view", "is_left"), [("Red", False), ("LiverLungCADPhase0", True)])
def test_a_box_drawn_before_detect_stays_on_its_lesion(window, panel, scan, held, view, is_left):
    from LiverLungCADUI.scene.volume import add_scan

    held.answer(results_for(render(), []))
    early = render(body=70).moved((0, 20, 0))
    panel.cases.open([scan, add_scan(early, "arterial")])
    panel.detect.start.click()
    panel.scans.side_by_side.click()
    settle()
    seen = CUBOIDS[0].moved((0, 20 * (view != "Red"), 0))
    window.views["Red"].node.JumpSliceByCentering(*ras(seen.centre))
    (view := window.views[view]).node.JumpSliceByCentering(*ras(seen.centre))
    press(window, "D")
    for corner in (seen.low, seen.high):
        click(view, view.pixel_of(ras((*corner[:2], seen.centre[2]))))
    assert "not aligned" in panel.findings.details.text
    if is_left:
        panel.cases.close()
    results = results_for(render(), [])
    aligned = CaseVolume(results_for(early).volumes[0].identity, "arterial", (0, -20, 0))
    held.answer(replace(results, volumes=(*results.volumes, aligned)))
    (drawn,) = saved_findings(panel).values()
    assert drawn.cuboid.iou(CUBOIDS[0]) > 0.7 and drawn.measurements.phases_aligned
    assert [phase.comparison for phase in drawn.measurements.enhancement] == ["brighter"] * 2


def test_a_volume_that_detection_could_not_match_leaves_the_case(panel, scan, held):
    from LiverLungCADUI.scene.volume import add_scan

    held.answer(results_for(render()))
    panel.cases.open([scan, add_scan(render(body=90), "another patient")])
    panel.detect.start.click()
    held.answer(results_for(render()))
    assert panel.cases.current.nodes == [scan] and len(panel.cases.current.labels.volumes) == 1


def test_a_search_of_the_lungs_keeps_the_phases_and_shows_the_volume_that_it_used(
    panel, scan, held
):
    from LiverLungCADUI.scene.volume import add_scan

    held.answer(results_for(render()))
    chest = render().moved((0, 0, 50))
    panel.cases.open([scan, node := add_scan(chest, "chest")])
    choose(panel.detect.organ, 1)
    panel.detect.start.click()
    detection = Detection("", "", (), 0.5, organ_mask=PackedMask.of(chest))
    held.answer(replace(results_for(chest), organs={"lung": OrganLabels(detection=detection)}))
    red = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    assert panel.cases.current.nodes == [scan, node]
    assert red.GetBackgroundVolumeID() == node.GetID()
    assert node.GetDisplayNode().GetWindowLevelMin() == -1350
    choose(panel.detect.organ, 0)
    assert red.GetBackgroundVolumeID() == scan.GetID()


def test_a_dead_worker_is_reported_and_replaced_and_a_live_one_stays_warm(panel, scan):
    panel.detect.start.click()
    subprocess.run(["kill", "-9", descendants(panel)[0].name], check=True)
    wait_until(lambda: panel.detection.progress is None)
    assert "process stopped" in panel.message.text
    panel.detect.start.click()
    (worker,) = descendants(panel)
    panel.detect.cancel.click()
    assert "cancelled" in panel.message.text
    panel.detect.start.click()
    wait_until(lambda: panel.detection.progress is None)
    assert "No liver was found" in panel.message.text
    assert descendants(panel) == [worker] and len(saved_findings(panel)) == 3


def test_a_worker_and_its_copy_of_the_scan_do_not_outlive_slicer(
    panel, scan, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    panel.detect.start.click()
    (worker,), (copy,) = descendants(panel), tmp_path.glob("liverlungcad-*")
    panel.detection._worker._poll.stop()
    panel.detection._worker.process.stdin.close()  # As the system does when Slicer is killed.
    wait_until(lambda: is_gone(worker))
    assert not copy.exists()


def test_the_worker_starts_with_the_library_not_installed():
    from LiverLungCADUI.logic.worker_client import _START

    # Without `site`, the editable install's path file is not read.
    packages = [path for path in sys.path if path.endswith(("site-packages", "as-in-slicer"))]
    command = [sys.executable, "-S", "-c", _START, ROOT]
    environment = {"PYTHONPATH": ":".join(packages)}
    subprocess.run(command, input=b"", env=environment, cwd="/", check=True)


@pytest.mark.parametrize("consent", [False, True])
def test_nothing_is_installed_without_consent(panel, scan, monkeypatch, consent):
    from LiverLungCADUI.logic import install

    questions, installed = [], []
    monkeypatch.setattr(install, "find_spec", lambda name: None)
    monkeypatch.setattr(slicer.app, "_testing", False)
    monkeypatch.setattr(
        slicer.util, "confirmOkCancelDisplay", lambda q: questions.append(q) or consent
    )
    monkeypatch.setattr(slicer.packaging, "pip_ensure", lambda names, **_: installed.extend(names))
    panel.detect.start.click()
    settle()
    assert "GB" in questions[0] and "still draw" in panel.message.text
    assert installed == ["torch", "torchvision", "safetensors"] * consent


def test_slicers_process_imports_only_the_layers_that_need_no_install():
    imported = {
        node.module.split(".")[1]
        for path in (ROOT / "LiverLungCAD").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("LiverLungCADLib.")
    }
    assert imported == {"core", "imaging", "labels", "organs", "registry", "synthetic", "worker"}
