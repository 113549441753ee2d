"""CSV and Markups, out and in."""

import csv
import io
import json
from dataclasses import replace

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.importers.findings import export_findings, import_findings
from LiverLungCADLib.reporting.markups import findings_markups
from LiverLungCADLib.workspace.store import write_labels
from made_ct import SHARED, needs_shared_data, render
from made_labels import CUBOIDS, results_for

SCAN = render()
RESULTS = results_for(SCAN)
HEADER = "min_l,min_p,min_s,max_l,max_p,max_s"
CLEAN = f"{HEADER},type\n-19,6.25,-95.5,-9,13.75,-86.5,HCC\n"


def edited(change, labels=RESULTS):
    return labels.with_organ("liver", change(Editor("liver", labels.of("liver"), "reader")))


def imported(path, into=RESULTS, names=()):
    return import_findings(path, into, "liver", SCAN.bounds, "reader", names)


def test_the_table_has_its_promised_columns_and_rows(tmp_path):
    labels = edited(lambda one: replace(one, labels=one.reject(["liver-1"])).accept(["liver-3"]))
    export_findings(labels, tmp_path / "a.csv")
    header, *rows = csv.reader((tmp_path / "a.csv").open())
    assert ",".join(header[:12]) == f"id,organ,status,score,type,malignancy,{HEADER}"
    assert [row[:6] for row in rows] == [
        ["liver-2", "liver", "unreviewed", "0.7", "not assessed", ""],
        ["liver-3", "liver", "accepted", "0.3", "not assessed", ""],
    ]
    assert [float(cell) for cell in rows[0][6:12]] == [*CUBOIDS[1].low, *CUBOIDS[1].high]


@given(st.text("=+-@'\",; \nab肝", min_size=1).map(str.strip), st.sampled_from(["csv", "mrk.json"]))
def test_notes_stay_text_and_come_back_whole(tmp_path, note, suffix):
    labels = edited(lambda editor: editor.set_note("liver-1", note))
    export_findings(labels, path := tmp_path / f"a.{suffix}")
    first = imported(path).of("liver").findings[0]
    assert (first.note, first.cuboid, first.score) == (note, CUBOIDS[0], 0.9)
    if suffix == "csv":
        assert not next(csv.DictReader(path.open()))["note"].startswith(tuple("=+-@"))


@pytest.mark.parametrize("suffix", ["csv", "mrk.json"])
def test_importing_an_export_adds_nothing(tmp_path, suffix):
    labels = edited(lambda editor: editor.set_type("liver-1", "cyst"))
    export_findings(labels, path := tmp_path / f"a.{suffix}")
    merged = merge_results(labels, imported(path))
    assert set(merged.of("liver").findings) == set(labels.of("liver").findings)
    with pytest.raises(InputError, match="another scan"):
        imported(path, Labels(results_for(render(body=90)).volumes))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "id," + CLEAN.replace("\n-", "\nSum,-") + "Total:,-19,6.25,,,,,\n",
        "case," + CLEAN.replace("\n-", "\nMean,-"),
        CLEAN + "Total,6.25,-95.5,-9,13.75,-86.5,\n",
        CLEAN.replace("6.25", "6.250").replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        "Boxes of May\n\n" + CLEAN.replace(",", " , ").replace("HCC", "hcc") + ",,,\n\n",
        CLEAN.replace("-", "\N{MINUS SIGN}").replace("min_l", "Min L"),
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    (finding,) = imported(tmp_path / "a.csv").of("liver").findings
    assert (finding.cuboid, finding.type, finding.status) == (CUBOIDS[0], "HCC", "drawn")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", CLEAN.replace("6.25", "six"), "line 2: min_p must be a number"),
        ("a.csv", CLEAN.replace("6.25", "6,25"), "line 2 has more cells"),
        ("a.csv", CLEAN.replace("-95.5", '"-1,095"'), "may be thousands"),
        ("a.csv", CLEAN.replace("-19", "19"), "min_l must be below max_l"),
        ("a.csv", CLEAN.replace("-95.5", "86").replace("-86.5", "95"), "outside this scan"),
        ("a.csv", CLEAN.replace("max_s", "top"), "needs a header line"),
        ("a.mrk.json", '{"markups": [{"type": "ROI", "center": [0, 0, 0]}]}', "'size' is missing"),
        (
            "a.mrk.json",
            '{"markups": [{"type": "ROI", "center": [0,0,0], "size": [1,-1,1]}]}',
            "size",
        ),
        ("a.mrk.json", '{"markups": [{"type": "Line"}]}', "no ROI"),
        ("a.json", '{"markups": [{"type": "Cube"}]}', "unknown type 'Cube'"),
        ("R.acsv", "point|14|-10|-91|1|1", r"Slicer 4 annotation ROI.*\.mrk\.json"),
        pytest.param("a.csv", CLEAN + CLEAN.split("\n", 1)[1] * 500, "limit is 500", id="many"),
        ("a.mrk.json", "[", "not a valid Markups file"),
    ],
)
def test_bad_boxes_are_refused_with_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        imported(tmp_path / name)


@needs_shared_data
def test_markups_follow_slicers_schema():
    schema = SHARED / "formats" / "markups-schema" / "markups-schema-v1.0.3.json"
    jsonschema.validate(json.loads(findings_markups(RESULTS)), json.loads(schema.read_bytes()))


@pytest.mark.parametrize("kind", ["ROI", "roi", " Roi", "vtkMRMLMarkupsROINode"])
def test_markups_are_known_by_their_content(tmp_path, kind):
    markups = [
        {"type": name, "center": box.centre, "size": box.size, "coordinateSystem": "lps"}
        for name, box in zip(["ROI", kind], CUBOIDS, strict=False)
    ]
    (tmp_path / "ct.json").write_text(json.dumps({"markups": [*markups, {"type": "Line"}]}))
    assert cuboids(imported(tmp_path / "ct.json")) == CUBOIDS[:2]


def cuboids(labels):
    return [finding.cuboid for finding in labels.of("liver").findings]


def table(path, columns="", cells=("",), boxes=CUBOIDS):
    rows = (
        ",".join(map(str, [*box.low, *box.high, c])) for c, box in zip(cells, boxes, strict=False)
    )
    path.write_text("\n".join([f"{HEADER},{columns}", *rows]))
    return path


@pytest.mark.parametrize(
    ("columns", "cells", "name", "own"),
    [
        ("case", ["ct_1", "ct_10", "CT_1"], "/data/ct_1.nii.gz", [0, 2]),
        ("Patient ID", ["Ann", "Bob", "Cy"], "/data/bob/portal.nrrd", [1]),
        ("Fall", ["Ann", "Bob", "Cy"], "Cy", [2]),
        ("id", ["L-01.nii.gz", "L-02.nii.gz", "L-02.nii.gz"], "/data/L-01.mha", [0]),
        ("file", [r"a\ct.nii", r"b\ct.nii", r"c\ct.nii"], "/data/b/ct.nii", [1]),
        ("scan", ["first", "second", "third"], "/data/third.nii", [2]),
        ("StudyInstanceUID", ["2.25.7", "2.25.8", "2.25.9"], "2.25.8", [1]),
        ("patient,file", ["Ann,x.nii", "Ann,y.nii", "Bob,y.nii"], "/Ann/y.nii", [1]),
        ("case", ["Ann", "Ann", "Ann"], "/data/ct.nii", [0, 1, 2]),
        ("id", ["liver-1", "liver-2", "liver-3"], "/data/liver_1.nii", [0, 1, 2]),
        ("diagnosis", ["HCC", "cyst", "HCC"], "/HCC/ct.nii", [0, 1, 2]),
        ("id,image,readers", ["1,17,4", "2,31,2", "3,40,1"], "/data/2.nii", [0, 1, 2]),
    ],
)
def test_a_table_of_several_cases_gives_this_scans_rows(tmp_path, columns, cells, name, own):
    found = imported(table(tmp_path / "a.csv", columns, cells), names=[name])
    assert cuboids(found) == [CUBOIDS[row] for row in own]


@pytest.mark.parametrize(
    ("columns", "cells", "name", "cause"),
    [
        ("case", ["Ann", "Bob"], "/data/ct.nii", "several cases"),
        ("seriesuid", ["1.2.3", "1.2.4"], "/data/ct.nii", "several cases"),
        ("Subject No.", ["1", "2"], "/data/Ann/2", "several cases"),
        ("Fall", ["ct_1", "ct_2"], "/data/ct_3.nii", "several cases"),
        ("case", ["Ann", "Bob"], "/Ann/Bob.nii", "several cases"),
        ("patient,study date", ["Ann,2020-01-01", "Ann,2021-01-01"], "/Ann/ct.nii", "several"),
        ("patient,file", ["Ann,x.nii", "Bob,y.nii"], "/Ann/y.nii", "several cases"),
        ("case", ["Ann", "", "Bob"], "/data/Ann.nii", "line 3 has no case"),
        ("case", ["LIDC-0001", "LIDC-0001"], "/data/LIDC-0002.nii", "is not this scan"),
    ],
)
def test_rows_that_may_be_another_patients_are_refused(tmp_path, columns, cells, name, cause):
    with pytest.raises(InputError, match=cause):
        imported(table(tmp_path / "a.csv", columns, cells), names=[name])


def rewrite(path, change):
    """As a user would in a spreadsheet. `change` gets the rows by their ids."""
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(path.read_text()))}
    change(rows)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([[*rows["liver-1"]], *(r.values() for r in rows.values())])


def placed(cuboid):
    return dict(zip(HEADER.split(","), (*cuboid.low, *cuboid.high), strict=True))


def states(labels):
    return [
        (f.id, f.status, f.cuboid) for f in sorted(labels.of("liver").findings, key=lambda f: f.id)
    ]


DRAWN, FAR = Cuboid.centred((30, 50, -60), (8, 8, 8)), (0, 15, 0)
REVIEWED = edited(lambda editor: replace(editor, labels=editor.accept(["liver-1"])).draw(DRAWN))


@pytest.mark.parametrize(("shift", "has_revision"), [(FAR, True), ((3, 3, 0), False)])
def test_a_corrected_table_corrects_its_findings(tmp_path, shift, has_revision):
    def correct(rows):
        rows["liver-1"] |= {"status": "Rejected", "note": "a vessel"}
        rows["liver-2"] |= placed(CUBOIDS[1].moved(shift))
        rows["liver-4"] |= placed(DRAWN.moved(shift)) | {"type": "cyst"}
        for row in () if has_revision else rows.values():  # As 0.3.0 wrote it.
            del row["revision"]

    export_findings(REVIEWED, path := tmp_path / "a.csv")
    rewrite(path, correct)
    merged = merge_results(REVIEWED, imported(path))
    assert states(merged) == [
        ("liver-1", "rejected", CUBOIDS[0]),
        ("liver-2", "accepted", CUBOIDS[1].moved(shift)),
        ("liver-3", "unreviewed", CUBOIDS[2]),
        ("liver-4", "drawn", DRAWN.moved(shift)),
    ]
    liver = merged.of("liver")
    assert (liver.finding("liver-1").note, liver.finding("liver-4").type) == ("a vessel", "cyst")
    assert liver.finding("liver-1").history[-1].action == "imported; status was accepted"
    assert liver.finding("liver-2").proposal.cuboid == CUBOIDS[1]
    assert set(merge_results(merged, imported(path)).of("liver").findings) == set(liver.findings)


@pytest.mark.parametrize("suffix", ["csv", "mrk.json", "json"])
def test_an_earlier_export_undoes_no_later_work(tmp_path, suffix):
    path = tmp_path / f"labels.{suffix}"
    write_labels(REVIEWED, tmp_path) if suffix == "json" else export_findings(REVIEWED, path)
    later = edited(lambda editor: editor.reject(["liver-1", "liver-2"]), REVIEWED)
    later = edited(lambda editor: editor.reshape("liver-4", DRAWN.moved(FAR)), later)
    assert states(merge_results(later, imported(path))) == states(later)
    assert states(merge_results(REVIEWED, later)) == states(later)


def test_a_table_and_a_reader_may_each_correct_a_finding(tmp_path):
    export_findings(REVIEWED, path := tmp_path / "a.csv")
    rewrite(path, lambda rows: rows["liver-1"].update(type="HCC"))
    later = edited(lambda editor: editor.reshape("liver-1", CUBOIDS[0].grown(2)), REVIEWED)
    finding = merge_results(later, imported(path)).of("liver").finding("liver-1")
    assert (finding.type, finding.cuboid) == ("HCC", CUBOIDS[0].grown(2))


def test_a_copied_row_and_another_readers_id_add_lesions(tmp_path):
    export_findings(REVIEWED, path := tmp_path / "a.csv")
    rewrite(path, lambda rows: rows.update(copy=rows["liver-4"] | placed(DRAWN.moved(FAR))))
    export_findings(
        edited(lambda editor: editor.draw(DRAWN.moved(FAR))), other := tmp_path / "b.csv"
    )
    for file in (path, other):
        assert states(merge_results(REVIEWED, imported(file))) == [
            *states(REVIEWED),
            ("liver-5", "drawn", DRAWN.moved(FAR)),
        ]


def test_a_table_without_ids_is_corrected_in_place_and_keeps_a_readers_verdict(tmp_path):
    path = table(tmp_path / "a.csv", "status", ["", "", ""])
    labels = merge_results(Labels(RESULTS.volumes), imported(path))
    labels = edited(lambda editor: editor.reject(["liver-3"]), labels)
    table(path, "status", ["", "rejected", ""], [CUBOIDS[0].moved(2), *CUBOIDS[1:]])
    assert states(merge_results(labels, imported(path))) == [
        ("liver-1", "drawn", CUBOIDS[0].moved(2)),
        ("liver-2", "rejected", CUBOIDS[1]),
        ("liver-3", "rejected", CUBOIDS[2]),
    ]
