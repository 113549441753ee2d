"""Giving a finding its outline, its measurements and the classifiers' predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..core.cuboid import Cuboid, Point
from ..core.errors import InputError
from ..core.finding import Finding
from ..core.outline import Outline
from ..core.progress import Progress
from ..core.prompt import Prompt
from ..core.threads import in_parallel
from ..core.volume import Volume
from ..labels.measuring import measured
from ..organs import organ_named
from .classify import View, predictions_of
from .couinaud import segment_map
from .merge import LOWEST_KEPT_SCORE, Lesion, merge_searches
from .model_set import ModelSet
from .outline import outline_lesion
from .search import search_phases
from .segment import segment_organ

_THIN_MM, _NEARLY_THINNEST = 3.0, 1.5
_AIR_HU, _FAR_BELOW_WINDOW_HU, _AROUND_CLICK_MM = -950, 200, 3


@dataclass(frozen=True, eq=False)
class LesionsInView:
    """What the detectors see in a case's volumes. They run when it is first asked for.

    A click does not tell how far a faint lesion reaches, and the detectors' boxes do.
    """

    volumes: Sequence[Volume]
    """Aligned, with the reference first."""
    models: ModelSet

    @cached_property
    def lesions(self) -> list[Lesion]:
        """Best first. Empty for an organ whose lesions a click shows well enough."""
        models = self.models
        if not (self.volumes and models.detectors and organ_named(models.organ).has_faint_lesions):
            return []
        if (organ := segment_organ(self.volumes[0], models.organ, models.segmenter)) is None:
            return []
        showing = (v if v.bounds.contains(organ.bounds.centre) else None for v in self.volumes)
        searches = [
            replace(search, volume=number)
            for number, volume in enumerate(showing)
            if volume is not None
            for search in search_phases([(View(None, volume), organ)], models)
        ]
        return merge_searches(searches)

    def at(self, click: Point) -> Lesion | None:
        """The likeliest lesion around a click, and not merely with the click in its corner."""
        around = (
            lesion
            for lesion in self.lesions
            if lesion.score >= LOWEST_KEPT_SCORE and lesion.cuboid.radius_of(click) <= 1
        )
        return next(around, None)


def outline_at(
    prompt: Prompt, phases: Sequence[Volume], models: ModelSet, seen: LesionsInView | None = None
) -> Outline | None:
    """The outline of the lesion at a click or in a box. None on plain tissue.

    It lies on the voxels of the first of the thin-sliced `phases`. An InputError refuses a first
    click that is outside the scan, or in air.

    Args:
        seen: That of `phases`, from a caller who has several clicks on them.
    """
    if (outliner := models.outliner) is None:
        return None
    spec, seen, asked = outliner.card.input, seen or LesionsInView(phases, models), prompt
    phases = [volume for volume in phases if volume.bounds.contains(prompt.anchor)]
    if prompt.box is None:
        if not phases:
            raise InputError("The click lies outside the scan.")
        around = phases[0].cropped(Cuboid.centred(prompt.anchor, [_AROUND_CLICK_MM] * 3))
        if np.median(around.voxels) < max(_AIR_HU, spec.window_hu[0] - _FAR_BELOW_WINDOW_HU):
            raise InputError("The click lies in air. Click on the lesion's own tissue.")
        if lesion := seen.at(prompt.anchor):
            showing = [seen.volumes[search.volume] for search in lesion.shown_by]
            phases = [volume for volume in phases if volume in showing] or phases
            asked = replace(prompt, box=lesion.cuboid)
    thinnest = min((volume.spacing[2] for volume in phases), default=0)
    thin = [v for v in phases if v.spacing[2] <= max(_THIN_MM, _NEARLY_THINNEST * thinnest)]
    mask = outline_lesion(thin, asked, spec, outliner.network, outliner.card.threshold)
    if mask is None:
        return None
    return Outline.of(mask, model=outliner.card.name, prompt=prompt if prompt.inside else None)


def segments_in(organ: Volume | None, models: ModelSet) -> Volume | None:
    """The suggested segments of an organ's mask. None if no model names them."""
    namer = models.segment_namer
    return segment_map(organ, namer.card.input, namer.network) if organ and namer else None


@dataclass(frozen=True, eq=False)
class Assessment:
    """Outlines, measures and classifies any finding of one case."""

    models: ModelSet
    views: Sequence[View]
    """In the order of time."""
    reference: View
    mask: Volume | None
    segments: Volume | None

    @classmethod
    def of(
        cls, models: ModelSet, views: Sequence[View], reference: View, mask: Volume | None
    ) -> Self:
        """`mask` is the organ's, if it was found."""
        return cls(models, views, reference, mask, segments_in(mask, models))

    def __call__(self, finding: Finding) -> Finding:
        if finding.outline is None:
            seen_in = finding.proposal.phases if finding.proposal else ()
            finding = finding.offered(self.outline(Prompt(box=finding.cuboid), seen_in))
        return self.as_it_is(finding)

    def outline(self, prompt: Prompt, seen_in: Sequence[str] = ()) -> Outline | None:
        """As `outline_at`, in the phases that show the lesion, or else in all."""
        showing = [view.volume for view in self._reference_first if view.phase in seen_in]
        return outline_at(prompt, showing or self._seen.volumes, self.models, self._seen)

    @property
    def _reference_first(self) -> list[View]:
        return sorted(self.views, key=lambda view: view is not self.reference)

    @cached_property
    def _seen(self) -> LesionsInView:
        return LesionsInView([view.volume for view in self._reference_first], self.models)

    def as_it_is(self, finding: Finding) -> Finding:
        """Measured and classified, with the outline that it has or with none."""
        phases = [(view.phase, view.volume) for view in self.views]
        finding = measured(finding, self.models.organ, phases, self.mask, self.segments)
        predictions = predictions_of(
            self.models.classifiers, self.views, finding.cuboid, finding.mean_diameter_mm
        )
        return replace(finding, predictions=predictions)


def assess_all(
    findings: Sequence[Finding], assess: Callable[[Finding], Finding], progress: Progress
) -> tuple[Finding, ...]:
    """Apply `assess` to each finding, on several cores, and keep their order."""
    done: list[Finding] = []
    progress(stage := "Outlining, measuring and classifying", 0)
    for finding in in_parallel(assess, findings):
        done.append(finding)
        progress(stage, len(done) / len(findings))
    return tuple(done)
