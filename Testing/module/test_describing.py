"""A finding's place, its form and its category."""

import sys
from dataclasses import replace

import pytest

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.imaging.measure import ellipsoid_in
from LiverLungCADLib.synthetic.phantom import DEMO_LESIONS
from made_labels import CUBOIDS
from slicer_host.hands import choose, click, press, settle, type_text
from slicer_host.probes import assert_fits, saved_findings


def test_the_reader_sets_segments_and_a_lobe(window, panel, logic, scan, monkeypatch):
    box, dialog = panel.ui.placeBox, sys.modules["qt"].QInputDialog
    choose(box, 7)
    assert saved_findings(logic)["liver-1"].segments == (7,)
    for typed, message in ((" 8 + 5", ""), ("9", "from 1 to 8"), ("IVa", "not a whole number")):
        monkeypatch.setattr(dialog, "getText", lambda *_, typed=typed: typed)
        choose(box, box.count - 1)
        assert box.currentText == "segment 8+5" and message in panel.messages.text
    choose(box, 0)
    assert saved_findings(logic)["liver-1"].segments == ()
    logic.review.set_organ("lung")
    logic.review.draw(CUBOIDS[0])
    press(window, "F6")
    assert "right middle lobe" in logic.exporter.report().lower()
    press(window, "Z")
    assert box.currentText == "lobe not set"


def test_half_a_millimetre_rounds_up_as_in_the_report(logic, scan):
    from LiverLungCADUI.words import describe_finding, size_cell

    logic.review.set_calliper(((-70, 27, -73), (-9.5, 27, -73)))
    assert size_cell(logic.review.current) == "61 mm"
    assert describe_finding(logic.review.current, "liver").startswith("61 x ")


def test_a_category_comes_only_from_the_confirmed_form(window, panel, logic):
    logic.opener.open_demo(["portal", "arterial"])
    work = logic.cases.current.work
    aligned = tuple(replace(volume, awaits_alignment=False) for volume in work.labels.volumes)
    work.labels = replace(work.labels, volumes=aligned)
    logic.review.draw(Outline.of(ellipsoid_in(DEMO_LESIONS[2].cuboid), reader="test"))
    ui, rows = panel.ui, panel.look.rows
    press(window, "Shift+L")
    choose(ui.guidelineBox, 1)
    assert [row.answerBox.currentText for row in rows[1:3]] == ["non-rim", "yes"]
    assert "not confirmed" in ui.categoryLabel.text and "HU" in ui.evidenceLabel.text
    press(window, "Shift+L")
    assert "no capsule recorded" in ui.categoryLabel.text
    choose(rows[4].answerBox, 1)
    assert ui.categoryLabel.text.startswith("LI-RADS v2018: LR-5 (")
    assert ui.lookSection.text == "Look: LR-5" and "LR-5" in logic.exporter.report()
    assert saved_findings(logic)["liver-1"].form.answers["capsule"] == "no"
    assert_fits(window)
    ui.withdrawButton.click()
    assert saved_findings(logic)["liver-1"].form is None


def test_a_length_is_taken_as_it_is_typed_or_refused(window, panel, logic, scan):
    logic.review.set_organ("lung")
    logic.review.draw(CUBOIDS[0])
    panel.ui.lookSection.collapsed = False
    settle()
    field = panel.look.rows[1].lengthField
    for typed in ("6,5 mm", "nan", "-3", "six"):
        field.setFocus()
        field.selectAll()
        type_text(typed + "\r")
        assert logic.review.current.form.numbers == {"solid_mm": 6.5} and field.text == "6.5"
        assert bool(panel.messages.text) == (typed != "6,5 mm")
    with pytest.raises(InputError, match='"Kind" cannot be fluffy'):
        logic.look.confirm(kind="fluffy")


def test_the_reader_writes_in_the_report_and_is_told_when_that_is_outdated(
    window, panel, logic, scan
):
    ui = panel.ui
    press(window, "A")
    assert ui.findingsTable.item(0, 0).text() == "#1"
    press(window, "Shift+C")
    assert "(lesion 1)" in ui.impressionField.plainText
    for field, text in ((ui.generalField, "Ascites."), (ui.impressionField, "<b>A cyst.")):
        field.setFocus()
        field.selectAll()
        type_text(text + "\r")
    assert (
        "General findings: Ascites." in ui.reportLabel.text and "<b>A cyst." in ui.reportLabel.text
    )
    press(window, "A")
    assert "outdated" in ui.reportSection.text and "have changed" in logic.exporter.report()
    assert_fits(window)
    ui.keepWordsButton.click()
    assert "have changed" not in logic.exporter.report()
    for _ in range(3):
        press(window, "Z")
    assert "(lesion 1)" in ui.impressionField.plainText and ui.generalField.plainText == "Ascites."


def test_two_clicks_measure_the_viable_part(window, logic, scan):
    view = window.views["Red"]
    press(window, "Shift+I")
    for step in (-8, 8):
        click(view, (view.width // 2 + step, view.height // 2))
    settle()
    viable_mm = 16 * view.node.GetFieldOfView()[0] / view.width
    assert saved_findings(logic)["liver-1"].viable_mm == pytest.approx(viable_mm, abs=0.2)
    assert logic.overlay.callipers.viable.ends is not None
