"""Workbooks, points, a team's own types, a batch's cohort, and the status command."""

import csv
import datetime
import json
import sys
from dataclasses import replace

import openpyxl
import pytest

from LiverLungCADLib.api.saved import export, set_status
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.importers.findings import export_findings, import_findings
from LiverLungCADLib.importers.tables import read_points
from LiverLungCADLib.util.tables import read_rows
from LiverLungCADLib.workspace.lesion_types import add_lesion_type, lesion_types_in, own_types
from LiverLungCADLib.workspace.location import Location, add_paths, read_location, write_location
from LiverLungCADLib.workspace.store import labels_in
from made_cases import reviewed, run_export, save_case
from made_ct import render
from made_follow_up import tagged
from made_labels import results_for

SCAN = render()


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"part {number}")
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def table(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_a_workbook_reads_as_it_looks(tmp_path):
    rows = [
        ["Our cases"],
        [],
        ["Case", "Size mm", "Date"],
        [7, 1.234, datetime.date(2020, 1, 2)],
        [None, 17.0],
        ["Total", 18.234],
    ]
    book = workbook(path := tmp_path / "a.XLSX", [["notes"]], rows)
    book["part 1"]["A4"].number_format = "000"
    book["part 1"].merge_cells("A4:A5")
    book.save(path)
    found = [
        (row.text("case"), row.number("size_mm"), row.text("date"))
        for row in read_rows(path, ["case"])
    ]
    assert found == [("007", 1.234, "2020-01-02"), ("007", 17, "")]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[["case"], [1]], [["case"], [2]]], "sheets part 0 and part 1"),
        ([[["case"], ["=1+1"]]], "A2, holds a formula without its result"),
        ([[["other"]]], "needs a header line"),
    ],
)
def test_an_unclear_workbook_is_refused(tmp_path, sheets, message):
    workbook(path := tmp_path / "a.xlsx", *sheets)
    with pytest.raises(InputError, match=message):
        read_rows(path, ["case"])


def test_a_table_that_cannot_be_read_says_how_to_save_it(tmp_path, monkeypatch):
    for encoding in ("cp1252", "utf-16", "shift_jis"):
        (path := tmp_path / "a.csv").write_bytes("case\n§1\n".encode(encoding))
        with pytest.raises(InputError, match='Save it as "CSV UTF-8"'):
            read_rows(path, ["case"])
    with pytest.raises(InputError, match="not an Excel workbook"):
        read_rows(path.rename(tmp_path / "a.xlsx"), ["case"])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r'needs openpyxl.*"CSV UTF-8"'):
        read_rows(tmp_path / "a.xlsx", ["case"])


def test_points_come_from_markups_or_a_table(tmp_path):
    points = [{"position": [1, -2.5, 3]}, {"position": [0, 0, 0], "positionStatus": "undefined"}]
    markup = {"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points}
    (tmp_path / "a.mrk.json").write_text(json.dumps({"markups": [markup]}))
    (tmp_path / "a.csv").write_text("case;L;P;S\nliver_7;-1;2,5;3\nliver_8;9;9;9\n")
    for name in ("a.mrk.json", "a.csv"):
        assert read_points(tmp_path / name, ["/scans/liver_7.nii.gz"]) == [(-1, 2.5, 3)]
    for text, message in (("l,p,s\n", "0 points"), ("r,a,s\n1,2,3\n", "columns l, p, s")):
        (tmp_path / "a.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read_points(tmp_path / "a.csv")


def test_a_team_adds_a_type_once(tmp_path):
    (tmp_path / "lesion-types.csv").write_text("Type;Organ;Why\nabscess;;ours\nscar;Lung;\n")
    typed = ("Adenoma ", "ADENOMA", "haemangioma")
    assert [add_lesion_type(tmp_path, "liver", name) for name in typed] == [
        "Adenoma",
        "Adenoma",
        "hemangioma",
    ]
    assert lesion_types_in(tmp_path, "liver")[-3:] == ("other", "abscess", "Adenoma")
    assert own_types(tmp_path, "lung") == ("abscess", "scar")
    assert table(tmp_path / "lesion-types.csv")[0]["why"] == "ours"


@pytest.mark.parametrize("name", ["a.csv", "a.mrk.json"])
def test_a_teams_type_comes_back_from_a_file(tmp_path, name):
    labels = results_for(SCAN).map_findings(lambda f: replace(f, type="adenoma", status="accepted"))
    export_findings(labels, tmp_path / name)
    back = import_findings(tmp_path / name, labels, "liver", SCAN.bounds, "reader")
    assert [finding.type for finding in back.of("liver").findings] == ["adenoma"] * 3


def test_the_cohort_of_a_batch_has_its_proposals_its_names_and_its_failures(tmp_path):
    folder = save_case(results_for(SCAN), tmp_path / "w" / "scan-1")
    write_location(Location(("x",), name="Doe/ct", case="007"), folder)
    (tmp_path / "w" / "summary-liver.csv").write_text(
        "input,result,problem\n1,detected,\n2,failed,No liver.\n"
    )
    (tmp_path / "w" / "inputs-liver.csv").write_text("input,name,path,case\n2,Doe/b,Doe/b,008\n")
    for _ in range(2):
        run_export(tmp_path / "w", "--unreviewed", "--out", tmp_path / "out")
    rows = table(path := tmp_path / "out" / "cohort.csv")
    assert [(row["case_name"], row["id"], row["review"]) for row in rows] == [
        ("007", "liver-1", "unreviewed"),
        ("007", "liver-2", "unreviewed"),
        ("008", "", "failed"),
    ]
    assert rows[-1]["remarks"] == "No liver." and "Doe" not in path.read_text()
    run_export(tmp_path / "w", "--format", "text", "--out", tmp_path / "out")
    assert table(path) == rows
    run_export(tmp_path / "w", "--format", "csv", "--out", tmp_path / "out")
    assert [row["id"] for row in table(path)] == [""]
    assert "Only the table" in run_export(
        folder, "--unreviewed", "--out", tmp_path / "a.html", status=2
    )


def test_a_data_list_knows_dicom_patients_by_pseudonyms(tmp_path):
    for number, patient in enumerate(["Doe 1", "Doe 1", "Roe 2"]):
        write_volume(render(body=40 + number), scan := tmp_path / f"{number}.nrrd")
        folder = save_case(reviewed(scan), tmp_path / "w" / str(number))
        add_paths([scan], folder, tagged(patient))
    export(tmp_path / "w", tmp_path / "out", "monai")
    text = (tmp_path / "out" / "monai-liver.json").read_text()
    first, second, other = (entry["patient"] for entry in json.loads(text)["training"])
    assert first == second != other and first.startswith("patient-") and "Doe" not in text


def test_a_status_is_set_only_where_the_findings_bear_it_out(tmp_path):
    write_volume(SCAN, scan := tmp_path / "ct.nrrd")
    drawn = save_case(reviewed(scan, status=None), tmp_path / "w" / "a")
    waiting = save_case(results_for(SCAN), tmp_path / "w" / "b")
    with pytest.raises(InputError, match=r"2 unreviewed finding[^$]*other 1 case"):
        set_status(tmp_path / "w", "Done", reader="me")
    assert labels_in(drawn).of("liver").review.by == "me"
    assert labels_in(waiting).of("liver").review is None
    set_status(waiting, "confirmed-normal", reject_unreviewed=True)
    assert labels_in(waiting).of("liver").is_confirmed_normal
    write_volume(render(body=90), other := tmp_path / "other.nrrd")
    with pytest.raises(InputError, match="is not in"):
        set_status(drawn, "done", ct=other)
    set_status(drawn, "done", ct=scan)
    assert read_location(drawn).paths == (str(scan),)
    with pytest.raises(InputError, match="Unknown status"):
        set_status(drawn, "finished")
