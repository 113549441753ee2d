"""Damaged input is read or gets one clear error, within a cap on memory and time."""

import json
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import write_volume
from LiverLungCADLib.imaging.resample import along_patient_axes
from LiverLungCADLib.imaging.survey import survey
from LiverLungCADLib.models import folder as model_folder
from LiverLungCADLib.registry.card import CARD_FILE, ClassifierCard
from LiverLungCADLib.registry.store import card_in
from made_ct import dicom_images, render, write_dicom

pytestmark = [
    pytest.mark.usefixtures("capped"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
SCAN = render(size=(24, 20, 6))
SHIPPED = Path(model_folder.__file__).parent / "weights"
NUMBERS = [0, 1, -1, 3, 255, 32767, -32768]
ODD_NUMBERS = [*NUMBERS, 1e-30, 1e-3, 1e3, 1e30, float("inf"), float("nan")]


def read_all(path):
    volumes = []
    with suppress(InputError), survey([path]) as found:
        for source in found.sources:
            with suppress(InputError):
                volumes.append(source.read_ct())
                along_patient_axes(volumes[-1])
    for volume in volumes:
        assert volume.voxels.dtype == np.int16 and np.isfinite(volume.affine).all()
    return volumes


def overwrites(places):
    values = [struct.pack("<h", n) for n in NUMBERS] + [struct.pack("<f", n) for n in ODD_NUMBERS]
    patch = st.sampled_from(values) | st.binary(min_size=1, max_size=4)
    return st.lists(st.tuples(places, patch), min_size=1, max_size=4)


def damage(path, changes):
    content = bytearray(path.read_bytes())
    for place, patch in changes:
        content[place : place + len(patch)] = patch
    path.write_bytes(content)


@given(
    overwrites(st.sampled_from([*range(40, 56, 2), 70, *range(76, 124, 4), *range(252, 348, 4)]))
)
def test_nifti_headers(tmp_path, changes):
    write_volume(SCAN, tmp_path / "a.nii")
    damage(tmp_path / "a.nii", changes)
    read_all(tmp_path / "a.nii")


@given(
    st.sampled_from([".nrrd", ".mha"]),
    st.lists(
        st.tuples(st.integers(0, 400), st.sampled_from(b"09-e \n\xff")), min_size=1, max_size=3
    ),
)
def test_nrrd_and_metaimage_headers(tmp_path, suffix, changes):
    write_volume(SCAN, path := tmp_path / f"a{suffix}")
    damage(path, [(place, bytes([byte])) for place, byte in changes])
    read_all(path)


@given(st.sets(st.integers(1, 6), min_size=1), overwrites(st.integers(128, 900)))
def test_dicom_bytes(tmp_path_factory, files, changes):
    images = dicom_images(SCAN, SeriesInstanceUID="2.25.3", SOPInstanceUID="2.25.4")
    folder = write_dicom(images, tmp_path_factory.mktemp("series"))
    for number in files:
        damage(folder / f"{number:04}.dcm", changes)
    read_all(folder)


IMAGE = st.fixed_dictionaries(
    {
        "InstanceNumber": st.integers(0, 12),
        "AcquisitionNumber": st.integers(1, 2),
        "AcquisitionTime": st.sampled_from(["", "101500", "101501", "101545"]),
        "depth": st.integers(0, 7).map(lambda k: 3 * k) | st.sampled_from([1.5, 0.06, 900, 9e4]),
    }
)


@given(st.lists(IMAGE, min_size=1, max_size=16))
def test_dicom_sorting_puts_every_used_image_in_its_place(tmp_path_factory, drawn):
    images = []
    for number, tags in enumerate(drawn, 1):
        others = {key: value for key, value in tags.items() if key != "depth"}
        one = render(size=(24, 20, 1), body=40 + number).moved((0, 0, tags["depth"] + 100))
        images += dicom_images(
            one, SeriesInstanceUID="2.25.3", SOPInstanceUID=f"2.25.{number}", **others
        )
    volumes = read_all(write_dicom(images, tmp_path_factory.mktemp("series")))
    used = [int(uid[5:]) for volume in volumes for uid in volume.instance_uids]
    assert len(used) == len(set(used))
    for volume in (volume for volume in volumes if not volume.notes):
        for k, plane in enumerate(volume.voxels):
            depth = drawn[plane[19, 22] - 41]["depth"]
            assert volume.to_patient((0, 0, k))[2] == pytest.approx(
                depth, abs=0.11 + 0.02 * volume.spacing[2]
            )


def places_in(value, path=()):
    """Of every setting. The records of training and results only describe."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield (*path, key)
        if key not in ("training", "results", "refinement"):
            yield from places_in(value[key], (*path, key))


@given(st.sampled_from(sorted(path.parent for path in SHIPPED.glob(f"*/{CARD_FILE}"))), st.data())
def test_model_cards(tmp_path, shipped, data):
    folder = shutil.copytree(shipped, tmp_path / shipped.name, dirs_exist_ok=True)
    holder = card = json.loads((shipped / CARD_FILE).read_text())
    *parents, key = data.draw(st.sampled_from(list(places_in(card))))
    for parent in parents:
        holder = holder[parent]
    holder[key] = data.draw(st.sampled_from([*ODD_NUMBERS, 10**400, None, True, "", "x", [], {}]))
    (folder / CARD_FILE).write_text(json.dumps(card))
    with suppress(InputError):
        is_classifier = isinstance(card_in(folder), ClassifierCard)
        load = model_folder.load_classifier if is_classifier else model_folder.load_model
        assert load(folder).card.weights_sha256 == card["weights_sha256"]
