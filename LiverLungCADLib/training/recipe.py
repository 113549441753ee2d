"""The recipes of detectors and classifiers: all that decides how one is trained."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_type_hints

from ..core.lesion_types import OrganName, Question
from ..core.phase import Phase
from ..datasets.examples import ExampleSpec
from ..models.networks.losses import LossTerm
from ..organs import organ_named
from ..papers.npso import Method, Swarm
from ..registry.card import Architecture, ClassifierArchitecture, CropSpec, InputSpec, Scoring
from ..util.records import Record, require_positive, require_share


@dataclass(frozen=True)
class Optimisation:
    """The optimiser, its schedule, and the weights that it starts from."""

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
    mirror_images: Literal[1, 2, 4] = 1
    """A batch holds each patch in so many mirror images. Cutting patches is what slows a GPU."""
    losses: dict[LossTerm, float] = field(default_factory=dict)
    """The weight of each term of the network's loss. One that is not named weighs 1."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "epochs", "batch_size")
        if min(self.patches_per_epoch, self.weight_decay, self.head_std) < 0:
            raise ValueError("patches_per_epoch, weight_decay and head_std cannot be negative")
        if min(self.losses.values(), default=0) < 0:
            raise ValueError("the weights in losses cannot be negative")


@dataclass(frozen=True)
class Sampling:
    """Where patches come from. Those that no share claims lie anywhere around the organ."""

    patch: tuple[int, int, int]
    """Slices, rows and columns."""
    on_lesion: float
    on_mistake: float = 0.0
    """The share on what a reader rejected, or an earlier model took for a lesion."""
    early_phases: float = 0.0
    """The share of the others that is taken from unenhanced and arterial scans, which are few."""
    anywhere: float = 0.0
    """The share drawn from the whole scan, with or without the organ."""
    painted: float = 0.0
    """The share that get synthetic lesions: painted into a liver, or pasted into a lung."""
    painted_mm: tuple[float, float] = (5.0, 150.0)
    phantoms: int = 0
    """Random phantoms that join the training scans."""

    def __post_init__(self) -> None:
        require_positive(self, "patch", "painted_mm")
        require_share(self, "on_lesion", "on_mistake", "early_phases", "anywhere", "painted")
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
class CrossValidation:
    """Shorter runs that each hold a fold of patients out, before the run on all of them.

    They give the model its score, its threshold, its hard negatives and the results in its card.
    """

    folds: int = 0
    """How many of the data's folds are held out in turn."""
    epoch_share: float = 0.3
    """The length of each run, as a share of the recipe's epochs."""
    false_findings: float = 1.0
    """A detector's threshold is set to give so many in a study."""
    last_run: bool = True
    """Without it, the run of a single fold is the model, and its card has results of its own."""

    def __post_init__(self) -> None:
        require_positive(self, "epoch_share", "false_findings")
        if self.folds < 0:
            raise ValueError("folds cannot be negative")
        if not self.last_run and self.folds != 1:
            raise ValueError("without the last run, cross_validation.folds must be 1")


@dataclass(frozen=True, kw_only=True)
class _Recipe:
    name: str
    organ: OrganName
    optimisation: Optimisation
    phases: tuple[Phase, ...] = ()
    """The contrast phases to learn from. A volume of unknown phase is taken for these."""
    seed: int = 0
    repeats: int = 1
    """Runs with seeds `seed`, `seed` + 1 and so on; `evaluate` gives their mean."""
    data_source: str = ""
    """For the card, in place of what the data set says of itself."""
    licence: str = "Research use only"

    def __post_init__(self) -> None:
        require_positive(self, "repeats")
        if self.seed < 0:
            raise ValueError("seed cannot be negative")

    def fill(self, kind: type[Record], **values: Any) -> Record:
        """A dataclass, such as a card, with `values` and else the recipe's fields of its names."""
        shared = get_type_hints(kind).keys() & vars(self).keys()
        return kind(**{name: getattr(self, name) for name in shared} | values)


@dataclass(frozen=True, kw_only=True)
class Recipe(_Recipe):
    """All that decides how an organ segmenter or a detector is trained."""

    architecture: Architecture
    input: InputSpec
    sampling: Sampling
    augmentation: Augmentation
    sizes_mm: tuple[float, float] | None = None
    threshold: float = 0.5
    scoring: Scoring = field(default_factory=Scoring)
    """Cross-validation fits this and the threshold, and starts from these values."""
    quantise: bool = False
    """The backbone in its graph is turned into 8-bit integers, which a processor runs faster."""
    cross_validation: CrossValidation = field(default_factory=CrossValidation)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_share(self, "threshold")
        self.input.at_scale(max(self.input.scales))  # It refuses a grid that is too coarse.
        depth = self.sampling.patch[0]
        step = self.architecture.network.depth_step
        if self.architecture.is_3d and (depth % step or depth < 2 * step):
            depths = ", ".join(str(step * factor) for factor in (2, 3, 4))
            raise ValueError(f"this 3D network needs sampling.patch to start with {depths}, ...")
        if not self.architecture.is_3d and depth != 3:
            raise ValueError("a 2D or 2.5D network needs sampling.patch to start with 3")

    @property
    def shortened(self) -> "Recipe":
        """The recipe of each run of its cross-validation."""
        epochs = max(1, round(self.optimisation.epochs * self.cross_validation.epoch_share))
        return replace(self, optimisation=replace(self.optimisation, epochs=epochs))

    @property
    def pastes_lesions(self) -> bool:
        """Its synthetic lesions are real ones from crops, and not painted."""
        return organ_named(self.organ).synthetic_lesions == "pasted"


@dataclass(frozen=True)
class Variation:
    """The limits of random changes to each example."""

    flip_axes: Literal["", "x", "xyz"] = ""
    rotation_degrees: float = 0.0
    shear_degrees: float = 0.0
    zoom: float = 0.0
    box_error: float = 0.0
    """The spread of each face of the cuboid, as a share of its size."""
    brightness_hu: float = 0.0
    contrast: float = 0.0
    noise_hu: float = 0.0
    blur: float = 0.0
    """The chance of it."""
    elastic: float = 0.0
    """The chance of an elastic warp."""

    def __post_init__(self) -> None:
        require_share(self, "zoom", "box_error", "contrast", "blur", "elastic")
        if min(self.brightness_hu, self.noise_hu) < 0:
            raise ValueError("brightness_hu and noise_hu cannot be negative")


@dataclass(frozen=True, kw_only=True)
class ClassifierRecipe(_Recipe):
    """All that decides how a classifier is trained."""

    question: Question
    architecture: ClassifierArchitecture
    input: CropSpec
    augmentation: Variation = field(default_factory=Variation)
    classes: tuple[str, ...] = ()
    """The most that it may learn, of those that the data has. Empty takes all, a team's own too."""
    malignancy_loss: bool = True
    """Mistaking a benign type for a malignant one, or the reverse, costs more."""
    whole_slices: bool = False
    simulated: bool = False
    """It learns from simulated lesions, painted into the scans."""
    painted: int = 0
    """So many synthetic lesions in each scan join the real ones, for the question "lesion"."""
    abstains: bool = False
    """It calls "uncertain" what is unlike its real examples in size or density."""
    largest_ground_glass_mm: float | None = None
    """It abstains on larger ground glass too, which a scar or an infection can match."""
    balanced: bool = False
    """Classes take equal turns."""
    split: Literal["patient", "random"] = "patient"
    checking_share: float = 0.2
    """Of the training patients: they accept a swarm's result and calibrate, and teach nothing.
    Without any, the swarm's result counts if it fits the training patients better."""
    training_share: float = 1.0
    """Less than all of the rest shows what more data would gain."""
    refinements: tuple[Method, ...] = ("none",)
    """Of the last layer. The first makes the model; the others are saved for comparison."""
    swarm: Swarm = field(default_factory=Swarm)
    sure_accuracy: float = 0.9
    """Answers are called uncertain below the confidence that is right this often."""
    largest_mm: float | None = None
    meaning: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "training_share")
        require_share(self, "checking_share", "training_share", "sure_accuracy")
        slices, *edges = self.input.size
        if self.architecture.is_3d != (slices not in (1, 3)):
            raise ValueError(
                "input.size starts with 1 or 3 for a 2D network, and more for a 3D one"
            )
        if not self.architecture.is_3d and min(edges) < 64:
            raise ValueError("a 2D network needs an input.size of at least 64 x 64")
        if self.whole_slices and (slices != 1 or organ_named(self.organ).multiphase):
            raise ValueError(
                "whole_slices needs an organ such as the lung, and an input.size of one slice"
            )
        if self.architecture.measures and self.input.field_mm is None:
            raise ValueError("architecture.measures needs input.field_mm")
        if not self.refinements:
            raise ValueError('refinements cannot be empty; write ["none"]')

    @property
    def wanted(self) -> ExampleSpec:
        """The examples that it needs of a data set."""
        return self.fill(ExampleSpec, crop_spec=self.input)
