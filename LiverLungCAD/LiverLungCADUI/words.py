"""What the classifiers say, in the user's language. It never reads as the reader's own type."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PurePath

from slicer.i18n import tr as _

from LiverLungCADLib.core.finding import MASS, UNCERTAIN, Finding, Prediction, Status, meanings_of
from LiverLungCADLib.core.labels import ReviewStatus
from LiverLungCADLib.core.lesion_types import HEALTHY, LESION_CLASS, OrganName
from LiverLungCADLib.core.measurements import Size, volume_in_words
from LiverLungCADLib.core.phase import Phase
from LiverLungCADLib.followup.lesions import TrackedLesion
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.organs.organ import Organ
from LiverLungCADLib.organs.reading import whole_mm


def short_name(name: str) -> str:
    """A case that is named by its whole path goes by the end of it."""
    path = PurePath(name)
    return "/".join(path.parts[1:][-2:]) if path.is_absolute() else name


def patient_name(name_and_id: str) -> str:
    """Anonymisers often give both the same value, which is then said once."""
    return " ".join(dict.fromkeys(name_and_id.split()))


def organ_name(organ: OrganName) -> str:
    return str({"liver": _("Liver"), "lung": _("Lung")}.get(organ, organ.capitalize()))


def phase_name(phase: Phase | None, turn: int = 0) -> str:
    """As `core.phase.phase_in_words`, but translated, and "unknown" for no phase."""
    if phase == "arterial" and turn in (1, 2):
        return str(_("early arterial") if turn == 1 else _("late arterial"))
    names = {
        None: _("unknown"),
        "unenhanced": _("unenhanced"),
        "arterial": _("arterial"),
        "portal": _("portal"),
        "delayed": _("delayed"),
    }
    return f"{names[phase]} {turn}" if turn else str(names[phase])


@cache  # Each row asks, and Slicer's `tr` looks at the disk.
def status_names() -> Mapping[Status, str]:
    return {
        "unreviewed": _("unreviewed"),
        "accepted": _("accepted"),
        "rejected": _("rejected"),
        "drawn": _("drawn"),
    }


def review_names() -> dict[ReviewStatus | None, str]:
    return {
        "unreviewed": _("unreviewed"),
        "in progress": _("in progress"),
        "done": _("done"),
        "confirmed normal": _("confirmed normal"),
        "unusable": _("unusable"),
        "second opinion": _("second opinion"),
        None: _("unreadable"),
    }


@cache
def type_names() -> Mapping[str | None, str]:
    return {
        None: _("not assessed"),
        "HCC": _("HCC"),
        "ICC": _("ICC"),
        "metastasis": _("metastasis"),
        "hemangioma": _("hemangioma"),
        "FNH": _("FNH"),
        "cyst": _("cyst"),
        "malignant": _("malignant"),
        "benign": _("benign"),
        "other": _("other"),
    }


def describe_finding(finding: Finding, organ: OrganName) -> str:
    """Its size, a nodule's side, and its Hounsfield units against the organ's in each phase."""
    sizes = finding.measurements
    if sizes is None:
        return str(_("Not measured: it lies outside the scan."))
    size = _("{long} x {short} mm, {volume}").format(
        long=whole_mm(finding.long_axis_mm or 0),
        short=whole_mm(finding.short_axis_mm or 0),
        volume=volume_in_words(finding.volume_ml or 0),
    )
    if finding.calliper or finding.short_calliper:
        size += _(" (from your calliper)")
    if finding.readers_outline:
        size += _(" (a reader's outline)")
    if finding.viable_mm:
        size += _(", viable part {mm} mm").format(mm=whole_mm(finding.viable_mm))
    if finding.is_estimated:
        size += _(" (estimated from the box)")
    looks = {"brighter": _("brighter"), "darker": _("darker"), "similar": _("similar")}
    lines = [size]
    if organ_named(organ).sized_by_mean_diameter:
        side = {"left": _("Left {organ}, "), "right": _("Right {organ}, "), None: ""}[sizes.side]
        side = side.format(organ=organ_name(organ).lower())
        lines.insert(
            0, side + _("mean diameter {mean:.1f} mm").format(mean=finding.mean_diameter_mm)
        )
    for enhancement in sizes.enhancement:
        line = f"{phase_name(enhancement.phase, enhancement.turn)}: " if enhancement.phase else ""
        line += _("{value:.0f} HU").format(value=enhancement.lesion_hu)
        if enhancement.comparison and organ_named(organ).multiphase:
            against = _(", {look} (tissue nearby {value:.0f} HU)")
            line += against.format(look=looks[enhancement.comparison], value=enhancement.organ_hu)
        lines.append(line)
    if not sizes.phases_aligned and len(sizes.enhancement) > 1:
        lines.append(_("The phases are not aligned until you press Detect."))
    return "\n".join(lines)


def segment_name(segments: Sequence[int]) -> str:
    return str(_("segment {numbers}").format(numbers="+".join(map(str, segments))))


def image_name(series: int | None, image: int | None) -> str:
    """Empty for a scan that is not DICOM."""
    parts = [_("series {number}").format(number=series)] if series is not None else []
    return ", ".join(
        parts + ([_("image {number}").format(number=image)] if image is not None else [])
    )


def study_name(days_before: int | None) -> str:
    if days_before is None:
        return str(_("unknown date"))
    return str(
        _("{days} days earlier").format(days=days_before) if days_before else _("this study")
    )


def diameter_cell(size: Size | None, organ: Organ) -> str:
    """The diameter by which the organ's lesions are sized, with a tilde if it is a guess."""
    return _length(organ.diameter_mm(size), organ.is_diameter_estimated(size)) if size else ""


def unmarked_name(lesion: TrackedLesion) -> str:
    """For the place of a prior's lesion: "#3?", until the reader says that it has gone."""
    text = _("#{name} gone") if lesion.is_said_gone else "#{name}?"
    return str(text.format(name=lesion.name))


def change_cell(lesion: TrackedLesion, organ: Organ) -> str:
    """Such as "larger, +33%", or "new"."""
    now, before = map(organ.diameter_mm, sizes) if (sizes := lesion.comparable_sizes) else (0, 0)
    if before:
        trends = {"larger": _("larger"), "smaller": _("smaller"), "stable": _("stable"), None: ""}
        if lesion.is_regrouped:  # A sum of diameters says little of it.
            return str(_("{trend} by volume").format(trend=trends[lesion.trend(organ)]))
        about = "" if lesion.is_measured_alike else "~"
        return f"{trends[lesion.trend(organ)]}, {about}{now / before - 1:+z.0%}"
    if lesion.is_said_gone:
        return str(_("gone"))
    states = {"new": _("new"), "gone": _("not marked here"), "not covered": _("not covered")}
    return str(states.get(lesion.change or "", ""))


def describe_change(lesion: TrackedLesion) -> str:
    """What the table's row leaves unsaid."""
    if lesion.change == "gone":
        return str(_("It should lie in the white box. A: it is here. X: it has gone."))
    if lesion.change == "not covered":
        return str(_("One of the two scans does not reach this place."))
    parts = (
        [] if lesion.is_measured_alike else [_("Measured in two ways, so compared by its boxes")]
    )
    if len(lesion.findings) > 1:
        parts.append(_("Sum of {ids}").format(ids=", ".join(f.id for f in lesion.findings)))
    if lesion.volume_percent is not None:
        parts.append(_("Volume {change:+z.0f}%").format(change=lesion.volume_percent))
    if lesion.doubling_days is not None:
        parts.append(_("Doubling time {days} days").format(days=lesion.doubling_days))
    return " ".join(f"{part}." for part in parts)


def class_name(name: str) -> str:
    """A classifier's answer, translated if it is one that we know."""
    names = {
        **type_names(),
        UNCERTAIN: _("uncertain"),
        MASS: _("mass"),
        LESION_CLASS: _("lesion"),
        HEALTHY: _("healthy"),
        "normal": _("normal"),
    }
    return str(names.get(name, name))


def describe_probabilities(probabilities: Mapping[str, float]) -> str:
    """The likeliest first. A no-break space keeps each number with its class."""
    ranked = sorted(probabilities.items(), key=lambda item: -item[1])
    return ", ".join(f"{class_name(name)}\u00a0{share:.0%}" for name, share in ranked)


def size_cell(finding: Finding) -> str:
    """The long axis, with a tilde if it was guessed from the box."""
    mm = finding.long_axis_mm
    return "" if mm is None else _length(mm, finding.size.estimated)


def _length(mm: float, is_estimated: bool) -> str:
    return f"~{whole_mm(mm)} mm" if is_estimated else f"{whole_mm(mm)} mm"


def type_cell(finding: Finding) -> str:
    """The reader's type, or else a model's with a question mark."""
    if finding.type or (prediction := finding.suggestion) is None:
        return type_names().get(finding.type, str(finding.type))
    text = class_name(prediction.answer) + (
        "?" if prediction.answer not in (UNCERTAIN, MASS) else ""
    )
    return str(_("{type} (sim.)").format(type=text)) if prediction.simulated else text


def describe_predictions(finding: Finding) -> str:
    """A line for each classifier's answer, with its probabilities."""
    lines = [_describe(finding, prediction) for prediction in _in_order(finding)]
    if finding.malignancy is not None and finding.prediction_on("malignancy") is None:
        lines.append(_("Malignant types together: {share:.0%}").format(share=finding.malignancy))
    return "\n".join(lines)


def meanings(finding: Finding) -> str:
    """A line for each classifier whose card says what its answers mean."""
    return "\n".join(meanings_of(_in_order(finding)))


def _in_order(finding: Finding) -> list[Prediction]:
    return sorted(finding.predictions, key=lambda prediction: prediction.question == "lesion")


def _describe(finding: Finding, prediction: Prediction) -> str:
    caption = {
        "type": _("Suggested type"),
        "malignancy": _("Malignancy"),
        "lesion": _("Second opinion"),
    }[prediction.question]
    remarks = [_("simulated")] if prediction.simulated else []
    if finding.type and prediction is finding.suggestion:
        remarks.append(_("your type counts"))
    if remarks:
        caption += f" ({'; '.join(remarks)})"
    if prediction.answer == MASS:
        return f"{caption}: " + str(_("not rated. It is a mass, larger than the model knows."))
    if not prediction.probabilities:
        return f"{caption}: " + str(_("uncertain. It is unlike all that the model learned from."))
    # Benign or malignant is decided first, so another class may be likelier than the answer.
    others = dict(prediction.probabilities)
    answer = class_name(prediction.answer)
    if prediction.answer in others:
        answer = describe_probabilities({prediction.answer: others.pop(prediction.answer)})
    return f"{caption}: {answer} ({describe_probabilities(others)})"
