"""The weights that training starts from."""

import pickle
from pathlib import Path

import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from ..core.errors import InputError
from ..models.networks.base import Network
from .recipe import Optimisation

_HUB_FILE = "model.safetensors"
_SUFFIXES = (".safetensors", ".pth")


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
