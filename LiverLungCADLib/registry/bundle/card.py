"""A bundle's folder as a model card."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ...core.errors import InputError
from ...core.lesion_types import LESION_CLASS, OrganName
from ...organs import organ_named, organ_names
from ..card import Architecture, ModelCard, TrainingRecord
from .config import Call, Config
from .network import BundleNetwork, read_network
from .preprocessing import BundleInput, read_input

METADATA_FILE, CONFIG_FILE, LICENCE_FILE = (
    "configs/metadata.json",
    "configs/inference.json",
    "LICENSE",
)
_THRESHOLD = 0.5
"""A bundle states none: its `score_thresh` only bounds the list for an FROC curve."""


@dataclass(frozen=True, kw_only=True)
class BundleCard(ModelCard):
    """The card of a MONAI bundle, made from its metadata and configuration."""

    input: BundleInput
    network: BundleNetwork
    weights_file: str
    weights_key: str
    """The network's entry, if the checkpoint holds more than the network."""


def is_bundle(folder: Path) -> bool:
    """Whether a folder has the metadata or the configuration of a MONAI bundle."""
    return (folder / METADATA_FILE).exists() or (folder / CONFIG_FILE).exists()


def read_bundle(folder: Path) -> BundleCard:
    """Describe a bundle without running its code. An InputError names what is unsupported."""
    try:
        return _card(folder)
    except OSError as error:
        raise InputError(
            f"The bundle is incomplete. Cannot read {error.filename}: {error.strerror}."
        ) from error
    except RecursionError as error:
        raise InputError(f"The references in {folder / CONFIG_FILE} run in a circle.") from error
    except ValueError as error:
        raise InputError(f"Cannot use the bundle {folder}: {error}.") from error


def _card(folder: Path) -> BundleCard:
    about, config = _document(folder, METADATA_FILE), Config(_document(folder, CONFIG_FILE))
    network, seen, organ = read_network(config), read_input(config), _organ(about)
    weights_file, weights_key = _checkpoint(config)
    with (folder / weights_file).open("rb") as weights:
        digest = hashlib.file_digest(weights, "sha256").hexdigest()
    name = _line(f"{about.get('name') or folder.resolve().name} {about.get('version', '')}")
    return BundleCard(
        name=f"{name} (MONAI bundle)",
        task="detect",
        organ=organ,
        classes=(LESION_CLASS,),
        training=TrainingRecord(
            _line(about.get("data_source", "Not stated")), (), 0, None, 0, 0, {}
        ),
        licence=_licence(folder, about),
        weights_sha256=digest,
        architecture=Architecture("retinanet_3d"),
        input=seen,
        threshold=_THRESHOLD,
        network=network,
        weights_file=weights_file,
        weights_key=weights_key,
    )


def _document(folder: Path, name: str) -> dict[str, Any]:
    try:
        document = json.loads((folder / name).read_bytes())
    except ValueError as error:
        raise ValueError(f"{name} is not JSON ({error})") from error
    if not isinstance(document, dict):
        raise ValueError(f"{name} must hold a table of named values")
    return document


def _organ(about: dict[str, Any]) -> OrganName:
    for key in ("task", "name", "description"):
        text = str(about.get(key, "")).lower().replace("_", " ")
        organs = [name for name in organ_names() if re.search(organ_named(name).words, text)]
        if len(organs) == 1:
            return organs[0]
    known = " or the ".join(organ_names())
    raise ValueError(f'the "task" in {METADATA_FILE} must name either the {known}')


def _checkpoint(config: Config) -> tuple[str, str]:
    handlers = config.get("handlers")
    for handler in (
        config.get("checkpointloader"),
        *(handlers if isinstance(handlers, list) else ()),
    ):
        if isinstance(handler, Call) and handler.name == "CheckpointLoader":
            path, entries = handler.named.get("load_path"), handler.named.get("load_dict")
            if not isinstance(path, str) or re.search(r"^/|\.\.|[:\\]", path):
                raise ValueError(f"load_path must be a file in the bundle, not {path!r:.80}")
            for key, target in entries.items() if isinstance(entries, dict) else ():
                if isinstance(target, Call) and target.name == "RetinaNet":
                    return str(PurePosixPath(path)), key
            raise ValueError("load_dict does not name the network")
    return "models/model.pt", "model"


def _licence(folder: Path, about: dict[str, Any]) -> str:
    stated = about.get("license") or about.get("licence")
    if not stated and (folder / LICENCE_FILE).is_file():
        text = (folder / LICENCE_FILE).read_text("utf-8-sig", "replace")
        paragraphs = re.split(r"\n\s*\n", text.strip())
        stated = next(
            (paragraph for paragraph in paragraphs if "licen" in paragraph.lower()), paragraphs[0]
        )
    parts = (stated or "No licence stated", about.get("copyright"), about.get("intended_use"))
    return "; ".join(_line(part) for part in parts if part)


def _line(text: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())[:200]
