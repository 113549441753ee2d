"""The weights that training starts from."""

from pathlib import Path

import safetensors.torch
from huggingface_hub import hf_hub_download
from torch import nn

from ..core.errors import InputError
from ..models.backbone import Backbone
from ..models.network import Network
from .recipe import Optimisation


def initialise(network: Network, optimisation: Optimisation) -> None:
    resnet = next((part.resnet for part in network.modules() if isinstance(part, Backbone)), None)
    if optimisation.head_std:
        in_resnet = set(resnet.modules()) if resnet is not None else set()
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer not in in_resnet:
                nn.init.normal_(layer.weight, std=optimisation.head_std)
    if not optimisation.pretrained:
        return
    if resnet is None:
        raise InputError("3D networks have no ImageNet start; leave optimisation.pretrained empty.")
    try:
        weights = safetensors.torch.load_file(_weights_file(optimisation.pretrained))
        resnet.load_state_dict({name: weights[name] for name in resnet.state_dict()})
    except (OSError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{optimisation.pretrained} cannot be read as weights of the recipe's backbone."
        ) from error


def _weights_file(source: str) -> Path:
    if source.endswith(".safetensors"):
        return Path(source)
    try:
        return Path(hf_hub_download(source, "model.safetensors"))
    except Exception as error:  # The hub's client has no common base for its network errors.
        raise InputError(
            f"Cannot download the backbone {source}. Fetch model.safetensors from "
            f"https://huggingface.co/{source} on another machine, and pass "
            "--set optimisation.pretrained=PATH/model.safetensors."
        ) from error
