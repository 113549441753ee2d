"""Studies for the tests of follow-up: balls at known places, with no scan and no registration."""

import math
from dataclasses import replace

import numpy as np

from LiverLungCADLib.core.comparison import EarlierStudy, PriorComparison
from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.finding import READERS_FIELDS, Finding
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import CaseVolume, Labels, OrganLabels, Review
from LiverLungCADLib.core.measurements import Enhancement, Form, Measurements
from LiverLungCADLib.core.packed_maps import PackedWarp
from LiverLungCADLib.core.volume import Volume, grid_affine
from LiverLungCADLib.followup.history import studies_up_to, with_comparison
from LiverLungCADLib.followup.lesions import lesions_in
from LiverLungCADLib.imaging.readers.source import Source
from LiverLungCADLib.util.records import now

EVERYWHERE = Cuboid.centred((0, 0, 0), (9000, 9000, 9000))
NO_WARP = PackedWarp.of([Volume(np.zeros((2, 2, 2)), grid_affine((9, 9, 9), (0, 0, 0)))] * 3)


def ball(finding_id, left_mm, diameter_mm):
    """A drawn and measured finding on the line through the origin from right to left."""
    cuboid = Cuboid.centred((left_mm, 0, 0), (diameter_mm,) * 3)
    line = ((cuboid.low[0], 0.0, 0.0), (cuboid.high[0], 0.0, 0.0))
    phases = (Enhancement("arterial", 120, 70), Enhancement("portal", 80, 110))
    volume_ml = math.pi / 6000 * diameter_mm**3
    across = ((left_mm, cuboid.low[1], 0.0), (left_mm, cuboid.high[1], 0.0))
    sizes = Measurements(line, diameter_mm, diameter_mm, volume_ml, True, phases, short_axis=across)
    return Finding(finding_id, "drawn", correction=cuboid, measurements=sizes)


def study(name, *balls, organ="liver", finished=True):
    """`balls` are places and diameters, and become findings 1, 2 and so on."""
    findings = tuple(ball(f"{organ}-{number}", *its) for number, its in enumerate(balls, 1))
    review = Review("done" if balls else "confirmed normal", "reader", now()) if finished else None
    scan = ScanIdentity(name.ljust(64, "0"), ((0.0, 0.0, 0.0),) * 4)
    its = OrganLabels(findings, last_number=len(findings), review=review)
    return Labels((CaseVolume(scan),), {organ: its})


def compared(*studies, days=100, slice_mm=2.5, covered=EVERYWHERE, prior_covered=EVERYWHERE):
    """The last study, after each was compared with the one before. The last pair covers less."""
    *earlier, labels = studies
    prior = compared(*earlier, days=days, slice_mm=slice_mm) if earlier[1:] else earlier[0]
    record = EarlierStudy(prior.volumes[0].identity, days, None, slice_mm, prior_covered, False, ())
    for organ, its in labels.organs.items():
        history = studies_up_to(record, prior.of(organ), organ)
        comparison = PriorComparison(history, NO_WARP, None, slice_mm, covered)
        labels = labels.with_organ(organ, with_comparison(its, comparison))
    return labels


def all_gone(labels, organ="liver"):
    """The reader says that each of the prior's lesions that is not marked has gone."""
    numbers = [n for its in lesions_in(labels.of(organ)) if its.awaits_verdict for n in its.numbers]
    return edited(labels, lambda editor: editor.set_gone(numbers), organ)


def described(labels, number, **said):
    """What a reader said of a finding: its own fields, and the answers of its form."""
    (organ,) = labels.organs
    fields = {name: said.pop(name) for name in READERS_FIELDS if name in said}
    lengths = {key: said.pop(key) for key in ["solid_mm"] if key in said}
    form = {"form": Form(said, lengths)} if said else {}
    return with_fields(labels, f"{organ}-{number}", **fields, **form)


def read(name, indication, *lesions, organ="lung"):
    """A finished study. Each lesion is its diameter and what the reader said, 100 mm apart."""
    labels = study(name, *((100 * n, mm) for n, (mm, _) in enumerate(lesions)), organ=organ)
    for number, (_, said) in enumerate(lesions, 1):
        labels = described(labels, number, **said)
    return edited(labels, lambda editor: editor.set_indication(indication), organ)


def tagged(patient, date=""):
    """The description of a scan with these DICOM tags."""
    return Source("made up", 9, (9, 9), np.eye(4), None, patient=patient, study_date=date)


def edited(labels, edit, organ="liver"):
    return labels.with_organ(organ, edit(Editor(organ, labels.of(organ), "reader")))


def with_fields(labels, finding_id, **fields):
    return labels.map_findings(lambda f: replace(f, **fields) if f.id == finding_id else f)


def links(labels, organ="liver"):
    """For each lesion's name: its change, and the numbers in its prior and present ids."""
    return {
        lesion.name: (
            lesion.change,
            sorted(int(earlier.finding_id.split("-")[1]) for earlier in lesion.prior_findings),
            sorted(int(finding.id.split("-")[1]) for finding in lesion.findings),
        )
        for lesion in lesions_in(labels.of(organ))
    }
