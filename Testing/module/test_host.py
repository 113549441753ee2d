"""The host must fail where PythonQt fails, or code would pass here and break for users."""

import pytest


@pytest.mark.parametrize(
    "mistake",
    [
        lambda qt: qt.QLabel().text(),
        lambda qt: qt.QSlider().value(),
        lambda qt: qt.QComboBox().currentIndex(),
        lambda qt: qt.QTableWidget().rowCount(),
        lambda qt: qt.QWidget().width(),
        lambda qt: qt.QLabel(text="a"),
        lambda qt: setattr(qt.QLabel(), "mine", 1),
        lambda qt: bytes(qt.QWidget().saveGeometry()),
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
