"""Slicer's `qt` module: PyQt5, held to the rules of PythonQt."""

import functools
import sys
import types
from contextlib import contextmanager

from PyQt5 import QtCore, QtGui, QtWidgets, sip, uic

SUPPLIED = """
    Qt QAbstractItemView QApplication QBrush QColor QCursor QEvent QFile QFileDialog QFontDatabase
    QHeaderView QIcon QInputDialog QItemSelectionModel QKeySequence QLabel QMenu QMessageBox
    QObject QPainter QPixmap QPoint QSettings QShortcut QTableWidgetItem
    QTableWidgetSelectionRange QTimer
""".split()

_plain_get = QtCore.QObject.__getattribute__
_plain_set = QtCore.QObject.__setattr__


@functools.cache
def _properties(kind):
    meta = kind.staticMetaObject
    return {meta.property(n).name(): meta.property(n) for n in range(meta.propertyCount())}


def _get(self, name):
    """A Qt property is an attribute, and hides the method of the same name."""
    name = "objectName" if name == "name" else name
    if name in _properties(type(self)):
        return QtCore.QObject.property(self, name)
    return _plain_get(self, name)


def _set(self, name, value):
    if name in _properties(type(self)):
        if not QtCore.QObject.setProperty(self, name, value):
            raise AttributeError(f"Property {name} does not take {value!r}")
    elif type(self).__module__.startswith(("PyQt5", "qt")):
        raise AttributeError(f"{name} does not exist on {type(self).__name__}, and cannot be added")
    else:
        _plain_set(self, name, value)


def _without_keywords(kind):
    def construct(self, *arguments, **keywords):
        if keywords:
            raise TypeError(f"{kind.__name__} takes no keyword arguments in PythonQt")
        kind.__init__(self, *arguments)
        if isinstance(self, QtWidgets.QShortcut | QtWidgets.QMenu):
            sip.transferto(self, arguments[0])

    return type(kind.__name__, (kind,), {"__init__": construct, "__module__": "qt"})


def _first_result(function):
    return staticmethod(lambda *arguments: function(*arguments)[0])


def _no_bytes(self):
    raise TypeError("PythonQt's QByteArray cannot be converted with bytes()")


def _item_data(kind):
    plain = kind.data
    return lambda *arguments: tuple(v) if isinstance(v := plain(*arguments), list) else v


@contextmanager
def _as_pyqt():
    QtCore.QObject.__getattribute__, QtCore.QObject.__setattr__ = _plain_get, _plain_set
    try:
        yield
    finally:
        QtCore.QObject.__getattribute__, QtCore.QObject.__setattr__ = _get, _set


class QUiLoader:
    def load(self, file):
        with _as_pyqt():  # PyQt's loader is written in Python, to PyQt's rules.
            return uic.loadUi(file.fileName())


def install():
    QtCore.QObject.__bool__ = lambda self: True  # PyQt's empty combo box is false.
    QtCore.QObject.__getattribute__, QtCore.QObject.__setattr__ = _get, _set
    QtCore.QByteArray.__bytes__ = _no_bytes
    module = types.ModuleType("qt")
    for name in SUPPLIED:
        kind = next(
            getattr(part, name) for part in (QtCore, QtGui, QtWidgets) if hasattr(part, name)
        )
        setattr(module, name, kind if name == "Qt" else _without_keywords(kind))
    for name in ("getOpenFileName", "getOpenFileNames", "getSaveFileName"):
        setattr(module.QFileDialog, name, _first_result(getattr(QtWidgets.QFileDialog, name)))
    module.QInputDialog.getItem = _first_result(QtWidgets.QInputDialog.getItem)
    module.QInputDialog.getText = _first_result(QtWidgets.QInputDialog.getText)
    module.QUiLoader = QUiLoader
    module.QTableWidgetItem.data = _item_data(QtWidgets.QTableWidgetItem)
    module.Signal = QtCore.pyqtSignal
    sys.modules["qt"] = module
