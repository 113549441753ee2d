"""The training module's panel: three tabs, under the progress of the one job that runs."""

from functools import partial
from pathlib import Path
from typing import Self

import qt
from slicer.i18n import tr as _

from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.registry.activation import list_models
from LiverLungCADLib.registry.training_runs import Plan
from LiverLungCADLib.worker.protocol import TrainJob

from ..logic.activity import Activity
from ..logic.worker_client import WorkerClient
from ..panel.panel import saved_workspace
from ..panel.widgets import button, column, device_combo, guarded, label, row, show_text
from .model_section import ModelSection
from .plan_section import PlanSection
from .run_section import RunSection


class TrainingPanel:
    """The training module, whose tabs are `plan`, `runs` and `models`."""

    def __init__(self, workspace: Path, worker: WorkerClient) -> None:
        self.activity = activity = Activity(worker)
        self.guard = partial(guarded, activity.tell)
        self._readers_workspace = saved_workspace()
        self.plan = PlanSection(workspace, activity, self._train, self.guard)
        self.runs = RunSection(activity, self._after_training, self.guard)
        self.models = ModelSection(activity, self.plan, self.guard)
        self.tabs = qt.QTabWidget()
        titles = (_("1. Train"), _("2. Progress"), _("3. Models"))
        pages = (self.plan.widget, self.runs.widget, self.models.widget)
        for page, title in zip(pages, titles, strict=True):
            page.layout().setContentsMargins(4, 6, 4, 4)
            self.tabs.addTab(page, title)
        self.tabs.currentChanged.connect(self.guard(self.runs.draw_curves))
        self.bar = qt.QProgressBar()
        self.stop = button(_("Stop"), "", self.guard(self._stop))
        self._running = row(self.bar, self.stop, stretch=(3, 1))
        self.message = label(style="background: #fff3cd; color: #4d3c00; padding: 4px")
        self.device = device_combo(activity, self.guard)
        self.widget = column(
            self._running,
            self.message,
            self.tabs,
            row(label(_("Work on")), self.device, stretch=(1, 4)),
            growing=self.tabs,
        )
        activity.progressed.connect(self._show_progress)
        activity.changed.connect(self._refresh)
        self._refresh()
        if (run := self.runs.chosen) and not run.plan.models:
            self.tabs.setCurrentWidget(self.runs.widget)

    @classmethod
    def with_defaults(cls) -> Self:
        # A worker of its own: jobs run in turn, and detection must not wait for a training.
        return cls(saved_workspace(), WorkerClient())

    def enter(self) -> None:
        """Meanwhile cases may have been finished, or another workspace chosen."""
        if self._readers_workspace != saved_workspace():
            self._readers_workspace = self.plan.workspace = saved_workspace()
        self.guard(self.plan.read_cases)()
        self._refresh()

    def close(self) -> None:
        self.activity.end()

    def _refresh(self) -> None:
        messages = [self.activity.message]
        try:
            models = list_models()
        except InputError as error:  # An active model is damaged. "Roll back" must still work.
            models, messages = [], [*messages, explain(error)]
        self.plan.offer(models)
        self.models.offer(models)
        self.runs.refresh()
        show_text(self.message, "\n".join(filter(None, messages)))
        self._show_progress()

    def _show_progress(self) -> None:
        self._running.setVisible(self.activity.job is not None)
        self.bar.setFormat(f"{self.activity.stage}: %p%")
        self.bar.setValue(round(100 * self.activity.done))

    def _train(self, plan: Plan) -> None:
        self.runs.train(plan)
        self.tabs.setCurrentWidget(self.runs.widget)

    def _after_training(self, model: str | None) -> None:
        if model:
            self.models.selected_name = model
        self.tabs.setCurrentWidget(self.models.widget if model else self.plan.widget)

    def _stop(self) -> None:
        was_training = isinstance(self.activity.job, TrainJob)
        self.activity.end()
        resumable = _("Stopped. Resume goes on from the last finished epoch, also on another day.")
        self.activity.tell(resumable if was_training else _("Stopped."))
