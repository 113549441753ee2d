"""Comparing a saved case with the patient's prior study."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ..core.edits import Editor
from ..core.errors import InputError
from ..core.labels import Labels, OrganLabels
from ..core.lesion_types import OrganName
from ..followup.compare import check_two_studies, compare_studies
from ..followup.history import due_for_remeasuring, with_comparison, with_remeasured
from ..followup.lesions import TrackedLesion, changes_in
from ..followup.recist import Response, response_of, with_targets
from ..organs import organ_named
from ..reporting import changes
from ..util.files import open_elsewhere_notice, write_atomically
from ..util.progress import Progress, silent, tracked
from ..workspace.open_case import OpenCase
from ..workspace.priors import read_pair, remember_prior, up_to_date
from ..workspace.results import check_folder
from ..workspace.saved_case import SavedCase, find_cases
from . import Paths, StrPath, as_path, as_paths


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A case, compared with its prior."""

    labels: Labels = field(repr=False)
    lesions: dict[OrganName, list[TrackedLesion]]
    """Of each organ that was compared, by number. Unreviewed findings count too."""
    response: Response | None
    """By RECIST 1.1. None until targets are picked."""
    notes: tuple[str, ...]
    """What limits the comparison."""


def follow_up(
    prior: StrPath,
    results: StrPath,
    out: StrPath | None = None,
    *,
    prior_ct: Paths = (),
    ct: Paths = (),
    days: int | None = None,
    organ: str | None = None,
    targets: Collection[int] = (),
    gone: Collection[int] = (),
    same_patient: bool = False,
    progress: Progress = silent,
) -> FollowUp:
    """Link a case's lesions to those of the patient's prior study, and save that in its labels.

    Args:
        prior: The earlier study's results folder. Nothing in it is changed.
        results: This study's results folder.
        out: A folder for changes.csv and changes.png.
        prior_ct: The prior's scan, if its folder has no location.json.
        ct: This study's scan, likewise.
        days: Between the studies. The default comes from their DICOM dates.
        organ: Only this organ. The default is each that both cases have.
        targets: The numbers of the RECIST targets, in one organ. The default is the prior's.
        gone: The numbers of the prior's lesions that you looked for, and that have gone.
        same_patient: Go on although the tags or the images say that it is another patient.

    Raises:
        InputError: They are not two studies of one patient in this order, or do not align.
    """
    earlier, case = up_to_date(_saved(prior, prior_ct)), _saved(results, ct)
    check_two_studies(case.labels, earlier.labels)
    organs = _organs(case, earlier, organ)
    if (targets or gone) and len(organs) > 1:
        raise InputError("Each organ numbers its own lesions: say which is meant.", "--organ")
    if not case.location.paths:
        raise InputError(f"{case.folder} does not say where its scan is.", "--ct PATH")
    check_folder(case.folder)
    if out is not None:
        check_folder(out := as_path(out))
    work = OpenCase(case.folder, case.labels)
    labels, pairs = work.labels, []
    notes: list[str] = []
    for name in tracked(organs, "Comparing with the prior", progress):
        scans = read_pair(replace(case, labels=labels), earlier, name)
        comparison = compare_studies(*scans, days, same_patient=same_patient)
        labels = labels.with_organ(name, with_comparison(labels.of(name), comparison))
        labels = labels.with_organ(name, _measured_alike(labels.of(name), earlier, name))
        if gone:
            labels = labels.with_organ(name, Editor(name, labels.of(name), "").set_gone(gone))
        if targets:
            labels = labels.with_organ(name, with_targets(labels, name, targets))
        pairs += changes.pictured_pairs(labels.of(name), *scans) if out else []
        notes += comparison.notes
        if comparison.prior.days_before is None:
            notes.append("The dates are not known, so their order is not checked.")
    for name in organs:
        work.edit(name, labels.of(name))
    if work.save_error:
        raise InputError(work.save_error)
    remember_prior(case.folder, earlier)
    if out is not None:
        files = {
            out / changes.CHANGES_FILE: changes.changes_csv(labels, organs),
            out / changes.CHANGES_PICTURE: changes.changes_png(pairs),
        }
        notes += map(open_elsewhere_notice, write_atomically(files, beside_if_open=True))
    lesions = {name: changes_in(labels.of(name)) for name in organs}
    notes += work.notices
    return FollowUp(work.labels, lesions, response_of(labels), tuple(dict.fromkeys(notes)))


def _measured_alike(labels: OrganLabels, prior: SavedCase, organ: OrganName) -> OrganLabels:
    if not (lesions := due_for_remeasuring(labels)):
        return labels
    from ..inference.remeasure import remeasure  # Most comparisons need no model.
    from .detection import load_models

    return with_remeasured(labels, remeasure(prior, lesions, load_models(organ)))


def _saved(results: StrPath, ct: Paths) -> SavedCase:
    folder, *others = folders = find_cases(path := as_path(results))
    if others and path not in folders:
        raise InputError(f"{path} holds {len(folders)} cases. Name the folder of one.")
    return SavedCase.read(path if others else folder, ct=as_paths(ct))


def _organs(case: SavedCase, prior: SavedCase, organ: str | None) -> list[OrganName]:
    wanted = [organ_named(organ).name] if organ else list(case.labels.organs)
    if shared := [n for n in wanted if n in case.labels.organs and n in prior.labels.organs]:
        return shared
    had = (" and ".join(its.labels.organs) or "no organ" for its in (prior, case))
    raise InputError(
        f"The two cases do not share {f'the {organ}' if organ else 'an organ'}: the prior has "
        "results for {}, and this one for {}.".format(*had)
    )
