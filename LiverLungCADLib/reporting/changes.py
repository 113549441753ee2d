"""`changes.csv` and `changes.png`: every lesion of two studies, reviewed or not."""

from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw

from ..core.labels import Labels, OrganLabels
from ..followup.compare import Timepoint
from ..followup.lesions import TrackedLesion, changes_in
from ..organs import organ_named
from ..organs.organ import Organ
from ..util.tables import to_csv
from .pictures import FONT, TILE, image_now, image_then, png_bytes

CHANGES_FILE, CHANGES_PICTURE = "changes.csv", "changes.png"
_COLUMNS = (
    "lesion change prior_id id prior_long_axis_mm long_axis_mm percent doubling_days organ trend "
    "prior_volume_ml volume_ml volume_percent estimated reviewed l p s"
).split()
_MOST_PICTURED, _PAIRS_ACROSS, _CAPTION, _GAP = 48, 2, 24, 12


def changes_csv(labels: Labels, organs: Sequence[str]) -> bytes:
    """A row for each lesion of these organs."""
    rows = (
        _row(organ_named(organ), lesion)
        for organ in organs
        for lesion in changes_in(labels.of(organ))
    )
    return to_csv(_COLUMNS, rows)


def cohort_changes_csv(cases: Iterable[tuple[str, str, Labels]], organs: Sequence[str]) -> bytes:
    """The same for many cases, each with its name and its patient. First studies have no rows."""
    rows = (
        [case, patient, comparison.prior.days_before, *_row(organ_named(organ), lesion)]
        for case, patient, labels in cases
        for organ in organs
        if (comparison := labels.of(organ).comparison)
        for lesion in changes_in(labels.of(organ))
    )
    return to_csv(["case", "patient", "days_since_prior", *_COLUMNS], rows)


def _row(organ: Organ, lesion: TrackedLesion) -> list[object]:
    before, now = sizes = lesion.prior_size, lesion.size
    states = [e.presence for e in lesion.prior_findings] + [f.status for f in lesion.findings]
    return [
        lesion.name,
        lesion.change,
        "+".join(earlier.finding_id for earlier in lesion.prior_findings),
        "+".join(finding.id for finding in lesion.findings),
        before and before.long_axis_mm,
        now and now.long_axis_mm,
        lesion.percent,
        lesion.doubling_days,
        organ.name,
        lesion.trend(organ),
        before and before.volume_ml,
        now and now.volume_ml,
        lesion.volume_percent,
        "yes" if any(size and size.has_estimate for size in sizes) else "no",
        "no" if "unreviewed" in states or lesion.awaits_verdict else "yes",
        *(round(mm, 1) for mm in lesion.place.centre),
    ]


def pictured_pairs(labels: OrganLabels, current: Timepoint, prior: Timepoint) -> list[Image.Image]:
    """For each lesion, its key image in the prior beside that in this study."""
    organ, earlier, pairs = organ_named(current.organ), prior.labels.of(prior.organ), []
    for lesion in changes_in(labels)[:_MOST_PICTURED]:
        pair = Image.new("RGB", (2 * TILE + _GAP, TILE + _CAPTION + _GAP))
        then = image_then(prior.volume, organ, lesion, earlier)
        for place, image in enumerate([then, image_now(current.volume, organ, lesion)]):
            if image:
                pair.paste(image, (place * (TILE + 2), _CAPTION))
        change = ", ".join(filter(None, [lesion.change, lesion.trend(organ)]))
        caption = f"{organ.name} lesion {lesion.name}: {change}. The prior is on the left."
        ImageDraw.Draw(pair).text((2, 4), caption, "white", FONT)
        pairs.append(pair)
    return pairs


def changes_png(pairs: Sequence[Image.Image]) -> bytes:
    """The pairs on one sheet."""
    width, height = pairs[0].size if pairs else (1, 1)
    rows = -(-len(pairs) // _PAIRS_ACROSS)
    sheet = Image.new("RGB", (min(_PAIRS_ACROSS, len(pairs) or 1) * width, max(1, rows * height)))
    for number, pair in enumerate(pairs):
        sheet.paste(pair, (number % _PAIRS_ACROSS * width, number // _PAIRS_ACROSS * height))
    return png_bytes(sheet, compress_level=3)
