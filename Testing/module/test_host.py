"""The host must fail where PythonQt fails, or code would pass here and break for users."""

import logging

import pytest
import slicer


def form():
    return slicer.util.getModuleWidget("LiverLungCAD").panel.ui


@pytest.mark.parametrize(
    "mistake",
    [
        lambda qt: qt.QLabel().text(),
        lambda qt: form().scoreSlider.value(),
        lambda qt: form().organBox.currentIndex(),
        lambda qt: form().findingsTable.rowCount(),
        lambda qt: form().caseSection.collapsed(),
        lambda qt: setattr(form().doneButton, "mine", 1),
        lambda qt: qt.QLabel().width(),
        lambda qt: qt.QLabel(text="a"),
        lambda qt: setattr(qt.QLabel(), "mine", 1),
        lambda qt: bytes(qt.QLabel().saveGeometry()),
        lambda qt: qt.pyqtSignal,
        lambda qt: qt.QProcess,
    ],
)
def test_pyqt_habits_raise(main_window, mistake):
    import qt

    with pytest.raises((TypeError, AttributeError)):
        mistake(qt)


def test_properties_are_attributes(main_window):
    import qt

    label = qt.QLabel()
    label.text = "a"
    assert label.property("text") == label.text == "a"


@pytest.mark.parametrize(
    "fault",
    [
        lambda: logging.error("A fault"),
        lambda: slicer.mrmlScene.GetSubjectHierarchyNode().RemoveItem(0),
    ],
)
def test_an_error_in_the_log_fails_a_test(main_window, fault):
    from LiverLungCADUI.selftests.support import clean_log

    with pytest.raises(AssertionError, match="log has errors"), clean_log():
        fault()
