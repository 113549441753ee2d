"""The panel in a dock of 400 x 700 pixels."""

from dataclasses import replace

import pytest
from PyQt5 import QtCore, QtGui

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.workspace.location import Location, write_location
from LiverLungCADLib.workspace.store import write_labels
from made_ct import render
from made_labels import results_for
from slicer_host.hands import press, settle
from slicer_host.probes import assert_fits
from slicer_host.theme import THEMES, set_theme
from slicer_host.window import DOCK_SIZE

SECTIONS = ("details", "look", "followUp", "case", "worklist", "detection", "export")
NOTES = tuple(f"Note {n} is long enough to need more than one line. " * 2 for n in range(4))


@pytest.fixture(params=THEMES)
def theme(request):
    set_theme(request.param)
    yield
    set_theme("default")


def open_a_crowded_case(logic):
    """Three phases with long names and the same notes, in a worklist of 30 cases."""
    from LiverLungCADUI.scene.volume import add_scan

    for number in range(30):
        write_labels(
            results_for(render(body=number)), folder := logic.cases.workspace / str(number)
        )
        write_location(Location((), name="a long name " * 9, study_date="2026-01-31"), folder)
    logic.worklist.reload()
    phases = [replace(render(body=body), notes=NOTES) for body in (40, 70, 90)]
    logic.open(*(add_scan(phase, "a long name " * 9) for phase in phases))
    logic.cases.current.work.merge(results_for(phases[0]))
    logic.review.select_first_unreviewed()


def places(window, names=("findingsTable", "acceptButton", "rejectButton", "doneButton")):
    settle(0.1)
    widgets = [getattr(window.panel.ui, name) for name in names]
    assert all(widget.visibleRegion().boundingRect() == widget.rect for widget in widgets)
    return [(widget.mapTo(window, QtCore.QPoint()), widget.size) for widget in widgets]


@pytest.mark.usefixtures("theme")
def test_everything_fits_and_the_list_and_the_verdicts_never_move(window, panel, logic):
    first = places(window)
    assert_fits(window)
    open_a_crowded_case(logic)
    for section in SECTIONS:
        getattr(panel.ui, f"{section}Section").collapsed = False
        assert places(window) == first
    logic.detection.progress = ("A stage with a long name " * 9, 0.5)
    logic.cases.tell("/a/long/path" * 30)
    assert places(window) == first
    assert_fits(window)
    assert len(panel.ui.sizeLabel.text.splitlines()) >= 4 and panel.ui.casesTable.rowCount == 31
    table = panel.ui.findingsTable
    assert table.viewport().height >= 6 * table.rowHeight(0)


def test_the_verdicts_stay_whole_and_in_place_as_data_probe_takes_room(window, panel, scan):
    """It lies below the dock, and grows as the mouse crosses the views."""
    names = ("acceptButton", "rejectButton", "doneButton")
    before = places(window, names)
    try:
        for height in (DOCK_SIZE.height() - 54, 320):  # The second is left on a small laptop.
            window.dock.setFixedHeight(height)
            assert [place.y() for place, _size in places(window, names)] == [
                place.y() for place, _size in before
            ]
    finally:
        window.dock.setFixedSize(DOCK_SIZE)


def test_data_probe_is_folded_in_a_low_window_until_the_reader_wants_it(window):
    def visit_another_module():
        window.dock.selectModule("Data")
        assert not window.data_probe.collapsed
        window.dock.selectModule("LiverLungCAD")

    visit_another_module()
    assert window.data_probe.collapsed
    window.data_probe.collapsed = False
    visit_another_module()
    assert not window.data_probe.collapsed


@pytest.mark.usefixtures("theme")
def test_an_alarm_stands_out_in_every_style(panel):
    panel.messages.show("", ["NOT SAVED"])
    settle()
    image = panel.ui.messageButton.grab().toImage()
    greys = [QtGui.qGray(image.pixel(x, y)) for x in range(30, 90) for y in range(3, 17)]
    assert max(greys) - min(greys) > 150


def test_repeated_warnings_are_one_line_that_unfolds(window, panel, logic):
    open_a_crowded_case(logic)
    line, whole = panel.ui.messageButton, panel.ui.messageLabel
    assert line.text.startswith("(4) Note 0") and not whole.visible
    line.click()
    assert whole.visible and whole.text.splitlines() == list(NOTES)
    line.click()
    logic.cases.tell("A & B " * 30)
    assert whole.visible and line.text.startswith("(5) A && B") and "Note" not in whole.text
    press(window, "N")
    assert line.text.startswith("(4) Note 0") and not whole.visible


def test_the_longest_texts_of_the_list_are_whole(panel, logic, scan):
    logic.review.draw(Cuboid.centred((5, 27, -73), (150, 120, 50)))
    logic.review.set_calliper(((-70, 27, -73), (80, 27, -73)))
    logic.review.set_type("hemangioma")
    settle()
    table = panel.ui.findingsTable
    assert "150 mm" in table.item(0, 3).text()
    for column in range(table.columnCount):
        assert table.sizeHintForColumn(column) <= table.columnWidth(column)


def test_each_button_with_a_key_names_it(panel):
    for name, key in {"accept": "A", "undo": "Z", "nextCase": "Shift+N", "done": "K"}.items():
        button = getattr(panel.ui, f"{name}Button")
        assert f"({key}" in button.toolTip and not button.icon.pixmap(16).isNull()
