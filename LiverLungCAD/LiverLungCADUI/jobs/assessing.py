"""Having the worker outline and classify findings, in the background and one job at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from slicer.i18n import tr as _

from LiverLungCADLib.core.comparison import EarlierLesion
from LiverLungCADLib.core.cuboid import Cuboid, Point
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.outline import PLAIN_BOX_MM, Prompt
from LiverLungCADLib.core.pointing import finding_at, finding_repeated_by
from LiverLungCADLib.followup.history import due_for_remeasuring
from LiverLungCADLib.worker.protocol import (
    Assessed,
    AssessJob,
    Failed,
    Job,
    OutlineJob,
    PredictionJob,
    Progressed,
    RemeasureJob,
    Reply,
)

from ..logic.cases import Cases
from ..logic.follow_up import FollowUpSession
from ..logic.model_choice import ModelChoice
from ..logic.review import ReviewSession
from ..scene.case import SceneCase
from ..scene.observers import timer
from ..scene.volume import SceneVolume
from .install import for_detection
from .worker_client import WorkerClient

ClickKind = Literal["lesion", "add", "remove"]
"""A click adds a lesion, or it adds a part to the selected one, or removes one."""


@dataclass(frozen=True)
class _Click:
    kind: ClickKind
    point: Point
    volume: SceneVolume
    organ: OrganName
    finding_id: str


Question = tuple[OrganName, Cuboid, float | None]
"""What a prediction depends on within one study: the organ, the box and the mean diameter."""


class Assessor:
    """The one queue of questions to the models: clicks, outlines, the prior's sizes, predictions.

    An answer is filed under its question, and given to whichever finding still asks it, so a box
    that returns is not asked about again. `error` is why the latest click did nothing.
    """

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        follow_up: FollowUpSession,
        models: ModelChoice,
        worker: WorkerClient,
        reader_is_busy: Callable[[], bool],
    ) -> None:
        self._cases, self._review, self._models = cases, review, models
        self.worker, self._reader_is_busy = worker, reader_is_busy
        self._follow_up = follow_up
        self._prior_sizes: dict[tuple[EarlierLesion, ...], Reply] = {}
        self.error: str | None = None
        self._clicks: deque[_Click] = deque()
        self._queued: deque[tuple[Job, Callable[[Reply], None], Sequence[SceneVolume]]] = deque()
        self._outlines: dict[tuple[OrganName, Cuboid], Reply] = {}
        self._predictions: dict[Question, Reply] = {}
        self._study: object = None
        """The volumes and the models for which the predictions hold."""
        self._outdated: set[str] = set()
        self._job: Job | None = None
        self._arrived: Callable[[], None] | None = None
        # Long enough for a run of key presses to make one question.
        self._soon = timer(100, self._go_on)
        cases.changed.connect(self._soon.start)
        cases.closing.connect(self._leave_case)
        models.changed.connect(self._on_other_models)

    @property
    def is_settled(self) -> bool:
        """Whether no question is waiting or being answered."""
        return self._job is None and not self._soon.isActive()

    @property
    def has_clicks(self) -> bool:
        """Whether a click still awaits its answer."""
        return bool(self._clicks)

    def why_no_outline(self, finding: Finding) -> str | None:
        """Why the model gave this finding's box no outline. None if it did not fail."""
        match self._outlines.get((self._review.organ, finding.cuboid)):
            case Failed(cause) if not finding.outline:
                return cause
            case Assessed(outline=None) if not finding.outline:
                return str(_("the model sees no lesion in this box."))
        return None

    def why_no_prediction(self, finding: Finding) -> str | None:
        """Why the classifiers gave this finding no answer. None if they did not fail."""
        answer = self._predictions.get(self._question(finding))
        return answer.cause if isinstance(answer, Failed) else None

    def check(self, kind: ClickKind) -> None:
        """Raise what stands in the way of such a click."""
        self._cases.required()
        if kind != "lesion":
            _prompt_of(self._review.required())

    def warm_up(self) -> None:
        """Send the scan and load the models, while the reader is still aiming."""
        if (case := self._cases.current) and self._job is None and self._arrived is None:
            organ = self._review.organ
            self._ask(organ, [case.leading(organ)], AssessJob, lambda reply: None)

    def click(self, point: Point, kind: ClickKind, on: SceneVolume | None = None) -> None:
        """Returns at once. `on` is the phase that shows the lesion, by default the leading one."""
        self.check(kind)
        self.error = None
        if kind == "lesion" and (known := finding_at(self._review.labels, point)):
            self._review.point_at(known)
            return
        organ, current = self._review.organ, self._review.current
        volume = on or self._cases.required().leading(organ)
        self._clicks.append(_Click(kind, point, volume, organ, current.id if current else ""))
        self._go_on()
        if self._clicks:
            self._cases.tell(_("Outlining..."))

    def queue(self, job: Job, take: Callable[[Reply], None], scans: Sequence[SceneVolume]) -> None:
        """Any other job on the open case. It goes after the clicks, and ends with the case."""
        self._queued.append((job, take, scans))
        self._soon.start()

    def follow_detection(self) -> None:
        """It has aligned the phases and rated its own proposals, but not the reader's boxes."""
        findings = self._review.labels.findings
        self._outdated |= {finding.id for finding in findings if finding.has_readers_work}

    def close(self) -> None:
        """Ask nothing more."""
        self._soon.stop()

    def _on_other_models(self) -> None:
        self._study = None
        self._outdated |= {finding.id for finding in self._review.labels.findings}
        self._soon.start()

    def _leave_case(self) -> None:
        """A lesion that was clicked on is not lost: it gets a plain box."""
        if self._job is not None:
            self.worker.cancel(self._job)
        clicks, self._clicks = self._clicks, deque()
        self._outlines, self._predictions, self._outdated = {}, {}, set()
        self._prior_sizes, self._queued = {}, deque()
        self._job = self._arrived = None
        for click in clicks:
            if click.kind == "lesion":
                box = Cuboid.centred(click.point, [PLAIN_BOX_MM] * 3)
                self._review.draw(box, self._cases.required().unaligned(click.volume), click.organ)

    def _go_on(self) -> None:
        if (case := self._cases.current) is None:
            return
        if self._arrived:
            if not self._may_deliver():
                return
            take, self._arrived = self._arrived, None
            take()
        listed = {f.id: f for f in (*self._review.selection, *self._review.shown)}
        unoutlined = self._give_outlines(case, listed.values())
        unrated = self._give_predictions(case, map(self._review.labels.finding, listed))
        unmeasured = self._give_prior_sizes(case)
        if self._job is not None:
            return
        if self._clicks:
            self._ask_click(case, self._clicks[0])
        elif self._queued:
            self._submit(*self._queued.popleft())
        elif unoutlined and for_detection().is_met:
            self._ask_outline(case, unoutlined[0])
        elif unmeasured and for_detection().is_met:
            self._ask_prior_sizes(case, unmeasured)
        elif unrated and for_detection().is_met:
            self._ask_prediction(case, unrated[0])

    def _may_deliver(self) -> bool:
        """No answer may replace a box while the reader drags it or writes its note."""
        if is_busy := self._reader_is_busy():
            self._soon.start()
        return not is_busy

    def _give_outlines(self, case: SceneCase, findings: Iterable[Finding]) -> list[Finding]:
        """Returns the findings that await an outline which nobody has asked for."""
        organ = self._review.organ
        due = [f for f in findings if f.awaits_outline and f.status != "rejected"]
        answers = {f.cuboid: self._outlines.get((organ, f.cuboid)) for f in due}
        ready = {b: a.outline for b, a in answers.items() if isinstance(a, Assessed) and a.outline}
        if ready and self._may_deliver():
            case.work.take_outlines(organ, ready)
            self._cases.changed.emit()
        return [finding for finding in due if answers[finding.cuboid] is None]

    def _give_predictions(self, case: SceneCase, findings: Iterable[Finding]) -> list[Finding]:
        """The same. Predictions that came with the case stay, unless a model is picked."""
        organ, detection = self._review.organ, self._review.labels.detection
        study = (self._models.for_case(case, organ), case.labels.volumes, detection)
        if study != self._study:
            self._study, self._predictions = study, {}
        picked, fresh, unasked = self._models.picked_classifiers(organ), {}, []
        for finding in findings:
            heard = {prediction.model for prediction in finding.predictions}
            if finding.id in self._outdated or not heard or picked - heard:
                answer = self._predictions.get(self._question(finding))
                if answer is None:
                    unasked.append(finding)
                elif isinstance(answer, Assessed) and answer.predictions != finding.predictions:
                    fresh[finding.id] = answer.predictions
        if fresh and self._may_deliver():
            case.work.take_predictions(organ, fresh)
            self._cases.changed.emit()
        return unasked

    def _give_prior_sizes(self, case: SceneCase) -> tuple[EarlierLesion, ...]:
        """The same for the prior's lesions that were measured in another way."""
        due = due_for_remeasuring(self._review.labels)
        answer = self._prior_sizes.get(due)
        if isinstance(answer, Assessed) and answer.sizes and self._may_deliver():
            case.work.take_remeasured(self._review.organ, answer.sizes)
            self._cases.changed.emit()
        return due if answer is None else ()

    def _ask_prior_sizes(self, case: SceneCase, lesions: tuple[EarlierLesion, ...]) -> None:
        take = partial(self._prior_sizes.__setitem__, lesions)
        if (prior := self._follow_up.prior) is None:
            take(Assessed())
            self._soon.start()
        else:
            choice = self._models.for_case(case, self._review.organ)
            self._submit(
                RemeasureJob(choice, str(prior.folder), prior.location.paths, lesions), take
            )

    def _question(self, finding: Finding) -> Question:
        return self._review.organ, finding.cuboid, finding.mean_diameter_mm

    def _ask_outline(self, case: SceneCase, finding: Finding) -> None:
        organ, seen_in = self._review.organ, finding.proposal.phases if finding.proposal else ()
        job = partial(OutlineJob, prompt=Prompt(box=finding.cuboid), seen_in=seen_in)
        take = partial(self._file, self._outlines, (organ, finding.cuboid))
        self._ask(organ, case.searched(organ, finding.drawn_on), job, take)

    def _ask_prediction(self, case: SceneCase, finding: Finding) -> None:
        organ = self._review.organ
        take = partial(self._file, self._predictions, self._question(finding))
        with suppress(InputError, OSError):  # The job will say what is wrong with the models.
            if not self._models.classifies(self._models.for_case(case, organ)):
                self._predictions |= {self._question(f): Assessed() for f in self._review.shown}
                self._soon.start()
                return
        job = partial(PredictionJob, cuboid=finding.cuboid, diameter_mm=finding.mean_diameter_mm)
        self._ask(organ, case.searched(organ, finding.drawn_on), job, take)

    def _file(self, answers: dict[Any, Reply], question: object, reply: Reply) -> None:
        answers[question] = reply
        if not (isinstance(reply, Assessed) and (reply.outline or reply.predictions)):
            self._cases.changed.emit()  # Details says why there is none.

    def _ask_click(self, case: SceneCase, click: _Click) -> None:
        prompt, asked = Prompt(inside=(click.point,)), _finding_of(case, click)
        if click.kind != "lesion" and asked and not asked.readers_outline:
            prompt = _prompt_of(asked)
            if click.kind == "add":
                prompt = replace(prompt, inside=(*prompt.inside, click.point))
            else:
                prompt = replace(prompt, outside=(*prompt.outside, click.point))

        def take(reply: Reply) -> None:
            self._clicks.popleft()
            self._cases.tell("")
            try:
                self._take_click(case, click, asked, reply)
            except InputError as error:
                self.error = explain(error)
                self._cases.tell(self.error)

        self._ask(click.organ, [click.volume], partial(OutlineJob, prompt=prompt), take)

    def _take_click(
        self, case: SceneCase, click: _Click, asked: Finding | None, reply: Reply
    ) -> None:
        if isinstance(reply, Failed):
            raise InputError(reply.cause)
        assert isinstance(reply, Assessed)
        outline, now = reply.outline, _finding_of(case, click)
        if click.kind != "lesion":
            if outline is None:
                raise InputError(_("That would leave nothing of the lesion, so it is unchanged."))
            if now is None or asked is None or now.cuboid != asked.cuboid:
                raise InputError(_("The finding has changed since that click."))
            self._review.edit(lambda editor: editor.refine_outline(now.id, outline), click.organ)
        elif known := finding_repeated_by(case.labels.of(click.organ), click.point, outline):
            self._review.point_at(known)
        elif outline is None:
            raise InputError(_("No lesion was found there. If it is one, draw its box."))
        else:
            self._review.draw(outline, case.unaligned(click.volume), click.organ)

    def _ask(
        self,
        organ: OrganName,
        scans: Sequence[SceneVolume],
        make_job: Callable[..., AssessJob],
        take: Callable[[Reply], None],
    ) -> None:
        case = self._cases.required()
        # A phase that is not aligned yet does not lie where the organ's outline does.
        mask = None if case.unaligned(scans[0]) else case.labels.of(organ).organ_mask
        job = make_job(case.for_job(scans), self._models.for_case(case, organ), mask)
        self._submit(job, take, scans)

    def _submit(
        self, job: Job, take: Callable[[Reply], None], scans: Sequence[SceneVolume] = ()
    ) -> None:
        def on_reply(reply: Reply) -> None:
            if self._job is job and not isinstance(reply, Progressed):
                self._job, self._arrived = None, partial(take, reply)
                self._go_on()

        self._job = job
        try:
            self.worker.submit(job, on_reply, scans)
        except (InputError, OSError) as error:
            on_reply(Failed(explain(error)))


def _finding_of(case: SceneCase, click: _Click) -> Finding | None:
    findings = case.labels.of(click.organ).findings
    return next((finding for finding in findings if finding.id == click.finding_id), None)


def _prompt_of(finding: Finding) -> Prompt:
    """What led to its outline so far."""
    if finding.readers_outline:
        text = _("A reader corrected the outline of {id}, so only Segment Editor changes it.")
        raise InputError(text.format(id=finding.id))
    return (finding.outline and finding.outline.prompt) or Prompt(box=finding.cuboid)
