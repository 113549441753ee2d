from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from LiverLungCADLib.papers.npso import Cached, Swarm, particle_swarm_minimise, refine


def sphere(positions):
    return positions.square().sum(dim=1)


def cached(seed, flipped=False):
    features = torch.randn(200, 4, generator=torch.Generator().manual_seed(seed))
    return Cached(features, ((features[:, 0] > 0.5) != flipped).long())


def test_the_defaults_are_the_papers():
    swarm = Swarm()
    assert (swarm.particles, swarm.iterations, swarm.c1, swarm.c2) == (50, 175, 2, 2)
    assert [swarm.carried(0), swarm.carried(175)] == pytest.approx([1.2 * 0.9, 1.2 * 0.4])
    assert swarm.plain.carried(0) == swarm.plain.carried(100) == 1


@pytest.mark.parametrize("seed", range(3))
def test_npso_finds_a_spheres_centre_and_never_loses_its_best(seed):
    best, history = particle_swarm_minimise(sphere, torch.ones(30), Swarm(), seed)
    assert len(history) == 175 and history == sorted(history, reverse=True)
    assert sphere(best[None]).item() == pytest.approx(history[-1])
    assert history[-1] < 0.01 * 30
    assert history[-1] < particle_swarm_minimise(sphere, torch.ones(30), Swarm().plain, seed)[1][-1]


def test_the_trained_weights_are_a_particle_and_the_stall_rule_stops():
    best, history = particle_swarm_minimise(sphere, torch.zeros(30), replace(Swarm(), stall=3))
    assert history == [0, 0, 0] and not best.any()


def test_the_swarms_error_is_each_layers_own():
    data, layers = cached(0), torch.randn(3, 2, 5)
    weights = 1 / torch.bincount(data.classes)
    alone = [
        functional.cross_entropy(data.features @ one[:, :4].T + one[:, 4], data.classes, weights)
        for one in layers
    ]
    assert torch.allclose(data.errors_of(layers.flatten(1)), torch.stack(alone), atol=1e-5)


@pytest.mark.parametrize("method", ["pso", "npso", "gradient"])
@pytest.mark.parametrize("others_disagree", [False, True])
def test_a_result_is_kept_only_if_other_patients_gain(method, others_disagree):
    layer = torch.full((2, 5), 0.1)
    kept, outcome = refine(layer, method, Swarm(), cached(0), cached(1, others_disagree), 0)
    assert outcome["accepted"] != others_disagree
    assert torch.equal(kept, layer) == others_disagree
