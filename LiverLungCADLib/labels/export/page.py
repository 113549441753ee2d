"""The report as one HTML file, with its key images inside it."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jinja2
from PIL.Image import Image

from ... import __version__
from ...core.errors import InputError
from ...core.labels import OrganLabels
from ...core.measurements import volume_in_words
from ...core.phase import phase_in_words
from ...followup.lesions import TrackedLesion, sizes_over_time
from ...imaging.study import Scan
from ...reporting import wording
from ...reporting.pictures import image_now, image_then, png_bytes
from ...reporting.report import OrganReport, Subject, impression, organ_reports, technique
from ...workspace.priors import find_prior, read_volume_showing
from ...workspace.saved_case import SavedCase

_MOST_PICTURED = 48
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def report_html(case: SavedCase, subject: Subject) -> str:
    """The whole page. The scans are read only if there is a lesion to show."""
    reports = organ_reports(case.labels, subject)
    has_pictures = any(report.lesions or report.read.missing for report in reports)
    phases = list(case.read_study().scans) if has_pictures else []
    phases[1:] = sorted(phases[1:], key=lambda found: found.record.time_order)
    return _TEMPLATES.get_template("report.html").render(
        wording=wording,
        heading=subject.heading,
        scan=case.scan.short,
        technique=technique(case.labels),
        impression=impression(case.labels, reports),
        organs=[_OrganPage.of(case, report, phases) for report in reports],
        sizes_over_time=sizes_over_time,
        volume_in_words=volume_in_words,
        version=__version__,
    )


@dataclass(frozen=True)
class _OrganPage:
    report: OrganReport
    phases: list[Scan]
    prior: tuple[Scan, OrganLabels] | None
    """None if there is none, or its scan is not found."""

    @classmethod
    def of(cls, case: SavedCase, report: OrganReport, phases: list[Scan]) -> "_OrganPage":
        comparison, organ = report.labels.comparison, report.organ.name
        if comparison and phases and (prior := find_prior(case.folder, comparison.prior, organ)):
            with suppress(InputError):  # The page says that the prior's pictures are missing.
                found = read_volume_showing(prior, organ, [comparison.prior.phase])
                return cls(report, phases, (found, prior.labels.of(organ)))
        return cls(report, phases, None)

    @property
    def further(self) -> list[TrackedLesion]:
        """Those that the report has no line for."""
        return [*self.report.read.missing, *self.report.lesions[self.report.most_listed :]][
            :_MOST_PICTURED
        ]

    def key_images(self, lesion: TrackedLesion, *, every_phase: bool) -> list[tuple[str, str]]:
        """Captions and base 64 PNG: the prior, the phase that led the case, and the others."""
        organ = self.report.organ
        images: list[tuple[str, Image]] = []
        for found in self.phases:
            if not images or (every_phase and organ.multiphase):
                if image := image_now(found.volume, organ, lesion):
                    images.append((_caption("This study", found), image))
        if self.prior:
            found, labels = self.prior
            if image := image_then(found.volume, organ, lesion, labels):
                images.insert(0, (_caption("Prior", found), image))
        return [(caption, base64.b64encode(png_bytes(image)).decode()) for caption, image in images]


def _caption(study: str, found: Scan) -> str:
    return ", ".join(filter(None, [study, phase_in_words(found.record.phase, found.record.turn)]))
