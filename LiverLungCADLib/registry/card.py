"""The model card: all that is needed to rebuild a network, feed it and judge it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ..core.lesion_types import HEALTHY, OrganName, Question
from ..core.phase import Phase
from ..util.records import read_json, require_positive, require_share
from .networks import NETWORKS, NetworkKind, Task

Triple = tuple[float, float, float]

CARD_FILE = "card.json"
CARD_VERSION = 4
_SCORING_WITH_MASK_HEAD = {"boxes": 0.35, "map": 0.35, "depth": 1, "lobule": 2, "second_phase": 0.4}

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
        require_positive(
            self, "size", "finest_mm", *(["field_mm"] if self.field_mm is not None else [])
        )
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
class OutOfDistributionGate:
    """What a classifier's examples looked like, in the terms of `classify.ood_features`."""

    centres: tuple[Triple, ...]
    reach: float
    """It calls a cuboid "uncertain" that lies further than this from every centre."""

    def __post_init__(self) -> None:
        if not self.centres:
            raise ValueError("familiar needs at least one centre")


@dataclass(frozen=True)
class Architecture:
    """Which network a segmenter, a detector or an outliner is, and how large."""

    kind: str
    """One of `NETWORKS`."""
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
        if self.kind not in NETWORKS:
            raise ValueError(f"kind must be one of {', '.join(NETWORKS)}, not {self.kind!r:.60}")
        require_positive(
            self, "channels", "smallest_anchor", "proposals", "roi_size", "box_head_width"
        )
        _require_within(self, 1, _WIDEST_LAYER, "channels", "smallest_anchor")
        _require_within(self, 1, 4 * _WIDEST_LAYER, "proposals", "box_head_width")
        _require_within(self, 1, 32, "roi_size")
        if self.mask_head and (self.is_3d or not self.fpn):
            raise ValueError("mask_head needs fpn, and faster_rcnn or retinanet")
        if self.is_3d and not self.fpn:
            raise ValueError(f"{self.kind} cannot be built without fpn")

    @property
    def network(self) -> NetworkKind:
        """The entry of its kind."""
        return NETWORKS[self.kind]

    @property
    def task(self) -> Task:
        """What a model of this kind does in a model set."""
        return self.network.task

    @property
    def is_3d(self) -> bool:
        """Whether it sees blocks of voxels, and not one slice with its neighbours."""
        return self.network.gives != "boxes on slices"


@dataclass(frozen=True)
class InputSpec:
    """The grid and the window, in Hounsfield units, in which a network sees a scan."""

    window_hu: tuple[float, float]
    pixel_mm: float
    slice_mm: float
    """Thinner slices are averaged to this. Networks that work by slice keep thicker ones."""
    organ_level_hu: float | None = None
    """If set, all values are first shifted so that the organ's median lies here."""
    scales: tuple[float, ...] = (1.0,)
    """Training patches are cut from grids at these multiples of `pixel_mm` and `slice_mm`."""

    def __post_init__(self) -> None:
        require_positive(self, "pixel_mm", "slice_mm", "scales")
        _require_within(self, 0.2, 20, "pixel_mm", "slice_mm")
        _require_within(self, -_WIDEST_HU, _WIDEST_HU, "window_hu", "organ_level_hu")
        _require_within(self, 1, 4, "scales")
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError("window_hu must go from low to high")

    def at_scale(self, scale: float) -> "InputSpec":
        """The grid of one of the `scales`."""
        if scale == 1:
            return self
        return replace(self, pixel_mm=self.pixel_mm * scale, slice_mm=self.slice_mm * scale)


@dataclass(frozen=True)
class Scoring:
    """The weights of a logistic model of whether a candidate is a lesion.

    None but the bias is below zero, so that more evidence, or a larger lesion, never scores lower.
    """

    bias: float = 0.0
    boxes: float = 1.0
    """Of the log odds of the detector's best boxes on it."""
    map: float = 1.0
    """Of the log odds of the detector's map within it."""
    depth: float = 0.0
    """Of the logarithm of the centimetres through which its boxes persist."""
    lobule: float = 0.0
    """Taken off where the map joins it to a larger candidate, of which it may be a part."""
    second_phase: float = 0.25
    """Of its log odds in the second best phase that scanned its place."""

    def __post_init__(self) -> None:
        _require_within(self, 0, 100, "boxes", "map", "depth", "lobule", "second_phase")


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
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By voxel hash: a few landmarks that tell a scan after resampling or cropping. No picture."""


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
    graph_sha256: str = ""
    """Ties the graph for ONNX Runtime to the weights and the network. Without it torch runs it."""
    int8_graph_sha256: str = ""
    """The same for its quantised graph, which a processor runs unless full precision is asked."""

    def knows(self, phase: Phase | None) -> bool:
        return phase is None or not self.phases or phase in self.phases


@dataclass(frozen=True, kw_only=True)
class ModelCard(_Card):
    """The card of a segmenter, a detector or an outliner."""

    architecture: Architecture
    input: InputSpec
    threshold: float
    sizes_mm: tuple[float, float] | None = None
    """The sizes that a detector is for, where another takes the rest. It reports none smaller."""
    scoring: Scoring = field(default_factory=Scoring)
    """A detector's. Training fits it, and the threshold, on held-out patients."""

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
    familiar: OutOfDistributionGate | None = None
    largest_mm: float | None = None
    """A finding of a greater mean diameter is called a mass, and not rated."""
    meaning: str = ""
    """What its answers are, for a reader."""
    refinement: dict[str, Any] = field(default_factory=dict)

    @property
    def abnormal(self) -> list[int]:
        """The places among `classes` of those that are a finding."""
        return [n for n, name in enumerate(self.classes) if name not in ("normal", HEALTHY)]


Card = ModelCard | ClassifierCard


def read_card(folder: Path) -> Card:
    """Read a model folder's `card.json`, of any released version."""

    def kind_of(document: dict[str, Any]) -> type[Card]:
        return ClassifierCard if "question" in document else ModelCard

    return read_json(kind_of, folder / CARD_FILE, CARD_VERSION, _migrate)


def _migrate(document: dict[str, Any], version: int) -> None:
    if version < 3:
        document.pop("rescoring", None)  # A classifier's weight in the detector's score.
    if version < 4 and "question" not in document:
        _migrate_search(document)


def _migrate_search(document: dict[str, Any]) -> None:
    """A detector searched at several scales, each with rules and weights of its own."""
    document.pop("linking", None)
    first: dict[str, float] = next(iter(document.pop("scoring", ())), {})
    if document["task"] == "detect":
        document["input"].pop("scales", None)
    if document["architecture"].get("mask_head"):
        # Its weights were of other evidence, so it gets those from which the liver's recipe starts.
        document["scoring"] = _SCORING_WITH_MASK_HEAD
    elif document["architecture"]["kind"] == "lesion_unet":
        document["scoring"] = {"bias": first.get("bias", 0.0), "map": first.get("peak", 1.0)}
