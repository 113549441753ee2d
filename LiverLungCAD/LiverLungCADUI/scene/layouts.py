"""The layouts for phases and for a prior. Slicer imports this as it starts, so keep it light."""

from collections.abc import Sequence
from typing import Any

import qt
import slicer

MOST_PHASES = 6
PLANES = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
_PHASE_VIEWS = [f"LiverLungCADPhase{place}" for place in range(MOST_PHASES)]
# Saved scenes hold these numbers, so they never change.
_AXIAL_VIEWS = {
    7410 + 10 * count + red: [*_PHASE_VIEWS[:red], "Red", *_PHASE_VIEWS[red + 1 : count]]
    for count in range(2, MOST_PHASES + 1)
    for red in range(count)
}
_PRIOR_LAYOUT = 7400
PRIOR_VIEWS = {"LiverLungCADPrior": "Red", "LiverLungCADPriorCoronal": "Green"}
"""Each view of the prior, and the view of this study that lies beside it."""


def layout_node() -> Any:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def slice_node(name: str) -> Any:
    """None until a layout has shown the view of this name."""
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def composite_node(name: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def slice_widget(name: str) -> Any:
    """None until a layout has shown the view of this name, and without a main window."""
    manager = slicer.app.layoutManager()
    return manager and manager.sliceWidget(name)


def register_layouts() -> None:
    """A saved scene holds only a layout's number, so Slicer must know ours before it loads one."""
    if layout := layout_node():  # There is none without a main window.
        rows = {number: [names, ["Yellow", "Green"]] for number, names in _AXIAL_VIEWS.items()}
        rows[_PRIOR_LAYOUT] = [list(pair) for pair in PRIOR_VIEWS.items()]
        with slicer.util.NodeModify(layout):
            for number, its in rows.items():
                if not layout.IsLayoutDescription(number):
                    layout.AddLayoutDescription(number, _description(its))


def _arrange(number: int) -> None:
    """Change the layout, and have its views ready for use."""
    with slicer.util.NodeModify(layout := layout_node()):
        layout.RemoveAllMaximizedViewNodes()
        layout.SetViewArrangement(number)
    # Or the bars above a row of phases would make the window wider than the screen.
    for name in ("Red", *_PHASE_VIEWS):
        if widget := slice_widget(name):
            widget.setMinimumWidth(int(number in _AXIAL_VIEWS))
    # A view gets its size later, and a new one has queued a move to 0 mm.
    qt.QApplication.sendPostedEvents()


class PhaseLayout:
    """One axial view for each phase, linked, above the sagittal and coronal views."""

    def __init__(self) -> None:
        register_layouts()  # A module that is added to a running Slicer has missed its start.
        self._before = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    @property
    def is_shown(self) -> bool:
        return bool((layout := layout_node()) and layout.GetViewArrangement() in _AXIAL_VIEWS)

    def show(self, phases: Sequence[Any], reference: Any) -> None:
        """`phases` are the volume nodes, from left to right. The reference keeps the red view."""
        if not self.is_shown:
            self._before = layout_node().GetViewArrangement()
        shape = (len(phases), phases.index(reference))
        number = next(n for n, its in _AXIAL_VIEWS.items() if (len(its), its.index("Red")) == shape)
        self.release_views()
        _arrange(number)
        for name, volume in zip(_AXIAL_VIEWS[number], phases, strict=True):
            composite = composite_node(name)
            composite.SetBackgroundVolumeID(volume.GetID())
            composite.SetLinkedControl(True)
            composite.SetHotLinkedControl(True)
        level_phase_views()

    def hide(self) -> None:
        if self.is_shown:
            _arrange(self._before)
        self.release_views()

    def release_views(self) -> None:
        """Undo what `show` did to the views, also after the user has chosen another layout."""
        ours = filter(None, map(composite_node, _PHASE_VIEWS))
        if not (linked := [composite for composite in ours if composite.GetHotLinkedControl()]):
            return
        for composite in linked:
            composite.SetLinkedControl(False)
            composite.SetHotLinkedControl(False)
            composite.SetBackgroundVolumeID(None)
        # The yellow view still has the user's own setting.
        red, yellow = composite_node("Red"), composite_node("Yellow")
        red.SetLinkedControl(yellow.GetLinkedControl())
        red.SetHotLinkedControl(yellow.GetHotLinkedControl())


def level_phase_views() -> None:
    """Give the view of each phase the red view's slice, middle and zoom."""
    red = slice_node("Red")
    for view in filter(None, map(slice_node, _PHASE_VIEWS)):
        # By the height, which is what Slicer keeps when it resizes a view.
        (width, height, _slices), field = view.GetDimensions(), red.GetFieldOfView()
        with slicer.util.NodeModify(view):
            view.SetFieldOfView(field[1] * width / height, field[1], view.GetFieldOfView()[2])
            view.SetXYZOrigin(*red.GetXYZOrigin())
            view.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
            view.UpdateMatrices()


class PriorLayout:
    """The prior on the left and this study on the right, axial above coronal."""

    def __init__(self) -> None:
        self._before = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    @property
    def is_shown(self) -> bool:
        return bool((layout := layout_node()) and layout.GetViewArrangement() == _PRIOR_LAYOUT)

    @property
    def pairs(self) -> list[tuple[Any, Any]]:
        """The slice nodes of this study, each with the prior's."""
        return [(slice_node(ours), slice_node(theirs)) for theirs, ours in PRIOR_VIEWS.items()]

    @property
    def view_ids(self) -> tuple[str, ...]:
        """Those of the prior's slice nodes."""
        return tuple(theirs.GetID() for _ours, theirs in self.pairs)

    def show(self) -> None:
        if not self.is_shown:
            self._before = layout_node().GetViewArrangement()
            _arrange(_PRIOR_LAYOUT)

    def fill(self, volume: Any) -> None:
        for name in PRIOR_VIEWS:
            composite_node(name).SetDoPropagateVolumeSelection(False)
            composite_node(name).SetBackgroundVolumeID(volume.GetID())

    def hide(self) -> None:
        if self.is_shown:
            _arrange(self._before)

    def release_views(self) -> None:
        for composite in filter(None, map(composite_node, PRIOR_VIEWS)):
            composite.SetBackgroundVolumeID(None)


def _description(rows: Sequence[Sequence[str]]) -> str:
    def view(name: str) -> str:
        properties = {"orientation": PLANES.get(PRIOR_VIEWS.get(name, name), "Axial")}
        properties["viewlabel"] = name[0] if name in PLANES else " "  # It has room for one letter.
        if name in PRIOR_VIEWS:  # In a group of their own, Slicer does not move them with ours.
            properties["viewgroup"] = str(_PRIOR_LAYOUT)
        inner = "".join(
            f'<property name="{key}" action="default">{value}</property>'
            for key, value in properties.items()
        )
        return f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">{inner}</view></item>'

    items = (
        f'<item><layout type="horizontal">{"".join(map(view, row))}</layout></item>' for row in rows
    )
    return f'<layout type="vertical">{"".join(items)}</layout>'
