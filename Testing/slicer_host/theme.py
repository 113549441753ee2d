"""Slicer's palettes: Qt's own until the user picks a style, and Base/QTGUI/qSlicerStyle.cxx's."""

from PyQt5 import QtGui, QtWidgets

_COLOURS = {
    "Window": ("#ffffff", "#323232"),
    "Base": ("#ffffff", "#1e1e1e"),
    "Button": ("#fcfcfc", "#323232"),
    "BrightText": ("#ff0000", "#ff4444"),
    "Highlight": ("#308cc6", "#3ca4ff"),
    **dict.fromkeys(("WindowText", "Text", "ButtonText"), ("#000000", "#ffffff")),
    "PlaceholderText": ("#808080", "#c0c0c0"),
}
_DISABLED = ("#bebebe", "#6d6d6d")


THEMES = ("default", "light", "dark")


def set_theme(theme):
    if theme == "default":
        QtWidgets.QApplication.setPalette(QtWidgets.QApplication.style().standardPalette())
        return
    dark = theme == "dark"
    palette = QtGui.QPalette(QtGui.QColor(_COLOURS["Button"][dark]))
    for role, colours in _COLOURS.items():
        palette.setColor(getattr(palette, role), QtGui.QColor(colours[dark]))
    palette.setColor(palette.HighlightedText, QtGui.QColor("white"))
    for role in (palette.WindowText, palette.Text, palette.ButtonText):
        palette.setColor(palette.Disabled, role, QtGui.QColor(_DISABLED[dark]))
    QtWidgets.QApplication.setPalette(palette)
