"""What Slicer and its worker say to each other, one line of JSON at a time."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from ..core.comparison import EarlierLesion, PriorComparison, Remeasured
from ..core.cuboid import Cuboid
from ..core.finding import Prediction
from ..core.labels import CaseVolume, Labels
from ..core.lesion_types import OrganName
from ..core.outline import Outline, Prompt
from ..core.packed_maps import PackedMask
from ..core.phase import Phase
from ..imaging.readers.source import Acquisition
from ..labels.export import ExportFormat
from ..registry.activation import ModelCards, select_models
from ..registry.comparison import Comparison
from ..util.records import from_plain, stored_values


class Job:
    """A new kind needs only a dataclass that derives from this, and a row in the worker's table."""


class Reply:
    """What the worker says of a job: `Progressed` any number of times, and then one other."""


@dataclass(frozen=True)
class ModelSelection:
    """Which models a job runs, and on which device."""

    organ: OrganName
    device: str = "auto"
    models: tuple[str, ...] = ()
    """Folders, or the names of shipped models. The default ones fill the roles left."""

    def cards(self) -> ModelCards:
        """Of the models that it stands for now."""
        return select_models(self.organ, [Path(model) for model in self.models])


@dataclass(frozen=True)
class JobVolume:
    """A scan as Slicer holds it. Its voxels travel in a file, and the worker then keeps them."""

    key: str
    """Names the voxels. Their file in the request's folder is KEY.npy."""
    affine: tuple[tuple[float, ...], ...]
    """As a `Volume`'s, unmoved."""
    record: CaseVolume
    name: str = ""
    study: str = ""
    acquisition: Acquisition = field(default_factory=Acquisition)
    instance_uids: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScanJob(Job):
    """A job on some of a case's scans."""

    volumes: tuple[JobVolume, ...]


@dataclass(frozen=True)
class DetectJob(ScanJob):
    """Search a case for lesions. The answer is `Detected`."""

    choice: ModelSelection
    known: Labels | None
    """The case's saved volumes, which fix its reference and the phases that the user named."""


@dataclass(frozen=True)
class AssessJob(ScanJob):
    """Make the models ready for a study, whose reference comes first. The answer is `Assessed`."""

    choice: ModelSelection
    organ_mask: PackedMask | None
    """Without one, the worker outlines the organ itself."""


@dataclass(frozen=True)
class OutlineJob(AssessJob):
    """Outline one lesion."""

    prompt: Prompt
    seen_in: tuple[Phase, ...] = ()


@dataclass(frozen=True)
class PredictionJob(AssessJob):
    """Classify one cuboid."""

    cuboid: Cuboid
    diameter_mm: float | None


@dataclass(frozen=True)
class RemeasureJob(Job):
    """Outline lesions of the prior that is saved in `folder`. The answer is `Assessed`."""

    choice: ModelSelection
    folder: str
    scan_paths: tuple[str, ...]
    lesions: tuple[EarlierLesion, ...]


@dataclass(frozen=True)
class CaseJob(ScanJob):
    """A job on an open case."""

    labels: Labels
    """As the reader sees them, saved or not."""
    case_folder: str


@dataclass(frozen=True)
class PriorJob(CaseJob):
    """Compare one organ with the case in `prior_folder`. The answer is `Registered`."""

    organ: OrganName
    patient: str
    """From the open case's tags, like the date."""
    study_date: str
    prior_folder: str
    days: int | None
    same_patient: bool
    is_demo: bool
    """The phantom's prior is written into that folder first."""
    voxels_file: str
    """Gets the prior's voxels, so that Slicer can show them without reading its scan again."""


@dataclass(frozen=True)
class ExportJob(CaseJob):
    """Write a case in one format. The answer is `Exported`."""

    form: ExportFormat
    path: str
    scan_paths: tuple[str, ...]


@dataclass(frozen=True)
class TrainJob(Job):
    """Run or resume a training. The answer is `Trained`, or `NeedsDownload`."""

    run: str
    """The folder that holds its plan."""
    device: str = "auto"
    may_download: bool = False
    """If not, a recipe that needs pretrained weights is answered with their source."""


@dataclass(frozen=True)
class CompareJob(Job):
    """Compare a new model with old ones. The answer is `Compared`."""

    new: str
    old: tuple[str, ...]
    """Empty for the active models."""
    data: str
    device: str = "auto"


@dataclass(frozen=True)
class ActivateJob(Job):
    """Check a model and make it the default. The answer is `Activated`."""

    model: str


@dataclass(frozen=True)
class Progressed(Reply):
    """The job goes on."""

    stage: str
    done: float


@dataclass(frozen=True)
class Failed(Reply):
    """The job has ended without an answer."""

    cause: str
    option: str = ""
    """As an `InputError`'s."""


@dataclass(frozen=True)
class LacksVolumes(Reply):
    """The job did nothing, and must be sent again with all its voxels."""


@dataclass(frozen=True)
class Detected(Reply):
    """New labels, and the processor that made them, in words."""

    labels: Labels
    device: str


@dataclass(frozen=True)
class Assessed(Reply):
    """What was asked for. Plain tissue gives no outline."""

    outline: Outline | None = None
    predictions: tuple[Prediction, ...] = ()
    sizes: tuple[Remeasured, ...] = ()


@dataclass(frozen=True)
class Registered(Reply):
    """The comparison, and the affine of the prior's voxels in the frame of its labels."""

    comparison: PriorComparison
    affine: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Exported(Reply):
    """The file is written."""

    notes: tuple[str, ...]


@dataclass(frozen=True)
class Trained(Reply):
    """The new models are in the store, under these names."""

    models: tuple[str, ...]
    device: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class NeedsDownload(Reply):
    """The training did nothing, since it would have to fetch these weights."""

    source: str


@dataclass(frozen=True)
class Compared(Reply):
    """How the new model did against the old ones."""

    comparison: Comparison


@dataclass(frozen=True)
class Activated(Reply):
    """The model is the default."""


@dataclass(frozen=True)
class Cancel(Job):
    """Ends the job that has the same number."""


class Message(NamedTuple):
    """One line of JSON. Jobs are served in turn, and each reply bears its job's number."""

    number: int
    content: Job | Reply
    folder: str = ""
    """A job's temporary one. The worker removes it, so that no scan stays if Slicer is killed."""

    def to_line(self) -> bytes:
        """The message as it goes through the pipe."""
        kind = type(self.content).__name__
        return json.dumps(self._asdict() | {"kind": kind}, default=stored_values).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> Self:
        """The reverse of `to_line`."""
        values = json.loads(line)
        content = from_plain(globals()[values["kind"]], values["content"])
        return cls(values["number"], content, values["folder"])
