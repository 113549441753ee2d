"""Slicer's error log, with what VTK and Python's logging say."""

import enum
import logging

import vtk

ENTRY_ADDED = (
    "entryAdded(QDateTime,QString,ctkErrorLogLevel::LogLevel,QString,ctkErrorLogContext,QString)"
)


class ctkErrorLogLevel(enum.IntEnum):
    Warning = 0x20
    Error = 0x40


class ctkErrorLogModel(logging.Handler):
    """CTK's Libs/Core/ctkErrorLogAbstractModel.cpp, from warnings up."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self._slots, self._window = [], vtk.vtkOutputWindow.GetInstance()
        logging.getLogger().addHandler(self)

        @vtk.calldata_type(vtk.VTK_STRING)
        def on_vtk(_window, event, text):
            self._add(ctkErrorLogLevel[event.removesuffix("Event")], "VTK", text)

        for event in ("ErrorEvent", "WarningEvent"):
            self._window.AddObserver(event, on_vtk)

    def connect(self, signature, slot):
        assert signature == ENTRY_ADDED
        self._slots.append(slot)

    def disconnect(self, _signature, slot):
        self._slots.remove(slot)

    def emit(self, record):
        level = "Error" if record.levelno >= logging.ERROR else "Warning"
        self._add(ctkErrorLogLevel[level], "Python", record.getMessage())

    def _add(self, level, origin, text):
        for slot in self._slots:
            slot(None, "", level, origin, None, text)
