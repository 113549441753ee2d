"""A model is a folder with safetensors weights and a JSON card."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

import safetensors.torch
import torch

from ..catalogue.bundle.card import BundleCard
from ..catalogue.model_store import WEIGHTS_FILE
from ..catalogue.shelf import card_in
from ..core.card import CARD_FILE, CARD_VERSION, Card, ClassifierCard, ModelCard, read_card
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.records import to_json
from .build import build_network
from .classifier import Classifier
from .network import Network

CardKind = TypeVar("CardKind", bound=Card, covariant=True)
NetworkKind = TypeVar("NetworkKind", bound=Network, covariant=True)


@dataclass(frozen=True)
class Loaded(Generic[CardKind, NetworkKind]):
    card: CardKind
    network: NetworkKind


Model = Loaded[ModelCard, Network]
ClassifierModel = Loaded[ClassifierCard, Classifier]


def save_model(model: Loaded[Card, Network], folder: Path) -> None:
    """Store the weights in half precision, and their hash in the card."""
    tensors = {
        # Running variances can lie outside half precision's range.
        name: tensor.half() if tensor.ndim > 1 else tensor
        for name, tensor in model.network.state_dict().items()
    }
    weights = safetensors.torch.save({n: t.cpu().contiguous() for n, t in tensors.items()})
    card = replace(model.card, weights_sha256=hashlib.sha256(weights).hexdigest())
    write_atomically(
        {folder / WEIGHTS_FILE: weights, folder / CARD_FILE: to_json(card, CARD_VERSION)}
    )


def load_model(folder: Path) -> Model:
    """An organ finder or a detector."""
    card = card_in(folder)
    if not isinstance(card, ModelCard):
        raise InputError(f"{folder} is a classifier, not a detector or an organ finder.")
    with torch.random.fork_rng(devices=[]):
        if isinstance(card, BundleCard):
            from .bundle_detector import load_bundle  # It needs MONAI.

            return Model(card, load_bundle(card, folder))
        return Model(card, _with_weights(build_network(card.architecture), card, folder))


def load_classifier(folder: Path) -> ClassifierModel:
    card = read_card(folder)
    if not isinstance(card, ClassifierCard):
        raise InputError(f"{folder} is not a classifier.")
    with torch.random.fork_rng(devices=[]):
        network = Classifier(card.architecture, card.input, card.classes)
    _with_weights(network, card, folder)
    return ClassifierModel(card, network)


def _with_weights(network: Network, card: Card, folder: Path) -> Network:
    path = folder / WEIGHTS_FILE
    try:
        weights = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise InputError(f"{path} is damaged, or is not the file that its card describes.")
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} does not fit the architecture in its card.") from error
    return network.eval()
