"""The tab of the trainings: running them, their curves, and going on after a stop."""

import html
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.registry.training_runs import Plan, TrainingRun, list_runs
from LiverLungCADLib.worker.protocol import Reply, TrainJob

from ..logic.activity import Activity
from ..logic.install import allows_download, ensure_training
from ..panel.widgets import Guard, button, column, combo, label, row, set_items
from .plan_section import offered_recipes

_PICTURE_WIDTHS = (300, 900)


class RunSection:
    """The list of trainings, and the curves of the chosen one."""

    def __init__(
        self, activity: Activity, on_trained: Callable[[str | None], object], guard: Guard
    ) -> None:
        """`on_trained` gets the name of the new model in the store, or None if it never began."""
        self._activity, self._on_trained = activity, on_trained
        self._runs: list[TrainingRun] = []
        self._chosen: Path | None = None
        self._drawn: object = None
        self.list = combo(guard(self._on_chosen))
        self._facts, self.curves = label(style="color: gray"), label()
        self.curves.setAlignment(qt.Qt.AlignTop)
        tip = _("Go on from the last finished epoch")
        self.resume = button(_("Resume"), tip, guard(self._resume))
        tip = _("Remove this training and its curves. A model that it made stays")
        self.delete = button(_("Delete"), tip, guard(self._delete))
        buttons = row(self.resume, self.delete, stretch=(3, 1))
        self.widget = column(self.list, self._facts, buttons, self.curves, growing=self.curves)
        activity.progressed.connect(self.draw_curves)

    @property
    def chosen(self) -> TrainingRun | None:
        newest = self._runs[0] if self._runs else None
        return next((run for run in self._runs if run.folder == self._chosen), newest)

    def train(self, plan: Plan) -> None:
        _install_for(plan)
        self._start(TrainingRun.begin(plan), is_new=True)

    def refresh(self) -> None:
        self._runs = list_runs()
        run, is_idle = self.chosen, self._activity.job is None
        titles = [f"{r.plan.started[:16]}, {r.plan.recipe}: {self._state(r)}" for r in self._runs]
        set_items(self.list, titles, self._runs.index(run) if run else -1)
        self.resume.setEnabled(is_idle and run is not None and not run.plan.models)
        self.delete.setEnabled(is_idle and run is not None)
        self._facts.setText(_facts(run.plan) if run else _("Nothing has been trained yet."))
        self.draw_curves()

    def draw_curves(self) -> None:
        picture = self.chosen.curves if self.chosen else None
        width = min(max(self.widget.width - 16, _PICTURE_WIDTHS[0]), _PICTURE_WIDTHS[1])
        if picture is None:
            self._drawn = None
            self.curves.setText(_("Curves appear after the first epoch.") if self.chosen else " ")
            self.curves.setToolTip("")
        elif self._drawn != (drawn := (picture, picture.stat().st_mtime_ns, width)):
            self._drawn, whole = drawn, qt.QPixmap(str(picture))
            self.curves.setPixmap(whole.scaledToWidth(width, qt.Qt.SmoothTransformation))
            self.curves.setToolTip(f'<img src="{html.escape(picture.as_posix())}">')

    def _state(self, run: TrainingRun) -> str:
        job = self._activity.job
        if isinstance(job, TrainJob) and Path(job.run) == run.folder:
            return str(_("running"))
        return str(_("finished") if run.plan.models else _("stopped"))

    def _start(self, run: TrainingRun, *, is_new: bool, may_download: bool = False) -> None:
        self._chosen = run.folder
        job = TrainJob(str(run.folder), self._activity.device, may_download)
        self._activity.start(job, partial(self._on_end, run, is_new))

    def _on_end(self, run: TrainingRun, is_new: bool, reply: Reply) -> str:
        if reply.models:
            self._on_trained(reply.models[0])
            done = _("Trained {model} on the {device}. Compare it before you activate it.")
            return str(done.format(model=", ".join(reply.models), device=reply.device))
        if reply.download and allows_download(reply.download):
            self._start(run, is_new=is_new, may_download=True)
            return ""
        if is_new and run.curves is None:
            shutil.rmtree(run.folder)  # There is nothing to resume.
            self._on_trained(None)
        declined = _(
            "Nothing was downloaded. If you have these weights in a folder, write "
            "optimisation.pretrained=FOLDER under Settings."
        )
        return reply.error or str(declined)

    def _on_chosen(self) -> None:
        self._chosen = self._runs[self.list.currentIndex].folder
        self.refresh()

    def _resume(self) -> None:
        if run := self.chosen:
            _install_for(run.plan)
            self._start(run, is_new=False)

    def _delete(self) -> None:
        question = _("Delete this training? It cannot be resumed then. A model that it made stays.")
        if (run := self.chosen) and slicer.util.confirmOkCancelDisplay(question):
            shutil.rmtree(run.folder)
            self._activity.tell("")


def _install_for(plan: Plan) -> None:
    networks = [recipe.network for recipe in offered_recipes() if recipe.name == plan.recipe]
    if not ensure_training(networks):
        raise InputError(_("Training cannot start without its packages."))


def _facts(plan: Plan) -> str:
    data = _("Cases: {count}").format(count=len(plan.cases)) if plan.cases else plan.data
    start = Path(plan.start_from).name if plan.start_from else _("a new network")
    held_out = _("none held out") if plan.fold is None else _("about a quarter held out")
    text = _("{data}, {held_out}. Started from {start}.")
    return str(text.format(data=data, held_out=held_out, start=start))
