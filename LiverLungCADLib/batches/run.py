"""A whole batch: what is left to do, a record of each case done, and the two tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..core.labels import CLOSED
from ..util.files import write_atomically
from ..util.tables import to_csv
from ..workspace.cases import read_entry
from ..workspace.location import LOCATION_FILE
from .case import RECORDS, BatchSettings, CaseOutcome, method_of
from .inputs import CaseInput, digest
from .runners import Runner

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
