"""What Slicer and its worker say to each other, one line of JSON at a time."""

import json
from dataclasses import dataclass
from typing import Any

from .card import Organ
from .labels import Labels


@dataclass(frozen=True)
class JobVolume:
    file: str
    """A .npy file in the job's folder."""
    name: str
    affine: tuple[tuple[float, ...], ...]
    instance_uids: tuple[str, ...]
    notes: tuple[str, ...]
    study: str
    acquisition: dict[str, Any]


@dataclass(frozen=True)
class Job:
    folder: str
    """Temporary. The worker removes it, so that no scan is left behind if Slicer is killed."""
    organ: Organ
    volumes: tuple[JobVolume, ...]
    known: Labels | None
    """The case's saved volumes, which fix its reference and the phases that the user named."""
    device: str = "auto"
    models: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """A new request cancels the one before it; one without a job does only that."""

    number: int
    job: Job | None = None


@dataclass(frozen=True)
class Reply:
    """Progress, unless it holds results or an error."""

    number: int
    stage: str = ""
    done: float = 0.0
    results: Labels | None = None
    device: str = ""
    error: str | None = None


def to_line(message: Request | Reply) -> bytes:
    return json.dumps(message, default=vars).encode() + b"\n"
