"""Finding the cases in a folder tree: each DICOM study, and each volume file by itself."""

import hashlib
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from ..core.phase import Phase
from ..imaging.readers.archives import FileLister, walk
from ..imaging.readers.dicom.index import DicomIndex
from ..imaging.readers.volume_files import is_volume_file
from ..importers.tables import phase_in
from ..util.files import scratch_folder
from ..util.grouping import grouped
from ..util.progress import Progress, silent
from ..util.tables import Row, read_rows, unused_columns

_COLUMNS = ("path", "case", "patient", "phase", "mask")
_MISSING = re.compile(r"#[A-Z/0]+[!?]?|n/?a|nan|null|none|unknown|[-?.]+", re.IGNORECASE)


@dataclass(frozen=True)
class CaseInput:
    """The files of one case of a batch, and what the user's list says of them."""

    name: str
    """Like the paths, it may name the patient."""
    paths: tuple[Path, ...]
    patient: str = ""
    """The user's own key."""
    phases: dict[Path, Phase] = field(default_factory=dict)
    study: str = ""
    """If set, only the DICOM whose patient and study have this `digest`."""
    member: str = ""
    """If set, only the volume file of this name inside an archive."""
    case: str = ""
    """The name that the user's list gives it."""
    mask: Path | None = None
    """Another program's result, whose lesions become the proposals."""
    mask_of: Path | None = None
    """The one of the `paths` in whose row the mask stands."""

    @property
    def key(self) -> str:
        """Tells the case from the others of its batch, and shows no path."""
        return digest(*self.paths, self.study, self.member)

    def state(self) -> str:
        """Changes when a file is added, replaced or described otherwise."""
        files = (file for path in filter(None, [*self.paths, self.mask]) for file in _files(path))
        return digest(self, *((file, *_size_and_time(file)) for file in files))


def digest(*parts: object) -> str:
    """A short hash of these values."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def read_case_list(path: Path, tell: Callable[[str], None] = lambda note: None) -> list[CaseInput]:
    """A row for each file or folder. Rows with the same `case` are the phases of one.

    `tell` is called with a note on the columns that are not used.
    """
    rows = read_rows(path, _COLUMNS[:1], _COLUMNS[1:])
    for note in unused_columns(path, rows, _COLUMNS):
        tell(note)
    if blank := [row for row in rows if not row.text("path")]:
        raise InputError(f"{blank[0].where} has no path.")
    cases = grouped(rows, lambda row: _key(row, "case") or row.where)
    return [_case(rows, path.resolve().parent) for rows in cases.values()]


def _case(rows: list[Row], folder: Path) -> CaseInput:
    patient, *others = dict.fromkeys(filter(None, (_key(row, "patient") for row in rows))) or [""]
    if others:
        raise InputError(f"{rows[-1].where}: one case is given to several patients.")
    paths = [_path(row.text("path"), folder) for row in rows]
    phases = {p: phase for p, row in zip(paths, rows, strict=True) if (phase := phase_in(row))}
    case = _key(rows[0], "case")
    name = case or rows[0].text("path")
    masked = [(row, path) for row, path in zip(rows, paths, strict=True) if _key(row, "mask")]
    masks = [_path(row.text("mask"), folder) for row, _ in masked]
    if len(set(masks)) > 1:
        raise InputError(f"{rows[-1].where}: one case is given several masks. Keep one.")
    return CaseInput(
        name,
        tuple(dict.fromkeys(paths)),
        patient,
        phases,
        case=case,
        mask=masks[0] if masks else None,
        mask_of=masked[0][1] if len(masked) == 1 else None,
    )


def _key(row: Row, column: str) -> str:
    """Rows that all say "n/a" are not one case, or one patient."""
    text = unicodedata.normalize("NFKC", row.text(column))
    return "" if _MISSING.fullmatch(text) else text


def _path(text: str, folder: Path) -> Path:
    # Not `resolve`: a link's target may lack the suffix that tells the format.
    return folder / os.path.expanduser(text.strip('"').replace("\\", "/"))  # noqa: PTH111


def _files(path: Path) -> Iterable[Path]:
    return sorted(path.rglob("*")) if os.path.isdir(path) else [path]  # noqa: PTH112


def _size_and_time(file: Path) -> tuple[int, ...]:
    try:
        found = file.stat()
    except (OSError, ValueError):  # Reading the case will say why.
        return ()
    return found.st_size, found.st_mtime_ns


def find_case_inputs(
    top: Path, skip: Path, progress: Progress = silent
) -> tuple[list[CaseInput], Counter[str]]:
    """The cases in and below `top`, less the folder `skip`; and the files left out, by cause."""
    search = _CaseSearch(top.absolute())
    folders = list(search.folders(skip.resolve()))
    for number, (folder, files, is_leaf) in enumerate(folders):
        progress("Looking for cases", number / len(folders))
        search.add_folder(folder, files, is_leaf)
    studies = (search.case(paths, study=key[0]) for key, paths in search.studies.items())
    return sorted([*search.cases, *studies], key=lambda given: given.name), search.left_out


class _CaseSearch:
    def __init__(self, top: Path) -> None:
        self._top = top
        self.cases: list[CaseInput] = []
        self.studies: dict[tuple[str, Path | None], list[Path]] = defaultdict(list)
        self.left_out: Counter[str] = Counter()

    def case(self, paths: list[Path], study: str = "", member: str = "") -> CaseInput:
        place = Path(member or os.path.commonpath(paths))
        inside = self._top in place.parents
        name = place.relative_to(self._top).as_posix() if inside else place.name
        return CaseInput(name, tuple(paths), study=study, member=member)

    def folders(self, skip: Path) -> Iterator[tuple[Path, list[Path], bool]]:
        """As `walk`, without hidden files and the folder `skip`."""
        if self._top.is_dir():
            yield from walk(self._top, self._unlisted, hidden=".", skip=skip)
        else:
            yield self._top.parent, [self._top], False

    def add_folder(self, folder: Path, files: list[Path], is_leaf: bool) -> None:
        others = {}
        for file in files:
            if is_volume_file(file):
                self._add_volume_file(file)
            elif file.suffix.lower() == ".zip":
                self._add_archive(file)
            elif file.is_file():
                others[file] = file.name
        index = DicomIndex.of(others)
        found, damaged = _studies(index, folder), index.damaged
        self.left_out.update(str(e) for file, e in index.unusable.items() if file not in damaged)
        is_one_study = is_leaf and len(found) == 1 and len(others) == len(files)
        # Damaged files go along, so that the case warns of missing slices, or fails visibly.
        for key, own in found.items():
            self.studies[key] += [folder] if is_one_study else own + damaged
        if damaged and not found:
            self.cases.append(self.case(damaged))

    def _add_volume_file(self, path: Path, member: str = "") -> None:
        if (member or path.name).lower().endswith(".seg.nrrd"):
            self.left_out["a segmentation"] += 1
        else:
            self.cases.append(self.case([path], member=member))

    def _add_archive(self, archive: Path) -> None:
        with scratch_folder() as scratch:
            try:
                files = dict(FileLister(scratch).files(archive, str(archive)))
            except InputError:  # Past a limit. Doing the case will say which.
                files = {}
            for file in filter(is_volume_file, files):
                self._add_volume_file(archive, files[file])
            index = DicomIndex.of({f: name for f, name in files.items() if not is_volume_file(f)})
        self.left_out.update(map(str, index.unusable.values()))
        for key in _studies(index, archive):
            self.studies[key].append(archive)
        if not files:
            self.cases.append(self.case([archive]))

    def _unlisted(self, error: OSError) -> None:
        self.cases.append(self.case([Path(error.filename)]))


def _studies(index: DicomIndex, place: Path) -> dict[tuple[str, Path | None], list[Path]]:
    """Without a study's UID, nothing says that two folders are of one patient."""
    by_study = index.files_by(lambda frame: frame.series[:2]).items()
    return {(digest(patient, uid), None if uid else place): own for (patient, uid), own in by_study}
