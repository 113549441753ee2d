"""No copy of a scan stays in the temporary folder, and a full one gets a message."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import LiverLungCADLib
from LiverLungCADLib.core.errors import InputError
from LiverLungCADLib.imaging.readers.volume_files import volume_bytes
from LiverLungCADLib.imaging.survey import read_ct_file
from LiverLungCADLib.util.files import scratch_folder, sweep_scratch_folders
from made_ct import dicom_images, render, write_dicom

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It uses signals and rlimits")


@pytest.fixture
def temp(tmp_path, monkeypatch):
    (folder := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="module")
def study(tmp_path_factory, phantom):
    folder = tmp_path_factory.mktemp("study")
    write_dicom(dicom_images(phantom.volume), folder / "series")
    return shutil.make_archive(folder / "input" / "study", "zip", folder / "series")


def images_in(folder):
    return [name for _, _, names in os.walk(folder) for name in names if name.endswith(".dcm")]


def started(command, study, temp):
    """The command, once it has unpacked the study to search it."""
    out = temp.with_name("out")
    arguments = [command, study, "--organ", "liver", "--out", out]
    process = subprocess.Popen(
        [sys.executable, "-m", "LiverLungCADLib", *arguments],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # A batch unpacks once before, to list the cases.
    while not ((command == "detect" or (out / ".batch").exists()) and images_in(temp)):
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "stop"),
    [("detect", signal.SIGTERM), ("batch", signal.SIGINT), ("batch", signal.SIGTERM)],
)
def test_a_stopped_command_leaves_no_images(temp, study, command, stop):
    process = started(command, study, temp)
    os.killpg(process.pid, stop)
    assert process.wait() != 0
    assert not images_in(temp)


def test_what_a_kill_left_is_swept_and_what_is_in_use_stays(temp, study):
    process = started("detect", study, temp)
    process.send_signal(signal.SIGSTOP)
    sweep_scratch_folders()
    kept = images_in(temp)
    process.kill()
    process.wait()
    assert kept
    (temp / "liverlungcad-notes").mkdir()
    with scratch_folder() as own:
        sweep_scratch_folders()
        assert own.is_dir()
    assert [path.name for path in temp.glob("liverlungcad-*")] == ["liverlungcad-notes"]


def test_the_library_makes_no_temporary_folder_that_a_sweep_would_miss():
    files = Path(LiverLungCADLib.__file__).parent.rglob("*.py")
    makers = [file.name for file in files if b"TemporaryDirectory" in file.read_bytes()]
    assert makers == ["files.py"]


@contextmanager
def writes_fail_after(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
@pytest.mark.parametrize("short_by", [20, 20_000])
def test_a_full_temporary_folder_is_named(temp, name, short_by):
    scan = render()
    scan = replace(
        scan, voxels=np.random.default_rng(0).integers(-999, 999, scan.voxels.shape, "i2")
    )
    size = len(volume_bytes(scan, name))
    with pytest.raises(InputError, match=f"{temp}; is that"), writes_fail_after(size - short_by):
        volume_bytes(scan, name)


def test_a_zip_that_finds_no_room_is_not_called_damaged(temp, study):
    with pytest.raises(InputError, match="no room to unpack"), writes_fail_after(10_000):
        read_ct_file(temp / study)
