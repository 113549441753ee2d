"""One line for all that the user must know, which unfolds above the sections."""

from collections.abc import Sequence
from typing import Any

from .widgets import icon, set_caption, show_text

_ICON_AND_MARGINS = 40
# Both colours are ours, since a palette's depend on the style that the user has picked.
_ALARM_STYLE = "color: white; background-color: #b3261e; border: none; font-weight: bold"


class MessageLine:
    """The form's `messageButton`, and its `messageLabel` with the whole text."""

    def __init__(self, ui: Any) -> None:
        self._button, self._label, self._area = ui.messageButton, ui.messageLabel, ui.sectionsArea
        self.text = ""
        self._news: list[str] = []
        self._cut_news = ""
        """What does not fit on the line, until the user folds it away."""
        # Or its icon would move the list below it.
        self._button.setFixedHeight(self._button.fontMetrics().height() + 8)
        self._button.clicked.connect(lambda *_: self._on_click())

    def show(self, message: str, alarms: Sequence[str] = (), notes: Sequence[str] = ()) -> None:
        """An alarm or a message unfolds by itself if it does not fit. Notes wait for a click."""
        news = [*alarms, *filter(None, [message])]
        lines = list(dict.fromkeys([*news, *notes]))
        if (text := "\n".join(lines)) == self.text:
            return
        self.text = text
        caption = f"({len(lines)}) {lines[0]}" if len(lines) > 1 else text
        set_caption(self._button, caption)
        self._button.setIcon(icon("warning" if alarms or notes else "note" if lines else ""))
        self._button.setStyleSheet(_ALARM_STYLE if alarms else "")
        self._button.setEnabled(bool(lines))
        if news != self._news:
            self._news = news
            room = self._button.width - _ICON_AND_MARGINS
            is_cut = bool(news) and (
                len(news) > 1 or self._button.fontMetrics().horizontalAdvance(caption) > room
            )
            self._cut_news = "\n".join(news) if is_cut else ""
            if is_cut:
                self._area.verticalScrollBar().setValue(0)
        if not lines:
            self._button.setChecked(False)
        self._fold()

    def _on_click(self) -> None:
        self._cut_news = ""
        self._area.verticalScrollBar().setValue(0)
        self._fold()

    def _fold(self) -> None:
        show_text(self._label, self.text if self._button.checked else self._cut_news)
