"""Workbooks, points, a team's own types, a batch's cohort, and the status command."""

import csv
import datetime
import json
import sys
from dataclasses import replace
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

from LiverLungCADLib.api.saved import export, set_status
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.importers.findings import export_findings, import_findings
from LiverLungCADLib.importers.tables import read_points
from LiverLungCADLib.util.tables import read_rows, unused_columns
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
    (tmp_path / "b.csv").write_text("R (mm),A (mm),S (mm)\n1,-2.5,3\n")
    for name in ("a.mrk.json", "a.csv", "b.csv"):
        assert read_points(tmp_path / name, ["/scans/liver_7.nii.gz"]) == [(-1, 2.5, 3)]
    for text, message in (("l,p,s\n", "0 points"), ("x,y,z\n1,2,3\n", "columns l, p, s")):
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
    assert table(tmp_path / "lesion-types.csv")[0]["Why"] == "ours"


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


@pytest.mark.parametrize("status", ["unusable", "second opinion", "done"])
def test_a_workspaces_status_leaves_what_a_reader_decided(tmp_path, status):
    write_volume(SCAN, scan := tmp_path / "ct.nrrd")
    judged = save_case(reviewed(scan, status=status, reader="Ann"), tmp_path / "w" / "a")
    before = labels_in(judged)
    for new in ("done", "in progress"):
        assert "as Ann set it" in set_status(tmp_path / "w", new, reader="Bob")[0]
        assert labels_in(judged) == before
    set_status(judged, "done")
    review = labels_in(judged).of("liver").review
    assert review.status == "done" and (review.by == "Ann") == (status == "done")


def test_rejected_proposals_are_counted(tmp_path):
    save_case(results_for(SCAN), tmp_path / "a")
    (sentence,) = set_status(tmp_path, "confirmed normal", reject_unreviewed=True)
    assert "Rejected 2 unreviewed" in sentence


@pytest.mark.parametrize("header", ["Case ID,Patient ID,File", "CaseID,Subject,path (on share)"])
def test_a_column_has_the_same_names_in_every_table(tmp_path, header):
    (path := tmp_path / "a.csv").write_text(f"{header},Ward\n1,P,a.nii,7\n")
    rows = read_rows(path, ["path"], used := ["case", "patient"])
    assert [rows[0].text(column) for column in (*used, "path")] == ["1", "P", "a.nii"]
    assert unused_columns(path, rows, [*used, "path"]) == [
        "These columns of a.csv are not used: 'Ward'."
    ]


def test_boxes_are_read_as_training_reads_them(tmp_path):
    header = (
        "min_l (mm),Min P [mm],min_s_mm,max_l\uff08mm\uff09,max_p,max_s,Class,Counted,Kind,Ward\n"
    )
    cells = ["haemangioma,yes,,7", "HCC,no,,", "HCC,,ignore,", "healthy,,lesion,"]
    (path := tmp_path / "a.csv").write_text(
        header + "".join(f"-19,6,-95,-9,13,-86,{row}\n" for row in cells)
    )
    notes = []
    labels = import_findings(path, results_for(SCAN), "liver", SCAN.bounds, "me", notes=notes)
    found = [(finding.type, finding.status) for finding in labels.of("liver").findings]
    assert found == [("hemangioma", "drawn"), (None, "rejected")]
    assert len(notes) == 3 and "'Ward'" in notes[0] and "line 3" in notes[1]
    path.write_text(path.read_text().replace("(mm)", "(cm)"))
    with pytest.raises(InputError, match=r"'min_l \(cm\)' in cm"):
        import_findings(path, results_for(SCAN), "liver", SCAN.bounds, "me")


def test_lesion_types_may_lie_in_a_workbook(tmp_path):
    workbook(tmp_path / "Lesion-Types.xlsx", [["Lesion type"], ["abscess"]])
    add_lesion_type(tmp_path, "liver", "adenoma")
    assert own_types(tmp_path, "liver") == ("abscess", "adenoma")


@pytest.mark.parametrize(("delimiter", "number"), [(",", "-12.5"), (";", "-12,5")])
def test_a_users_column_keeps_its_heading_and_its_numbers(tmp_path, delimiter, number):
    write_volume(SCAN, scan := tmp_path / "ct.nrrd")
    folder = save_case(reviewed(scan), tmp_path / "a")
    export(folder, path := tmp_path / "cohort.csv")
    rows = [row | {"AFP change (%)": number} for row in table(path)]
    mark = number[3]
    with path.open("w", newline="") as file:
        lines = [[*rows[0]], *([c.replace(".", mark) for c in row.values()] for row in rows)]
        csv.writer(file, delimiter=delimiter).writerows(lines)
    export(folder, path)
    assert table(path) == [row | {"AFP change (%)": "-12.5"} for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        '<sheetData/><mergeCells><mergeCell ref="A1:XFD1048576"/></mergeCells>',
        '<sheetData/><hyperlinks><hyperlink ref="A1:XFD1048576" location="A1"/></hyperlinks>',
        '<sheetData><row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>',
        "<sheetData>" + ("<row>" + "<c/>" * 1000 + "</row>") * 600 + "</sheetData>",
    ],
    ids=["merged", "linked", "far", "many"],
)
def test_a_small_workbook_of_too_many_cells_is_refused(tmp_path, content):
    workbook(small := tmp_path / "small.xlsx")
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'<worksheet xmlns="{space}">{content}</worksheet>'
    with ZipFile(small) as old, ZipFile(path := tmp_path / "a.xlsx", "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, sheet if "worksheets/" in name else old.read(name))
    with pytest.raises(InputError, match="limit of 500,000 cells"):
        read_rows(path, ["case"])
