"""Find, correct and learn from lesions in CT. For research; not a medical device.

The public API stands here, and docs/api.md describes it. Each name is imported at its first use,
so that importing the package loads neither numpy nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api.cohort_follow_up import follow_up_cohort
    from .api.detection import Result, classify, detect, load_models
    from .api.follow_up import FollowUp, follow_up
    from .api.learning import evaluate, train
    from .api.reading import read_ct
    from .api.review import review
    from .api.saved import export, load_labels, set_status
    from .batches.run import batch
    from .core.cuboid import Cuboid
    from .core.errors import InputError
    from .core.finding import Finding
    from .core.labels import Labels
    from .core.volume import Volume

__version__ = "0.5.0"
__all__ = [
    "Cuboid",
    "Finding",
    "FollowUp",
    "InputError",
    "Labels",
    "Result",
    "Volume",
    "batch",
    "classify",
    "detect",
    "evaluate",
    "export",
    "follow_up",
    "follow_up_cohort",
    "load_labels",
    "load_models",
    "read_ct",
    "review",
    "set_status",
    "train",
]
_HOMES = {
    "api.detection": ("Result", "classify", "detect", "load_models"),
    "api.cohort_follow_up": ("follow_up_cohort",),
    "api.follow_up": ("FollowUp", "follow_up"),
    "api.learning": ("evaluate", "train"),
    "api.reading": ("read_ct",),
    "api.review": ("review",),
    "api.saved": ("export", "load_labels", "set_status"),
    "batches.run": ("batch",),
    "core.cuboid": ("Cuboid",),
    "core.errors": ("InputError",),
    "core.finding": ("Finding",),
    "core.labels": ("Labels",),
    "core.volume": ("Volume",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
