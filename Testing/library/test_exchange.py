"""CSV and Markups, out and in."""

import csv
import json
from dataclasses import replace

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import Labels
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.labels.exchange import export_findings, import_findings
from LiverLungCADLib.labels.markups import findings_markups
from made_ct import SHARED, needs_shared_data, render
from made_labels import CUBOIDS, results_for

SCAN = render()
RESULTS = results_for(SCAN)
HEADER = "min_l,min_p,min_s,max_l,max_p,max_s"
CLEAN = f"{HEADER},type\n-19,6.25,-95.5,-9,13.75,-86.5,HCC\n"


def edited(change):
    return RESULTS.with_organ("liver", change(Editor("liver", RESULTS.of("liver"), "reader")))


def imported(path, into=RESULTS):
    return import_findings(path, into, "liver", SCAN.bounds, "reader")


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
