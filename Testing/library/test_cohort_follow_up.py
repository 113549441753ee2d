"""`follow-up` for a whole workspace, and its columns in the cohort table."""

import csv
import shutil
from dataclasses import replace

import pytest
from test_follow_up import boxes, drawn_case, phantoms  # noqa: F401

import LiverLungCADLib as cad
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.workspace.location import read_location, write_location


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def describe(folder, **fields):
    write_location(replace(read_location(folder), **fields), folder)


@pytest.fixture
def workspace(phantoms, tmp_path):  # noqa: F811
    """One patient's two studies, whose folders sort the wrong way round."""
    for name, date, phantom in zip("ba", ("2026-01-01", "2026-04-01"), phantoms, strict=True):
        write_volume(phantom.volume, scan := tmp_path / f"{name}.nrrd")
        drawn_case(tmp_path / "cases" / name, scan, liver=boxes(phantom.lesions[:3]))
        describe(tmp_path / "cases" / name, patient="P1", study_date=date)
    return tmp_path / "cases"


def test_studies_are_compared_by_date_and_a_second_run_keeps_a_readers_work(
    workspace, tmp_path, run
):
    command = ("follow-up", workspace, "--out", tmp_path / "out")
    assert "Made 1 comparison(s) and kept 0" in run(*command).output
    columns = ("case", "lesion_number", "lesion_change", "lesion_trend", "days_since_prior")
    rows = rows_of(tmp_path / "out" / "cohort.csv")
    assert sorted(tuple(row[name] for name in columns) for row in rows) == [
        ("a", "1", "matched", "larger", "90"),
        ("a", "2", "matched", "stable", "90"),
        ("a", "4", "new", "", "90"),
        *(("b", number, "", "", "") for number in "123"),
    ]
    changes = rows_of(tmp_path / "out" / "changes.csv")
    assert {(row["case"], row["patient"]) for row in changes} == {("a", "P1")} and len(changes) == 4
    assert [row["reviewed"] for row in changes] == ["yes", "yes", "no", "yes"]  # Not seen again.

    cad.follow_up(workspace / "b", workspace / "a", targets=[1])
    before = (workspace / "a" / "labels.json").read_bytes()
    assert "Made 0 comparison(s) and kept 1" in run(*command).output
    assert (workspace / "a" / "labels.json").read_bytes() == before
    (first,) = (r for r in rows_of(tmp_path / "out" / "cohort.csv")[:3] if r["id"] == "liver-1")
    assert first["recist_response"] == "progressive disease"
    assert float(first["long_axis_change_percent"]) == 46


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"study_date": ""}, "order of a, b is not known"),
        ({"study_date": "2026-01-01"}, "order of a, b is not known"),
        ({"patient": ""}, "does not say whose"),
        ({"paths": ("gone.nrrd",)}, "against"),
    ],
)
def test_what_cannot_be_compared_is_named_and_stays_in_the_table(
    workspace, tmp_path, run, fields, cause
):
    describe(workspace / "a", **fields)
    output = run("follow-up", workspace, "--out", tmp_path / "out", status=1).output
    assert cause in " ".join(output.split())
    assert len(rows_of(tmp_path / "out" / "cohort.csv")) == 6
    assert cad.load_labels(workspace / "a").of("liver").comparison is None


def test_a_damaged_case_stops_no_other_patient(workspace, tmp_path):
    (shutil.copytree(workspace / "a", workspace / "c") / "labels.json").write_text("{")
    result = cad.follow_up_cohort(workspace, tmp_path / "out")
    assert result.compared == 1 and len(result.problems) == 1


@pytest.mark.parametrize("option", ["--target", "--gone"])
def test_a_whole_workspace_refuses_the_number_of_one_cases_lesion(tmp_path, run, option):
    output = run("follow-up", tmp_path, "--out", tmp_path / "out", option, "1", status=2).output
    assert "takes only --organ and --out" in output
