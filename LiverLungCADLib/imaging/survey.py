"""What a set of files, folders and archives holds: its CT volumes, and what was left out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from ..core.volume import Array, Volume
from ..util.files import scratch_folder
from ..util.progress import Progress, silent
from .readers.archives import FileLister
from .readers.source import Source
from .readers.volume_files import is_volume_file, parse_orientation, volume_file_sources


@dataclass
class Survey:
    """The CT volumes that were found, and a sentence on all that was left out."""

    where: str
    sources: list[Source] = field(default_factory=list)
    """Users know them by their place here, counted from 1."""
    left_out: list[str] = field(default_factory=list)
    loose_files: int = 0
    """Volume files that were found in a folder or archive, and not named one by one."""
    names_a_file: bool = False
    """The user named one file, which is no archive."""

    def choose(self, numbers: Sequence[int] = ()) -> list[Source]:
        """The numbered volumes, or all. They must be of one patient and one study."""
        if not self.sources:
            if len(self.left_out) == 1 and self.names_a_file:
                raise InputError(self.left_out[0])
            causes = " ".join(self.left_out[:6]) or "It holds no files."
            raise InputError(f"There is no CT volume in {self.where}. {causes}")
        for number in numbers:
            if not 1 <= number <= len(self.sources):
                raise InputError(f"There is no volume {number}. {self.listing()}")
        chosen = [self.sources[n - 1] for n in dict.fromkeys(numbers)] or self.sources
        if len({(source.patient, source.study) for source in chosen}) > 1:
            raise SeveralCases(
                f"{self.where} holds CT of several patients or studies, which are never mixed. "
                f"Choose volumes by their numbers. {self.listing()}",
                "--volume N",
            )
        # Nothing in a volume file says whose it is, so those found in a folder are not guessed at.
        if not numbers and self.loose_files > 1:
            raise SeveralCases(
                f"{self.where} holds several volume files, which may be of different patients. "
                f"Name the files of one case, or choose by number. {self.listing()}",
                "--volume N",
            )
        return chosen

    def listing(self) -> str:
        """The volumes by number, for a message. It may name the patient."""
        lines = [f"  {number}: {describe(source)}" for number, source in enumerate(self.sources, 1)]
        return "\n".join(["The volumes are:", *lines])


class SeveralCases(InputError):
    """The user must choose among the volumes."""


def describe(source: Source) -> str:
    """A volume in one line, for the screen: patient, date, name and slices."""
    slices = f"{source.slices} slices of {source.spacing[2]:.3g} mm"
    return ", ".join(filter(None, [source.patient, source.study_date, source.name, slices]))


@contextmanager
def survey(
    paths: Sequence[Path], orientation: str | None = None, progress: Progress = silent
) -> Iterator[Survey]:
    """Find the CT volumes in files, folders and zips, from their headers alone.

    Args:
        paths: DICOM folders or zips, or NIfTI, NRRD or MHA files.
        orientation: Where the axes point in a file that does not say, such as "LPS".
        progress: Called with the name of a stage and how much of it is done, 0 to 1.

    Yields:
        The volumes, which can be read until the block ends, and what was left out.
    """
    axes = parse_orientation(orientation) if orientation else None
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    paths = [_meant(path) for path in paths]
    with scratch_folder() as scratch:
        lister = FileLister(scratch)
        files = dict(item for path in paths for item in lister.files(path, str(path)))
        found = Survey(", ".join(map(str, paths)), names_a_file=list(files) == list(paths[:1]))
        skipped: dict[str, list[str]] = defaultdict(list)
        for name, cause in lister.unreadable:
            if Path(name) in paths:
                raise InputError(f"Cannot open {name}: {cause}.")
            skipped[cause].append(name)
        if images := {path: name for path, name in files.items() if not is_volume_file(path)}:
            from .readers.dicom.index import add_dicom  # pydicom is slow to import.

            add_dicom(found, images, skipped, paths, progress)
        for path in filter(is_volume_file, files):
            _add_volume_file(found, path, files[path], axes, named=path in paths)
        found.left_out += [f"{_some(names)}: {cause}." for cause, names in skipped.items()]
        try:
            yield found
        finally:
            for source in found.sources:
                source.close()


def _meant(path: Path) -> Path:
    """A disc's index stands for its folder, and a file of bare voxels for its header."""
    if path.name.upper() == "DICOMDIR" and path.is_file():
        return path.parent
    bare = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    if bare.suffix.lower() in (".img", ".raw", ".zraw"):
        headers = (bare.with_suffix(suffix) for suffix in (".hdr", ".hdr.gz", ".mhd", ".nhdr"))
        return next(filter(Path.is_file, headers), path)
    return path


def _add_volume_file(found: Survey, path: Path, name: str, axes: Array | None, named: bool) -> None:
    if not named and name.lower().endswith(".seg.nrrd"):
        found.left_out.append(f"{name}: a segmentation.")
        return
    try:
        found.sources += volume_file_sources(path, name, axes)
        if not named:
            found.loose_files += 1
    except InputError as error:
        if named:
            raise
        found.left_out.append(str(error))


def _some(names: list[str]) -> str:
    shown = ", ".join(names[:3])
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"


def read_ct_file(path: Path, number: int | None = None, orientation: str | None = None) -> Volume:
    """The CT in a file, folder or zip, in Hounsfield units. `number` counts from 1."""
    with survey([path], orientation) as found:
        return one_source(found, number).read_ct()


def read_mask(path: Path) -> Volume:
    """The one volume in a file, with its values as they are stored."""
    with survey([path]) as found:
        return one_source(found, None).read_mask()


def one_source(found: Survey, number: int | None) -> Source:
    """Pick volume `number`, from 1, or else the finest original of several reconstructions.

    Between passes in time it raises an InputError, and does not guess.
    """
    from .phases import are_separate_passes  # It needs SciPy, which a survey does not wait for.

    def rank(source: Source) -> tuple[object, ...]:
        return source.preference[:-1]

    sources = found.choose([] if number is None else [number])
    best, *others = sorted(sources, key=lambda source: (rank(source), source.spacing[2]))
    length = best.slices * best.spacing[2]
    for other in others:
        lesser = rank(other) != rank(best) or other.spacing[2] > 1.2 * best.spacing[2]
        longer = other.slices * other.spacing[2] > 1.3 * length
        separate = are_separate_passes(best.acquisition, other.acquisition)
        if not lesser or (other.is_axial and (longer or separate)):
            raise InputError(f"Choose a volume by its number. {found.listing()}", "--volume N")
    return best
