"""What a researcher meets in a notebook: tables, short reprs, and reviewing from Python."""

from pathlib import Path

import nbformat
import pytest

import LiverLungCADLib as cad
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render
from made_labels import CUBOIDS, results_for

NOTEBOOK = Path(__file__).parents[2] / "docs" / "example.ipynb"


@pytest.fixture
def folder(tmp_path):
    write_labels(results_for(render()), tmp_path / "case")
    write_volume(render(), tmp_path / "case" / "scan.nrrd")
    write_location(Location(("scan.nrrd",)), tmp_path / "case")
    return tmp_path / "case"


def test_a_result_is_a_table_with_a_picture_and_its_reprs_are_short(phantom, models, tmp_path):
    result = cad.detect(phantom.volume, "liver", models=models)
    result.save(tmp_path)
    frame = result.to_frame()
    assert list(frame["id"]) == [finding.id for finding in result.findings]
    assert ",".join(frame.columns) == (tmp_path / "findings.csv").read_text().splitlines()[0]
    page = result._repr_html_()
    assert "<td>liver-1</td>" in page and "data:image/png" in page
    shown = (models, result, result.findings[0], result.labels, result.reference)
    assert max(len(repr(own)) for own in shown) < 200


def test_the_example_notebook_runs(tmp_path, monkeypatch):
    notebook, names = nbformat.read(NOTEBOOK, as_version=4), {}
    nbformat.validate(notebook)
    monkeypatch.chdir(tmp_path)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    assert len(names["frame"]) > 1 and list(names["cohort"]["type"]) == ["HCC"]


def test_a_review_in_python_is_measured_saved_and_signed(folder):
    with cad.review(folder, "Liver", reader="A. B.") as case:
        case.accept("liver-1")
        case.reject("liver-2")
        case.set_type("liver-1", "hcc")
        drawn = case.draw(CUBOIDS[2])
        case.set_note(drawn.id, "mistaken")
        case.undo()
        case.write(general_findings="No ascites.")
        case.set_status("done")
        assert "General findings: No ascites." in case.report()
        assert "HCC" in case.report() and "NOT FINISHED" not in case.report()
    saved = cad.load_labels(folder).of("liver")
    assert (saved.review.status, saved.review.by) == ("done", "A. B.")
    assert [(f.type, f.note) for f in saved.confirmed()] == [("HCC", ""), (None, "")]
    assert saved.finding(drawn.id).long_axis_mm == 10


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda case: case.accept("liver-9"), "no finding 'liver-9'"),
        (lambda case: case.set_type("liver-1", "HHC"), "Unknown type"),
        (lambda case: case.set_status("finished"), "Unknown status"),
        (lambda case: case.set_status("done"), "unreviewed"),
    ],
)
def test_an_edit_that_cannot_be_made_changes_nothing(folder, edit, cause):
    before = (folder / "labels.json").read_bytes()
    with pytest.raises(cad.InputError, match=cause), cad.review(folder, "liver") as case:
        edit(case)
    assert (folder / "labels.json").read_bytes() == before
