"""The section of the models: compare, activate, roll back, import and export."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.registry.activation import ListedModel, is_simulated, roll_back
from LiverLungCADLib.registry.archive import export_model, import_model
from LiverLungCADLib.registry.card import CARD_FILE
from LiverLungCADLib.registry.comparison import Comparison
from LiverLungCADLib.registry.recipes import purpose_of
from LiverLungCADLib.registry.store import label_of
from LiverLungCADLib.worker.protocol import ActivateJob, Compared, CompareJob, Failed, Reply

from ..jobs.activity import Activity
from ..jobs.install import for_models, for_training
from ..panel.commands import Command, Commands
from ..panel.widgets import Guard, on_choice, select_rows, set_cells, set_columns, set_items
from ..words import organ_name
from .plan_section import PlanSection


class ComparisonView:
    """The verdict and the table of a comparison of old and new models."""

    def __init__(self, ui: Any) -> None:
        self.widget, self.table = ui.comparisonPart, ui.comparisonTable
        self.verdict, self.details = ui.verdictLabel, ui.comparisonLabel
        set_columns(self.table, (None, "0.88", "0.88", "+0.88 (-0.88 to +0.88)"))

    def show(self, result: Comparison | None) -> None:
        self.widget.setVisible(result is not None)
        if result is None:
            return
        self.verdict.setText(result.in_words)
        self.table.setRowCount(len(result.changes))
        self.table.setFixedHeight(self.table.rowHeight(0) * (len(result.changes) + 1) + 10)
        for place, change in enumerate(result.changes):
            set_cells(self.table, place, change.cells)
        text = _(
            "Patients: {patients}, with {lesions} lesion(s). Left out, because a model was "
            "trained on them: {left_out}.\nOld: {old}\nNew: {new}"
        ).format(
            patients=result.patients,
            lesions=result.lesions,
            left_out=result.patients_left_out,
            old=", ".join(result.old),
            new=", ".join(result.new),
        )
        self.details.setText("\n".join([text, *result.notes]))


class ModelSection:
    """The table of shipped and stored models, and the buttons that act on the selected one."""

    def __init__(self, ui: Any, activity: Activity, plan: PlanSection, guard: Guard) -> None:
        self._activity, self._plan = activity, plan
        self._models: Sequence[ListedModel] = ()
        self._rivals: list[Path | None] = []
        self._comparisons: dict[Path, Comparison] = {}
        self.selected_name = ""
        self.table, self.rival, self._facts = ui.modelsTable, ui.rivalBox, ui.modelLabel
        self.comparison = ComparisonView(ui)
        set_columns(self.table, (None, "Liver: name segments", _("simulated")))
        self.table.cellClicked.connect(lambda place, *_: self._on_row(place))
        on_choice(self.rival, lambda *_: None)
        self.commands = Commands(ui, guard)
        self.commands.add(
            compare=Command(
                _("On the patients that neither side was trained on"),
                self._compare,
                enabled=lambda: activity.is_idle and self._rivals,
            ),
            activate=Command(
                _("Make it the default"),
                self._activate,
                enabled=lambda: activity.is_idle and self.selected and not self.selected.is_active,
            ),
            rollBack=Command(_("Undo the latest activation"), self._roll_back),
            importFile=Command(_("Import a model's zip file or card.json..."), self._import),
            export=Command(_("Export as a zip file..."), self._export, (), lambda: self.selected),
        )
        self.commands.add_menu(ui.moreButton, ("importFile", "export"))

    @property
    def selected(self) -> ListedModel | None:
        return next(
            (model for model in self._models if model.folder.name == self.selected_name), None
        )

    def offer(self, models: Sequence[ListedModel]) -> None:
        self._models = models
        self.table.setRowCount(len(models))
        for place, model in enumerate(models):
            purpose = f"{organ_name(model.card.organ)}: {purpose_of(model.card)}"
            other = _("simulated") if is_simulated(model.card) else ""
            texts = (model.folder.name, purpose, _("active") if model.is_active else other)
            set_cells(self.table, place, texts)
        self._show_selected()

    def _show_selected(self) -> None:
        model = self.selected
        select_rows(self.table, [self._models.index(model)] if model else [])
        rivals = _rivals(model, self._models) if model else []
        place = self.rival.currentIndex if rivals == self._rivals else 0
        self._rivals = rivals
        set_items(self.rival, [r.name if r else _("the active models") for r in rivals], place)
        self._facts.setText(_facts(model) if model else _("Click a model."))
        self.comparison.show(self._comparisons.get(model.folder) if model else None)
        self.commands.refresh()

    def _on_row(self, place: int) -> None:
        self.selected_name = self._models[place].folder.name
        self._show_selected()

    def _compare(self) -> None:
        if (model := self.selected) is None:
            return
        data, rival = str(self._plan.workspace), self._rivals[self.rival.currentIndex]
        if model.card.task == "classify_slices":
            title, before = _("Choose the pictures to compare on"), str(self._plan.pictures or "")
            data = qt.QFileDialog.getExistingDirectory(self.table, title, before)
        if not data:
            return
        involved = (listed for listed in self._models if listed.folder in (model.folder, rival))
        need = for_training([listed.card.architecture.kind for listed in involved])
        old = (str(rival),) if rival else ()
        job = CompareJob(str(model.folder), old, data, self._activity.device)
        on_end = partial(self._on_compared, model.folder)
        self._activity.installer.ensure(need, partial(self._activity.start, job, on_end))

    def _on_compared(self, folder: Path, reply: Reply) -> str:
        if isinstance(reply, Compared):
            self._comparisons[folder], self.selected_name = reply.comparison, folder.name
        return reply.cause if isinstance(reply, Failed) else ""

    def _activate(self) -> None:
        if (model := self.selected) is None:
            return
        result = self._comparisons.get(model.folder)
        verdict = result.in_words if result else _("This model has not been compared.")
        question = _("{verdict}\n\nMake it the default? You can roll it back.")
        if slicer.util.confirmOkCancelDisplay(question.format(verdict=verdict)):
            self.make_default(model)

    def make_default(self, model: ListedModel) -> None:
        """The worker tries the model first."""
        done = _("{model} is now the default.").format(model=model.folder.name)

        def on_end(reply: Reply) -> str:
            return reply.cause if isinstance(reply, Failed) else done

        start = partial(self._activity.start, ActivateJob(str(model.folder)), on_end)
        self._activity.installer.ensure(for_models({model.folder: model.card}), start)

    def _roll_back(self) -> None:
        self._activity.tell(_("Rolled back {model}.").format(model=roll_back().model))

    def _import(self) -> None:
        kinds = _("Models") + f" (*.zip {CARD_FILE})"
        if name := qt.QFileDialog.getOpenFileName(self.table, _("Import a model"), "", kinds):
            path = Path(name)
            self.selected_name = import_model(path.parent if path.name == CARD_FILE else path).name
            text = _("Imported {model}. It is not the default until you activate it.")
            self._activity.tell(text.format(model=self.selected_name))

    def _export(self) -> None:
        if (model := self.selected) is None:
            return
        title, suggestion = _("Export the model"), f"{model.folder.name}.zip"
        if name := qt.QFileDialog.getSaveFileName(self.table, title, suggestion, "Zip (*.zip)"):
            has_suffix = name.lower().endswith(".zip")
            # The dialog has asked about a file of the name that was typed, and about no other.
            path = Path(name if has_suffix else f"{name}.zip")
            export_model(model.folder, path, overwrite=has_suffix)
            self._activity.tell(_("Wrote {file}").format(file=path))


def _rivals(model: ListedModel, models: Sequence[ListedModel]) -> list[Path | None]:
    """The others that do its job. None stands for the active models."""
    job = (model.card.organ, purpose_of(model.card))
    others = [m for m in models if m is not model and (m.card.organ, purpose_of(m.card)) == job]
    has_active = not model.is_active and any(other.is_active for other in others)
    return [*([None] if has_active else []), *(other.folder for other in others)]


def _facts(model: ListedModel) -> str:
    origin = _("Part of LiverLungCAD")
    if not model.is_shipped:
        added = datetime.fromtimestamp((model.folder / CARD_FILE).stat().st_mtime)
        origin = _("Added {when}").format(when=f"{added:%Y-%m-%d %H:%M}")
    text = _("{label}. {origin}. Patients in its last training: {count}. Licence: {licence}")
    card, name = model.card, label_of(model.folder, model.card)
    count = card.training.patients
    return str(text.format(label=name, origin=origin, count=count, licence=card.licence))
