"""Each row and boundary of LI-RADS, Lung-RADS and Fleischner, and the looks that fill the forms."""

import numpy as np
import pytest

from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.measurements import Form, Size
from LiverLungCADLib.core.outline import Outline
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.followup.categories import categories_of, suggested_form
from LiverLungCADLib.followup.lesions import lesions_in
from LiverLungCADLib.imaging.study import Scan, Study
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.organs.reading import IntervalChange, NoCategory, Observation
from LiverLungCADLib.workspace.measuring import measured
from made_follow_up import compared, edited, study, with_fields

LIVER, LUNG = organ_named("liver"), organ_named("lung")


def categorised(organ, indication, size_mm, answers, solid_mm=0, **more):
    form = Form(answers, {"solid_mm": solid_mm} if solid_mm else {})
    seen = Observation(
        form, Size(size_mm, size_mm, 1), **{"phases": ("arterial", "portal"), **more}
    )
    try:
        category = organ.reading.guidelines[indication].categorise(seen)
    except NoCategory:
        return None
    return category.name or category.advice


def li_rads(size_mm, arterial, features=(), phases=("arterial", "portal"), **answers):
    given = {key: "yes" if key in features else "no" for key in ("washout", "capsule", "growth")}
    given |= {"arterial": arterial, **answers}
    return categorised(LIVER, "high risk of HCC", size_mm, given, phases=phases)


@pytest.mark.parametrize(
    ("features", "row"),
    [
        ("", "3 3 3 3 4"),
        ("capsule", "3 4 4 4 5"),
        ("washout", "3 4 4 5 5"),
        ("growth", "3 4 4 5 5"),
        ("washout capsule", "4 4 4 5 5"),
        ("capsule growth", "4 4 4 5 5"),
        ("washout growth", "4 4 4 5 5"),
        ("washout capsule growth", "4 4 4 5 5"),
    ],
)
def test_li_rads_table(features, row):
    columns = [
        ("none", 1, 19.9),
        ("none", 20, 200),
        ("non-rim", 1, 9.9),
        ("non-rim", 10, 19.9),
        ("non-rim", 20, 200),
    ]
    for (arterial, *ends), expected in zip(columns, row.split(), strict=True):
        assert [li_rads(mm, arterial, features) for mm in ends] == [f"LR-{expected}"] * 2


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({"judgement": "definitely benign"}, "LR-1"),
        ({"judgement": "probably benign"}, "LR-2"),
        ({"judgement": "malignant, not typical of HCC"}, "LR-M"),
        ({"judgement": "tumour in vein", "arterial": "rim"}, "LR-TIV"),
        ({"arterial": "rim"}, "LR-M"),
        ({"judgement": "treated"}, None),
        ({"water": "water"}, None),
        ({"capsule": ""}, "LR-5"),
        ({"washout": ""}, None),
        ({"phases": ("portal", "delayed")}, None),
        ({"phases": ("unenhanced", "arterial")}, None),
        ({"phases": ("arterial", "delayed")}, "LR-5"),
    ],
)
def test_what_comes_before_the_li_rads_table(answers, expected):
    assert li_rads(30, **{"arterial": "non-rim", "features": "washout", **answers}) == expected


@pytest.mark.parametrize(
    ("kind", "course", "by_size"),
    [
        ("solid", "baseline", {5.9: "2", 6: "3", 7.9: "3", 8: "4A", 14.9: "4A", 15: "4B"}),
        ("solid", "new", {3.9: "2", 4: "3", 5.9: "3", 6: "4A", 7.9: "4A", 8: "4B"}),
        ("solid", "growing", {3: "4A", 7.9: "4A", 8: "4B"}),
        ("solid", "not growing", {7: None}),
        ("part-solid", "baseline", {(5.9, 3): "2", (6, 3): "3", (20, 5.9): "3", (20, 6): "4A"}),
        ("part-solid", "baseline", {(20, 7.9): "4A", (20, 8): "4B", (20, 0): None, (9, 10): None}),
        ("part-solid", "new", {(5.9, 3): "3", (6, 3.9): "4A", (6, 4): "4B"}),
        ("part-solid", "growing", {(12, 3.9): "4A", (12, 4): "4B"}),
        ("part-solid", "not growing", {(12, 4): None}),
        ("ground glass", "baseline", {29.9: "2", 30: "3"}),
        ("ground glass", "new", {29.9: "2", 30: "3"}),
        ("ground glass", "growing", {29.9: "2", 30: "3"}),
        ("ground glass", "not growing", {29.9: "2", 30: "2"}),
        ("calcified", "", {20: "1"}),
        ("", "baseline", {20: None}),
    ],
)
def test_lung_rads_table(kind, course, by_size):
    for sizes, expected in by_size.items():
        size_mm, *solid_mm = sizes if isinstance(sizes, tuple) else [sizes]
        found = categorised(LUNG, "screening", size_mm, {"kind": kind, "course": course}, *solid_mm)
        assert found == (expected and f"Lung-RADS {expected}"), sizes


@pytest.mark.parametrize(
    ("shape", "course", "size_mm", "expected"),
    [
        ("juxtapleural, benign shape", "baseline", 9.9, "2"),
        ("juxtapleural, benign shape", "new", 9.9, "2"),
        ("juxtapleural, benign shape", "baseline", 10, "4A"),
        ("juxtapleural, benign shape", "growing", 7, "4A"),
        ("suspicious", "baseline", 5.9, "2"),
        ("suspicious", "baseline", 6, "4X"),
        ("suspicious", "baseline", 15, "4X"),
    ],
)
def test_lung_rads_by_shape(shape, course, size_mm, expected):
    answers = {"kind": "solid", "course": course, "shape": shape}
    assert categorised(LUNG, "screening", size_mm, answers) == f"Lung-RADS {expected}"


NOTHING = "No routine follow-up"
THREE_MONTHS = "Consider CT at 3 months, PET/CT or tissue sampling"


@pytest.mark.parametrize(
    ("kind", "others", "risk", "sizes", "advice"),
    [
        ("solid", [], "low", [1, 5.4], NOTHING),
        ("solid", [], "high", [1, 5.4], "CT at 12 months is optional"),
        (
            "solid",
            [],
            "low",
            [5.5, 8.4],
            "CT at 6 to 12 months is advised, then optionally at 18 to 24",
        ),
        ("solid", [], "high", [5.5, 8.4], "CT at 6 to 12 months is advised, then at 18 to 24"),
        ("solid", [], "low", [8.5, 30.4], THREE_MONTHS),
        ("solid", ["calcified"], "high", [8.5, 30.4], THREE_MONTHS),
        ("solid", ["solid"], "low", [5.4], NOTHING),
        ("solid", ["solid"], "high", [5.4], "CT at 12 months is optional"),
        (
            "solid",
            ["solid"],
            "low",
            [5.5, 8.4],
            "CT at 3 to 6 months is advised, then optionally at 18",
        ),
        ("solid", ["solid"], "high", [5.5, 8.4], "CT at 3 to 6 months is advised, then at 18"),
        ("solid", ["solid"], "high", [8.5, 20], THREE_MONTHS),
        ("ground glass", [], "high", [5.4], NOTHING),
        (
            "ground glass",
            ["solid"],
            "low",
            [5.5, 30],
            "CT at 6 to 12 months is advised; if it persists, every",
        ),
        ("part-solid", [], "high", [(5.4, 3)], NOTHING),
        (
            "part-solid",
            [],
            "low",
            [(5.5, 3), (20, 5.4)],
            "CT at 3 to 6 months is advised; if it is unchanged",
        ),
        (
            "part-solid",
            [],
            "low",
            [(20, 5.5), (20, 8.4)],
            "CT at 3 to 6 months is advised; if it persists, PET/CT",
        ),
        ("part-solid", [], "low", [(20, 8.5)], "PET/CT, biopsy or resection"),
        ("solid", [], "low", [30.5], "PET/CT or tissue sampling"),
        ("calcified", [], "low", [7], "No follow-up"),
        ("ground glass", ["part-solid"], "low", [5.4], "CT at 3 to 6 months is advised; if stable"),
        (
            "part-solid",
            ["ground glass"],
            "low",
            [(5.4, 2)],
            "CT at 3 to 6 months is advised; if stable",
        ),
        (
            "ground glass",
            ["ground glass"],
            "low",
            [5.5],
            "CT at 3 to 6 months is advised, then as the most",
        ),
        (
            "part-solid",
            ["part-solid"],
            "low",
            [(5.5, 2)],
            "CT at 3 to 6 months is advised, then as the most",
        ),
    ],
)
def test_fleischner_table(kind, others, risk, sizes, advice):
    forms = tuple(Observation(Form({"kind": other}), Size(4, 4, 1)) for other in others)
    for size in sizes:
        size_mm, *solid_mm = size if isinstance(size, tuple) else [size]
        answers, indication = {"kind": kind, "course": "baseline"}, f"incidental, {risk} risk"
        found = categorised(LUNG, indication, size_mm, answers, *solid_mm, others=forms)
        assert found.startswith(advice), size


@pytest.mark.parametrize(
    ("size_mm", "answers", "more"),
    [
        (7, {"course": "not growing"}, {}),
        (7, {"shape": "likely infection"}, {}),
        (7, {}, {"change": IntervalChange(Size(7, 7, 1))}),
    ],
)
def test_where_fleischner_does_not_apply(size_mm, answers, more):
    answers = {"kind": "solid", "course": "baseline", **answers}
    assert categorised(LUNG, "incidental, low risk", size_mm, answers, **more) is None


@pytest.mark.parametrize(
    ("organ", "after", "days", "answer"),
    [
        (LIVER, 14.9, 30, "no"),
        (LIVER, 15, 184, "yes"),
        (LIVER, 15, 185, "no"),
        (LIVER, 15, None, None),
        (LUNG, 11.5, 30, "not growing"),
        (LUNG, 11.6, 366, "growing"),
        (LUNG, 11.6, 400, None),
    ],
)
def test_growth_is_suggested_from_the_prior(organ, after, days, answer):
    studies = (study(name, (0, mm), organ=organ.name) for name, mm in (("a", 10), ("b", after)))
    (lesion,) = lesions_in(labels := compared(*studies, days=days).of(organ.name))
    answers = suggested_form(organ, labels, lesion, lesion.findings[0]).answers
    assert list(answers.values()) == [answer] * bool(answer)


def test_a_category_comes_only_from_what_the_reader_confirmed_and_follows_the_size():
    def category(labels):
        found = categories_of(LUNG, labels.of("lung"), lesions_in(labels.of("lung"))).get("lung-1")
        if isinstance(found, NoCategory):
            raise found
        return found and found.name

    labels, form = study("a", (0, 7), organ="lung"), Form({"kind": "solid", "course": "baseline"})
    assert category(labels) is None
    labels = edited(labels, lambda e: e.set_indication("screening"), "lung")
    with pytest.raises(NoCategory, match="not confirmed"):
        category(labels)
    labels = edited(labels, lambda e: e.set_form("lung-1", form), "lung")
    assert category(labels) == "Lung-RADS 3"
    longer = edited(labels, lambda e: e.set_calliper("lung-1", ((-5, 0, 0), (4, 0, 0))), "lung")
    assert category(longer) == "Lung-RADS 4A"
    with pytest.raises(NoCategory, match="estimated"):
        category(with_fields(labels, "lung-1", measurements=None))


def look_of(organ, outlined=True, noise_hu=12, seed=0, **phases):
    """Of a noisy ball 24 mm wide. Each phase has the HU of its centre, its rim and the organ."""
    affine = grid_affine((1, 1, 1), (-25, -25, -25))
    radius = np.linalg.norm(np.indices((51, 51, 51)) - 25, axis=0)
    noise = np.random.default_rng(seed).normal
    volumes = [
        (
            phase,
            Volume(
                np.select([radius < 7, radius < 12], [core, rim], around)
                + noise(0, noise_hu, radius.shape),
                affine,
            ),
        )
        for phase, (core, rim, around) in phases.items()
    ]
    outline = Outline.of(Volume(radius < 12, affine), reader="reader")
    finding = Finding("x-1", "drawn", None, outline.cuboid, outline=outline if outlined else None)
    scans = tuple(Scan.of(volume, phase) for phase, volume in volumes)
    return measured(finding, organ.name, Study(scans)).measurements.suggested_form


@pytest.mark.parametrize(
    ("phases", "words"),
    [
        ({"portal": (8, 8, 110)}, "water density (typical of a cyst)"),
        ({"portal": (24, 24, 110)}, ""),
        ({"portal": (-60, -60, 110)}, ""),
        (
            {"unenhanced": (5, 5, 55), "portal": (12, 12, 110)},
            "water density without enhancement (typical of a cyst)",
        ),
        ({"unenhanced": (15, 15, 55), "portal": (50, 50, 110)}, ""),
        (
            {"arterial": (120, 120, 70), "portal": (80, 80, 110)},
            "arterial hyperenhancement, washout",
        ),
        ({"arterial": (130, 130, 70), "portal": (112, 112, 110)}, "arterial hyperenhancement"),
        ({"arterial": (45, 110, 70), "portal": (55, 110, 110)}, "rim enhancement"),
        ({"arterial": (45, 45, 70), "portal": (60, 60, 110)}, ""),
        ({"portal": (45, 150, 110), "delayed": (95, 105, 85)}, "filling in"),
        ({"unenhanced": (200, 200, 55), "arterial": (205, 205, 70)}, ""),
        ({"unenhanced": (300, 50, 55), "arterial": (330, 110, 70)}, ""),
        ({"arterial": (62, 62, 70), "portal": (70, 70, 110)}, ""),
        ({"arterial": (80, 80, 70), "portal": (95, 95, 110)}, ""),
    ],
)
def test_a_liver_lesions_pattern(phases, words):
    assert LIVER.reading.in_words(look_of(LIVER, **phases)) == words


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_no_sign(seed):
    plain = {"arterial": (70,) * 3, "portal": (110,) * 3, "delayed": (90,) * 3}
    assert LIVER.reading.in_words(look_of(LIVER, noise_hu=60, seed=seed, **plain)) == ""


def test_signs_that_release_0_4_suggested_are_not_offered_again():
    old = Form({"water": "no", "arterial": "rim"}, {"arterial: brighter half less liver": 12})
    assert LIVER.reading.vetted(old).answers == {"water": "no"}


def test_a_pattern_answers_only_what_its_phases_show_and_gives_its_numbers():
    form = look_of(LIVER, portal=(50, 50, 110))
    assert form.answers == {"water": "no"}
    assert LIVER.reading.evidence(form).startswith("portal: lesion HU 50; portal: liver HU 110;")
    assert look_of(LIVER, outlined=False, portal=(8, 8, 110)) is None


@pytest.mark.parametrize(
    ("core", "rim", "kind"),
    [
        (30, 30, "solid"),
        (30, -600, "part-solid"),
        (-600, -600, "ground glass"),
        (700, 30, "calcified"),
    ],
)
def test_a_nodules_kind(core, rim, kind):
    form = look_of(LUNG, portal=(core, rim, -850))
    assert form.answers == {"kind": kind}
    assert form.numbers.get("solid_mm") == (pytest.approx(14, abs=1) if "part" in kind else None)
