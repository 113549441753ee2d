"""Small helpers for Qt widgets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain

from ..resources import RESOURCES

GREY = (135, 135, 135)
"""It can be read on the light theme and on the dark."""

Action = Callable[[], object]
Guard = Callable[[Action], Callable[..., None]]
"""Wraps what a widget triggers, so that an error becomes a message in the panel."""


def guarded(tell: Callable[[str], object], *actions: Action) -> Callable[..., None]:
    """A slot that runs the actions in turn, and gives `tell` an error that the user can mend."""

    def slot(*_arguments: object) -> None:
        try:
            for action in actions:
                action()
        except (InputError, OSError, MemoryError) as error:
            tell(explain(error))

    return slot


@contextmanager
def silenced(*widgets: Any) -> Iterator[None]:
    """Keep a change that the code makes from reaching the slots that are meant for the user's."""
    before = [widget.blockSignals(True) for widget in widgets]
    try:
        yield
    finally:
        for widget, was_blocked in zip(widgets, before, strict=True):
            widget.blockSignals(was_blocked)


def load_form(name: str) -> tuple[Any, Any]:
    """The widget of a file in Resources/UI, and an object with each of its parts by name."""
    widget = slicer.util.loadUI(str(RESOURCES / "UI" / f"{name}.ui"))
    return widget, slicer.util.childWidgetVariables(widget)


@cache
def icon(name: str) -> Any:
    """From Resources/Icons, or an empty one if there is none of this name."""
    path = RESOURCES / "Icons" / f"{name}.svg"
    return qt.QIcon(str(path)) if path.exists() else qt.QIcon()


def show_text(label: Any, text: str) -> None:
    """Set a label's text, and hide the label if that is empty."""
    label.setText(text)
    label.setVisible(bool(text))


def set_caption(button: Any, text: str) -> None:
    """On one line, and with an ampersand as itself."""
    button.setText(" ".join(text.split()).replace("&", "&&"))


def show_progress(bar: Any, stage: str, done: float | None) -> None:
    bar.setFormat(stage if done is None else f"{stage}: %p%")
    bar.setValue(round(100 * (done or 0)))


class _WheelFilter(qt.QObject):
    """Scrolling the panel must not change the choice that happens to pass under the mouse."""

    def eventFilter(self, _watched: Any, event: Any) -> bool:
        if is_wheel := event.type() == qt.QEvent.Wheel:
            event.ignore()
        return bool(is_wheel)


_wheel_filter = cache(_WheelFilter)


def on_choice(box: Any, slot: Callable[..., None], items: Sequence[str] = ()) -> None:
    """Fill a combo box, and call `slot` for the user's choices only."""
    box.addItems(list(items))
    box.installEventFilter(_wheel_filter())
    box.activated.connect(slot)


def set_items(box: Any, items: Sequence[str], current: int) -> None:
    """Fill a combo box and select an item. An unchanged list stays, so that it stays open."""
    if [box.itemText(place) for place in range(box.count)] != list(items):
        box.clear()
        box.addItems(list(items))
    box.setCurrentIndex(current)


def set_columns(table: Any, longest: Sequence[str | None]) -> None:
    """Fit each column to its longest text, in the user's font. None takes the rest."""
    metrics, header = table.fontMetrics(), table.horizontalHeader()
    table.verticalHeader().setMinimumSectionSize(metrics.height())
    table.verticalHeader().setDefaultSectionSize(metrics.height() + 6)
    for column, text in enumerate(longest):
        if text is None:
            header.setSectionResizeMode(column, qt.QHeaderView.Stretch)
        else:
            texts = (text, table.horizontalHeaderItem(column).text())
            table.setColumnWidth(column, max(map(metrics.horizontalAdvance, texts)) + 12)


def set_cells(table: Any, place: int, texts: Iterable[str]) -> None:
    """Fill the row at `place`."""
    for number, text in enumerate(texts):
        table.setItem(place, number, qt.QTableWidgetItem(text))


def select_rows(table: Any, places: Sequence[int]) -> None:
    """Not by `selectRow`, whose effect depends on the modifier keys that are held."""
    table.clearSelection()
    if places and places[0] != table.currentRow():
        table.setCurrentCell(places[0], 0, qt.QItemSelectionModel.NoUpdate)
    for place in places:
        cells = qt.QTableWidgetSelectionRange(place, 0, place, table.columnCount - 1)
        table.setRangeSelected(cells, True)


def ask_numbers(parent: Any, title: str, question: str) -> list[int]:
    """Whole numbers, parted by spaces, commas or plus signs. Empty if the user gives up."""
    text = qt.QInputDialog.getText(parent, title, question)
    words = text.replace("+", " ").replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise InputError(_("{text} is not a whole number, nor several.").format(text=text))
    return [int(word) for word in words]


def is_sure(parent: Any, title: str, question: str) -> bool:
    """For a question that comes unasked: a key that was meant for the panel answers no."""
    if slicer.app.testingEnabled():
        return False
    box = qt.QMessageBox
    return bool(box.question(parent, title, question, box.Ok | box.Cancel, box.Cancel) == box.Ok)


def is_in_view(section: Any, part: Any) -> bool:
    """Whether a section is open, and most of this part of it is on the screen."""
    seen = part.visibleRegion().boundingRect().height()
    return bool(not section.collapsed and seen > 0.7 * part.height)


def unfold(area: Any, section: Any) -> None:
    """Open a collapsible section, and scroll to it once it has been laid out."""
    section.collapsed = False

    def scroll() -> None:
        area.verticalScrollBar().setValue(section.y)

    # The wait starts only when the step that unfolded it has ended, however slow that is.
    qt.QTimer.singleShot(0, lambda: qt.QTimer.singleShot(20, scroll))
