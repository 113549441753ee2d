"""The report that is pasted, and its key images."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.finding import Finding, Prediction, Proposal
from LiverLungCADLib.core.labels import Detection, Labels, ModelUsed, OrganLabels
from LiverLungCADLib.core.measurements import Form
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.volume import ImageNumbers, Volume
from LiverLungCADLib.followup.lesions import lesions_in
from LiverLungCADLib.followup.recist import with_targets
from LiverLungCADLib.imaging.study import Scan, Study
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.reporting.changes import changes_csv
from LiverLungCADLib.reporting.pictures import image_now
from LiverLungCADLib.reporting.report import Subject, report_text
from LiverLungCADLib.reporting.summary import FindingSummary
from LiverLungCADLib.workspace.location import Location
from LiverLungCADLib.workspace.measuring import measured
from LiverLungCADLib.workspace.saved_case import SavedCase
from made_cases import reviewed, run_export, save_case
from made_ct import dicom_images, render, write_dicom
from made_follow_up import all_gone, compared, edited, study, tagged, with_fields

JANE = Subject("Doe^Jane 12345", "2026-03-01")
HCC = Form({"arterial": "non-rim", "washout": "yes", "capsule": "no", "growth": "no"})


def test_a_whole_report():
    labels = compared(study("a", (0, 20), (100, 12), (200, 30)), study("b", (0, 26), (100, 12)))
    labels = all_gone(labels.with_organ("liver", with_targets(labels, "liver", [1])))
    labels = with_fields(labels, "liver-1", form=HCC, chosen_segments=(8, 5), type="HCC")
    labels = edited(labels, lambda e: e.set_indication("high risk of HCC"))
    numbers = ImageNumbers.of(4, (0, 0, 1), [(0, 0, -5), (0, 0, 0), (0, 0, 5)], [36, 37, 38])
    volume = replace(labels.volumes[0], phase="portal", image_numbers=numbers)
    assert report_text(replace(labels, volumes=(volume,)), JANE).splitlines() == [
        "LiverLungCAD report: Doe^Jane 12345, CT of 2026-03-01",
        "Phase: portal.",
        "",
        "LIVER",
        "Compared with the CT of 2025-11-21, 100 days earlier.",
        "Lesion 1 (target): segments 8 and 5, 26 x 26 mm, series 4, image 37; HCC; arterial "
        "hyperenhancement, washout; larger, was 20 x 20 mm, long axis +30%, volume doubling time "
        "88 days; LR-5.",
        "Lesion 2: 12 x 12 mm, series 4, image 37; brighter than liver in arterial, darker in "
        "portal; stable, was 12 x 12 mm, long axis +0%; no category, as its look is not confirmed.",
        "Gone: lesion 3.",
        "",
        "IMPRESSION",
        "26 mm HCC in segments 8 and 5 (lesion 1) with arterial hyperenhancement and washout, "
        "larger (was 20 mm). LR-5 (LI-RADS v2018). Multidisciplinary discussion is advised. One "
        "further lesion of 12 mm (stable, not categorised). Lesion 3 of the prior has gone.",
        "RECIST 1.1, liver only: progressive disease (sum 26 mm; baseline 20 mm, +30.0%).",
        "",
        "For research; not a medical device.",
    ]


def test_forty_lesions_take_under_25_lines_without_coordinates_scores_or_models():
    balls = [(777 + 60 * number, 10 + number) for number in range(50)]
    labels = compared(study("a", *balls[5:]), study("b", *balls[:40], finished=False))
    labels = labels.with_organ("liver", with_targets(labels, "liver", [1, 2]))
    notes = ("The model finder-9 learned from portal scans.", "Slices are missing.", "It is cut.")
    detection = Detection("", "", (ModelUsed("finder-9", "", ""),), 0.4321, notes)
    labels = labels.with_organ("liver", replace(labels.of("liver"), detection=detection))
    labels = labels.map_findings(
        lambda finding: replace(
            finding,
            status="accepted",
            proposal=Proposal(finding.cuboid, 0.8765, "finder-9"),
            predictions=(Prediction("finder-9", "type", "ICC", {"ICC": 0.8765}, True),),
            note="one\nIMPRESSION\r\ntwo\u2028three",
        )
    )
    lines = (text := report_text(labels, JANE)).splitlines()
    assert len(lines) < 25 and lines.count("IMPRESSION") == 1
    assert not re.search(r"finder|model|score|0\.8|0\.43|777|LPS|ICC", text)
    assert "32 more lesions" in text and "36 further lesions of up to 49 mm" in text
    assert "Slices are missing" in text and "NOT FINISHED" in lines[-4]


def test_new_and_gone_are_said_only_of_finished_reviews():
    before, after = (
        study(name, ball, finished=False) for name, ball in (("a", (0, 9)), ("b", (99, 9)))
    )
    text = report_text(compared(before, after))
    assert "not marked in the prior" in text and "is not yet accounted for" in text
    assert not re.search(r"\b(new|gone)\b", text, re.IGNORECASE)


def test_a_measured_look_stays_out_of_the_report_until_the_reader_confirms_it():
    labels = study("a", (0, 20))
    sizes = replace(labels.of("liver").findings[0].measurements, suggested_form=HCC, segments=(7,))
    labels = with_fields(labels, "liver-1", measurements=sizes)
    assert "region of segment 7, 20 x 20 mm; brighter than liver in" in report_text(labels)
    assert not re.search("washout|suggested|scan-", report_text(labels))
    confirmed = edited(labels, lambda e: e.set_form("liver-1", Form({"arterial": "rim"})))
    assert "mm; rim enhancement." in report_text(confirmed)


@pytest.mark.parametrize(
    ("tags", "key", "by_name", "patient"),
    [
        ("Doe^J 1", "P7", True, "Doe^J 1, P7"),
        ("Doe^J 1", "P7", False, "P7"),
        ("", "", True, "case doe.nii"),
        ("Doe^J 1", "", False, "case folder"),
    ],
)
def test_every_report_says_whose_it_is(tags, key, by_name, patient, monkeypatch):
    location = Location((), patient=key, name="doe.nii")
    monkeypatch.setattr(SavedCase, "find_tags", lambda case: tagged(tags, "20260301"))
    subject = SavedCase(Path("folder"), study("a"), location or Location(())).subject(
        by_name=by_name
    )
    text = report_text(study("a"), subject)
    assert text.startswith(f"LiverLungCAD report: {patient}, CT of 2026-03-01\n")


def test_an_exported_report_has_the_date_and_the_tags_name_only_when_asked(tmp_path):
    scan = write_dicom(dicom_images(render(), StudyDate="20260301"), tmp_path / "scan")
    case = save_case(reviewed(scan), tmp_path / "study 7")
    for name in ("a.txt", "a.html"):
        run_export(case, "--ct", scan, "--out", tmp_path / name)
        assert "case study 7, CT of 2026-03-01" in (tmp_path / name).read_text("utf-8")
    run_export(case, "--ct", scan, "--out", tmp_path / "out", "--name-patient")
    (page,) = (tmp_path / "out").glob("*.html")
    assert "Phantom^Made MADE-1, CT of 2026-03-01" in page.read_text("utf-8")


def test_a_key_image_shows_the_lesion_with_its_outline_and_the_readers_calliper():
    scan = render()
    outline = Outline.of(Volume(scan.voxels == 1500, scan.affine), reader="reader")
    line = ((0.0, 25.0, -73.0), (40.0, 25.0, -73.0))
    finding = Finding("liver-1", "drawn", None, outline.cuboid, calliper=line, outline=outline)
    (lesion,) = lesions_in(OrganLabels((measured(finding, "liver", Study((Scan.of(scan),))),)))
    pixels = np.asarray(image_now(scan, organ_named("liver"), lesion))[:270]

    def width_mm(colour):
        return np.ptp(np.nonzero((pixels == colour).all(axis=2))[1]) * 110 / 300

    assert width_mm((255, 225, 77)) == pytest.approx(40, abs=1)
    assert width_mm((79, 209, 255)) == pytest.approx(outline.cuboid.size[0], abs=1)
    assert tuple(pixels[145, 145]) == (255, 255, 255)
    assert image_now(scan.moved((0, 0, 90)), organ_named("liver"), lesion) is None


def test_a_size_from_one_calliper_and_a_box_stays_estimated():
    scan, box = Scan.of(render()), Cuboid.centred((0, 20, -70), (30, 30, 30))
    drawn = Finding("lung-1", "drawn", correction=box, calliper=((-16, 20, -70), (16, 20, -70)))
    finding = measured(drawn, "lung", Study((scan,)))
    labels = Labels((scan.record,), {"lung": OrganLabels((finding,))})
    assert "32 x 30 mm (mean 31 mm, short axis estimated from the box)" in report_text(labels)
    (row,) = csv.DictReader(changes_csv(labels, ["lung"]).decode().splitlines())
    assert row["estimated"] == "yes"
    words = FindingSummary.of(finding, "lung")
    assert (words.long_axis, words.mean_diameter) == ("32 mm", "31 mm (estimated from the box)")


def test_half_a_millimetre_is_rounded_up_in_a_caption_as_in_the_report():
    labels = with_fields(study("a", (0, 20)), "liver-1", calliper=((0, 0, 0), (20.5, 0, 0)))
    assert "21 x " in report_text(labels)
    assert FindingSummary.of(labels.of("liver").findings[0], "liver").long_axis == "21 mm"
