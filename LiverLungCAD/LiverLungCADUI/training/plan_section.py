"""The section in which the user says what to train, and on what."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.registry.activation import ListedModel
from LiverLungCADLib.registry.recipes import RecipeSummary, list_recipes
from LiverLungCADLib.registry.trainings import Plan

from ..jobs.activity import Activity
from ..panel.widgets import Guard, icon, on_choice, set_items
from .case_list import CaseList

_HELD_OUT_FOLD = 0


def recipe_titles() -> dict[str, str]:
    """The rest are for a terminal: they need outlines, simulated lesions or days on a GPU."""
    return {
        "liver-detector": _("Liver: find lesions (detector)"),
        "liver-types": _("Liver: lesion types (3D ResNet)"),
        "firenet-paper": _("Liver: lesion types (FireNet with NPSO)"),
        "liver-second-opinion": _("Liver: lesion or healthy (FireNet)"),
        "lung-nodule-detector": _("Lung: find nodules (detector)"),
        "lung-mass-detector": _("Lung: find masses (detector)"),
        "lung-malignancy": _("Lung: malignancy of nodules (3D ResNet)"),
        "lung-vgg16": _("Lung: whole slices (transfer, VGG16)"),
        "lung-vgg19": _("Lung: whole slices (transfer, VGG19)"),
        "lung-xception": _("Lung: whole slices (transfer, Xception)"),
    }


def offered_recipes() -> list[RecipeSummary]:
    built_in = {recipe.name: recipe for recipe in list_recipes()}
    return [built_in[name] for name in recipe_titles()]


def starts_for(recipe: RecipeSummary, models: Sequence[ListedModel]) -> list[ListedModel | None]:
    """The likeliest first. None is a new network, which is preferred to an inactive model."""
    # Fine-tuning keeps the start's network, so another kind would belie the recipe's title.
    fitting = [
        model
        for model in models
        if recipe.can_start_from(model.card) and model.card.architecture.kind == recipe.network
    ]
    fitting.sort(key=lambda model: not model.card.name.startswith(recipe.name))
    active = [model for model in fitting if model.is_active]
    return [*active, None, *(model for model in fitting if not model.is_active)]


class PlanSection:
    """The form for a training. Its Train button gives `train` the plan."""

    def __init__(
        self,
        ui: Any,
        workspace: Path,
        activity: Activity,
        train: Callable[[Plan], None],
        guard: Guard,
    ) -> None:
        self._ui, self.workspace, self._activity = ui, workspace, activity
        self.pictures: Path | None = None
        self._recipes = offered_recipes()
        self._models: Sequence[ListedModel] = ()
        self._starts: list[ListedModel | None] = []
        self._picked: dict[str, Path | None] = {}
        self.cases = CaseList(ui, self.refresh)
        on_choice(ui.recipeBox, guard(self.read_cases), list(recipe_titles().values()))
        on_choice(ui.startBox, guard(self._on_start_from))
        ui.folderButton.clicked.connect(guard(self._choose_folder))
        ui.trainButton.setIcon(icon("start"))
        ui.trainButton.clicked.connect(guard(lambda: train(self._plan())))

    @property
    def chosen(self) -> RecipeSummary:
        return self._recipes[int(self._ui.recipeBox.currentIndex)]

    def offer(self, models: Sequence[ListedModel]) -> None:
        self._models = models
        self.refresh()

    def read_cases(self) -> None:
        self.cases.read(self.workspace, self.chosen.organ)
        self.refresh()

    def refresh(self) -> None:
        recipe = self.chosen
        self._starts = starts_for(recipe, self._models)
        folders = [start.folder if start else None for start in self._starts]
        picked = self._picked.get(recipe.name, folders[0])
        titles = [
            folder.name if folder else _("a new network (needs many cases)") for folder in folders
        ]
        set_items(self._ui.startBox, titles, folders.index(picked) if picked in folders else 0)
        self._ui.casesPart.setVisible(not recipe.whole_slices)
        data = self.pictures if recipe.whole_slices else self.workspace
        self._ui.dataField.setText(str(data or ""))
        has_data = self.pictures if recipe.whole_slices else self.cases.chosen
        self._ui.trainButton.setEnabled(bool(has_data) and self._activity.is_idle)

    def _plan(self) -> Plan:
        recipe, start = self.chosen, self._starts[self._ui.startBox.currentIndex]
        epochs = self._ui.epochsBox.value
        settings = [f"optimisation.epochs={epochs}"] if epochs else []
        pastes = organ_named(recipe.organ).synthetic_lesions == "pasted"
        if pastes and recipe.purpose == "detect" and start is None:
            settings.append("sampling.painted=0.0")  # A workspace has no nodule crops to paste.
        settings += filter(None, map(str.strip, self._ui.settingsField.text.split(";")))
        pictures = self.pictures if recipe.whole_slices else None
        return Plan(
            recipe.name,
            str((pictures or self.workspace).absolute()),
            str(start.folder) if start else None,
            () if pictures else self.cases.chosen,
            _HELD_OUT_FOLD if self._ui.holdOutCheck.checked else None,
            tuple(settings),
        )

    def _on_start_from(self) -> None:
        start = self._starts[self._ui.startBox.currentIndex]
        self._picked[self.chosen.name] = start.folder if start else None

    def _choose_folder(self) -> None:
        is_pictures = self.chosen.whole_slices
        title = _("Choose the folder of pictures") if is_pictures else _("Choose the workspace")
        if name := qt.QFileDialog.getExistingDirectory(
            self._ui.folderButton, title, str(self.workspace)
        ):
            if is_pictures:
                self.pictures = Path(name)
            else:
                self.workspace = Path(name)
            self.read_cases()
