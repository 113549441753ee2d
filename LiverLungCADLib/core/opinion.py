"""What a classifier says of one cuboid."""

from dataclasses import dataclass, field
from typing import Literal

Question = Literal["lesion", "type", "malignancy"]
"""Whether it is a lesion at all, which type it is, and how malignant it looks."""

UNCERTAIN = "uncertain"
MASS = "mass"
"""The answer for a finding larger than any that the classifier has seen."""


@dataclass(frozen=True)
class Opinion:
    model: str
    question: Question
    answer: str
    """One of the model's classes, `UNCERTAIN` or `MASS`."""
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    """Calibrated, for each class. Empty for a mass."""
    simulated: bool = False
    """The model learned from simulated lesions alone."""
    meaning: str = ""
    """What the model's answers are, for a reader."""

    @property
    def in_words(self) -> str:
        return self.answer + " (simulated)" * self.simulated
