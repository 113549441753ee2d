"""The FireNet paper's particle swarm (NPSO), which refines a trained classifier's last layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from ..util.records import require_positive

Method = Literal["none", "pso", "npso", "gradient"]


@dataclass(frozen=True)
class Swarm:
    """The defaults are the paper's, but for the last three."""

    particles: int = 50
    iterations: int = 175
    inertia: tuple[float, float] = (0.9, 0.4)
    alpha: float = 1.2
    c1: float = 2.0
    c2: float = 2.0
    stall: int = 0
    """Stop after this many iterations without gain; 0 never does. The paper's 3 fires at once."""
    spread: float = 0.5
    """Of the first positions, as a share of the weights' root mean square."""
    fastest: float = 0.2
    """The limit on velocity, in the same unit. Without one the swarm flies apart."""

    def __post_init__(self) -> None:
        require_positive(self, "particles", "iterations", "spread", "fastest")

    @property
    def plain(self) -> "Swarm":
        """PSO as the paper's equation 3: the velocity is carried on whole."""
        return replace(self, inertia=(1.0, 1.0), alpha=1.0)

    def carried(self, iteration: int) -> float:
        """The share of its velocity that a particle keeps: equations 5 and 6."""
        first, last = self.inertia
        return self.alpha * (first - (first - last) * iteration / self.iterations)


@torch.no_grad()
def particle_swarm_minimise(
    errors_of: Callable[[Tensor], Tensor], start: Tensor, swarm: Swarm, seed: int = 0
) -> tuple[Tensor, list[float]]:
    """The best position, and the best error after each iteration. `start` is one particle.

    `errors_of` maps positions of shape (particles, dimensions) to an error for each.
    """
    random = torch.Generator(start.device).manual_seed(seed)
    shape, unit = (swarm.particles, len(start)), start.square().mean().sqrt().clamp(min=1e-3)
    positions = start + start.new_empty(shape).normal_(generator=random) * swarm.spread * unit
    positions[0] = start
    velocities, limit = torch.zeros_like(positions), swarm.fastest * unit
    bests, lowest = positions.clone(), errors_of(positions)
    history = [lowest.min().item()]
    for iteration in range(swarm.iterations):
        r1, r2 = start.new_empty((2, *shape)).uniform_(generator=random)
        velocities = (
            swarm.carried(iteration) * velocities
            + swarm.c1 * r1 * (bests - positions)
            + swarm.c2 * r2 * (bests[lowest.argmin()] - positions)
        ).clamp(-limit, limit)
        positions += velocities
        errors = errors_of(positions)
        bests = torch.where((errors < lowest)[:, None], positions, bests)
        lowest = torch.fmin(errors, lowest)
        history.append(lowest.min().item())
        if 0 < swarm.stall < len(history) and history[-1] == history[-1 - swarm.stall]:
            break
    return bests[lowest.argmin()], history[1:]


@dataclass(frozen=True)
class Cached:
    """Examples as the last layer sees them: features of shape (n, features), and their classes."""

    features: Tensor
    """(n, features)."""
    classes: Tensor

    def errors_of(self, layers: Tensor) -> Tensor:
        """The cross-entropy, with classes weighing equally, of each flattened last layer."""
        layers = layers.reshape(len(layers), -1, self.features.shape[1] + 1)
        logits = layers[..., :-1].flatten(0, 1) @ self.features.T + layers[..., -1].reshape(-1, 1)
        logits = logits.reshape(*layers.shape[:2], -1)
        errors = functional.cross_entropy(
            logits, self.classes.expand(len(layers), -1), reduction="none"
        )
        weights = 1 / torch.bincount(self.classes)[self.classes]
        return errors @ weights / weights.sum()


def refine(
    layer: Tensor, method: Method, swarm: Swarm, fitting: Cached, checking: Cached, seed: int
) -> tuple[Tensor, dict[str, Any]]:
    """The layer to keep, and what happened. A result counts only if `checking` gains by it."""
    start, began = layer.flatten(), monotonic()
    found, _ = particle_swarm_minimise(
        fitting.errors_of, start, swarm.plain if method == "pso" else swarm, seed
    )
    seconds = monotonic() - began
    if method == "gradient":
        found = _descend(fitting, start, seconds)
    both = torch.stack([start, found])
    fitted, checked = (cached.errors_of(both).tolist() for cached in (fitting, checking))
    accepted = checked[1] < checked[0]
    return (found if accepted else start).reshape(layer.shape), {
        "method": method,
        "accepted": accepted,
        "seconds": round(seconds, 2),
        "fitting_loss_before_and_after": [round(error, 4) for error in fitted],
        "checking_loss_before_and_after": [round(error, 4) for error in checked],
    }


def _descend(fitting: Cached, start: Tensor, seconds: float) -> Tensor:
    """The paper's optimiser on the same loss, for as long as NPSO took."""
    weights = start.clone().requires_grad_()
    optimiser = torch.optim.SGD([weights], lr=1e-3, momentum=0.9, weight_decay=1e-4)
    end = monotonic() + seconds
    while monotonic() < end:
        optimiser.zero_grad()
        fitting.errors_of(weights[None]).sum().backward()
        optimiser.step()
    return weights.detach()
