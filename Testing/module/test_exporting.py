"""Export and import in the panel, through the real worker."""

import json
from pathlib import Path

import pydicom
import pytest
import slicer

from LiverLungCADLib.imaging.survey import read_mask
from made_ct import dicom_images, render, write_dicom
from made_labels import CUBOIDS
from slicer_host.dicom import TemporaryDICOMDatabase
from slicer_host.hands import press, settle, wait_until


@pytest.fixture
def export(panel, logic, tmp_path, monkeypatch):
    def run(item, name):
        monkeypatch.setattr("qt.QFileDialog.getSaveFileName", lambda *_: str(tmp_path / name))
        panel.commands.entries[item].trigger()
        wait_until(lambda: not logic.exporter.worker.busy)
        return panel.messages.text

    return run


def test_a_volume_from_no_file_exports_all_but_the_sr_without_torch(
    window, logic, scan, export, tmp_path
):
    press(window, "A")
    assert "not finished" in export("html", "report")
    assert "data:image/png" in (tmp_path / "report.html").read_text()
    assert "exists" in export("html", "report")
    assert "NOT exported" in export("monai", "list.json")
    logic.review.reject_rest()
    logic.review.set_status("done")
    export("monai", "list.json")
    (entry,) = json.loads((tmp_path / "list.json").read_text())["training"]
    assert entry["box"] == [[*CUBOIDS[0].centre, *CUBOIDS[0].size]]
    export("labelmap", "map")
    painted = read_mask(tmp_path / "map.nrrd")
    assert render().voxels[painted.voxels == 1].max() == 1000
    for item, name in (("text", "a.txt"), ("csv", "b.csv"), ("markups", "c.mrk.json")):
        assert export(item, name).startswith("Exported")
        assert ("Lesion 1" if item == "text" else "liver-1") in (tmp_path / name).read_text()
    for _ in range(2):
        press(window, "Shift+C")
        settle(0.1)
    first, *body = slicer.app.clipboard().text().splitlines()
    assert "made" in first and body == (tmp_path / "a.txt").read_text().splitlines()[1:]
    assert "came from no file" in export("sr", "report.dcm")
    launcher = logic.exporter.worker.process.pid
    worker = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().strip()
    assert "libtorch" not in Path(f"/proc/{worker}/maps").read_text()


def test_an_exported_sr_is_imported_as_the_same_cuboid(panel, logic, export, tmp_path, monkeypatch):
    logic.opener.open_paths([write_dicom(dicom_images(render()), tmp_path / "series")])
    assert "nothing to export" in export("sr", "report.dcm")
    logic.review.draw(CUBOIDS[1])
    logic.review.set_type("cyst")
    assert "among the scan's files" in export("sr", "series/0001.dcm")
    assert export("sr", "report.dcm").startswith("Exported")
    logic.review.undo()
    logic.review.undo()
    assert not logic.review.shown
    monkeypatch.setattr("qt.QFileDialog.getOpenFileName", lambda *_: str(tmp_path / "report.dcm"))
    panel.ui.importFileButton.click()
    assert [(one.cuboid, one.type) for one in logic.review.shown] == [(CUBOIDS[1], "cyst")]


def test_an_sr_goes_into_slicers_dicom_database(panel, logic, tmp_path):
    logic.open(write_dicom(dicom_images(render()), tmp_path / "series"))
    logic.review.draw(CUBOIDS[1])
    with TemporaryDICOMDatabase(tmp_path / "database") as database:
        panel.commands.entries["storeSr"].trigger()
        wait_until(lambda: not logic.exporter.worker.busy)
        assert "The SR of Phantom^Made MADE-1 is in" in panel.messages.text
        (file,) = (tmp_path / "database").rglob("*.dcm")
        assert (
            pydicom.dcmread(file).Modality == "SR" and len(database.seriesForStudy("2.25.7")) == 1
        )
        database.isOpen = False
        panel.commands.entries["storeSr"].trigger()
        assert "no DICOM database" in panel.messages.text


@pytest.mark.parametrize(("item", "package"), [("html", "jinja2"), ("monai", "nibabel")])
def test_a_package_that_slicer_lacks_is_named(scan, export, monkeypatch, tmp_path, item, package):
    monkeypatch.setattr(slicer.packaging, "pip_check", lambda requirement: False)
    assert f"needs {package}" in export(item, "out") and not list(tmp_path.glob("out*"))
