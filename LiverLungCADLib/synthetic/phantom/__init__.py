"""A generated CT of chest and abdomen with lesions at known places. It is not a patient."""

from .scanner import (
    DEMO_LESIONS,
    DEMO_NODULES,
    MASKED_ORGAN,
    PRIOR_DAYS,
    Phantom,
    PhantomLesion,
    make_phantom,
    prior_phantom,
    random_phantom,
)

__all__ = [
    "DEMO_LESIONS",
    "DEMO_NODULES",
    "MASKED_ORGAN",
    "PRIOR_DAYS",
    "Phantom",
    "PhantomLesion",
    "make_phantom",
    "prior_phantom",
    "random_phantom",
]
