"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager

_EXTRAS = {
    "gpu": "safetensors torch torchvision",
    "train": "huggingface_hub lightning monai onnx sklearn timm",
    "cluster": "dask distributed",
}
_INSTALLED_BY = {name: f".[{extra}]" for extra, names in _EXTRAS.items() for name in names.split()}


class InputError(Exception):
    """Something the user gave cannot be used. The message names the cause.

    The message suits Python, Slicer and the terminal alike. `option` is the command-line option
    that puts it right, such as "--volume N", and only the commands show it.
    """

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put `where`, such as a file and its line, before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}", error.option) from error


def explain(error: Exception) -> str:
    """Word any exception as one sentence for a user."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        if isinstance(error, PermissionError) and error.filename2:
            return f"{path} cannot be replaced. Is it open in another program?"
        return f"{error.strerror}: {path}." if path else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this scan."
    if isinstance(error, ModuleNotFoundError):
        target = _INSTALLED_BY.get((error.name or "").partition(".")[0], ".")
        return f'This needs {error.name}. In the project\'s folder, run: pip install "{target}"'
    if isinstance(error, ImportError) and "DLL load failed" in str(error):
        return (
            f"Windows could not load a library ({error}). Install Microsoft's Visual C++ "
            "Redistributable for x64, from https://aka.ms/vs/17/release/vc_redist.x64.exe."
        )
    return f"{type(error).__name__}: {error}"


def explain_in_terminal(error: Exception) -> str:
    """As `explain`, and with the command-line option that puts it right."""
    return with_option(explain(error), option_of(error))


def option_of(error: Exception) -> str:
    """The command-line option that puts an error right. Empty if there is none."""
    return error.option if isinstance(error, InputError) else ""


def with_option(message: str, option: str) -> str:
    """A message as the commands show it."""
    return message + (f"\nThe option for that is {option}." if option else "")
