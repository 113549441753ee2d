"""The recipe of a detector or an organ finder: what to train, on which patches, and how."""

from dataclasses import dataclass

from ..core.card import Architecture, InputSpec, Organ
from ..core.phase import Phase
from ..core.records import require_positive, require_share
from .optimisation import Optimisation


@dataclass(frozen=True)
class Sampling:
    """Where patches come from. Those that no share claims lie anywhere around the organ."""

    patch: tuple[int, int, int]
    """Slices, rows and columns."""
    on_lesion: float
    on_mistake: float = 0.0
    """The share on what a reader rejected, or an earlier model took for a lesion."""
    anywhere: float = 0.0
    """The share drawn from the whole scan, with or without the organ."""
    painted: float = 0.0
    """The share that get synthetic lesions: painted into a liver, or pasted into a lung."""
    painted_mm: tuple[float, float] = (5.0, 150.0)
    phantoms: int = 0
    """Random phantoms that join the training scans."""

    def __post_init__(self) -> None:
        require_positive(self, "patch", "painted_mm")
        require_share(self, "on_lesion", "on_mistake", "anywhere", "painted")
        if self.patch[1] % 16 or self.patch[2] % 16:
            raise ValueError("the rows and columns of patch must be multiples of 16")


@dataclass(frozen=True)
class Augmentation:
    """The chance of each change, but for the two limits. The first five are the paper's."""

    flip: float = 0.0
    rotation_degrees: float = 0.0
    brightness: float = 0.0
    blur: float = 0.0
    elastic: float = 0.0
    zoom_limit: float = 1.0
    contrast: float = 0.0
    enhancement: float = 0.0
    noise: float = 0.0
    sharpen: float = 0.0
    thick_slices: float = 0.0

    def __post_init__(self) -> None:
        require_positive(self, "zoom_limit")
        require_share(self, *(vars(self).keys() - {"rotation_degrees", "zoom_limit"}))


@dataclass(frozen=True)
class Recipe:
    name: str
    organ: Organ
    architecture: Architecture
    input: InputSpec
    sampling: Sampling
    augmentation: Augmentation
    optimisation: Optimisation
    phases: tuple[Phase, ...] = ()
    """The contrast phases of the training scans."""
    threshold: float = 0.5
    sizes_mm: tuple[float, float] | None = None
    seed: int = 0
    repeats: int = 1
    """Runs with seeds `seed`, `seed` + 1 and so on; `evaluate` gives their mean."""
    data_source: str = ""
    """For the card, in place of what the data set says of itself."""
    licence: str = "Research use only"

    def __post_init__(self) -> None:
        require_positive(self, "repeats")
        require_share(self, "threshold")
        depth = self.sampling.patch[0]
        step = 8 if self.architecture.kind == "lesion_unet" else 16
        if self.seed < 0:
            raise ValueError("seed cannot be negative")
        if self.architecture.is_3d and (depth % step or depth < 2 * step):
            depths = ", ".join(str(step * factor) for factor in (2, 3, 4))
            raise ValueError(f"this 3D network needs sampling.patch to start with {depths}, ...")
        if not self.architecture.is_3d and depth != 3:
            raise ValueError("a 2D or 2.5D network needs sampling.patch to start with 3")
