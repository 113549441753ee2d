"""A classifier says nothing of what is unlike its examples."""

import numpy as np
import pytest

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.imaging.masks import radii_in
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.inference.classify import prediction_of
from LiverLungCADLib.models.device import choose_device
from LiverLungCADLib.models.ready import ready_classifier
from LiverLungCADLib.registry.store import SHIPPED
from LiverLungCADLib.training.calibration import fit_ood_gate


def test_a_kind_that_few_patients_show_stays_unfamiliar():
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.normal(0, 0.3, (300, 3)), rng.normal(5, 0.1, (6, 3))])
    familiar = fit_ood_gate(rows, [*map(str, rng.integers(40, size=300)), *"aabbaa"])
    distances = np.linalg.norm(rows[:, None] - familiar.centres, axis=2).min(axis=1)
    assert np.mean(distances[:300] <= familiar.reach) > 0.95
    assert distances[300:].min() > familiar.reach
    assert fit_ood_gate(rows, ["a"] * len(rows)) is None


@pytest.mark.parametrize(
    ("edge_mm", "inside_hu", "around_hu", "rated"),
    [(12, 30, -850, True), (28, -650, -850, False), (20, -950, 40, False), (8, 40, 40, False)],
    ids=["solid nodule", "patch of ground glass", "gas in the bowel", "plain muscle"],
)
def test_malignancy_is_given_only_for_what_looks_like_a_nodule(
    edge_mm, inside_hu, around_hu, rated
):
    model = ready_classifier(SHIPPED / "lung-malignancy", choose_device("cpu"))
    grid = Volume(np.zeros((30, 70, 70)), grid_affine((1, 1, 2), (-35, -35, -30)))
    cuboid = Cuboid.centred((0, 0, 0), [edge_mm] * 3)
    scan = Volume(np.where(radii_in(grid, cuboid) <= 1, inside_hu, around_hu), grid.affine)
    prediction = prediction_of(model, [Scan.of(scan)], cuboid)
    assert bool(prediction.probabilities) == rated
    assert rated or prediction.answer == "uncertain"
