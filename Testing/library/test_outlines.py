"""A finding's outline and callipers: what they measure, and that no edit or save loses them."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.finding import Finding
from LiverLungCADLib.core.identity import ScanIdentity
from LiverLungCADLib.core.labels import LABELS_VERSION, CaseVolume, Labels
from LiverLungCADLib.core.measurements import length_mm, volume_in_words
from LiverLungCADLib.core.merge import merge_results
from LiverLungCADLib.core.outline import Outline, union
from LiverLungCADLib.core.packed_maps import PackedMask, SegmentMap
from LiverLungCADLib.core.volume import ImageNumbers, Volume, grid_affine
from LiverLungCADLib.imaging.measure import measure
from LiverLungCADLib.imaging.study import Scan, Study
from LiverLungCADLib.reporting.table import finding_cells
from LiverLungCADLib.util.records import from_json, to_json
from LiverLungCADLib.workspace.measuring import measured
from LiverLungCADLib.workspace.open_case import OpenCase
from LiverLungCADLib.workspace.store import labels_in, read_labels, write_labels
from made_ct import MARKERS, render
from made_labels import CUBOIDS, results_for

SCAN = render()
MASKS = [Volume((SCAN.voxels == value).astype(np.uint8), SCAN.affine) for value in MARKERS]
OUTLINES = [Outline.of(mask, model="outliner") for mask in MASKS]
BY_BOX = dict(zip(CUBOIDS, OUTLINES, strict=True))
SMALLER = MASKS[0].cropped(CUBOIDS[0].grown((-2, 0, 0)))


def detected():
    return results_for(SCAN).map_findings(lambda finding: finding.offered(BY_BOX[finding.cuboid]))


@pytest.fixture
def case(tmp_path):
    case = OpenCase(tmp_path / "case", Labels(results_for(SCAN).volumes))
    case.scans = [Scan.of(SCAN)]
    case.merge(detected())
    return case


def edit(case, name, *arguments):
    editor = Editor("liver", case.labels.of("liver"), "reader")
    case.edit("liver", getattr(editor, name)(*arguments))
    return first(case)


def first(case):
    return case.labels.of("liver").finding("liver-1")


@settings(max_examples=15)
@given(st.floats(4, 90), st.floats(0.4, 0.9), st.floats(0, math.pi))
def test_an_ellipsoids_axes_and_volume_are_found_at_any_angle(long, ratio, angle):
    step = long / 50
    grid = Volume(
        np.empty((21, 61, 61)),
        grid_affine((step, step, 2 * step), np.multiply((-30, -30, -20), step)),
    )
    x, y, z = grid.to_patient(np.indices(grid.size).T).T
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    inside = (along**2 + (across / ratio) ** 2 + (z / 0.6) ** 2 <= (long / 2) ** 2).T
    scan = Volume(np.where(inside, 40, 100), grid.affine)
    outline = Volume(inside, grid.affine).trimmed()
    sizes = measure(outline.bounds.grown(9), [(None, scan)], None, outline=outline)
    assert sizes.long_axis_mm == pytest.approx(long, abs=step + 0.06)
    assert sizes.short_axis_mm == pytest.approx(long * ratio, abs=1.5 * step + 0.06)
    assert sizes.volume_ml == pytest.approx(math.pi / 6000 * long**3 * ratio * 0.6, rel=0.03)
    lines = [np.subtract(*line) / math.dist(*line) for line in (sizes.long_axis, sizes.short_axis)]
    assert abs(np.dot(*lines)) < 0.01


def test_without_an_outline_the_size_is_the_boxs_and_says_so():
    box = Finding("liver-1", "drawn", correction=Cuboid.centred(CUBOIDS[0].centre, (10, 14, 9)))
    found = measured(box, "liver", Study((Scan.of(SCAN),)))
    assert (found.long_axis_mm, found.short_axis_mm, found.is_estimated) == (14, 10, True)
    assert volume_in_words(found.volume_ml) == "660 mm³" and volume_in_words(12.34) == "12.3 ml"
    assert measured(box.moved((900, 0, 0)), "liver", Study((Scan.of(SCAN),))).measurements is None


def test_a_models_outline_is_no_readers_work_and_gives_the_density(case):
    assert case.labels.of("liver").review_status == "unreviewed"
    (density,) = first(case).measurements.enhancement
    assert (density.lesion_hu, density.organ_hu, first(case).is_estimated) == (1000, 40, False)


def test_a_box_edit_drops_a_models_outline_until_a_new_one_arrives_without_an_undo_step(case):
    before, moved = first(case), CUBOIDS[0].moved((1, 0, 0))
    assert edit(case, "reshape", "liver-1", moved).is_estimated and first(case).awaits_outline
    edit(case, "set_note", "liver-1", "new")
    case.take_outlines("liver", {CUBOIDS[0]: OUTLINES[1]})
    assert first(case).outline is None
    case.take_outlines("liver", {moved: OUTLINES[0]})
    assert not first(case).is_estimated and labels_in(case.folder) == case.labels
    case.undo()
    assert (first(case).note, first(case).outline) == ("", OUTLINES[0])
    case.undo()
    assert first(case) == before


def test_a_readers_outline_outlasts_box_edits_models_and_detection(case):
    mine = edit(case, "set_outline", "liver-1", SMALLER)
    assert mine.status == "accepted" and mine.outline.reader == "reader"
    assert mine.volume_ml < case.labels.of("liver").finding("liver-2").volume_ml
    case.take_outlines("liver", BY_BOX)
    case.merge(detected())
    with pytest.raises(InputError, match="no model changes it"):
        edit(case, "refine_outline", "liver-1", OUTLINES[0])
    assert edit(case, "reshape", "liver-1", CUBOIDS[0].grown(4)).outline == mine.outline
    assert edit(case, "fit_box", "liver-1").cuboid == mine.outline.cuboid
    assert first(case).measurements == mine.measurements


def test_a_click_adds_a_lesion_with_a_fitted_box_and_merging_unites_outlines(case):
    clicked = Outline.of(SMALLER.moved((20, 0, 0)), model="outliner")
    edit(case, "draw", clicked)
    assert case.labels.of("liver").findings[-1].cuboid == clicked.cuboid
    parts = sum(case.labels.of("liver").finding(f"liver-{n}").volume_ml for n in (1, 4))
    assert edit(case, "merge", "liver-1", ["liver-4"]).volume_ml == pytest.approx(parts, abs=0.01)


def test_an_outline_goes_along_when_its_phase_is_aligned():
    late = CaseVolume(ScanIdentity.of(render(body=90)), awaits_alignment=True)
    labels = Labels((*results_for(SCAN).volumes, late))
    drawn = Editor("liver", labels.of("liver"), "r").draw(OUTLINES[0], late.identity.short)
    aligned = Labels((labels.volumes[0], CaseVolume(late.identity, shift_mm=(0.0, 0.0, 6.0))))
    (finding,) = merge_results(labels.with_organ("liver", drawn), aligned).of("liver").findings
    assert finding.outline.cuboid == finding.cuboid == OUTLINES[0].cuboid.moved((0, 0, 6))


@given(st.none() | st.integers(1, 30), st.none() | st.integers(1, 30))
def test_the_readers_callipers_win_and_the_long_axis_is_never_the_shorter(long, short):
    finding = measured(detected().of("liver").findings[0], "liver", Study((Scan.of(SCAN),)))
    labels = replace(detected().of("liver"), findings=(finding,))
    for axis, length in (("long", long), ("short", short)):
        line = length and ((0.0, 0.0, 0.0), (float(length), 0.0, 0.0))
        labels = Editor("liver", labels, "r").set_calliper("liver-1", line, axis)
    (found,) = labels.findings
    axes = [found.long_axis_mm, found.short_axis_mm]
    assert axes[0] >= axes[1] and {long, short} - {None} <= set(axes)
    assert axes == [length_mm(found.long_axis), length_mm(found.short_axis)]
    assert found.mean_diameter_mm == pytest.approx(sum(axes) / 2, abs=0.051)


def test_an_edit_neither_unpacks_nor_rewrites_the_other_outlines(case, monkeypatch):
    written = {path: path.stat().st_ino for path in (case.folder / "outlines").iterdir()}
    unpacked, unpack = [], PackedMask.unpack
    monkeypatch.setattr(PackedMask, "unpack", lambda mask: unpacked.append(mask) or unpack(mask))
    mine = edit(case, "set_outline", "liver-1", SMALLER)
    assert unpacked == [mine.outline.mask] and len(written) == 3
    assert written == {path: path.stat().st_ino for path in (case.folder / "outlines").iterdir()}
    assert OUTLINES[1].mask.bits not in (case.folder / "labels.json").read_text()


def test_labels_copied_alone_keep_a_readers_outline_and_every_size(case, tmp_path):
    edit(case, "set_outline", "liver-1", SMALLER)
    assert from_json(Labels, to_json(case.labels, LABELS_VERSION), LABELS_VERSION) == case.labels
    copy = read_labels(Path(shutil.copy(case.folder / "labels.json", tmp_path))).of("liver")
    assert copy.findings[0] == first(case)
    second = replace(case.labels.of("liver").findings[1], outline=None)
    assert replace(copy.findings[1], missing_outline=None) == second
    assert copy.findings[1].lacks_outline_file and not copy.findings[1].awaits_outline


def test_missing_outline_files_are_reported_change_no_size_and_may_come_back(case, tmp_path):
    edit(case, "accept", ["liver-1", "liver-2", "liver-3"])
    before = case.labels.of("liver").findings
    (folder := case.folder / "outlines").rename(away := case.folder / "away")
    again = OpenCase(case.folder, None)
    again.scans = case.scans
    assert "liver-1, liver-2, liver-3 is missing" in again.notices[0]
    again.take_outlines("liver", {before[0].cuboid: Outline.of(SMALLER, model="another")})
    again.merge(detected())
    again.set_phase(again.labels.volumes[0].identity, "arterial")
    sizes = [finding.measurements for finding in labels_in(case.folder).of("liver").findings]
    assert sizes == [finding.measurements for finding in before]
    shutil.copytree(away, folder, dirs_exist_ok=True)
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes() + b"\r\n")
    back = labels_in(case.folder).of("liver").findings
    assert [finding.outline for finding in back] == [finding.outline for finding in before]


def test_labels_that_could_not_be_opened_again_are_not_saved(case):
    edit(case, "set_note", "liver-1", "seen")
    edit(case, "set_note", "liver-1", "long " * 4_100_000)
    assert "limit of 20 MB" in case.save_error
    assert labels_in(case.folder).of("liver").finding("liver-1").note == "seen"


def test_a_damaged_outline_file_is_never_taken_for_the_outline(tmp_path):
    write_labels(detected(), tmp_path)
    one, other, _ = (tmp_path / "outlines").iterdir()
    one.write_bytes(other.read_bytes())
    assert sum(finding.outline is None for finding in labels_in(tmp_path).of("liver").findings) == 1
    assert one.read_bytes() == other.read_bytes(), "Reading never writes."
    write_labels(detected(), tmp_path)
    assert labels_in(tmp_path).organs["liver"].findings == detected().of("liver").findings


def test_released_labels_keep_their_measurements_through_an_edit(tmp_path):
    stored = shutil.copy(
        Path(__file__).parent / "stored" / "labels-2.json", tmp_path / "labels.json"
    )
    old = json.loads(stored.read_bytes())["organs"]["liver"]["findings"]
    case = OpenCase(tmp_path, None)
    edit(case, "set_note", old[0]["id"], "seen")
    pairs = zip(labels_in(tmp_path).of("liver").findings, old, strict=True)
    sized = [(new, was["measurements"]) for new, was in pairs if was["measurements"]]
    assert sized and not any(new.awaits_outline for new, _ in sized)
    assert all(
        new.measurements.long_axis_mm == was["long_axis_mm"] and new.volume_ml == was["volume_ml"]
        for new, was in sized
    )


def test_the_table_says_where_a_lesion_is(case):
    halves = Volume(np.broadcast_to(np.where(np.arange(48) < 13, 7, 8), (20, 40, 48)), SCAN.affine)
    positions = SCAN.to_patient([(0, 0, k) for k in range(20)])
    numbers = ImageNumbers.of(4, (0, 0, 1), positions, range(120, 100, -1))
    found = detected()
    detection = replace(found.of("liver").detection, segment_map=SegmentMap.of(halves))
    volumes = (replace(found.volumes[0], image_numbers=numbers),)
    case.merge(Labels(volumes, {"liver": replace(found.of("liver"), detection=detection)}))

    def place():
        cells = finding_cells(first(case), "liver", labels_in(case.folder))
        return [cells[column] for column in ("segment", "series", "image")]

    assert place() == ["8+7", 4, 117]
    edit(case, "set_segments", "liver-1", [5])
    assert place()[0] == "5"


@given(st.lists(st.integers(0, 40), min_size=2, max_size=12, unique=True), st.randoms())
def test_each_image_is_found_whatever_the_gaps_and_the_numbering(places, random):
    numbers, positions = random.sample(range(1, 99), len(places)), [(0, 0, 2.5 * p) for p in places]
    images = ImageNumbers.of(1, (0, 0, -1), positions, numbers)
    assert [images.at((3, 4, z + 1)) for *_, z in positions] == numbers
    assert images.at((0, 0, 900)) is None


def test_a_union_loses_no_slice_of_an_outline_that_lies_half_a_voxel_off():
    areas = [1, 4, 2, 5, 3]
    steps = np.array([[np.arange(5) < area] for area in areas])
    lesion = Outline.of(Volume(steps, grid_affine((1, 1, 5), (0, 0, 22.5))))
    other = Outline.of(Volume(np.ones((1, 1, 1)), grid_affine((1, 1, 5), (0, 0, 0))))
    slices = union([other, lesion]).unpack().voxels.sum(axis=(1, 2))
    assert slices[slices > 0].tolist() == [1, *areas]
