"""The shipped outliners and the Couinaud model on the phantom, and how they are trained."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import LiverLungCADLib as cad
from LiverLungCADLib.core.outline import Prompt
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.resample import as_itk_image, mask_on_grid, resample_to_box
from LiverLungCADLib.imaging.study import Scan, Study
from LiverLungCADLib.inference.assess import Assessment
from LiverLungCADLib.inference.model_set import shipped_outline
from LiverLungCADLib.inference.segment import segment_organ
from LiverLungCADLib.registry.store import card_in

AFFINE = grid_affine((0.8, 0.8, 2), (-50, -50, -40))
PLACES = Volume(np.empty((41, 126, 126)), AFFINE).to_patient(np.indices((126, 126, 41)).T)


def outline_at(prompt, volume, models):
    mask = segment_organ(volume, models.organ, models.segmenter)
    return Assessment(Study((Scan.of(volume, mask=mask),)), models).outline(prompt)


def with_ball(diameter, lesion_hu, organ_hu):
    cover = np.clip(diameter / 2 - np.linalg.norm(PLACES, axis=-1) + 0.5, 0, 1)
    noise = np.random.default_rng(0).normal(0, 10, cover.shape)
    return Volume((organ_hu + cover * (lesion_hu - organ_hu) + noise).astype(np.int16), AFFINE)


def holds(outline, point):
    return mask_on_grid(
        outline.unpack(), Volume(np.empty((1, 1, 1)), grid_affine((1, 1, 1), point))
    ).any()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-15, 15)] * 3), st.floats(5, 45))
def test_a_framed_field_keeps_every_value_in_its_place(centre, edge):
    ramps = Volume(PLACES @ (1, 2, 3), AFFINE)
    seen = resample_to_box(ramps, cad.Cuboid.centred(centre, [edge] * 3), (12, 12, 8), (-999, 999))
    expected = seen.to_patient(np.indices((12, 12, 8)).T) @ (1, 2, 3)
    np.testing.assert_allclose(seen.voxels, expected, atol=0.8)


@pytest.mark.parametrize(
    ("organ", "diameter", "values"),
    [
        ("liver", 14, (40, 110)),
        ("liver", 44, (40, 110)),
        ("lung", 8, (30, -850)),
        ("lung", 40, (30, -850)),
    ],
)
def test_a_ball_is_measured_from_a_click_and_from_a_loose_box(organ, diameter, values):
    scan, models = with_ball(diameter, *values), cad.load_models(organ)
    loose = cad.Cuboid.centred((0, 0, 0), [diameter + 6] * 3)
    for prompt in (Prompt(((diameter / 6, 0, 0),)), Prompt(box=loose)):
        size = outline_at(prompt, scan, models).cuboid.axial_edge_mm
        assert size == pytest.approx(diameter, rel=0.15, abs=2)


@pytest.mark.parametrize(("organ", "organ_hu"), [("liver", 110), ("lung", -850), ("lung", 40)])
def test_a_click_on_plain_tissue_invents_no_large_lesion(organ, organ_hu):
    outline = outline_at(
        Prompt(((5, 5, 5),)), with_ball(9, organ_hu, organ_hu), cad.load_models(organ)
    )
    assert outline is None or outline.cuboid.axial_edge_mm < 20


@pytest.mark.parametrize(("organ", "values"), [("liver", (40, 110)), ("lung", (30, -850))])
def test_further_clicks_add_and_remove_a_part(organ, values):
    scan, models = with_ball(24, *values), cad.load_models(organ)
    centre, rim, beside = (0, 0, 0), (9.5, 0, 0), (0, 16, 0)
    plain = outline_at(Prompt((centre,)), scan, models)
    assert holds(plain, rim) and not holds(plain, beside)
    corrected = outline_at(Prompt((centre, beside), (rim,)), scan, models)
    assert [holds(corrected, point) for point in (centre, beside, rim)] == [True, True, False]
    assert holds(outline_at(Prompt((beside,), box=plain.cuboid), scan, models), beside)


def test_segments_lie_on_their_sides_of_the_liver(models, phantom):
    liver = shipped_outline(phantom.volume, "liver")
    numbers = (
        mask_on_grid(Assessment(Study((Scan.of(liver, mask=liver),)), models).segments, liver)
        * liver.voxels
    )
    left, back, up = np.transpose(
        [np.argwhere(numbers == n).mean(0)[::-1] for n in (2, 4, 5, 7, 8)]
    )
    assert left[0] > left[1] > left[3] and back[3] > back[4] and up[4] > up[2]


OCTANTS = ((PLACES > 0) @ (1, 2, 4) + 1).astype(np.uint8)
SHORT = ["optimisation.epochs=1", "optimisation.patches_per_epoch=4", "architecture.channels=4"]


def test_a_couinaud_model_trains_on_label_maps(tmp_path):
    sitk.WriteImage(as_itk_image(Volume(OCTANTS, AFFINE)), tmp_path / "a.nii.gz")
    (folder,) = cad.train("liver-couinaud", tmp_path, tmp_path / "run", settings=SHORT)
    assert card_in(folder).task == "name_segments" and (folder / "graph.onnx").exists()
    sitk.WriteImage(as_itk_image(Volume(OCTANTS * 9, AFFINE)), tmp_path / "b.nii.gz")
    with pytest.raises(cad.InputError, match="values 1 to 8"):
        cad.train("liver-couinaud", tmp_path, tmp_path / "other", settings=SHORT)


def test_a_couinaud_card_says_that_its_results_are_of_other_weights(tmp_path):
    for number in range(12):
        sitk.WriteImage(as_itk_image(Volume(OCTANTS, AFFINE)), tmp_path / f"{number}.nii.gz")
    (folder,) = cad.train("liver-couinaud", tmp_path, tmp_path / "run", settings=SHORT)
    method = card_in(folder).results["method"]
    assert method.startswith("Not of these weights") and "were trained anew" in method
