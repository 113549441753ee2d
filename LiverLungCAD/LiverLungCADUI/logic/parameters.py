"""The organ, models and threshold, in the module's parameter node, so that a scene keeps them."""

from collections.abc import Callable
from typing import Any

import slicer
import vtk

from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.organs import organ_named, organ_names

from ..scene.observers import Observers, Signal

_ORGANS = organ_names()


class Parameters:
    """The node's "Organ", "Threshold" and "Model.ORGAN".

    `changed` signals any new value. For another organ, `organ_changed` comes before it.
    """

    def __init__(self, get_node: Callable[[], Any]) -> None:
        self._get_node = get_node
        self.organ_changed, self.changed = Signal(), Signal()
        self._values: dict[str, str] = {}
        self._scene, self._node = Observers(), Observers()
        scene = slicer.mrmlScene
        self._scene.add(scene, scene.EndImportEvent, self._read)
        # Closing a scene empties the node, but the reader goes on with the same organ.
        self._scene.add(scene, scene.EndCloseEvent, lambda: self._write({"Threshold": ""}))
        self._read()

    @property
    def organ(self) -> OrganName:
        organ = self._values.get("Organ", "")
        return organ if organ in _ORGANS else _ORGANS[0]

    @organ.setter
    def organ(self, organ: OrganName) -> None:
        if (name := organ_named(organ).name) != self.organ:
            self._write({"Organ": name, "Threshold": ""})

    @property
    def threshold(self) -> float | None:
        """The lowest score that is listed in the open case. None leaves it to the model."""
        try:
            score = float(self._values.get("Threshold", ""))
        except ValueError:
            return None
        return score if 0 <= score <= 1 else None

    @threshold.setter
    def threshold(self, score: float | None) -> None:
        self._write({"Threshold": "" if score is None else str(score)})

    def model(self, organ: OrganName) -> str:
        """A model's folder, or a shipped model's name. Empty for the default models."""
        return self._values.get(f"Model.{organ}", "")

    def set_model(self, organ: OrganName, model: str) -> None:
        self._write({f"Model.{organ}": model})

    def close(self) -> None:
        self._scene.clear()
        self._node.clear()

    def _write(self, changes: dict[str, str]) -> None:
        values = self._values | changes  # First: getting an emptied node makes us read it.
        with slicer.util.NodeModify(node := self._get_node()):
            for name, value in values.items():
                node.SetParameter(name, value)
        self._read()

    def _read(self) -> None:
        node = self._get_node()
        self._node.clear()
        self._node.add(node, vtk.vtkCommand.ModifiedEvent, self._on_modified)
        names = ("Organ", "Threshold", *(f"Model.{organ}" for organ in _ORGANS))
        values = {name: value for name in names if (value := node.GetParameter(name))}
        if values != self._values:
            organ, self._values = self.organ, values
            if self.organ != organ:
                self.organ_changed.emit()
            self.changed.emit()

    def _on_modified(self) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self._read()
