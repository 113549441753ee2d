"""CTK's and Slicer's own widgets, with those of their properties and signals that we use."""

import sys
import types

import slicer
from PyQt5 import QtCore, QtGui, QtWidgets

Qt, Policy = QtCore.Qt, QtWidgets.QSizePolicy
_TALLEST = QtWidgets.QWIDGETSIZE_MAX


class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    """CTK's Libs/Widgets/ctkCollapsibleButton.cpp, with the same sizes."""

    contentsCollapsed = QtCore.pyqtSignal(bool)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._collapsed, self._collapsedHeight = False, 14
        self.setSizePolicy(Policy.Minimum, Policy.Preferred)
        self.setContentsMargins(0, self._button().height(), 0, 0)
        self.clicked.connect(lambda: self.setCollapsed(not self._collapsed))

    def setCollapsed(self, collapsed):
        if collapsed != self._collapsed:
            self._collapsed = collapsed
            self._fit()
            self.contentsCollapsed.emit(collapsed)

    def setCollapsedHeight(self, height):
        self._collapsedHeight = height

    collapsed = QtCore.pyqtProperty(bool, lambda self: self._collapsed, setCollapsed)

    def _fit(self):
        # CTK hides the children. Here they are pushed out, which spares tracking their state.
        header = self._button().height()
        self.setContentsMargins(0, header + 99 * self._collapsed, 0, 0)
        height = header + self._collapsedHeight
        self.setMinimumHeight(height * self._collapsed)
        self.setMaximumHeight(height if self._collapsed else _TALLEST)

    def _button(self):
        option = QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        text = self.fontMetrics().size(0, QtCore.QObject.property(self, "text") or "XXXX")
        style = self.style()
        return style.sizeFromContents(style.CT_PushButton, option, text + QtCore.QSize(20, 0), self)

    def hitButton(self, point):
        return point.y() < self._button().height()

    def paintEvent(self, _event):
        painter, option = QtWidgets.QStylePainter(self), QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        option.rect.setHeight(self._button().height())
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, option)
        text = f"{'▸' if self._collapsed else '▾'}  {self.text}"
        painter.drawText(option.rect.adjusted(8, 0, 0, 0), Qt.AlignVCenter, text)


class ctkPushButton(QtWidgets.QPushButton):
    """CTK's Libs/Widgets/ctkPushButton.cpp."""

    def setElideMode(self, mode):
        self._elideMode = mode

    def setButtonTextAlignment(self, alignment):
        self._alignment = alignment

    def paintEvent(self, _event):
        painter, option = QtWidgets.QStylePainter(self), QtWidgets.QStyleOptionButton()
        self.initStyleOption(option)
        painter.drawControl(QtWidgets.QStyle.CE_PushButtonBevel, option)
        area = option.rect.adjusted(4, 0, -4, 0)
        option.icon.paint(painter, QtCore.QRect(4, area.center().y() - 7, 16, 16))
        area.setLeft(6 if option.icon.isNull() else 24)
        text = self.fontMetrics().elidedText(self.text, self._elideMode, area.width())
        flags, role = int(self._alignment) | Qt.TextShowMnemonic, QtGui.QPalette.ButtonText
        painter.drawItemText(area, flags, option.palette, self.enabled, text, role)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Slicer's Libs/MRML/Widgets/qMRMLNodeComboBox.cxx. `box` is for the tests' hands."""

    def __init__(self, parent=None):
        super().__init__(parent)
        self.box, self._slots, self._ids = QtWidgets.QComboBox(), [], []
        QtWidgets.QHBoxLayout(self).setContentsMargins(0, 0, 0, 0)
        self.layout().addWidget(self.box)
        self.box.activated.connect(self._activate)

    def setNodeTypes(self, types):
        self._types = types

    def setNoneDisplay(self, text):
        self._none = text

    def setNoneEnabled(self, enabled):
        assert enabled, "The host has only this setting."

    def setShowChildNodeTypes(self, enabled):
        assert not enabled, "The host has only this setting."

    setAddEnabled = setRemoveEnabled = setShowChildNodeTypes

    def setMRMLScene(self, scene):
        self._soon = QtCore.QTimer(self)
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._fill)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, lambda *_: self._soon.start(0))
        self._fill()

    def connect(self, signature, slot):
        assert signature == "nodeActivated(vtkMRMLNode*)"
        self._slots.append(slot)

    def currentNode(self):
        return slicer.mrmlScene.GetNodeByID(self._ids[self.box.currentIndex])

    def setCurrentNodeID(self, node_id):
        if node_id not in self._ids:
            self._fill()
        before = self.box.currentIndex
        self.box.setCurrentIndex(self._ids.index(node_id) if node_id in self._ids else 0)
        if node_id and self.box.currentIndex != before:  # Slicer presses Enter in the list.
            self._activate()

    def _activate(self):
        for slot in () if self.signalsBlocked() else self._slots:
            slot(self.currentNode())

    def _fill(self):
        chosen = self._ids[self.box.currentIndex] if self._ids else ""
        nodes = [
            node
            for kind in self._types
            for node in slicer.util.getNodesByClass(kind)
            if node.GetClassName() == kind and not node.GetHideFromEditors()
        ]
        self._ids = ["", *(node.GetID() for node in nodes)]
        self.box.clear()
        self.box.addItems([self._none, *(node.GetName() for node in nodes)])
        self.box.setCurrentIndex(self._ids.index(chosen) if chosen in self._ids else 0)


def install():
    """A form names a widget's header, which PyQt takes for a module."""
    for kind in (ctkCollapsibleButton, ctkPushButton, qMRMLNodeComboBox):
        sys.modules[kind.__name__] = types.SimpleNamespace(**{kind.__name__: kind})
    sys.modules["ctk"].ctkWidgetsUtils = types.SimpleNamespace(grabWidget=QtWidgets.QWidget.grab)
