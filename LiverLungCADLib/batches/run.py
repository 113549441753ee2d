"""A whole batch, for the command and for Python: what is left to do, its records and tables."""

import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..api import Paths, StrPath, as_path, as_paths
from ..api.detection import label_names
from ..core.errors import InputError
from ..core.labels import CLOSED
from ..imaging.readers.volume_files import parse_orientation
from ..organs import organ_named
from ..util.files import write_atomically
from ..util.progress import Progress, silent
from ..util.tables import TABLE_SUFFIXES, to_csv
from ..workspace.cases import read_entry
from ..workspace.location import LOCATION_FILE
from ..workspace.results import check_folder
from .case import RECORDS, BatchSettings, CaseOutcome, method_of
from .inputs import CaseInput, digest, find_case_inputs, read_case_list
from .runners import ClusterRunner, InProcessRunner, LocalRunner, Runner

SUMMARY_COLUMNS = ("input", "folder", "result", "findings", "review", "problem", "notes")
_INPUT_COLUMNS = ("input", "folder", "name", "path", "problem", "case")


class BatchRun:
    """Runs the cases that are not done yet, and keeps the records by which it resumes."""

    def __init__(self, cases: Sequence[CaseInput], settings: BatchSettings, runner: Runner) -> None:
        self.cases = dict(enumerate(cases, 1))
        self.outcomes: dict[int, CaseOutcome] = {}
        self.summary_file = settings.out / f"summary-{settings.organ}.csv"
        self.inputs_file = settings.out / f"inputs-{settings.organ}.csv"
        self.held_open: list[Path] = []
        """The tables that another program kept from being replaced."""
        method = method_of(settings)
        self._settings, self._runner = replace(settings, method=method), runner
        self.processor = runner.describe_models(self._settings)
        self._method = digest(
            method, settings.min_score, settings.orientation, settings.labels, settings.made_by
        )

    def __repr__(self) -> str:
        return f"BatchRun({self.totals})"

    @property
    def totals(self) -> str:
        """Such as "18 detected, 2 failed"."""
        results = Counter(outcome.result for outcome in self.outcomes.values())
        return ", ".join(f"{count} {result}" for result, count in results.most_common())

    def run(self) -> Iterator[tuple[int, CaseOutcome]]:
        """Each case's number and outcome. It may be killed at any moment, and run again."""
        (self._settings.out / RECORDS).mkdir(parents=True, exist_ok=True)
        # Taken before the work, so that a file which arrives meanwhile is noticed next time.
        states = {number: given.state() for number, given in self.cases.items()}
        for number, given in self.cases.items():
            if earlier := self._earlier_outcome(given, states[number]):
                self.outcomes[number] = earlier
        self._write_tables()
        yield from list(self.outcomes.items())
        waiting = {n: given for n, given in self.cases.items() if n not in self.outcomes}
        for number, outcome in self._runner.do_cases(waiting, self._settings):
            if outcome.disk_is_full:
                raise InputError(f"{outcome.problem} Make room, and run the same command again.")
            if outcome.folder:
                method = self._method if outcome.result == "detected" else ""
                record = f"{states[number]}\n{method}\n{outcome.folder}"
                write_atomically({self._record(self.cases[number]): record.encode()})
            self.outcomes[number] = outcome
            yield number, outcome
        self._write_tables()

    def summary(self) -> list[dict[str, str]]:
        """A row for each case. It names no patient, so it can be logged and passed on."""
        return [self.summary_row(number) for number in self.cases]

    def summary_row(self, number: int) -> dict[str, str]:
        """One case's cells, by the `SUMMARY_COLUMNS`."""
        row = dict.fromkeys(SUMMARY_COLUMNS, "") | {"input": str(number), "result": "waiting"}
        if outcome := self.outcomes.get(number):
            row |= {"folder": outcome.folder, "result": outcome.result, "problem": outcome.problem}
        if row["folder"]:
            entry = read_entry(self._settings.out / row["folder"], self._settings.organ)
            row |= {"findings": str(entry.findings), "review": entry.status or ""}
            row["notes"] = " ".join(entry.notes)
        return row

    def _record(self, given: CaseInput) -> Path:
        return self._settings.out / RECORDS / f"{self._settings.organ}-{given.key}"

    def _earlier_outcome(self, given: CaseInput, state: str) -> CaseOutcome | None:
        try:
            old_state, method, name = self._record(given).read_text("utf-8").split("\n")
        except (OSError, ValueError):
            return None
        folder = self._settings.out / name
        if self._settings.again or old_state != state or not (folder / LOCATION_FILE).exists():
            return None
        entry = read_entry(folder, self._settings.organ)
        if entry.status in CLOSED:
            return CaseOutcome("left as reviewed", name)
        return (
            CaseOutcome("already done", name) if entry.detected and method == self._method else None
        )

    def _write_tables(self) -> None:
        inputs = []
        for number, given in self.cases.items():
            outcome = self.outcomes.get(number, CaseOutcome("failed"))
            more = f" and {len(given.paths) - 1} more" if len(given.paths) > 1 else ""
            cells = [outcome.folder, given.name, f"{given.paths[0]}{more}", outcome.detail]
            inputs.append([number, *cells, given.case])
        self.held_open = write_atomically(
            {
                self.summary_file: to_csv(
                    SUMMARY_COLUMNS, [[*row.values()] for row in self.summary()]
                ),
                self.inputs_file: to_csv(_INPUT_COLUMNS, inputs),
            },
            beside_if_open=True,
        )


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
