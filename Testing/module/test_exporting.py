"""Export and import in the panel, through the real worker."""

import json
from pathlib import Path

import pytest
import slicer

from LiverLungCADLib.imaging.survey import read_mask
from made_ct import dicom_images, render, write_dicom
from made_labels import CUBOIDS
from slicer_host.hands import choose, press, wait_until


@pytest.fixture
def export(panel, tmp_path, monkeypatch):
    def run(item, name):
        monkeypatch.setattr("qt.QFileDialog.getSaveFileName", lambda *_: str(tmp_path / name))
        box = panel.exchange.exporter
        choose(box, next(n for n in range(box.count) if item in box.itemText(n)))
        wait_until(lambda: not panel.exchange.worker.busy)
        return panel.message.text

    return run


def test_a_volume_from_no_file_exports_all_but_the_sr_without_torch(
    window, panel, scan, export, tmp_path
):
    press(window, "A")
    assert "not finished" in export("HTML", "report")
    assert "data:image/png" in (tmp_path / "report.html").read_text()
    assert "exists" in export("HTML", "report")
    assert "NOT exported" in export("MONAI", "list.json")
    panel.review.reject_rest()
    panel.review.set_status("done")
    export("MONAI", "list.json")
    (entry,) = json.loads((tmp_path / "list.json").read_text())["training"]
    assert entry["box"] == [[*CUBOIDS[0].centre, *CUBOIDS[0].size]]
    export("Label map", "map")
    painted = read_mask(tmp_path / "map.nrrd")
    assert render().voxels[painted.voxels == 1].max() == 1000
    for item, name in (("as text", "a.txt"), ("cohort", "b.csv"), ("Markups", "c.mrk.json")):
        assert export(item, name).startswith("Exported")
        assert "liver-1" in (tmp_path / name).read_text()
    export("Copy", "")
    assert slicer.app.clipboard().text() == (tmp_path / "a.txt").read_text()
    assert "came from no file" in export("SR", "report.dcm")
    launcher = panel.exchange.worker.process.pid
    worker = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().strip()
    assert "libtorch" not in Path(f"/proc/{worker}/maps").read_text()


def test_an_exported_sr_is_imported_as_the_same_cuboid(panel, export, tmp_path, monkeypatch):
    panel.scans.open_paths([write_dicom(dicom_images(render()), tmp_path / "series")])
    assert "nothing to export" in export("SR", "report.dcm")
    panel.review.draw(CUBOIDS[1])
    panel.review.set_type("cyst")
    assert "among the scan's files" in export("SR", "series/0001.dcm")
    assert export("SR", "report.dcm").startswith("Exported")
    panel.review.undo()
    panel.review.undo()
    assert not panel.review.shown
    monkeypatch.setattr("qt.QFileDialog.getOpenFileName", lambda *_: str(tmp_path / "report.dcm"))
    panel.exchange.importer.click()
    assert [(one.cuboid, one.type) for one in panel.review.shown] == [(CUBOIDS[1], "cyst")]


@pytest.mark.parametrize(("item", "package"), [("HTML", "jinja2"), ("MONAI", "nibabel")])
def test_a_package_that_slicer_lacks_is_offered_and_may_be_declined(
    panel, scan, export, monkeypatch, item, package
):
    offered = []

    def decline(names, **options):
        offered.append((names, options.get("prompt_install", True)))
        raise RuntimeError("User declined")

    monkeypatch.setattr("LiverLungCADUI.logic.install.find_spec", lambda name: None)
    monkeypatch.setattr(slicer.packaging, "pip_ensure", decline)
    assert f"needs {package}" in export(item, "out") and offered == [([package], True)]
