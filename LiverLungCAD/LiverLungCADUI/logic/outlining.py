"""Having the worker outline the lesion at a click, and in each box that has no outline."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from slicer.i18n import tr as _

from LiverLungCADLib.core.cuboid import Cuboid, Point
from LiverLungCADLib.core.errors import InputError, explain
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.lesion_types import OrganName
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.pointing import finding_at, finding_repeated_by
from LiverLungCADLib.core.prompt import PLAIN_BOX_MM, Prompt
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.worker.protocol import HeldVolume, OutlineJob, Reply

from ..scene.case import SceneCase
from ..scene.observers import timer
from ..scene.volume import SceneVolume
from .cases import Cases
from .install import for_detection
from .model_choice import ModelChoice
from .review import ReviewSession
from .worker_client import JobDirectory, WorkerClient

ClickKind = Literal["lesion", "add", "remove"]
"""A click adds a lesion, or it adds a part to the selected one, or removes one."""


@dataclass(frozen=True)
class _Click:
    kind: ClickKind
    point: Point
    volume: SceneVolume
    organ: OrganName
    finding_id: str


class OutlineRequests:
    """One job at a time, and clicks before boxes. `error` is why the latest click did nothing."""

    def __init__(
        self,
        cases: Cases,
        review: ReviewSession,
        models: ModelChoice,
        worker: WorkerClient,
        reader_is_busy: Callable[[], bool],
    ) -> None:
        self._cases, self._review, self._models = cases, review, models
        self._worker, self._reader_is_busy = worker, reader_is_busy
        self.error: str | None = None
        self._clicks: deque[_Click] = deque()
        self._answers: dict[tuple[OrganName, Cuboid], Reply] = {}
        """For boxes. They are kept, so that a box that returns is not asked about again."""
        self._job: OutlineJob | None = None
        self._arrived: Callable[[], None] | None = None
        # Long enough for a run of key presses to make one question.
        self._soon = timer(100, self._go_on)
        cases.changed.connect(self._soon.start)
        cases.closing.connect(self._leave_case)

    @property
    def is_settled(self) -> bool:
        """Whether no question is waiting or being answered."""
        return self._job is None and not self._soon.isActive()

    @property
    def has_clicks(self) -> bool:
        """Whether a click still awaits its answer."""
        return bool(self._clicks)

    def failure(self, finding: Finding) -> str | None:
        """Why the model gave this finding's box no outline. None if it did not fail."""
        answer = self._answers.get((self._review.organ, finding.cuboid))
        if answer is None or answer.outline or finding.outline:
            return None
        return answer.error or str(_("the model sees no lesion in this box."))

    def check(self, kind: ClickKind) -> None:
        """Raise what stands in the way of such a click."""
        self._cases.required()
        if kind != "lesion":
            _prompt_of(self._review.required())

    def warm_up(self) -> None:
        """Send the scan and load the model, while the reader is still aiming."""
        if (case := self._cases.current) and self._job is None and self._arrived is None:
            self._ask(case, self._review.organ, None, [case.leading(self._review.organ)], None)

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

    def close(self) -> None:
        self._soon.stop()

    def _leave_case(self) -> None:
        """A lesion that was clicked on is not lost: it gets a plain box."""
        if self._job is not None:
            self._worker.cancel(self._job)
        clicks, self._clicks = self._clicks, deque()
        self._answers, self._job, self._arrived = {}, None, None
        for click in clicks:
            if click.kind == "lesion":
                box = Cuboid.centred(click.point, [PLAIN_BOX_MM] * 3)
                self._review.draw(box, self._cases.required().unaligned(click.volume), click.organ)

    def _go_on(self) -> None:
        if (case := self._cases.current) is None or self._job is not None:
            return
        if self._arrived:
            if self._reader_is_busy():
                self._soon.start()
                return
            take, self._arrived = self._arrived, None
            take()
        if self._clicks:
            self._ask_click(case, self._clicks[0])
        else:
            self._ask_box(case)

    def _ask_click(self, case: SceneCase, click: _Click) -> None:
        def finding() -> Finding | None:
            findings = case.labels.of(click.organ).findings
            return next((f for f in findings if f.id == click.finding_id), None)

        def take(reply: Reply) -> None:
            if reply.error is not None:
                raise InputError(reply.error)
            if click.kind == "lesion":
                self._add(case, click, reply.outline)
            elif (outline := reply.outline) is None:
                raise InputError(_("That would leave nothing of the lesion, so it is unchanged."))
            elif (now := finding()) is None or asked is None or now.cuboid != asked.cuboid:
                raise InputError(_("The finding has changed since that click."))
            else:
                self._review.edit(lambda e: e.refine_outline(now.id, outline), click.organ)

        def end(reply: Reply) -> None:
            self._clicks.popleft()
            self._cases.message = ""
            try:
                take(reply)
            except InputError as error:
                self.error = explain(error)
                self._cases.tell(self.error)

        prompt, asked = Prompt(inside=(click.point,)), finding()
        if click.kind != "lesion" and asked and not asked.readers_outline:
            prompt = _prompt_of(asked)
            if click.kind == "add":
                prompt = replace(prompt, inside=(*prompt.inside, click.point))
            else:
                prompt = replace(prompt, outside=(*prompt.outside, click.point))
        self._ask(case, click.organ, prompt, [click.volume], end)

    def _add(self, case: SceneCase, click: _Click, outline: Outline | None) -> None:
        if known := finding_repeated_by(case.labels.of(click.organ), click.point, outline):
            self._review.point_at(known)
        elif outline is None:
            raise InputError(_("No lesion was found there. If it is one, draw its box."))
        else:
            self._review.draw(outline, case.unaligned(click.volume), click.organ)

    def _ask_box(self, case: SceneCase) -> None:
        organ, review = self._review.organ, self._review
        listed = (*review.selection, *review.shown)
        due = [f for f in listed if f.awaits_outline and f.status != "rejected"]
        answers = {f.cuboid: self._answers.get((organ, f.cuboid)) for f in due}
        if ready := {box: its.outline for box, its in answers.items() if its and its.outline}:
            if self._reader_is_busy():
                self._soon.start()
                return
            case.work.take_outlines(organ, ready)
            self._cases.changed.emit()
        unasked = next((finding for finding in due if answers[finding.cuboid] is None), None)
        if unasked and for_detection().is_met:

            def file(reply: Reply) -> None:
                self._answers[organ, unasked.cuboid] = reply
                if reply.outline is None:
                    self._cases.changed.emit()

            self._ask(case, organ, Prompt(box=unasked.cuboid), _phases(case, organ, unasked), file)

    def _ask(
        self,
        case: SceneCase,
        organ: OrganName,
        prompt: Prompt | None,
        volumes: Sequence[SceneVolume],
        take: Callable[[Reply], None] | None,
        lacking: Collection[str] = (),
    ) -> None:
        """The voxels travel only after the worker has said that it lacks them."""

        def on_reply(reply: Reply) -> None:
            if reply.lacks and not lacking:
                self._ask(case, organ, prompt, volumes, take, reply.lacks)
            elif not reply.stage:
                self._job, self._arrived = None, take and (lambda: take(reply))
                self._go_on()

        try:
            with JobDirectory() as directory:
                held = tuple(_held(case, volume, lacking, directory) for volume in volumes)
                choice = self._models.for_case(case, organ)
                self._job = OutlineJob(choice, held, prompt, folder=directory.folder)
                self._worker.submit(self._job, on_reply)
        except (InputError, OSError) as error:
            on_reply(Reply(error=explain(error)))


def _prompt_of(finding: Finding) -> Prompt:
    """What led to its outline so far."""
    if finding.readers_outline:
        text = _("A reader corrected the outline of {id}, so only Segment Editor changes it.")
        raise InputError(text.format(id=finding.id))
    return (finding.outline and finding.outline.prompt) or Prompt(box=finding.cuboid)


def _phases(case: SceneCase, organ: OrganName, finding: Finding) -> list[SceneVolume]:
    """As detection chooses: the aligned phases that show the lesion, or else all of them."""
    drawn_on = [
        v for v in case.volumes if finding.drawn_on and case.unaligned(v) == finding.drawn_on
    ]
    aligned = [volume for volume in case.volumes if not case.unaligned(volume)]
    if drawn_on or not (aligned and organ_named(organ).multiphase):
        return drawn_on or [case.leading(organ)]
    seen_in = finding.proposal.phases if finding.proposal else ()
    return [volume for volume in aligned if case.record(volume).phase in seen_in] or aligned


def _held(
    case: SceneCase, volume: SceneVolume, lacking: Collection[str], directory: JobDirectory
) -> HeldVolume:
    scan = volume.aligned.moved(case.record(volume).shift_mm)
    key = f"{volume.identity.voxels_sha256} {scan.voxels.shape}"
    file = directory.grid(scan).file if key in lacking else None
    return HeldVolume(key, tuple(map(tuple, scan.affine.tolist())), file)
