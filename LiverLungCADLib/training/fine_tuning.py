"""Starting from ImageNet or from a trained model: the recipe, the weights and the new card."""

import pickle
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from ..core.errors import InputError
from ..models.folder import ClassifierModel
from ..models.networks.base import Network
from ..models.networks.classifier import Classifier
from ..organs import organ_named
from ..registry.activation import PARENT_KEY
from ..registry.card import Card, ClassifierCard, TrainingRecord
from ..registry.recipes import Table, merged, purpose_of, summary_of
from .recipe import ClassifierRecipe, Optimisation, Recipe

_EPOCHS = 5
_PATCHES_PER_EPOCH = 800
_LARGEST_BATCH = 16
_RATE_SHARE = 0.1
_ON_LESION = 0.35
_SUFFIX = "-tuned"

_HUB_FILE = "model.safetensors"
_SUFFIXES = (".safetensors", ".pth")


def fine_tuning_schedule(start: Card, has_crops: bool, table: Table) -> Table:
    """A built-in recipe, with a schedule that is short and does not undo what was learned."""
    schedule = {
        "learning_rate": table["optimisation"]["learning_rate"] * _RATE_SHARE,
        "schedule": "cosine",
        "epochs": _EPOCHS,
        "patches_per_epoch": _PATCHES_PER_EPOCH,
        "batch_size": min(table["optimisation"]["batch_size"], _LARGEST_BATCH),
        "mirror_images": 1,
    }
    changes: Table = {"name": start.name.removesuffix(_SUFFIX) + _SUFFIX, "optimisation": schedule}
    pastes = organ_named(table["organ"]).synthetic_lesions == "pasted"
    if pastes and "sampling" in table and not has_crops:
        changes["sampling"] = {"painted": 0.0, "on_lesion": _ON_LESION}
    return merged(table, changes)


def inherited(table: Table, start: Card) -> Table:
    """The recipe with the start model's network, input, licence and place in its model set."""
    try:
        summary = summary_of(table)
    except (KeyError, TypeError):
        raise ValueError("it needs a base, or an organ and an architecture.kind") from None
    if not summary.can_start_from(start):
        raise ValueError(
            f"it is for the {summary.organ} ({summary.purpose}), but {start.name} is for the "
            f"{start.organ} ({purpose_of(start)})"
        )
    own: Table = {"architecture": asdict(start.architecture), "input": asdict(start.input)}
    if isinstance(start, ClassifierCard):
        own |= {"largest_mm": start.largest_mm}
    else:
        own |= {"threshold": start.threshold, "sizes_mm": start.sizes_mm, "phases": start.phases}
        own |= {"scoring": asdict(start.scoring)}
    fresh = {"optimisation": {"pretrained": "", "head_std": 0.0}}
    return merged({"licence": start.licence, **table, **own}, fresh)


def check_start(recipe: Recipe | ClassifierRecipe, start: Card) -> None:
    """Refuse a recipe whose network or input does not fit the model to go on from."""
    wanted, given = (asdict(side.architecture) | {"frozen": False} for side in (recipe, start))
    if wanted != given or recipe.input != start.input:
        raise InputError(f"Fine-tuning keeps the architecture and the input of {start.name}.")
    if recipe.optimisation.pretrained or recipe.optimisation.head_std:
        raise InputError(f"pretrained and head_std would wipe out the weights of {start.name}.")


def with_parent_provenance(record: TrainingRecord, parent: Card | None) -> TrainingRecord:
    """It holds the parent's scans too, so that none of them ever tests the new model."""
    if parent is None:
        return record
    before = parent.training
    scans = tuple(sorted({*record.scans, *before.scans}))
    origin = {"name": parent.name, "weights_sha256": parent.weights_sha256}
    return replace(
        record,
        data=f"{record.data}. Fine-tuned from {parent.name}, which learned from: {before.data}",
        scans=scans,
        recipe={**record.recipe, PARENT_KEY: origin},
    )


def fingerprinted(
    record: TrainingRecord, fingerprints: Mapping[str, str], parent: Card | None
) -> TrainingRecord:
    """With these and the parent's. They come last: machines that train together may round apart."""
    known = {**(parent.training.fingerprints if parent else {}), **fingerprints}
    return replace(record, fingerprints={s: known[s] for s in record.scans if known.get(s)})


def load_parent_weights(
    network: Classifier, classes: tuple[str, ...], parent: ClassifierModel
) -> None:
    """The parent's weights. Its last layer serves only the classes that both have."""
    layer, known = network.last_layer, parent.card.classes
    with torch.no_grad():
        for row, name in enumerate(classes):
            if name in known:
                layer[row] = parent.network.last_layer[known.index(name)]
    weights = parent.network.state_dict().items()
    network.load_state_dict({k: v for k, v in weights if not k.startswith("last.")}, strict=False)
    network.set_last_layer(layer)


def initialise(network: Network, optimisation: Optimisation) -> None:
    """Set a network's first weights: pretrained ones if the recipe names any."""
    backbone = network.pretrained_part
    if optimisation.head_std:
        pretrained = set(backbone.modules()) if backbone and optimisation.pretrained else set()
        for layer in network.modules():
            if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear):
                if layer not in pretrained:
                    nn.init.normal_(layer.weight, std=optimisation.head_std)
    if not optimisation.pretrained:
        return
    if backbone is None:
        raise InputError("This network has no ImageNet start; leave optimisation.pretrained empty.")
    try:
        weights = _weights(optimisation.pretrained)
        # Older files do not count the batches that their norms have seen.
        names = (name for name in backbone.state_dict() if "num_batches" not in name)
        backbone.load_state_dict({name: weights[name] for name in names}, strict=False)
    except (
        OSError,
        KeyError,
        RuntimeError,
        pickle.PickleError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(
            f"{optimisation.pretrained} cannot be read as weights of the recipe's backbone."
        ) from error


def _weights(source: str) -> dict[str, Tensor]:
    path, is_address = Path(source), source.startswith("https://")
    if path.is_dir():
        files = [file for suffix in _SUFFIXES for file in sorted(path.glob(f"*{suffix}"))]
        path = files[0] if files else path / _HUB_FILE
    elif is_address or path.suffix not in _SUFFIXES:
        try:
            if is_address:
                return torch.hub.load_state_dict_from_url(
                    source, check_hash=True, weights_only=True
                )
            path = Path(hf_hub_download(source, _HUB_FILE))
        except Exception as error:  # Neither client has a common base for its network errors.
            where = source if is_address else f"{_HUB_FILE} from https://huggingface.co/{source}"
            raise InputError(
                f"Cannot download the backbone. Fetch {where} on another machine, put it in a "
                "folder, and add the setting optimisation.pretrained=FOLDER.",
                "--set",
            ) from error
    if path.suffix == ".pth":
        return dict(torch.load(path, "cpu", weights_only=True))  # Tensors only: it runs no code.
    return safetensors.torch.load_file(path)
