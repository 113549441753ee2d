"""The button that turns a segmentation of the scene into proposals."""

from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError

from ..logic.module_logic import LiverLungCADLogic
from ..logic.scene_proposals import propose_from_segmentation
from ..scene.segmentations import others_segmentations
from .commands import Command


def segmentation_command(parent: Any, logic: LiverLungCADLogic) -> Command:
    """It asks which segmentation is meant only if there are several."""

    def run() -> None:
        nodes = {f"{n}. {node.GetName()}": node for n, node in enumerate(others_segmentations(), 1)}
        if not nodes:
            raise InputError(_("The scene has no segmentation. Load one, or make one first."))
        chosen = next(iter(nodes))
        if len(nodes) > 1:
            question = (_("Proposals"), _("From the segmentation:"), list(nodes))
            chosen = qt.QInputDialog.getItem(parent, *question, len(nodes) - 1, False)
        if chosen:
            propose_from_segmentation(logic.cases, logic.review, nodes[chosen])

    text = _("Review the lesions that a segmentation of the scene shows. Your corrections are kept")
    return Command(text, run, enabled=lambda: logic.cases.current)
