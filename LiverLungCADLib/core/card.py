"""The model card: all that is needed to rebuild a network, feed it and judge it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .lesion_types import OrganName as OrganName
from .lesion_types import Question
from .phase import Phase
from .records import read_json, require_positive, require_share

Triple = tuple[float, float, float]

CARD_FILE = "card.json"
CARD_VERSION = 3

Task = Literal["find_organ", "detect", "classify", "classify_slices"]

# Past these, a mistyped number would fill the memory before anything could be said.
_WIDEST_LAYER, _LARGEST_CROP, _WIDEST_HU = 1024, 1024, 32768


def _require_within(record: object, low: float, high: float, *names: str) -> None:
    for name in names:
        value = getattr(record, name)
        numbers = value if isinstance(value, tuple) else [value]
        if value is not None and not all(low <= number <= high for number in numbers):
            raise ValueError(f"{name} must be from {low} to {high}, not {value!s:.60}")


@dataclass(frozen=True)
class ClassifierArchitecture:
    """Which network a classifier is."""

    kind: Literal[
        "resnet18_3d",
        "vgg16_3d",
        "resnet18",
        "firenet",
        "squeezenet",
        "alexnet",
        "googlenet",
        "resnet152",
        "vgg16",
        "vgg19",
        "xception",
    ]
    channels: int = 64
    """Of a 3D network's first stage."""
    frozen: bool = False
    """Only the last layer learns."""
    measures: bool = False
    """The last layer also gets the lesion's size and density. It needs a fixed field."""

    def __post_init__(self) -> None:
        require_positive(self, "channels")
        _require_within(self, 1, _WIDEST_LAYER, "channels")

    @property
    def is_3d(self) -> bool:
        """Whether it convolves across slices."""
        return self.kind.endswith("_3d")


@dataclass(frozen=True)
class CropSpec:
    """How a cuboid becomes a network's input. Millimetres run along L, P and S."""

    window_hu: tuple[float, float]
    size: tuple[int, int, int]
    """Slices, rows and columns. For a 2D network 1 slice is axial, and 3 are the three planes."""
    margin: float = 0.0
    """The share of the cuboid's size that is added on each side."""
    margin_mm: Triple = (0.0, 0.0, 0.0)
    field_mm: Triple | None = None
    """A fixed field, in which size shows. It is blank beyond the margin."""
    finest_mm: Triple = (0.1, 0.1, 0.1)
    """Finer scans are averaged to this."""
    organ_level_hu: float | None = None
    """If set, all values are first shifted so that the organ's median lies here."""
    mirrored: bool = False
    """The answer is the mean over the frame and its mirror images."""
    lungs_only: bool = False
    """For whole slices: blank all but the lungs, and give every slice the same noise."""

    def __post_init__(self) -> None:
        require_positive(self, "size", "finest_mm", *["field_mm"] * (self.field_mm is not None))
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError("window_hu must go from low to high")
        if min(self.margin, *self.margin_mm) < 0:
            raise ValueError("margin and margin_mm cannot be negative")
        _require_within(self, -_WIDEST_HU, _WIDEST_HU, "window_hu", "organ_level_hu")
        _require_within(self, 0, _LARGEST_CROP, "size", "field_mm", "margin_mm", "finest_mm")
        _require_within(self, 0, 10, "margin")


@dataclass(frozen=True)
class Calibration:
    """What turns a classifier's output into probabilities that hold, fitted after training."""

    temperatures: tuple[float, ...] = (1.0,)
    """For one phase, two phases and so on; the last serves any more."""
    sure_from: float = 0.0
    """Below this probability the answer is "uncertain"."""

    def __post_init__(self) -> None:
        require_positive(self, "temperatures")
        require_share(self, "sure_from")


@dataclass(frozen=True)
class Architecture:
    """Which network an organ segmenter or a detector is, and how large."""

    kind: Literal["unet", "lesion_unet", "faster_rcnn", "retinanet", "retinanet_3d"]
    backbone: Literal["resnet18", "resnet34", "resnet50", "resnet101"] = "resnet18"
    stages: Literal[3, 4] = 3
    fpn: bool = True
    channels: int = 64
    """Of the feature pyramid, or the unit of a U-Net's widths."""
    slices: Literal[1, 3] = 3
    """1 is the paper's 2D input and 3 its 2.5D input."""
    smallest_anchor: int = 10
    """In pixels; it doubles with each pyramid level."""
    proposals: int = 32
    roi_size: int = 5
    box_head_width: int = 128
    mask_head: bool = False
    nms: bool = True

    def __post_init__(self) -> None:
        require_positive(
            self, "channels", "smallest_anchor", "proposals", "roi_size", "box_head_width"
        )
        _require_within(self, 1, _WIDEST_LAYER, "channels", "smallest_anchor")
        _require_within(self, 1, 4 * _WIDEST_LAYER, "proposals", "box_head_width")
        _require_within(self, 1, 32, "roi_size")
        if self.mask_head and not (self.fpn and self.kind in ("faster_rcnn", "retinanet")):
            raise ValueError("mask_head needs fpn, and faster_rcnn or retinanet")
        if self.is_3d and not self.fpn:
            raise ValueError(f"{self.kind} cannot be built without fpn")

    @property
    def task(self) -> Task:
        """Whether it outlines the organ, or detects lesions."""
        return "find_organ" if self.kind == "unet" else "detect"

    @property
    def is_3d(self) -> bool:
        """Whether it sees blocks of voxels, and not one slice with its neighbours."""
        return self.kind in ("unet", "lesion_unet", "retinanet_3d")


@dataclass(frozen=True)
class InputSpec:
    """The grid and the window, in Hounsfield units, in which a network sees a scan."""

    window_hu: tuple[float, float]
    pixel_mm: float
    slice_mm: float
    """Thinner slices are averaged to this. Networks that work by slice keep thicker ones."""
    organ_level_hu: float | None = None
    """If set, all values are first shifted so that the organ's median lies here."""

    def __post_init__(self) -> None:
        require_positive(self, "pixel_mm", "slice_mm")
        _require_within(self, 0.2, 20, "pixel_mm", "slice_mm")
        _require_within(self, -_WIDEST_HU, _WIDEST_HU, "window_hu", "organ_level_hu")
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError("window_hu must go from low to high")


@dataclass(frozen=True)
class TrainingRecord:
    """What a model learned from, and how."""

    data: str
    """The source of the scans, in words."""
    scans: tuple[str, ...]
    """The voxel hashes of the scans trained on, so that none is ever used as a test."""
    patients: int
    fold: int | None
    """The fold that was held out."""
    seed: int
    minutes: float
    recipe: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class _Card:
    name: str
    task: Task
    organ: OrganName
    classes: tuple[str, ...]
    training: TrainingRecord
    licence: str
    weights_sha256: str
    phases: tuple[Phase, ...] = ()
    """The contrast phases of the scans that it learned from."""
    results: dict[str, Any] = field(default_factory=dict)

    def knows(self, phase: Phase | None) -> bool:
        return phase is None or not self.phases or phase in self.phases


@dataclass(frozen=True, kw_only=True)
class ModelCard(_Card):
    """The card of an organ segmenter or a detector."""

    architecture: Architecture
    input: InputSpec
    threshold: float
    sizes_mm: tuple[float, float] | None = None
    """The sizes that a detector is for, where another takes the rest. It reports none smaller."""

    def __post_init__(self) -> None:
        require_share(self, "threshold")


@dataclass(frozen=True, kw_only=True)
class ClassifierCard(_Card):
    """The card of a classifier of lesions or of whole slices."""

    question: Question
    architecture: ClassifierArchitecture
    input: CropSpec
    calibration: Calibration = field(default_factory=Calibration)
    simulated: bool = False
    """It learned from simulated lesions alone, so it runs only when chosen."""
    largest_mm: float | None = None
    """A finding of a greater mean diameter is called a mass, and not rated."""
    meaning: str = ""
    """What its answers are, for a reader."""
    refinement: dict[str, Any] = field(default_factory=dict)


Card = ModelCard | ClassifierCard


def read_card(folder: Path) -> Card:
    """Read a model folder's `card.json`, of any released version."""

    def kind_of(document: dict[str, Any]) -> type[Card]:
        return ClassifierCard if "question" in document else ModelCard

    return read_json(kind_of, folder / CARD_FILE, CARD_VERSION, _migrate)


def _migrate(document: dict[str, Any], version: int) -> None:
    if version < 3:
        document.pop("rescoring", None)  # A classifier's weight in the detector's score.
