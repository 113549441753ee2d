"""A model as one zip file, for machines without a network."""

import io
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..core.errors import InputError
from ..util.files import scratch_folder, write_atomically
from .card import CARD_FILE
from .store import GRAPH_FILE, INT8_GRAPH_FILE, WEIGHTS_FILE, ModelFiles, find_model

MOST_BYTES = {
    CARD_FILE: 20_000_000,
    GRAPH_FILE: 20_000_000,
    INT8_GRAPH_FILE: 200_000_000,
    WEIGHTS_FILE: 1_000_000_000,
}
MOST_ENTRIES = 200
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def export_model(model: Path, archive: Path, *, overwrite: bool = False) -> None:
    """Zip a model's card, weights and graphs, and nothing else of its folder."""
    if archive.suffix.lower() != ".zip":
        raise InputError(f"The name of {archive} must end in .zip.")
    if archive.exists() and not overwrite:
        raise InputError(f"{archive} exists already. Choose another name.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, file in ModelFiles.read(find_model(model)[0]).contents.items():
            packed.writestr(name, file)
    write_atomically({archive: content.getvalue()})


def import_model(source: Path) -> Path:
    """Copy a zip's model, or a model folder, into the store. It does not become active."""
    if source.is_dir():
        return ModelFiles.read(find_model(source)[0]).store()
    if not source.is_file():
        raise InputError(f"There is no zip file or model folder at {source}.")
    if source.stat().st_size > sum(MOST_BYTES.values()):
        raise InputError(f"{source} is larger than a model may be: 1 GB.")
    with scratch_folder() as folder:
        try:
            _unpack(source, folder)
        except _UNREADABLE as error:
            raise InputError(f"{source} cannot be unpacked as a zip file: {error}.") from error
        try:
            files = ModelFiles.read(folder)
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(source))) from error
    return files.store()


def _unpack(source: Path, folder: Path) -> None:
    """Under our own names: none from the archive becomes a path."""
    with zipfile.ZipFile(source) as packed:
        for name, entry in _model_entries(packed.infolist(), source).items():
            # Reading stops at the size that the entry states, whatever it really holds.
            with packed.open(entry) as content, (folder / name).open("wb") as file:
                shutil.copyfileobj(content, file)


def _model_entries(entries: list[zipfile.ZipInfo], source: Path) -> dict[str, zipfile.ZipInfo]:
    if len(entries) > MOST_ENTRIES:
        raise InputError(f"{source} holds more than {MOST_ENTRIES} files, so it is not a model.")
    by_path = {}
    for entry in entries:
        path = PureWindowsPath(entry.filename)  # It knows both kinds of slash, and drives.
        if path.anchor or ".." in path.parts:
            raise InputError(f"{source} is unsafe: {entry.filename} leads out of its folder.")
        by_path[PurePosixPath(*path.parts)] = entry
    cards = [path for path in by_path if path.name == CARD_FILE]
    top = min((len(card.parts) for card in cards), default=0)
    homes = [card.parent for card in cards if len(card.parts) == top]
    if len(homes) != 1 or homes[0] / WEIGHTS_FILE not in by_path:
        raise InputError(f"{source} must hold one model: a {CARD_FILE} beside a {WEIGHTS_FILE}.")
    found = {name: by_path[homes[0] / name] for name in MOST_BYTES if homes[0] / name in by_path}
    for name, entry in found.items():
        if entry.file_size > MOST_BYTES[name]:
            raise InputError(f"{name} in {source} is larger than {MOST_BYTES[name] // 10**6} MB.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(f"{source} is packed with an unusual method. Zip it with deflate.")
    return found
