"""Refining a classifier's last layer over cached features, by a swarm or by more gradient steps."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .classifier_recipe import Method
from .swarm import Swarm, fly


@dataclass(frozen=True)
class Cached:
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
    """The layer to keep, and what happened. A result counts only if other patients gain by it."""
    start, began = layer.flatten(), monotonic()
    found, _ = fly(fitting.errors_of, start, swarm.plain if method == "pso" else swarm, seed)
    seconds = monotonic() - began
    if method == "gradient":
        found = _descend(fitting, start, seconds)
    both = torch.stack([start, found])
    fitted, checked = (one.errors_of(both).tolist() for one in (fitting, checking))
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
