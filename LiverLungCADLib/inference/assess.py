"""Giving a finding its outline, its measurements and the classifiers' predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from ..core.cuboid import Cuboid, Point
from ..core.errors import InputError
from ..core.finding import Finding, Prediction
from ..core.outline import Outline, Prompt
from ..core.phase import Phase
from ..core.volume import Volume
from ..imaging.study import Scan, Study
from ..organs import organ_named
from ..registry.card import InputSpec
from ..util.progress import Progress
from ..util.threads import in_parallel
from ..workspace.measuring import measured
from .classify import prediction_of
from .click import cuboid_at
from .couinaud import segment_map
from .detector import RawDetections, run_detector
from .model_set import ModelSet
from .outline import outline_lesion

_THIN_MM, _NEARLY_THINNEST = 3.0, 1.5
_AIR_HU, _FAR_BELOW_WINDOW_HU, _AROUND_CLICK_MM = -950, 200, 3


@dataclass(frozen=True, eq=False)
class Assessment:
    """Outlines, measures and classifies any finding of one study."""

    study: Study
    models: ModelSet

    def __call__(self, finding: Finding) -> Finding:
        """The finding with an outline of its box, if it had none, and measured and classified."""
        if finding.outline is None:
            seen_in = finding.proposal.phases if finding.proposal else ()
            finding = finding.offered(self.outline(Prompt(box=finding.cuboid), seen_in))
        return self.as_it_is(finding)

    def as_it_is(self, finding: Finding) -> Finding:
        """The finding measured and classified, with the outline that it has or with none."""
        mask = self.study.reference.mask
        finding = measured(finding, self.models.organ, self.study, mask, self.segments)
        return replace(finding, predictions=self.classify(finding.cuboid, finding.mean_diameter_mm))

    def classify(self, cuboid: Cuboid, diameter_mm: float | None) -> tuple[Prediction, ...]:
        """The answer of each classifier that has one for a cuboid, from all phases."""
        scans = self.study.in_time_order
        answers = (prediction_of(m, scans, cuboid, diameter_mm) for m in self.models.classifiers)
        return tuple(filter(None, answers))

    def outline(self, prompt: Prompt, seen_in: Sequence[Phase] = ()) -> Outline | None:
        """Outline the lesion at a click or in a box.

        Args:
            prompt: The clicks or the box, in the study's LPS millimetres.
            seen_in: The phases that show the lesion. Without any, all are used.

        Returns:
            An outline on the voxels of the first thin-sliced phase, or None on plain tissue.

        Raises:
            InputError: A first click lies outside the scan, or in air.
        """
        if (outliner := self.models.outliner) is None:
            return None
        scans, asked, card = self.study.showing(seen_in), prompt, outliner.card
        scans = [scan for scan in scans if scan.volume.bounds.contains(prompt.anchor)]
        if prompt.box is None:
            _check_click(prompt.anchor, scans, card.input)
            if found := cuboid_at(prompt.anchor, list(self.boxes_seen.values())):
                cuboid, shows_it = found
                showing = list(compress(self.boxes_seen, shows_it))
                scans = [scan for scan in scans if scan in showing] or scans
                asked = replace(prompt, box=cuboid)
        mask = outline_lesion(_thinnest(scans), asked, card.input, outliner.network, card.threshold)
        if mask is None:
            return None
        return Outline.of(mask, model=card.name, prompt=prompt if prompt.inside else None)

    @cached_property
    def segments(self) -> Volume | None:
        """The organ's suggested segments. None if it was not found, or no model names them."""
        namer, mask = self.models.segment_namer, self.study.reference.mask
        return segment_map(mask, namer.card.input, namer.network) if mask and namer else None

    @cached_property
    def boxes_seen(self) -> dict[Scan, RawDetections]:
        """What the detector sees in each scan: a click does not tell how far a faint lesion goes.

        Empty for an organ whose lesions a click shows well enough.
        """
        models, scans = self.models, self.study.scans
        can_search = models.detectors and all(scan.organ_hu is not None for scan in scans)
        if not (can_search and organ_named(models.organ).has_faint_lesions):
            return {}
        detectors = {scan: models.detectors_for(scan.phase)[0] for scan in scans}
        return {
            scan: run_detector(scan.volume, scan.organ, detector)
            for scan, detector in detectors.items()
            if detector.card.architecture.network.gives == "boxes on slices"
        }


def _check_click(click: Point, scans: Sequence[Scan], spec: InputSpec) -> None:
    if not scans:
        raise InputError("The click lies outside the scan.")
    around = scans[0].volume.cropped(Cuboid.centred(click, [_AROUND_CLICK_MM] * 3))
    if np.median(around.voxels) < max(_AIR_HU, spec.window_hu[0] - _FAR_BELOW_WINDOW_HU):
        raise InputError("The click lies in air. Click on the lesion's own tissue.")


def _thinnest(scans: Sequence[Scan]) -> list[Volume]:
    """Thick slices would blur what the thin ones show."""
    thinnest_mm = min((scan.volume.spacing[2] for scan in scans), default=0)
    most_mm = max(_THIN_MM, _NEARLY_THINNEST * thinnest_mm)
    return [scan.volume for scan in scans if scan.volume.spacing[2] <= most_mm]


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
