"""The one way into a batch, for the command and for Python."""

import uuid
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from ..api import Paths, StrPath, as_path, as_paths
from ..api.detection import label_names
from ..core.errors import InputError
from ..imaging.readers.volume_files import parse_orientation
from ..organs import organ_named
from ..util.progress import Progress, silent
from ..util.tables import TABLE_SUFFIXES
from ..workspace.results import check_folder
from .case import BatchSettings
from .inputs import CaseInput, find_case_inputs, read_case_list
from .run import BatchRun
from .runners import ClusterRunner, InProcessRunner, LocalRunner, Runner


def batch(
    cases: StrPath,
    organ: str,
    out: StrPath,
    *,
    labels: str | int | Iterable[str | int] = (),
    made_by: str = "",
    min_score: float | None = None,
    models: Paths = (),
    orientation: str | None = None,
    device: str = "auto",
    full_precision: bool = False,
    again: bool = False,
    cluster: str | None = None,
    own_process: bool = False,
    progress: Progress = silent,
    log: Callable[[str], None] | None = None,
) -> BatchRun:
    """Find the lesions of many cases, or take them from masks. Call it again to resume.

    A case that fails stops no other. The arguments that are not listed are those of `detect`.

    Args:
        cases: A folder tree, or a table with the columns path, case, patient, phase and mask.
        organ: "liver" or "lung".
        out: The workspace, which gets a folder for each case. A reader's work there is kept.
        again: Also search the cases that are done, reviewed ones included.
        cluster: A Dask scheduler's address, whose workers do the cases.
        own_process: Do them in a second process, so that a crash fails only one case. A script
            then needs the guard `if __name__ == "__main__":`.
        log: Called with a line on each case and on all that was left out. Without it, what was
            left out and what failed are warnings.

    Returns:
        The finished run. Its `summary()` has a row for each case.

    Raises:
        InputError: The list, the workspace or the models cannot be used.
    """
    out, warn = as_path(out), log or _warn
    if check_folder(out) is not None:
        raise InputError(f"{out} holds the results of one case. Choose a folder for many.")
    if orientation:
        parse_orientation(orientation)
    inputs = _find_cases(as_path(cases), out, progress, warn)
    unmasked = sum(given.mask is None for given in inputs)
    if unmasked == len(inputs) and (label_names(labels) or made_by):
        raise InputError("Labels and a maker's name describe masks, and no case has one.")
    if 0 < unmasked < len(inputs):
        warn(f"{unmasked} case(s) have no mask, so our detector searches them.")
    settings = BatchSettings(
        organ_named(organ).name,
        out.absolute(),
        models=tuple(name.absolute() if name.exists() else name for name in as_paths(models)),
        min_score=min_score,
        orientation=orientation,
        device=device,
        full_precision=full_precision,
        again=again,
        labels=label_names(labels),
        made_by=made_by,
        run=uuid.uuid4().hex,
    )
    if log:
        log(f"Found {len(inputs)} case(s). Loading the models...")
    with closing(_runner(cluster, own_process)) as runner:
        work = BatchRun(inputs, settings, runner)
        progress("Searching the cases", 0)
        for count, (number, outcome) in enumerate(work.run(), 1):
            progress("Searching the cases", count / len(inputs))
            if outcome.result == "failed" or (log and outcome.result == "detected"):
                what = f"{outcome.result}: {outcome.folder or outcome.problem}"
                notes = " ".join([work.summary_row(number)["notes"], *outcome.left_out]).strip()
                line = f"[{count}/{len(inputs)}] Input {number} {what}"
                warn(f"{line}. {notes}" if notes else line)
    return work


def _warn(note: str) -> None:
    warnings.warn(note, stacklevel=3)


def _runner(cluster: str | None, own_process: bool) -> Runner:
    if cluster:
        return ClusterRunner(cluster)
    return LocalRunner() if own_process else InProcessRunner()


def _find_cases(
    path: Path, out: Path, progress: Progress, tell: Callable[[str], None]
) -> list[CaseInput]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in (*TABLE_SUFFIXES, ".xls", ".ods") and not path.is_dir():
        cases = read_case_list(path, tell)
    else:
        cases, left_out = find_case_inputs(path, out, progress)
        for cause, count in left_out.most_common():
            tell(f"Left out {count} file(s): {cause}.")
    if not cases:
        raise InputError(f"There is no CT case in {path}.")
    return cases
