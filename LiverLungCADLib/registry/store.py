"""The user's own models, copied into one folder. Nothing here loads a network."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Self

from ..core.errors import InputError
from ..util.files import write_atomically
from ..util.records import MALFORMED
from .bundle.card import METADATA_FILE, is_bundle, read_bundle
from .bundle.hub import HUB_PREFIX, fetch_bundle, is_on_hub
from .card import CARD_FILE, Card, ClassifierCard, ModelCard, read_card
from .graph_files import external_files

SHIPPED = Path(__file__).parents[1] / "models" / "weights"

STORE_VARIABLE = "LIVERLUNGCAD_MODELS"
WEIGHTS_FILE, GRAPH_FILE = "weights.safetensors", "graph.onnx"
INT8_GRAPH_FILE = "graph-int8.onnx"


def shipped_cards() -> dict[Path, Card]:
    """The models inside the package, by their folders."""
    return dict(_shipped_cards())


@cache
def _shipped_cards() -> dict[Path, Card]:
    return cards_in([SHIPPED])


def cards_in(folders: Iterable[Path]) -> dict[Path, Card]:
    """The card of each model in or below these folders, by its own folder."""
    return {found: card_in(found) for folder in folders for found in model_folders(folder)}


def card_in(folder: Path) -> Card:
    """The card of a model folder of ours, or of a MONAI bundle."""
    is_ours = (folder / CARD_FILE).exists() or not is_bundle(folder)
    return read_card(folder) if is_ours else read_bundle(folder)


def model_card(folder: Path) -> ModelCard:
    """As `card_in`, for a segmenter, a detector or an outliner."""
    if not isinstance(card := card_in(folder), ModelCard):
        raise InputError(f"{folder} is a classifier, not a detector or an organ segmenter.")
    return card


def classifier_card(folder: Path) -> ClassifierCard:
    """As `card_in`, for a classifier."""
    if not isinstance(card := read_card(folder), ClassifierCard):
        raise InputError(f"{folder} is not a classifier.")
    return card


def model_folders(folder: Path) -> list[Path]:
    """The folder if it is a model, else those up to two levels below it, else a shipped one."""
    if is_on_hub(folder):
        return [fetch_bundle(folder)]
    if not folder.is_dir():
        if len(folder.parts) == 1 and (SHIPPED / folder / CARD_FILE).exists():
            return [SHIPPED / folder]
        message = f"There is no model folder at {folder}."
        if len(folder.parts) < 3:
            message += f" To download a MONAI bundle, name it {HUB_PREFIX}OWNER/NAME."
        raise InputError(message)
    if (folder / CARD_FILE).exists() or is_bundle(folder):
        return [folder]
    cards = [*folder.glob(f"*/{CARD_FILE}"), *folder.glob(f"*/*/{CARD_FILE}")]
    bundles = [file.parents[1] for file in folder.glob(f"*/{METADATA_FILE}")]
    if not cards and not bundles:
        raise InputError(f"{folder} is not a model: it holds no {CARD_FILE} or {METADATA_FILE}.")
    return sorted({*(card.parent for card in cards), *bundles})


def store_folder() -> Path:
    """Where the user's own models are kept. It need not exist."""
    if chosen := os.environ.get(STORE_VARIABLE):
        return Path(chosen).expanduser().absolute()
    variable, usual = {
        "win32": ("LOCALAPPDATA", "AppData/Local"),
        "darwin": ("XDG_DATA_HOME", "Library/Application Support"),
    }.get(sys.platform, ("XDG_DATA_HOME", ".local/share"))
    return Path(os.environ.get(variable) or Path.home() / usual, "LiverLungCAD", "models")


def stored_folders() -> list[Path]:
    """The model folders in the user's store, by name."""
    return sorted(card.parent for card in store_folder().glob(f"*/{CARD_FILE}"))


def find_models(names: Iterable[Path]) -> dict[Path, Card]:
    """Read the cards of models, by their folders.

    Each name is a model folder, a folder of them, or the name of a shipped or stored model.
    """
    stored = {Path(folder.name): folder for folder in stored_folders()}
    return cards_in(name if name.is_dir() else stored.get(name, name) for name in names)


def find_model(name: Path) -> tuple[Path, Card]:
    """As `find_models`, for exactly one model in our own format."""
    (found, *others) = find_models([name]).items()
    if others:
        raise InputError(f"{name} holds {len(others) + 1} models. Choose one, such as {found[0]}.")
    if not (found[0] / CARD_FILE).exists():
        raise InputError(f"{name} has no {CARD_FILE}, so it can only be run.")
    return found


def label_of(folder: Path, card: Card) -> str:
    """Name a model so that it is told from others of its name, without showing a path."""
    is_shipped = folder.parent == SHIPPED
    return f"{card.name} ({'shipped' if is_shipped else card.weights_sha256[:8]})"


def read_weights(folder: Path, card: Card) -> bytes:
    """The content of a model's weights file, checked against the hash in its card."""
    path = folder / WEIGHTS_FILE
    weights = _read(path)
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise InputError(f"{path} is damaged, or is not the file that its card describes.")
    return weights


def has_graph(folder: Path, card: Card) -> bool:
    """Whether ONNX Runtime can run the model. If not, it needs torch."""
    return GRAPH_FILE in graphs_of(folder, card)


def graphs_of(folder: Path, card: Card) -> dict[str, str]:
    """The hash of each graph that a model has, by the name of its file. The fastest comes last."""
    hashes = {GRAPH_FILE: card.graph_sha256, INT8_GRAPH_FILE: card.int8_graph_sha256}
    return {name: digest for name, digest in hashes.items() if digest and (folder / name).exists()}


def read_graph(folder: Path, card: Card, name: str) -> bytes:
    """The content of one of a model's graph files, checked against the hash in its card."""
    graph = _read(path := folder / name)
    if graph_hash(graph, card) != graphs_of(folder, card).get(name):
        raise InputError(
            f"{path} is damaged, or does not fit its card. Write it anew, or delete it.",
            "`models graph`",
        )
    # A runtime would read any file that the graph names, and no hash covers another.
    try:
        others = external_files(graph) - {WEIGHTS_FILE.encode()}
    except MALFORMED as error:
        raise InputError(f"{path} is no ONNX graph.", "`models graph`") from error
    if others:
        raise InputError(f"{path} reads a file other than {WEIGHTS_FILE}, so it is not run.")
    return graph


def graph_hash(graph: bytes, card: Card) -> str:
    """Of a graph, and of all in the card that was fixed in it."""
    network = card.architecture
    # Defaults are left out, so that a field which a later release adds changes no hash.
    fixed: list[object] = [
        (field.name, getattr(network, field.name))
        for field in fields(network)
        if getattr(network, field.name) != field.default
    ]
    if isinstance(card, ClassifierCard):
        fixed += [len(card.classes), card.input.size, card.input.field_mm, card.input.margin_mm]
    return hashlib.sha256(graph + f"{card.weights_sha256}{fixed}".encode()).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@dataclass(frozen=True)
class ModelFiles:
    """A model's files in memory, known to belong together."""

    card: Card
    contents: dict[str, bytes]
    """The card comes last: a folder is a model only once it has one."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a model folder, and refuse weights that are damaged or no safetensors."""
        card = read_card(folder)
        weights = read_weights(folder, card)
        if weights[8:9] != b"{" or int.from_bytes(weights[:8], "little") > len(weights):
            raise InputError(f"{folder / WEIGHTS_FILE} is not a safetensors file.")
        graphs = {name: read_graph(folder, card, name) for name in graphs_of(folder, card)}
        return cls(card, {WEIGHTS_FILE: weights, **graphs, CARD_FILE: _read(folder / CARD_FILE)})

    def store(self) -> Path:
        """Write them into the store, in a folder named by content, which replaces no other."""
        name = re.sub(r"[^a-z0-9]+", "-", self.card.name.lower())[:40].strip("-") or "model"
        # The same weights may come again with another threshold in their card.
        digest = hashlib.sha256(self.contents[CARD_FILE]).hexdigest()[:8]
        folder = store_folder() / f"{name}-{digest}"
        write_atomically({folder / file: content for file, content in self.contents.items()})
        return folder
