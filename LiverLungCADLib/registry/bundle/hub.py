"""Fetching a bundle that the user names as `hub:OWNER/NAME@VERSION`. Nothing else goes online."""

import re
from pathlib import Path

from ...core.errors import InputError
from .card import CONFIG_FILE, LICENCE_FILE, METADATA_FILE

HUB_PREFIX = "hub:"
_NAME = re.compile(r"(?:(\w[\w.-]*)/)?(\w[\w.-]*)(?:@(\w[\w.-]*))?")


def is_on_hub(model: Path) -> bool:
    """Whether a model's name stands for a bundle to download."""
    return model.as_posix().startswith(HUB_PREFIX)


def fetch_bundle(model: Path) -> Path:
    """Its folder in Hugging Face's cache, with the configuration and weights but no scripts."""
    if not (match := _NAME.fullmatch(model.as_posix().removeprefix(HUB_PREFIX))):
        raise InputError(f"{model} must look like {HUB_PREFIX}MONAI/lung_nodule_ct_detection.")
    owner, name, version = match[1] or "MONAI", match[2], match[3] or "main"
    import huggingface_hub.constants

    folder = Path(huggingface_hub.constants.HF_HOME, "liverlungcad", owner, version, name)
    try:
        huggingface_hub.snapshot_download(
            f"{owner}/{name}",
            revision=version,
            local_dir=folder,
            allow_patterns=[METADATA_FILE, CONFIG_FILE, LICENCE_FILE, "models/*.pt"],
        )
    except Exception as error:  # The hub's and its HTTP client's errors share no other base.
        raise InputError(
            f"Cannot download {owner}/{name} from Hugging Face ({type(error).__name__}). Get the "
            f"bundle elsewhere, and name its folder: the one that holds {CONFIG_FILE} "
            "and models/model.pt."
        ) from error
    return folder
