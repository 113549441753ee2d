"""The library's fixed terms, in the user's language."""

from slicer.i18n import tr as _

from LiverLungCADLib.core.card import Organ
from LiverLungCADLib.core.finding import Finding, Status
from LiverLungCADLib.core.labels import ReviewStatus
from LiverLungCADLib.core.phase import Phase


def organ_name(organ: Organ) -> str:
    return str({"liver": _("Liver"), "lung": _("Lung")}[organ])


def phase_name(phase: Phase | None) -> str:
    names = {
        None: _("unknown"),
        "unenhanced": _("unenhanced"),
        "arterial": _("arterial"),
        "portal": _("portal"),
        "delayed": _("delayed"),
    }
    return str(names[phase])


def status_names() -> dict[Status, str]:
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


def type_names() -> dict[str | None, str]:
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


def describe_finding(finding: Finding, organ: Organ) -> str:
    """Its size, a nodule's side, and its Hounsfield units against the organ's in each phase."""
    sizes = finding.measurements
    if sizes is None:
        return str(_("Not measured: it lies outside the scan."))
    size = _("{long:.0f} x {short:.0f} mm, {volume:.1f} ml").format(
        long=finding.long_axis_mm, short=sizes.short_axis_mm, volume=sizes.volume_ml
    )
    if finding.calliper:
        size += _(" (long axis from your calliper)")
    elif not sizes.outlined:
        size += _(" (no clear outline: estimated from the box)")
    looks = {"brighter": _("brighter"), "darker": _("darker"), "similar": _("similar")}
    lines = [size]
    if organ == "lung":
        side = {"left": _("Left lung, "), "right": _("Right lung, "), None: ""}[sizes.side]
        lines.insert(0, side + _("mean diameter {mean:.1f} mm").format(mean=sizes.mean_diameter_mm))
    for one in sizes.enhancement:
        line = f"{phase_name(one.phase)}: " if one.phase else ""
        line += _("{value:.0f} HU").format(value=one.lesion_hu)
        if one.comparison and organ == "liver":
            against = _(", {look} (tissue nearby {value:.0f} HU)")
            line += against.format(look=looks[one.comparison], value=one.organ_hu)
        lines.append(line)
    return "\n".join(lines)
