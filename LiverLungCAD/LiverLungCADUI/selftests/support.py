"""What the self-tests of both modules need."""

import logging
import time
from collections.abc import Callable, Sequence
from unittest import TestCase

import slicer

_PATIENCE_SECONDS = 600


def can_test(test: TestCase, subject: str, missing: Sequence[str]) -> bool:
    """With packages `missing`, the test is skipped, and the user told why."""
    if missing:
        reason = f"{subject} is not tested: {', '.join(missing)} not installed."
        logging.warning(reason)
        if slicer.app.testingEnabled():
            test.skipTest(reason)
        slicer.util.delayDisplay(reason, 3000)  # "Reload and Test" would show a skip as a failure.
    return not missing


def wait_until(is_done: Callable[[], bool]) -> None:
    """Keep Slicer's event loop running until then. Raises TimeoutError after ten minutes."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError("The background process did not answer.")
        slicer.app.processEvents()
        time.sleep(0.01)
