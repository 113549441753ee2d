"""The tab in which the user says what to train, and on what."""

from collections.abc import Callable, Sequence
from pathlib import Path

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.catalogue.active_models import Listed
from LiverLungCADLib.catalogue.recipe_tables import RecipeSummary
from LiverLungCADLib.catalogue.training_runs import Plan

from ..widgets import Guard, button, column, combo, label, row, set_items
from .activity import Activity
from .case_list import CaseList
from .recipes import needs_pictures, offered_recipes, recipe_titles, starts_for

_KEPT_OUT_FOLD = 0


class PlanSection:
    def __init__(
        self, workspace: Path, activity: Activity, train: Callable[[Plan], None], guard: Guard
    ) -> None:
        self.workspace, self._activity = workspace, activity
        self.pictures: Path | None = None
        self._recipes = offered_recipes()
        self._models: Sequence[Listed] = ()
        self._starts: list[Listed | None] = []
        self._picked: dict[str, Path | None] = {}
        self.recipe = combo(guard(self.read_cases), list(recipe_titles().values()))
        self.start_from = combo(guard(self._on_start_from))
        self._data = label(style="color: gray")
        self.folder = button(_("Folder..."), "", guard(self._choose_folder))
        self.cases = CaseList(self.refresh)
        self.keep_out = qt.QCheckBox(_("Keep a quarter of the patients out, to compare on"))
        self.keep_out.setChecked(True)
        self.epochs = qt.QSpinBox()
        self.epochs.setRange(0, 1000)
        self.epochs.setSpecialValueText(_("as the recipe says"))
        self.settings = qt.QLineEdit()
        self.settings.setPlaceholderText(_("optional"))
        self.settings.setToolTip(_("Changes to the recipe: optimisation.batch_size=8; seed=1"))
        self.start = button(_("Train"), "", guard(lambda: train(self._plan())))
        self.start.setStyleSheet("font-weight: bold")
        listing = column(self.cases.widget)  # It keeps its height while the cases are hidden.
        self.widget = column(
            row(label(_("Recipe")), self.recipe, stretch=(1, 4)),
            row(label(_("Start from")), self.start_from, stretch=(1, 4)),
            row(self._data, self.folder, stretch=(3, 1)),
            listing,
            self.keep_out,
            row(label(_("Epochs")), self.epochs, stretch=(1, 4)),
            row(label(_("Settings")), self.settings, stretch=(1, 4)),
            self.start,
            growing=listing,
        )

    @property
    def chosen(self) -> RecipeSummary:
        return self._recipes[int(self.recipe.currentIndex)]

    def offer(self, models: Sequence[Listed]) -> None:
        self._models = models
        self.refresh()

    def read_cases(self) -> None:
        self.cases.read(self.workspace, self.chosen.organ)
        self.refresh()

    def refresh(self) -> None:
        recipe = self.chosen
        self._starts = starts_for(recipe, self._models)
        folders = [one.folder if one else None for one in self._starts]
        picked = self._picked.get(recipe.name, folders[0])
        titles = [one.name if one else _("a new network (needs many cases)") for one in folders]
        set_items(self.start_from, titles, folders.index(picked) if picked in folders else 0)
        self.cases.widget.setVisible(not needs_pictures(recipe))
        if not needs_pictures(recipe):
            data = _("Cases of {folder}").format(folder=self.workspace)
            has_data = bool(self.cases.chosen)
        elif self.pictures:
            data, has_data = _("Pictures in {folder}").format(folder=self.pictures), True
        else:
            data = _("Choose a folder of pictures, with subfolders normal, benign and malignant.")
            has_data = False
        self._data.setText(data)
        self.start.setEnabled(has_data and self._activity.job is None)

    def _plan(self) -> Plan:
        recipe, start = self.chosen, self._starts[self.start_from.currentIndex]
        settings = [f"optimisation.epochs={self.epochs.value}"] if self.epochs.value else []
        if (recipe.organ, recipe.purpose, start) == ("lung", "detect", None):
            settings.append("sampling.painted=0.0")  # A workspace has no nodule crops to paste.
        settings += filter(None, map(str.strip, self.settings.text.split(";")))
        pictures = self.pictures if needs_pictures(recipe) else None
        return Plan(
            recipe.name,
            str((pictures or self.workspace).absolute()),
            str(start.folder) if start else None,
            () if pictures else self.cases.chosen,
            _KEPT_OUT_FOLD if self.keep_out.isChecked() else None,
            tuple(settings),
        )

    def _on_start_from(self) -> None:
        start = self._starts[self.start_from.currentIndex]
        self._picked[self.chosen.name] = start.folder if start else None

    def _choose_folder(self) -> None:
        is_pictures = needs_pictures(self.chosen)
        title = _("Choose the folder of pictures") if is_pictures else _("Choose the workspace")
        if name := qt.QFileDialog.getExistingDirectory(self.widget, title, str(self.workspace)):
            if is_pictures:
                self.pictures = Path(name)
            else:
                self.workspace = Path(name)
            self.read_cases()
