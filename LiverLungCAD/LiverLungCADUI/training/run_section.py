"""The section of the trainings: running them, their curves, and going on after a stop."""

import html
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from LiverLungCADLib.registry.trainings import Plan, TrainingRun, list_runs
from LiverLungCADLib.worker.protocol import Failed, NeedsDownload, Reply, Trained, TrainJob

from ..jobs.activity import Activity
from ..jobs.install import allows_download, for_training
from ..panel.widgets import Guard, on_choice, set_items
from .plan_section import offered_recipes

_SCROLL_BAR_AND_MARGINS = 30


class RunSection:
    """The list of trainings, and the curves of the chosen one."""

    def __init__(
        self, ui: Any, activity: Activity, on_trained: Callable[[str | None], object], guard: Guard
    ) -> None:
        """`on_trained` gets the name of the new model in the store, or None if it never began."""
        self._ui, self._activity, self._on_trained = ui, activity, on_trained
        self._runs: list[TrainingRun] = []
        self._chosen: Path | None = None
        self._drawn: object = None
        on_choice(ui.runBox, guard(self._on_chosen))
        ui.resumeButton.clicked.connect(guard(self._resume))
        ui.deleteButton.clicked.connect(guard(self._delete))
        activity.progressed.connect(self.draw_curves)

    @property
    def chosen(self) -> TrainingRun | None:
        newest = self._runs[0] if self._runs else None
        return next((run for run in self._runs if run.folder == self._chosen), newest)

    def train(self, plan: Plan) -> None:
        self._when_installed(plan, lambda: self._start(TrainingRun.begin(plan), is_new=True))

    def refresh(self) -> None:
        self._runs = list_runs()
        run, is_idle = self.chosen, self._activity.is_idle
        titles = [f"{r.plan.started[:16]}, {r.plan.recipe}: {self._state(r)}" for r in self._runs]
        set_items(self._ui.runBox, titles, self._runs.index(run) if run else -1)
        self._ui.resumeButton.setEnabled(is_idle and run is not None and not run.plan.models)
        self._ui.deleteButton.setEnabled(is_idle and run is not None)
        self._ui.runLabel.setText(_facts(run.plan) if run else _("Nothing has been trained yet."))
        self.draw_curves()

    def draw_curves(self) -> None:
        """The label ignores its picture's width, so that the picture cannot widen the dock."""
        picture, label = self.chosen.curves if self.chosen else None, self._ui.curvesLabel
        width = self._ui.sectionsArea.width - _SCROLL_BAR_AND_MARGINS
        if picture is None:
            self._drawn = None
            label.setText(_("Curves appear after the first epoch.") if self.chosen else " ")
            label.setToolTip("")
        elif self._drawn != (drawn := (picture, picture.stat().st_mtime_ns, width)):
            self._drawn, whole = drawn, qt.QPixmap(str(picture))
            label.setPixmap(whole.scaledToWidth(width, qt.Qt.SmoothTransformation))
            label.setToolTip(f'<img src="{html.escape(picture.as_posix())}">')

    def _when_installed(self, plan: Plan, start: Callable[[], None]) -> None:
        networks = [recipe.network for recipe in offered_recipes() if recipe.name == plan.recipe]
        self._activity.installer.ensure(for_training(networks), start)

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
        if isinstance(reply, Trained):
            self._on_trained(reply.models[0])
            done = _("Trained {model} on the {device}. Compare it before you activate it.")
            return str(done.format(model=", ".join(reply.models), device=reply.device))
        if isinstance(reply, NeedsDownload) and allows_download(reply.source):
            self._start(run, is_new=is_new, may_download=True)
            return ""
        if is_new and run.curves is None:
            shutil.rmtree(run.folder)  # There is nothing to resume.
            self._on_trained(None)
        declined = _(
            "Nothing was downloaded. If you have these weights in a folder, write "
            "optimisation.pretrained=FOLDER under Settings."
        )
        return reply.cause if isinstance(reply, Failed) else str(declined)

    def _on_chosen(self) -> None:
        self._chosen = self._runs[self._ui.runBox.currentIndex].folder
        self.refresh()

    def _resume(self) -> None:
        if run := self.chosen:
            self._when_installed(run.plan, partial(self._start, run, is_new=False))

    def _delete(self) -> None:
        question = _("Delete this training? It cannot be resumed then. A model that it made stays.")
        if (run := self.chosen) and slicer.util.confirmOkCancelDisplay(question):
            shutil.rmtree(run.folder)
            self._activity.tell("")


def _facts(plan: Plan) -> str:
    data = _("Cases: {count}").format(count=len(plan.cases)) if plan.cases else plan.data
    start = Path(plan.start_from).name if plan.start_from else _("a new network")
    held_out = _("none held out") if plan.fold is None else _("about a quarter held out")
    text = _("{data}, {held_out}. Started from {start}.")
    return str(text.format(data=data, held_out=held_out, start=start))
