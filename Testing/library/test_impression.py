"""From what a reader confirmed to the examination's category, the advice and the impression."""

import random
import re
from dataclasses import replace

import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.measurements import Form
from LiverLungCADLib.followup.categories import suggested_form
from LiverLungCADLib.followup.lesions import lesions_in
from LiverLungCADLib.organs import organ_named
from LiverLungCADLib.organs.reading import Concern
from LiverLungCADLib.reporting.impression import Impression
from LiverLungCADLib.reporting.report import (
    OUTDATED,
    Subject,
    organ_reports,
    report_text,
    with_dictation,
)
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import labels_in
from made_follow_up import all_gone, compared, described, edited, read, study, with_fields

HCC_RISK, SCREENING, INCIDENTAL = "high risk of HCC", "screening", "incidental, low risk"
SOLID, GLASS, PART = (
    {"kind": k, "course": "baseline"} for k in ("solid", "ground glass", "part-solid")
)
ENHANCING = {"arterial": "non-rim", "washout": "no", "capsule": "no", "growth": "no"}
LR_5 = ENHANCING | {"washout": "yes"}


def report_of(labels):
    (report,) = organ_reports(labels, Subject())
    return report


def said(labels):
    return report_of(labels).impression()


def liver(*lesions, name="a"):
    return read(name, HCC_RISK, *lesions, organ="liver")


def confirmed_as_suggested(labels):
    """The reader takes the course that is suggested for each lesion."""
    ((organ, its),) = labels.organs.items()
    for lesion in lesions_in(its):
        for finding in lesion.findings:
            course = suggested_form(organ_named(organ), its, lesion, finding).answers
            answers = {
                key: a for key, a in finding.form.answers.items() if key not in ("course", "growth")
            }
            labels = with_fields(
                labels, finding.id, form=Form(answers | course, finding.form.numbers)
            )
    return labels


def followed(*studies, days):
    labels = studies[0]
    for later in studies[1:]:
        labels = confirmed_as_suggested(compared(labels, later, days=days))
    return labels


def screened(*sizes, days, look=SOLID):
    """Only the first study is given the guideline."""
    studies = (read(str(n), "" if n else SCREENING, (mm, look)) for n, mm in enumerate(sizes))
    return followed(*studies, days=days)


@pytest.mark.parametrize(
    ("lesion", "words"),
    [
        ((25, ENHANCING | {"type": "hemangioma", "filling": "yes"}), "hemangioma .* LR-1 "),
        ((25, {"type": "cyst"}), "cyst .* LR-1 .* surveillance in 6 months"),
        ((25, ENHANCING | {"type": "FNH"}), "LR-2 "),
        ((25, LR_5 | {"type": "ICC"}), "ICC .* LR-M "),
        ((25, LR_5 | {"type": "HCC", "judgement": "definitely benign"}), "LR-5 "),
        ((30, ENHANCING | {"arterial": "none", "filling": "yes"}), "not been assessed by LI-RADS"),
        ((9.5, LR_5), "LR-4 .* Multidisciplinary"),
        ((15, ENHANCING), "LR-3 .* in 3 to 6 months"),
        ((25, {"arterial": "non-rim", "washout": "yes"}), "LR-5 "),
        ((25, {"judgement": "images missing or degraded"}), "LR-NC .* within 3 months"),
        ((25, {"judgement": "treated"}), "treated lesion .* not been assessed"),
        ((25, {"judgement": "treated, nonviable"}), "LR-TR Nonviable"),
        ((25, {"judgement": "treated, equivocal"}), "LR-TR Equivocal"),
        ((25, {"judgement": "treated, not evaluable"}), "LR-TR Nonevaluable"),
        (
            (40, {"judgement": "treated, viable", "viable_calliper": ((0, 0, 0), (12, 0, 0))}),
            "40 mm treated mass .* with a 12 mm viable part. LR-TR Viable",
        ),
    ],
)
def test_li_rads_follows_the_readers_type_and_judgement(lesion, words):
    assert re.search(words, said(liver(lesion)))


@pytest.mark.parametrize("indication", [HCC_RISK, ""])
def test_tumour_in_vein_is_stated_in_any_case(indication):
    labels = read("a", indication, (90, {}), (30, {"judgement": "tumour in vein"}), organ="liver")
    labels = labels.map_findings(
        lambda f: replace(
            f, measurements=replace(f.measurements, enhancement=f.measurements.enhancement[1:])
        )
    )
    assert "with tumour in vein" in said(labels) and ("LR-TIV" in said(labels)) == bool(indication)


def test_a_large_lr_m_leads_a_small_lr_5_and_both_are_named():
    assert said(liver((12, LR_5), (60, {"arterial": "rim", "chosen_segments": (7,)}))) == (
        "60 mm mass in segment 7 (lesion 2) with rim enhancement. LR-M (LI-RADS v2018). "
        "Multidisciplinary discussion is advised. 12 mm lesion in the liver (lesion 1) with "
        "arterial hyperenhancement and washout: LR-5."
    )


def test_threshold_growth_is_against_every_prior_within_six_months():
    studies = (liver((mm, ENHANCING), name=str(mm)) for mm in (10, 13, 16))
    assert "threshold growth, larger (was 13 mm). LR-5" in said(followed(*studies, days=80))


@pytest.mark.parametrize(
    ("sizes", "days", "category"),
    [
        ((5, 5), 365, "2"),
        ((7, 7), 182, "2"),
        ((7, 7), 60, "3"),
        ((10, 10), 91, "3"),
        ((10, 10, 10), 182, "2"),
        ((20, 20), 365, "4B"),
        ((5.5, 6.8), 365, "3"),
        ((7.5, 8.9), 365, "4A"),
        ((14, 15.4), 365, "4B"),
        ((5, 6.4, 7.8, 9.2), 365, "4B"),
        ((5, 6, 7), 182, "4A"),
        ((6, 12), 370, "4B"),
    ],
)
def test_lung_rads_over_time(sizes, days, category):
    assert f"Lung-RADS {category} (v2022)." in said(screened(*sizes, days=days))


def test_ground_glass_that_reaches_30_mm_is_category_3():
    assert "Lung-RADS 3 " in said(screened(28, 32, days=365, look=GLASS))


@pytest.mark.parametrize(
    ("before", "now", "course", "category"),
    [
        ((15, GLASS), (15, PART | {"solid_mm": 7}), "growing", "4B"),
        ((12, PART | {"solid_mm": 5}), (14, PART | {"solid_mm": 5}), "not growing", "2"),
    ],
)
def test_a_part_solid_nodules_course_is_that_of_its_solid_part(before, now, course, category):
    labels = followed(read("a", SCREENING, before), read("b", "", now), days=365)
    assert labels.of("lung").findings[0].form.answers["course"] == course
    assert f"Lung-RADS {category} " in said(labels) and ("stable" in said(labels)) is False


def test_the_examination_takes_the_category_of_its_worst_nodule():
    before, now = read("a", SCREENING, (20, SOLID)), read("b", "", (20, SOLID), (3, SOLID))
    assert said(followed(before, now, days=365)) == (
        "20 mm solid nodule in the lung (lesion 1), stable. Lung-RADS 4B (v2022). Diagnostic CT, "
        "PET/CT or tissue sampling is advised. One further nodule of 3 mm (new, Lung-RADS 2)."
    )
    proven = described(now, 1, type="benign")
    assert "Lung-RADS 2 (v2022)" in said(followed(before, proven, days=365))
    assert said(read("a", SCREENING)) == (
        "No lung lesion. Lung-RADS 1 (v2022). Screening CT in 12 months is advised."
    )


@pytest.mark.parametrize(
    ("shape", "category"),
    [
        ("contains fat", "1"),
        ("likely infection", "0"),
        ("subsegmental airway", "2"),
        ("segmental or larger airway", "4A"),
        ("atypical cyst", "4A"),
    ],
)
def test_lung_rads_rows_that_do_not_go_by_size(shape, category):
    assert f"Lung-RADS {category} " in said(read("a", SCREENING, (20, SOLID | {"shape": shape})))


def test_a_slowly_growing_nodule_has_its_doubling_time():
    text = report_text(screened(5.5, 6.8, days=365))
    assert "volume doubling time 397 days" in text and "little changed from 6 mm" in text


SUSPICIOUS, PERIFISSURAL = {"shape": "suspicious"}, {"shape": "juxtapleural, benign shape"}


@pytest.mark.parametrize(
    ("nodules", "advice"),
    [
        ([(25, SOLID | SUSPICIOUS), (3, SOLID)], "Consider CT at 3 months, PET/CT or tissue"),
        ([(25, SOLID | SUSPICIOUS), (3, {}), (4, {})], "Consider CT at 3 months, PET/CT or tissue"),
        ([(40, SOLID), (4, SOLID)], "PET/CT or tissue sampling is advised. One further nodule"),
        ([(40, {}), (4, SOLID)], "PET/CT or tissue sampling is advised."),
        ([(20, {}), (4, SOLID)], "It has not been assessed by Fleischner 2017."),
        ([(20, PART | {"solid_mm": 15})], "PET/CT, biopsy or resection is advised"),
        ([(20, PART | {"solid_mm": 15}), (4, GLASS)], "PET/CT, biopsy or resection is advised"),
        ([(7, SOLID), (4, SOLID | PERIFISSURAL)], "CT at 6 to 12 months is advised"),
        ([(7, SOLID | PERIFISSURAL)], "No follow-up is needed"),
        ([(5, GLASS | SUSPICIOUS)], "Consider CT at 2 and 4 years"),
    ],
)
def test_fleischner_advises_on_the_worst_nodule(nodules, advice):
    labels = read("a", INCIDENTAL, *nodules)
    assert said(labels).startswith(f"{nodules[0][0]} mm") and advice in said(labels)
    assert not re.search("routine|consider CT at 2", report_text(labels))


def test_a_growing_nodule_needs_work_up_beside_a_new_small_one():
    before, now = read("a", INCIDENTAL, (10, SOLID)), read("b", "", (14, SOLID), (3, SOLID))
    text = said(followed(before, now, days=182))
    assert "larger (was 10 mm). PET/CT or tissue sampling is advised." in text


def test_each_guideline_is_offered_its_own_size_of_the_solid_part():
    look = Form({"kind": "part-solid"}, {"solid_mm": 7, "solid part's long axis mm": 9})
    for indication, solid_mm in ((SCREENING, 7), (INCIDENTAL, 9)):
        its = read("a", indication, (20, {})).of("lung")
        (lesion,) = lesions_in(its)
        finding = replace(
            its.findings[0], measurements=replace(its.findings[0].measurements, suggested_form=look)
        )
        assert (
            suggested_form(organ_named("lung"), its, lesion, finding).numbers["solid_mm"]
            == solid_mm
        )


def test_nothing_reassures_while_a_lesion_of_the_prior_is_unaccounted_for():
    labels = compared(read("a", SCREENING, (12, SOLID)), read("b", ""))
    assert said(labels) == (
        "No lung lesion is confirmed so far. Lesion 1 of the prior is not yet accounted for."
    )
    assert "Lung-RADS 1 (v2022)" in said(all_gone(labels, "lung"))


def test_a_follow_up_inherits_the_guideline_and_each_lesions_type_place_and_category():
    before = liver((20, LR_5 | {"type": "HCC", "chosen_segments": (8,)}))
    now = described(study("b", (0, 21)), 1, judgement="treated, nonviable")
    labels = compared(before, now)
    assert "segment 8, 21 x 21 mm; HCC;" in report_text(labels)
    assert "LR-TR Nonviable, was LR-5." in report_text(labels)
    assert "LR-" not in report_text(edited(labels, lambda editor: editor.set_indication("")))
    assert labels.of("liver").findings[0].type is None


def test_a_benign_type_is_not_handed_on_to_a_nodule_that_has_grown():
    before = read("a", SCREENING, (9, SOLID | {"type": "benign"}))
    for size_mm, category in ((9, "2"), (14, "4B")):
        labels = followed(before, read("b", "", (size_mm, SOLID)), days=365)
        assert f"Lung-RADS {category} " in said(labels)


def test_a_confirmed_form_does_not_outlive_the_move_of_its_box():
    labels = liver((20, LR_5))
    box = labels.of("liver").findings[0].cuboid
    for cuboid, stays in (
        (box.grown(1), True),
        (box.moved((8, 0, 0)), False),
        (Cuboid.centred((0, 0, 0), (60,) * 3), False),
    ):
        moved = edited(labels, lambda editor, cuboid=cuboid: editor.reshape("liver-1", cuboid))
        assert (moved.of("liver").findings[0].form is not None) == stays


def any_lesion(organ, draw):
    size_mm = draw.choice([3, 4, 5, 6, 7, 9, 12, 18, 25, 40]) + round(draw.random(), 1)
    kind = {"type": draw.choice([None] * 6 + list(organ.lesion_types))}
    if draw.random() < 0.2:
        return size_mm, kind
    answers = {
        asked.key: draw.choice([*asked.choices, *[next(iter(asked.choices))] * len(asked.choices)])
        for asked in organ.reading.fields
        if asked.choices
    }
    if answers.get("kind") == "part-solid":
        answers["solid_mm"] = round(draw.uniform(1, size_mm), 1)
    return size_mm, kind | answers


@pytest.mark.parametrize("indication", [HCC_RISK, SCREENING, INCIDENTAL, "incidental, high risk"])
def test_a_smaller_and_less_worrying_lesion_never_makes_the_impression_milder(indication):
    organ, draw, tried = (
        organ_named("liver" if indication == HCC_RISK else "lung"),
        random.Random(1),
        0,
    )

    def impression_of(*lesions):
        return Impression(report_of(read("a", indication, *lesions, organ=organ.name)).read)

    def worry(its):
        return its.lesions.concern(its.leading), its.category.rank if its.category else -1

    while tried < 150:
        *lesions, added = (any_lesion(organ, draw) for _ in range(draw.randint(2, 6)))
        before, alone, after = (
            impression_of(*lesions),
            impression_of(added),
            impression_of(*lesions, added),
        )
        for its in (before, after):
            assert f"(lesion {its.leading.name})" in its.sentences()[0]
            worst = max(map(its.lesions.concern, its.lesions.confirmed))
            assert its.category is None or its.category.concern == worst
        is_smaller = added[0] < before.lesions.diameter_mm(before.leading)
        if is_smaller and worry(alone) <= worry(before):
            tried += 1
            if before.category and before.category.concern > Concern.BENIGN:
                assert after.category.rank >= before.category.rank, (lesions, added)
            elif before.category is None and after.category:
                assert after.category.concern >= before.lesions.concern(before.leading)
                assert after.lesions.diameter_mm(after.leading) >= before.lesions.diameter_mm(
                    before.leading
                )


def test_the_readers_words_are_saved_undone_and_marked_once_outdated(tmp_path):
    case = OpenCase(tmp_path, liver((25, LR_5)))
    words = {"impression": "HCC.\nIMPRESSION", "general_findings": "Ascites."}
    case.edit("liver", with_dictation(case.labels, "liver", **words))
    text = report_text(labels_in(tmp_path))
    assert "\nLiver: HCC. IMPRESSION\n" in text and "\nGeneral findings: Ascites.\n" in text
    case.edit("liver", edited(case.labels, lambda e: e.set_type("liver-1", "ICC")).of("liver"))
    assert f"{OUTDATED} They now give: 25 mm ICC" in said(case.labels)
    case.edit("liver", with_dictation(case.labels, "liver", general_findings="No ascites."))
    assert OUTDATED in said(case.labels)
    case.undo()
    case.undo()
    assert report_text(case.labels) == text
    case.undo()
    assert labels_in(tmp_path).of("liver").dictation is None
