"""Damaged labels, locations, histories and boxes work or get one clear error."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.batches.inputs import read_case_list
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import LABELS_VERSION, Labels
from LiverLungCADLib.imaging.study import Scan
from LiverLungCADLib.importers.findings import import_findings
from LiverLungCADLib.labels.export.formats import export_case
from LiverLungCADLib.registry.activation import active_cards, roll_back
from LiverLungCADLib.reporting.markups import findings_markups
from LiverLungCADLib.reporting.table import findings_csv
from LiverLungCADLib.util.files import LARGEST_TEXT_MB
from LiverLungCADLib.util.records import to_json
from LiverLungCADLib.workspace.cases import read_entry
from LiverLungCADLib.workspace.location import read_location, read_study
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.results import write_results
from LiverLungCADLib.workspace.store import read_labels
from made_ct import render
from made_labels import CUBOIDS, results_for

pytestmark = [
    pytest.mark.usefixtures("capped"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
STORED = Path(__file__).parent / "stored"
SCAN = render()
RESULTS = results_for(SCAN)
NUMBERS = [0, -1, 1e-9, 1e6, -1e300, 1e308, 10**400, float("nan")]
VALUES = [*NUMBERS, None, True, "", "x", "\0", "\ud800", "x" * 5000, [], [0], {}]
CELLS = ["", "0", "1e99", "-1e99", "9" * 400, "1,5", '"', "\0", "Total", "\n", "²", "-", "r-"]


def places_in(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*path, key)
        yield from places_in(value[key], (*path, key))


def changed(content, place, value):
    holder = document = json.loads(content)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return json.dumps(document).encode()


def damaged(content):
    """With one odd value, one odd byte, or cut short."""
    places, offsets = list(places_in(json.loads(content))), st.integers(0, len(content))
    return st.one_of(
        st.builds(changed, st.just(content), st.sampled_from(places), st.sampled_from(VALUES)),
        st.builds(
            lambda at, b: content[:at] + b + content[at + 1 :], offsets, st.binary(max_size=2)
        ),
        offsets.map(lambda at: content[:at]),
    )


def work_on(folder):
    """What a reader, a detection and an export do with a case's labels."""
    read_entry(folder, "liver")
    case = OpenCase(folder, RESULTS)
    case.scans = [Scan.of(SCAN)]
    case.edit("liver", Editor("liver", case.labels.of("liver"), "reader").draw(CUBOIDS[0]))
    assert case.save_error is None
    for organ in case.labels.organs:
        write_results(Labels(case.labels.volumes), organ, SCAN, folder)
    export_case(folder, "text", folder / "report.txt")
    export_case(folder, "csv", folder / "cohort.csv")


def use_labels(folder, content):
    (folder / "labels.json").write_bytes(content)
    try:
        read_labels(folder / "labels.json")
    except InputError:
        read_entry(folder, "liver")
        assert (folder / "labels.json").read_bytes() == content
    else:
        work_on(folder)


def use_boxes(folder, content, name="a.mrk.json"):
    (folder / name).write_bytes(content)
    case = OpenCase(folder, RESULTS)
    case.scans = [Scan.of(SCAN)]
    with suppress(InputError):
        case.merge(import_findings(folder / name, RESULTS, "liver", SCAN.bounds, "reader", ["ct"]))
        work_on(folder)


def use_location(folder, content):
    (folder / "location.json").write_bytes(content)
    with pytest.raises((InputError, OSError)):  # Its scan is nowhere.
        read_study(RESULTS, read_location(folder), folder)


def use_history(store, content):
    (store / "history.json").write_bytes(content)
    for step in (lambda: active_cards("liver"), roll_back):
        with suppress(InputError):
            step()


LABELS = to_json(read_labels(STORED / "labels-2.json"), LABELS_VERSION)


@given(damaged(LABELS))
def test_labels(tmp_path_factory, content):
    use_labels(tmp_path_factory.mktemp("case"), content)


@given(damaged((STORED / "location-1.json").read_bytes()))
def test_locations(tmp_path, content):
    use_location(tmp_path, content)


@given(damaged((STORED / "history-1.json").read_bytes()))
def test_histories(store, content):
    store.mkdir(exist_ok=True)
    use_history(store, content)


@given(damaged(findings_markups(RESULTS)))
def test_markups(tmp_path_factory, content):
    use_boxes(tmp_path_factory.mktemp("case"), content)


def with_cells(changes, table=findings_csv(RESULTS).decode()):  # noqa: B008
    rows = [line.split(",") for line in table.splitlines()]
    for row, column, cell in changes:
        rows[row][column % len(rows[row])] = cell
    return "\n".join(map(",".join, rows)).encode()


CHANGES = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 40), st.sampled_from(CELLS)))


@given(CHANGES)
def test_box_tables_and_lists_of_cases(tmp_path_factory, changes):
    use_boxes(folder := tmp_path_factory.mktemp("case"), with_cells(changes[:3]), "a.csv")
    (folder / "a.csv").write_bytes(with_cells(changes[:3], "case,path,phase\na,b,\nc,d,portal"))
    with suppress(InputError):
        assert all(case.state() for case in read_case_list(folder / "a.csv"))


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
@pytest.mark.parametrize(
    ("size", "cause"), [(10**5, "a.(csv|json)"), (10**8, f"{LARGEST_TEXT_MB} MB")]
)
def test_deep_and_huge_files_are_refused(tmp_path, name, size, cause):
    with (tmp_path / name).open("wb") as file:
        file.write(b"[" * 10**5)
        file.truncate(size)
    with pytest.raises(InputError, match=cause):
        import_findings(tmp_path / name, RESULTS, "liver", SCAN.bounds, "reader")
