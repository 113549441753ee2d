"""The part of every recipe that says how its network learns."""

from dataclasses import dataclass
from typing import Literal

from ..core.records import require_positive


@dataclass(frozen=True)
class Optimisation:
    optimiser: Literal["adam", "adamw", "sgd"]
    learning_rate: float
    schedule: Literal["cosine", "steps"]
    epochs: int
    batch_size: int
    patches_per_epoch: int = 0
    """0 means as many as there are slices with the organ, or examples."""
    milestones: tuple[int, ...] = ()
    """The epochs at which the `steps` schedule divides the rate by ten."""
    weight_decay: float = 0.0
    momentum: float = 0.9
    """For `sgd`."""
    pretrained: str = ""
    """The backbone's start: a Hugging Face repository, address, folder or file. Empty is random."""
    head_std: float = 0.0
    """If above 0, layers outside the backbone start from a Gaussian this wide."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "epochs", "batch_size")
        if min(self.patches_per_epoch, self.weight_decay, self.head_std) < 0:
            raise ValueError("patches_per_epoch, weight_decay and head_std cannot be negative")
