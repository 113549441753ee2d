"""A small picture of one lesion's size over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from LiverLungCADLib.organs.reading import whole_mm

from .widgets import GREY

_BLUE = (61, 143, 214)
_SIDE, _DOT = 30, 3


def plot_sizes(label: Any, sizes: Sequence[tuple[int | None, float | None]]) -> None:
    """Each study's days before this one and the diameter in mm, the oldest first.

    The axis of sizes starts at zero. If a date is unknown, the studies are evenly spaced.
    """
    width, height, line = label.width, label.height, label.fontMetrics().height()
    days = [before for before, _mm in sizes if before is not None]
    times = np.negative(days) if len(days) == len(sizes) else np.arange(len(sizes))
    across = np.interp(times, (times[0], times[-1]), (_SIDE, width - _SIDE)).astype(int).tolist()
    floor, largest = height - line - 2, max((mm or 0 for _before, mm in sizes), default=0) or 1
    scale = label.devicePixelRatioF()
    picture = qt.QPixmap(round(scale * width), round(scale * height))
    picture.setDevicePixelRatio(scale)
    picture.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter()
    painter.begin(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.setFont(label.font)
    painter.setBrush(qt.QBrush(qt.QColor(*_BLUE)))

    def write(x: int, y: int, text: str) -> None:
        painter.drawText(x - label.fontMetrics().horizontalAdvance(text) // 2, y, text)

    painter.setPen(qt.QColor(*GREY))
    painter.drawLine(_SIDE, floor, width - _SIDE, floor)
    for x, (before, _mm) in zip(across, sizes, strict=True):
        when = _("{days} d").format(days=-before) if before else _("earlier")
        write(x, height - 3, _("now") if before == 0 else when)
    painter.setPen(qt.QColor(*_BLUE))
    last = None
    for x, (_before, mm) in zip(across, sizes, strict=True):
        point = None if mm is None else (x, round(floor - mm / largest * (floor - line - _DOT)))
        if point and mm is not None:
            painter.drawEllipse(x - _DOT, point[1] - _DOT, 2 * _DOT, 2 * _DOT)
            write(x, point[1] - 2 * _DOT, _("{size} mm").format(size=whole_mm(mm)))
        if point and last:
            painter.drawLine(*last, *point)
        last = point
    painter.end()
    label.setPixmap(picture)
