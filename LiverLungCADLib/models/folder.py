"""A model's folder to and from torch: safetensors weights, a JSON card and an ONNX graph."""

import hashlib
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Generic, TypeVar

import safetensors.torch
import torch

from ..core.errors import InputError
from ..registry.bundle.card import BundleCard
from ..registry.card import (
    CARD_FILE,
    CARD_VERSION,
    Architecture,
    Card,
    ClassifierCard,
    ModelCard,
    read_card,
)
from ..registry.store import (
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    WEIGHTS_FILE,
    classifier_card,
    graph_hash,
    model_card,
    read_graph,
    read_weights,
)
from ..util.files import write_atomically
from ..util.records import to_json
from .networks.base import Network
from .networks.classifier import Classifier
from .ready import CardKind

OwnNetwork = TypeVar("OwnNetwork", bound=Network, covariant=True)


@dataclass(frozen=True)
class TorchModel(Generic[CardKind, OwnNetwork]):
    """A model in memory: its card, and its network with the weights."""

    card: CardKind
    network: OwnNetwork


Model = TorchModel[ModelCard, Network]
ClassifierModel = TorchModel[ClassifierCard, Classifier]


def save_model(model: TorchModel[Card, Network], folder: Path) -> None:
    """Store the weights in half precision, their hash in the card, and then the graph."""
    tensors = {
        # Running variances can lie outside half precision's range.
        name: tensor.half() if tensor.ndim > 1 else tensor
        for name, tensor in model.network.state_dict().items()
    }
    weights = safetensors.torch.save({n: t.cpu().contiguous() for n, t in tensors.items()})
    digest = hashlib.sha256(weights).hexdigest()
    card = replace(model.card, weights_sha256=digest, graph_sha256="", int8_graph_sha256="")
    write_atomically(
        {folder / WEIGHTS_FILE: weights, folder / CARD_FILE: to_json(card, CARD_VERSION)}
    )
    write_graph(folder)


def write_graph(folder: Path) -> bool:
    """Write a model's graph anew, and name it in the card. False if its kind can have none."""
    from .graph import can_have_graph, export_graph  # It needs the `train` extra.

    if not can_have_graph(card := read_card(folder)):
        return False
    graph = export_graph(load_network(folder, card), card, read_weights(folder, card))
    try:  # Quantising needs training patches, so a quantised graph that no longer fits is dropped.
        read_graph(folder, card, INT8_GRAPH_FILE)
    except InputError:
        card = replace(card, int8_graph_sha256="")
    card = replace(card, graph_sha256=graph_hash(graph, card))
    write_atomically({folder / GRAPH_FILE: graph, folder / CARD_FILE: to_json(card, CARD_VERSION)})
    return True


def load_model(folder: Path) -> Model:
    """Load a segmenter, a detector or an outliner, on the CPU."""
    return Model(card := model_card(folder), load_network(folder, card))


def load_classifier(folder: Path) -> ClassifierModel:
    """Load a classifier, on the CPU."""
    network = load_network(folder, card := classifier_card(folder))
    assert isinstance(network, Classifier)
    return ClassifierModel(card, network)


def load_network(folder: Path, card: Card) -> Network:
    """The network of a model of any kind with its weights, on the CPU."""
    with torch.random.fork_rng(devices=[]):
        if isinstance(card, BundleCard):
            from .networks.bundle_detector import load_bundle  # It needs MONAI.

            return load_bundle(card, folder)
        if isinstance(card, ClassifierCard):
            network = _build_classifier(card, folder)
        else:
            network = build_network(card.architecture)
    path, weights = folder / WEIGHTS_FILE, read_weights(folder, card)
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} does not fit the architecture in its card.") from error
    return network.eval()


def _build_classifier(card: ClassifierCard, folder: Path) -> Network:
    try:
        return Classifier(card.architecture, card.input, card.classes)
    except (RuntimeError, ValueError) as error:  # Building runs it once on an input of that size.
        raise InputError(
            f"{folder / CARD_FILE} gives an input that its network cannot take."
        ) from error


def build_network(architecture: Architecture) -> Network:
    """A segmenter, a detector or an outliner with random weights."""
    module, _, name = architecture.network.source.rpartition(".")
    # Imported only now, because torchvision and MONAI each take a second or more to load.
    network: Network = getattr(import_module(f".networks.{module}", __package__), name)(
        architecture
    )
    return network
