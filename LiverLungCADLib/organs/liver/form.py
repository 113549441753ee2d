"""The form that describes a liver lesion."""

from ...core.measurements import Form
from ..reading import FormField, IntervalChange

_GROWTH, _GROWTH_DAYS = 1.5, 184


def _yes_or_no(key: str, caption: str, words: str = "") -> FormField:
    return FormField(key, caption, {"no": "", "yes": words or caption.lower()})


WATER = FormField(
    "water",
    "Water density",
    {
        "no": "",
        "water": "water density (typical of a cyst)",
        "water, not enhancing": "water density without enhancement (typical of a cyst)",
    },
)
ARTERIAL = FormField(
    "arterial",
    "Arterial hyperenhancement",
    {"none": "", "non-rim": "arterial hyperenhancement", "rim": "rim enhancement"},
)
WASHOUT = _yes_or_no("washout", "Non-peripheral washout", "washout")
FILLING = _yes_or_no("filling", "Filling in")
CAPSULE = _yes_or_no("capsule", "Enhancing capsule")
GROWTH = _yes_or_no("growth", "Threshold growth")
TREATED = {
    "treated": None,
    "treated, viable": True,
    "treated, equivocal": None,
    "treated, nonviable": False,
    "treated, not evaluable": None,
}
JUDGEMENT = FormField(
    "judgement",
    "Your own judgement",
    {
        "none": "",
        "definitely benign": "definitely benign",
        "probably benign": "probably benign",
        "malignant, not typical of HCC": "malignant, not typical of HCC",
        "tumour in vein": "tumour in vein",
        "images missing or degraded": "images missing or degraded",
        **{answer: answer for answer in TREATED},
    },
    {
        "definitely benign": "benign",
        "probably benign": "probably benign",
        "malignant, not typical of HCC": "probably malignant",
        "images missing or degraded": "poorly shown",
        **dict.fromkeys(TREATED, "treated"),
    },
)
FIELDS = (WATER, ARTERIAL, WASHOUT, FILLING, CAPSULE, GROWTH, JUDGEMENT)


def suggest_course(_look: Form, change: IntervalChange | None) -> dict[str, str]:
    """Threshold growth is 50% or more within six months. A new lesion has not grown."""
    if change is None or change.prior is None:
        return {GROWTH.key: "no"}
    was = change.prior.form.answers.get(JUDGEMENT.key) if change.prior.form else None
    answers = {JUDGEMENT.key: "treated"} if was in TREATED else {}
    grown_in = [
        days
        for days, size in change.earlier
        if round(change.size.long_axis_mm - _GROWTH * size.long_axis_mm, 3) >= 0
    ]
    if any(days is not None and days <= _GROWTH_DAYS for days in grown_in):
        answers[GROWTH.key] = "yes"
    elif change.earlier and None not in grown_in:
        answers[GROWTH.key] = "no"
    return answers
