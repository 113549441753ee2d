"""A model is a folder with safetensors weights and a JSON card."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors.torch
import torch

from ..core.card import CARD_FILE, CARD_VERSION, ModelCard, read_card
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.records import to_json
from .build import build_network
from .network import Network

WEIGHTS_FILE = "weights.safetensors"
SHIPPED = Path(__file__).parent / "weights"


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: Network


def save_model(model: Model, folder: Path) -> None:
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
    card, path = read_card(folder), folder / WEIGHTS_FILE
    try:
        weights = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise InputError(f"{path} is damaged, or is not the file that its card describes.")
    with torch.random.fork_rng(devices=[]):
        network = build_network(card.architecture)
    try:
        network.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} does not fit the architecture in its card.") from error
    return Model(card, network.eval())
