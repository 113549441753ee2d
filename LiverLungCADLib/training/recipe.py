"""Recipes: TOML files that say what to train, on which patches, and how."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..core.card import Architecture, InputSpec, Organ
from ..core.errors import InputError
from ..core.phase import Phase
from ..core.records import from_plain, require_positive, require_share

BUILT_IN = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class Sampling:
    """Where patches come from. Those that no share claims lie anywhere around the organ."""

    patch: tuple[int, int, int]
    """Slices, rows and columns."""
    on_lesion: float
    anywhere: float = 0.0
    """The share drawn from the whole scan, with or without the organ."""
    painted: float = 0.0
    """The share into which synthetic lesions are painted."""
    painted_mm: tuple[float, float] = (5.0, 150.0)
    phantoms: int = 0
    """Random phantoms that join the training scans."""

    def __post_init__(self) -> None:
        require_positive(self, "patch", "painted_mm")
        require_share(self, "on_lesion", "anywhere", "painted")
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
class Optimisation:
    optimiser: Literal["adam", "adamw"]
    learning_rate: float
    schedule: Literal["cosine", "steps"]
    epochs: int
    batch_size: int
    patches_per_epoch: int = 0
    """0 means as many as there are slices with the organ."""
    milestones: tuple[int, ...] = ()
    """The epochs at which the `steps` schedule divides the rate by ten."""
    weight_decay: float = 0.0
    pretrained: str = ""
    """The backbone's start: a Hugging Face repository or a .safetensors file. Empty is random."""
    head_std: float = 0.0
    """If above 0, layers outside the backbone start from a Gaussian this wide."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "epochs", "batch_size")
        if min(self.patches_per_epoch, self.weight_decay, self.head_std) < 0:
            raise ValueError("patches_per_epoch, weight_decay and head_std cannot be negative")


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
        if self.seed < 0:
            raise ValueError("seed cannot be negative")
        if self.architecture.is_3d and (depth % 16 or depth < 32):
            raise ValueError("a 3D network needs sampling.patch to start with 32, 48, 64, ...")
        if not self.architecture.is_3d and depth != 3:
            raise ValueError("a 2D or 2.5D network needs sampling.patch to start with 3")


def read_recipe(source: str, settings: Sequence[str] = ()) -> Recipe:
    """A built-in recipe or a file, changed by settings such as `architecture.fpn=false`."""
    try:
        values = _read_with_bases(source, Path(), ())
        for setting in settings:
            values = _merged(values, parse_setting(setting))
        return from_plain(Recipe, values)
    except ValueError as error:
        raise InputError(f"Recipe {source}: {error}.") from error


def parse_setting(setting: str) -> dict[str, Any]:
    key, equals, value = setting.partition("=")
    if not equals:
        raise ValueError(f"write {setting!r} as name=value")
    try:
        return tomllib.loads(setting)
    except tomllib.TOMLDecodeError:
        return tomllib.loads(f"{key} = '{value.strip()}'")  # Shells eat the quotes around text.


def _read_with_bases(source: str, beside: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in BUILT_IN.glob("*.toml")}
    path = built_in.get(source, beside / source).resolve()
    if path in seen:
        raise ValueError(f"{path} is its own base")
    if not path.is_file():
        raise ValueError(f"{source} is neither a file nor one of {', '.join(sorted(built_in))}")
    values = {"name": path.stem, **tomllib.loads(path.read_text("utf-8-sig"))}
    if "base" not in values:
        return values
    base = _read_with_bases(str(values.pop("base")), path.parent, (*seen, path))
    return _merged(base, values)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged
