"""Small helpers for plain Qt widgets."""

import subprocess
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain

from ..logic.activity import Activity
from ..logic.model_choice import ModelChoice

Action = Callable[[], object]
Guard = Callable[[Action], Callable[..., None]]
"""Wraps what a widget triggers, so that an error becomes a message in the panel."""


@dataclass(frozen=True)
class Command:
    """What a key does, and its button if it has a text."""

    keys: tuple[str, ...]
    text: str
    tip: str
    action: Action

    @property
    def caption(self) -> str:
        return f"{self.text} ({self.keys[0]})" if self.keys else self.text


def guarded(tell: Callable[[str], object], *actions: Action) -> Callable[..., None]:
    """A slot that runs the actions in turn, and gives `tell` an error that the user can mend."""

    def slot(*_arguments: object) -> None:
        try:
            for action in actions:
                action()
        except (InputError, OSError, MemoryError, subprocess.CalledProcessError) as error:
            tell(explain(error))

    return slot


def button(text: str, tip: str, slot: Callable[..., None], *, checkable: bool = False) -> Any:
    result = qt.QPushButton(text)
    result.setToolTip(tip)
    result.setCheckable(checkable)
    result.setFocusPolicy(qt.Qt.TabFocus)
    result.setMinimumWidth(40)
    result.clicked.connect(slot)
    return result


def label(text: str = "", style: str = "") -> Any:
    """Plain text: a note or a file name is never taken for markup."""
    result = qt.QLabel()
    result.setTextFormat(qt.Qt.PlainText)
    result.setWordWrap(True)
    result.setStyleSheet(style)
    result.setText(text)
    result.setMinimumWidth(1)  # Or a long path would widen the panel.
    return result


def show_text(widget: Any, text: str) -> None:
    """Set a label's text, and hide the label if that is empty."""
    widget.setText(text)
    widget.setVisible(bool(text))


def combo(slot: Callable[..., None], items: Sequence[str] = ()) -> Any:
    """`slot` is called for the user's choices only."""
    result = qt.QComboBox()
    result.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
    result.setMinimumContentsLength(4)
    result.setFocusPolicy(qt.Qt.TabFocus)
    result.addItems(list(items))
    result.activated.connect(slot)
    return result


def device_combo(choice: ModelChoice | Activity, guard: Guard) -> Any:
    """It sets `choice.device` to a name as `--device` takes it."""
    titles = {"auto": _("GPU or CPU"), "cpu": _("CPU only")}

    def choose() -> None:
        choice.device = list(titles)[result.currentIndex]

    result = combo(guard(choose), list(titles.values()))
    return result


def set_items(box: Any, items: Sequence[str], current: int) -> None:
    """Fill a combo box and select an item. An unchanged list stays, so that it stays open."""
    if [box.itemText(place) for place in range(box.count)] != list(items):
        box.clear()
        box.addItems(list(items))
    box.setCurrentIndex(current)


def table(headers: Sequence[str], widths: Sequence[int]) -> Any:
    """Read-only, and selected by rows."""
    result = qt.QTableWidget()
    result.setColumnCount(len(headers))
    result.setHorizontalHeaderLabels(list(headers))
    result.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
    result.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
    result.setWordWrap(False)
    result.verticalHeader().setVisible(False)
    result.verticalHeader().setDefaultSectionSize(22)
    result.horizontalHeader().setStretchLastSection(True)
    result.horizontalHeader().setHighlightSections(False)
    for place, width in enumerate(widths):
        result.setColumnWidth(place, width)
    return result


def set_cells(table: Any, place: int, texts: Iterable[str]) -> None:
    """Fill the row at `place`."""
    for number, text in enumerate(texts):
        table.setItem(place, number, qt.QTableWidgetItem(text))


def row(*widgets: Any, stretch: Sequence[int] = ()) -> Any:
    """Widgets side by side, with widths in the ratio of `stretch`, or else equal."""
    return _laid_out(qt.QHBoxLayout, widgets, stretch or [1] * len(widgets))


def column(*widgets: Any, growing: Any = None) -> Any:
    """`growing` gets all spare height."""
    return _laid_out(qt.QVBoxLayout, widgets, [int(widget is growing) for widget in widgets])


def _laid_out(kind: Any, widgets: Sequence[Any], stretch: Sequence[int]) -> Any:
    holder = qt.QWidget()
    layout = kind(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget, share in zip(widgets, stretch, strict=True):
        layout.addWidget(widget, share)
    return holder
