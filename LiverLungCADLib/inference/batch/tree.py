"""Finding the cases in a folder tree: each DICOM study, and each volume file by itself."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from ...core.errors import InputError
from ...core.progress import Progress, silent
from ...imaging.archives import FileLister
from ...imaging.dicom.frames import DamagedFile, UnusableFile, read_frames
from ...imaging.dicom.header import HeaderReader
from ...imaging.volume_files import is_volume_file
from .inputs import CaseInput, digest


def find_cases(
    top: Path, skip: Path, progress: Progress = silent
) -> tuple[list[CaseInput], Counter[str]]:
    """Also counts the files that were left out, by cause. `skip` is the folder for results."""
    finder = _Finder(top.absolute())
    folders = list(finder.folders(skip.resolve()))
    for number, (folder, names, is_leaf) in enumerate(folders):
        progress("Looking for cases", number / len(folders))
        finder.add_folder(folder, [folder / name for name in names], is_leaf)
    studies = (finder.case(paths, study=key[0]) for key, paths in finder.studies.items())
    return sorted([*finder.cases, *studies], key=lambda one: one.name), finder.left_out


class _Finder:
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

    def folders(self, skip: Path) -> Iterator[tuple[Path, list[str], bool]]:
        """Each with its files' names, and whether it has no folders of its own."""
        if not self._top.is_dir():
            yield self._top.parent, [self._top.name], False
            return
        visited = {skip} - {self._top.resolve()}
        for name, folders, files in os.walk(self._top, onerror=self._unlisted, followlinks=True):
            if (real := Path(name).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            is_leaf = not folders
            folders[:] = sorted(one for one in folders if not one.startswith((".", "__MACOSX")))
            yield Path(name), sorted(one for one in files if not one.startswith(".")), is_leaf

    def add_folder(self, folder: Path, files: list[Path], is_leaf: bool) -> None:
        found: dict[tuple[str, Path | None], list[Path]] = defaultdict(list)
        damaged, reader = [], HeaderReader()
        for file in files:
            if is_volume_file(file):
                is_leaf = False
                self._add_volume_file(file)
            elif file.suffix.lower() == ".zip":
                is_leaf = False
                self._add_archive(file)
            elif file.is_file():
                try:
                    found[_study_of(file, folder, reader)].append(file)
                except DamagedFile:
                    damaged.append(file)
                except UnusableFile as error:
                    self.left_out[str(error)] += 1
        # Damaged files go along, so that the case warns of missing slices, or fails visibly.
        for key, own in found.items():
            self.studies[key] += [folder] if is_leaf and len(found) == 1 else own + damaged
        if damaged and not found:
            self.cases.append(self.case(damaged))

    def _add_volume_file(self, path: Path, member: str = "") -> None:
        if (member or path.name).lower().endswith(".seg.nrrd"):
            self.left_out["a segmentation"] += 1
        else:
            self.cases.append(self.case([path], member=member))

    def _add_archive(self, archive: Path) -> None:
        with TemporaryDirectory(prefix="liverlungcad-") as scratch:
            lister, reader, studies = FileLister(Path(scratch)), HeaderReader(), {}
            try:
                files = list(lister.files(archive, str(archive)))
            except InputError:  # Past a limit. Doing the case will say which.
                files = []
            for file, name in files:
                if is_volume_file(file):
                    self._add_volume_file(archive, name)
                    continue
                try:
                    studies[_study_of(file, archive, reader)] = True
                except UnusableFile as error:
                    self.left_out[str(error)] += 1
        for key in studies:
            self.studies[key].append(archive)
        if not files:
            self.cases.append(self.case([archive]))

    def _unlisted(self, error: OSError) -> None:
        self.cases.append(self.case([Path(error.filename)]))


def _study_of(file: Path, place: Path, reader: HeaderReader) -> tuple[str, Path | None]:
    patient, study = read_frames(file, file.name, reader)[0].series[:2]
    # Without a study's UID, nothing says that two folders are of one patient.
    return digest(patient, study), None if study else place
