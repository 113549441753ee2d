"""The section in which the user says what to train, and on what."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.labels import FINISHED
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.registry.activation import ListedModel
from LiverLungCADLib.registry.recipes import RecipeSummary, list_recipes
from LiverLungCADLib.registry.trainings import Plan
from LiverLungCADLib.workspace.cases import WorklistEntry

from ..jobs.activity import Activity
from ..logic.worklist import read_named_worklist
from ..panel.widgets import Guard, icon, on_choice, set_cells, set_columns, set_items, silenced
from ..words import review_names, short_name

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


class CaseList:
    """The table in which the user ticks the cases to train on."""

    def __init__(self, ui: Any, on_tick: Callable[[], object]) -> None:
        self._on_tick = on_tick
        self._entries: list[WorklistEntry] = []
        self._unfinished = 0
        self._unticked: set[Path] = set()
        self.table, self.count = ui.casesTable, ui.countLabel
        set_columns(self.table, (None, "8888-88-88", review_names()["confirmed normal"], "88"))
        self.table.itemChanged.connect(self._on_item)
        ui.allButton.clicked.connect(partial(self._tick_all, True))
        ui.noneButton.clicked.connect(partial(self._tick_all, False))

    @property
    def chosen(self) -> tuple[str, ...]:
        """The names of their folders."""
        return tuple(
            entry.folder.name for entry in self._entries if entry.folder not in self._unticked
        )

    def read(self, workspace: Path, organ: OrganName) -> None:
        entries = read_named_worklist(workspace, organ)
        self._entries = [entry for entry in entries if entry.status in FINISHED]
        self._unfinished = len(entries) - len(self._entries)
        self._fill()

    def _fill(self) -> None:
        names = review_names()
        with silenced(self.table):
            self.table.setRowCount(len(self._entries))
            for place, entry in enumerate(self._entries):
                name, status = short_name(entry.name), names[entry.status]
                set_cells(self.table, place, (name, entry.date, status, str(entry.findings)))
                tick = qt.Qt.Unchecked if entry.folder in self._unticked else qt.Qt.Checked
                self.table.item(place, 0).setCheckState(tick)
        self.table.setColumnHidden(1, not any(entry.date for entry in self._entries))
        self._show_count()

    def _show_count(self) -> None:
        text = _("{chosen} of {finished} finished cases chosen. Not finished: {others}.")
        if not self._entries:
            text = _('Mark cases "done" or "confirmed normal" in LiverLungCAD first.')
        self.count.setText(
            text.format(
                chosen=len(self.chosen), finished=len(self._entries), others=self._unfinished
            )
        )

    def _on_item(self, item: qt.QTableWidgetItem) -> None:
        folder = self._entries[item.row()].folder
        if item.checkState() == qt.Qt.Checked:
            self._unticked.discard(folder)
        else:
            self._unticked.add(folder)
        self._show_count()
        self._on_tick()

    def _tick_all(self, ticked: bool, *_arguments: object) -> None:
        self._unticked = set() if ticked else {entry.folder for entry in self._entries}
        self._fill()
        self._on_tick()
