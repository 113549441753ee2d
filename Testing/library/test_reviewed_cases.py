"""Finished cases as truth. Nothing that a reader did not vouch for may become a label."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.cuboid import Cuboid
from LiverLungCADLib.core.edits import Editor
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.core.labels import Review
from LiverLungCADLib.core.packed_maps import PackedMask
from LiverLungCADLib.core.volume import Volume
from LiverLungCADLib.datasets.examples import ExampleSpec
from LiverLungCADLib.datasets.layouts import read_data_set
from LiverLungCADLib.datasets.reviewed import chosen_cases
from LiverLungCADLib.datasets.scan_examples import scan_examples
from LiverLungCADLib.datasets.scans import LESION, lesion_cuboids
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.registry.card import CropSpec
from LiverLungCADLib.training.recipe_files import read_recipe
from LiverLungCADLib.training.samples.of_scans import Samples
from LiverLungCADLib.training.samples.scans import prepare_scan
from LiverLungCADLib.util.records import now
from LiverLungCADLib.workspace.location import add_paths
from made_cases import save_case
from made_ct import dicom_images, render, reordered, write_dicom
from made_labels import CUBOIDS, results_for

FIRST, SECOND, FAINT = "liver-1", "liver-2", "liver-3"


def case(root, name, edit, body=40, status="done", patient="", scan=None, modified=""):
    """Three proposals, the last below the threshold. The status is forced, as in an edited file."""
    if scan is None:
        write_volume(reordered(render(body=body), (1, 0, 2)), scan := root / f"{body}.nii")
    labels = results_for(read_ct_file(scan))
    organ = PackedMask.of(Volume(render().voxels > 0, render().affine))
    liver = labels.of("liver")
    liver = replace(liver, detection=replace(liver.detection, organ_mask=organ))
    for action, *arguments in edit:
        liver = getattr(Editor("liver", liver, "script"), action)(*arguments)
    liver = replace(liver, review=status and Review(status, "script", now()))
    labels = replace(labels.with_organ("liver", liver), modified=modified)
    return save_case(labels, root / "cases" / name, scan, patient)


ONE_OF_EACH = [("accept", [FIRST]), ("reject", [SECOND])]


def truths(root):
    return [scan.read() for scan in read_data_set(root / "cases").scans]


@given(actions=st.tuples(*[st.sampled_from([None, "accept", "reject", "delete"])] * 3))
def test_only_what_a_reader_accepted_is_a_lesion(tmp_path_factory, actions):
    root = tmp_path_factory.mktemp("any")
    edit = [(action, [f"liver-{n}"]) for n, action in enumerate(actions, 1) if action]
    case(root, "a", edit, status="done" if "accept" in actions else "confirmed normal")
    if None in actions[:2]:  # A proposal above the threshold still waits for the reader.
        with pytest.raises(InputError, match="is finished"):
            truths(root)
        return
    (truth,) = truths(root)
    accepted, rejected = (
        {cuboid for cuboid, action in zip(CUBOIDS, actions, strict=True) if action == wanted}
        for wanted in ("accept", "reject")
    )
    assert (set(truth.cuboids), set(truth.rejected)) == (accepted, rejected)
    painted = lesion_cuboids(truth.mask)
    assert len(painted) == len(accepted)
    assert all(max(map(one.iou, accepted)) > 0.6 for one in painted)


@pytest.mark.parametrize("status", [None, "in progress", "unusable", "second opinion"])
def test_a_case_that_is_not_finished_does_not_train(tmp_path, status):
    case(tmp_path, "open", ONE_OF_EACH, status=status)
    case(tmp_path, "normal", [("reject", [FIRST, SECOND])], body=50, status="confirmed normal")
    (truth,) = truths(tmp_path)
    assert not truth.lesions and truth.mask.voxels.max() < LESION and len(truth.rejected) == 2
    assert "open is left out: it is not finished" in read_data_set(tmp_path / "cases").notes[0]
    with pytest.raises(InputError, match='open is not "done"'):
        chosen_cases(tmp_path / "cases", ["normal", "open"], "liver")
    with pytest.raises(InputError, match="no case folder other"):
        chosen_cases(tmp_path / "cases", ["other"], "liver")


def test_the_readers_box_and_type_count_and_a_rejected_double_is_not_healthy(tmp_path):
    moved = CUBOIDS[1].grown(1)
    case(tmp_path, "a", [*ONE_OF_EACH, ("reshape", FIRST, moved), ("set_type", FIRST, "cyst")])
    (scan,) = read_data_set(tmp_path / "cases").scans
    wanted = ExampleSpec("liver", "type", CropSpec((0, 99), (1, 64, 64)), ("cyst", "healthy"))
    examples = scan_examples(scan, wanted, None)
    assert [(one.label, one.cuboid) for one in examples if one.cuboid.iou(moved) > 0.05] == [
        ("cyst", moved)
    ]


def test_a_reviewed_outline_trains_in_place_of_a_shape_guessed_from_its_box(tmp_path):
    corner = render().cropped(CUBOIDS[0])
    corner = Volume(np.tril(np.ones_like(corner.voxels, np.uint8)), corner.affine)
    case(tmp_path, "a", [("accept", [FIRST, SECOND]), ("set_outline", FIRST, corner)])
    (truth,) = truths(tmp_path)
    np.testing.assert_array_equal(truth.mask.cropped(corner.bounds).voxels == LESION, corner.voxels)
    recipe = read_recipe("liver-detector")
    layers = prepare_scan(truth, truth.image, "a", recipe, tmp_path / "scan.npy").layers()
    unknown_slices = layers[:, 3].any(axis=(1, 2))
    assert unknown_slices.any() and not unknown_slices[:6].any()  # Only around the second's box.


def test_a_second_path_that_has_vanished_does_not_block_training(tmp_path):
    case(tmp_path, "a", ONE_OF_EACH)
    add_paths([tmp_path / "gone.nii"], tmp_path / "cases/a")
    assert [len(truth.lesions) for truth in truths(tmp_path)] == [1]


def test_of_two_copies_of_a_scan_the_later_counts(tmp_path):
    case(tmp_path, "a", [("accept", [FIRST, SECOND])], modified="2025")
    case(tmp_path, "b", ONE_OF_EACH, modified="2024")
    assert [len(truth.lesions) for truth in truths(tmp_path)] == [2]


def test_labels_are_never_put_on_a_scan_that_replaced_theirs(tmp_path):
    case(tmp_path, "a", ONE_OF_EACH)
    write_volume(render(body=77), tmp_path / "40.nii")
    with pytest.raises(InputError, match="is not in"):
        truths(tmp_path)


def test_a_patients_scans_share_a_fold_and_the_tags_stay_out_of_names(tmp_path):
    for body, tag in ((40, "ID-77"), (50, "ID-77"), (60, "ID-78")):
        scan = write_dicom(dicom_images(render(body=body), PatientID=tag), tmp_path / f"{body}")
        case(tmp_path, f"{body}", ONE_OF_EACH, scan=scan)
    data = read_data_set(tmp_path / "cases")
    one, same, other = ((scan.patient, scan.fold) for scan in data.scans)
    assert one == same and one[0] != other[0]
    assert "id-7" not in " ".join([data.description, *(s.name for s in data.scans)]).lower()


def test_rejected_boxes_are_sampled_by_default(tmp_path):
    case(tmp_path, "a", ONE_OF_EACH)
    (truth,) = truths(tmp_path)

    def share_near_the_mistake(*settings):
        recipe = read_recipe("liver-detector", ["sampling.patch=[3, 16, 16]", *settings])
        scan = prepare_scan(truth, truth.image, "a", recipe, tmp_path / "scan.npy")
        samples, rng = Samples([scan], recipe, 1, 0), np.random.default_rng(0)
        near = Cuboid.centred(scan.mistake_points[0], (2, 10, 10))
        return np.mean([near.contains(samples.place(rng)[1]) for _ in range(300)])

    assert share_near_the_mistake() > 0.1 > 3 * share_near_the_mistake("sampling.on_mistake=0")
