"""The time, as every stored file gives it."""

from datetime import UTC, datetime


def now() -> str:
    """In UTC, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="microseconds")
