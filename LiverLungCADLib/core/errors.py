"""The error that users are meant to read."""


class InputError(Exception):
    """Something the user gave cannot be used. The message names the cause."""


def explain(error: Exception) -> str:
    """One sentence for a user."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{error.strerror}: {path}." if path else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this scan."
    if isinstance(error, ModuleNotFoundError):
        return f'This needs {error.name}. In the project\'s folder, run: pip install ".[train]"'
    return f"{type(error).__name__}: {error}"
